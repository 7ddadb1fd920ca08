"""TLS in front of the service. test_serving.py has TLS to Postgres."""

import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from conftest import REFUNDS
from harness import Tenant, body, claims, free_port, ok

from .programs import DEPLOY, background, call, wait_for

# A private authority that nothing else trusts, and no port but the site's.
LOCAL = "{\nadmin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1\n}\n"


def test_caddy_serves_the_service_over_tls_and_through_a_restart(serve, stack, tmp_path):
    url, site = f"https://127.0.0.1:{free_port()}", (DEPLOY / "Caddyfile").read_text()
    tenant = Tenant(replica := serve(PUBLIC_URL=url), REFUNDS)
    site = site.replace("assent.example.com", url).replace("127.0.0.1:8470", replica.settings["LISTEN"])
    (tmp_path / "Caddyfile").write_text(LOCAL + site)
    stack.enter_context(background("caddy", "run", folder=tmp_path))
    wait_for(f"{url}/readyz")
    authority = str(next(tmp_path.rglob("root.crt")))

    assert "certificate" in tenant.cli("status", env={"ASSENT_URL": url}, status=1).stderr
    trusting = tenant.env | {"ASSENT_URL": url, "SSL_CERT_FILE": authority}
    program = "import assent; print(assent.Client().authorize('free.a').verdict)"
    assert call(sys.executable, "-c", program, env=trusting) == "allow\n"

    client = stack.enter_context(httpx.Client(verify=ssl.create_default_context(cafile=authority), timeout=60))
    assert "; Secure" in client.get(tenant.cli("console", "--print", env=trusting).stdout.strip()).headers["set-cookie"]
    replica.stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(
            client.post, f"{url}/resolve", json=body("free.a"), headers={"X-API-Key": tenant.agent_key}
        )
        time.sleep(0.5)
        replica.launch()
        assert claims(ok(waiting.result()))["iss"] == f"{url}/tenants/{tenant.slug}"
