"""Whom the service takes for its database, and who else may write there."""

import ssl
import subprocess

import psycopg
import pytest
from conftest import REFUNDS
from harness import Postgres, Replica, Tenant, Web, eventually, ok, run
from harness.postgres import hand_over


@pytest.fixture(scope="module")
def tls():
    """A Postgres whose certificate is `server.crt`, in a folder that also has `other.crt`."""
    server = Postgres(ssl="on")
    for name in "server", "other":
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"]
        files = ["-keyout", server.data / f"{name}.key", "-out", server.data / f"{name}.crt"]
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={name}"]
        subprocess.run([*command, *extensions, *files], check=True, capture_output=True)
        hand_over(server.data / f"{name}.key")
    with server:
        yield server


@pytest.mark.parametrize(
    ("query", "system", "fault"),
    [
        ("sslmode=verify-full&sslrootcert=other.crt", "server.crt", "certificate"),
        ("sslmode=require&sslrootcert=other.crt", "server.crt", "certificate"),
        ("sslrootcert=other.crt", "other.crt", "certificate"),
        ("sslrootcert=system", "other.crt", "certificate"),
        ("sslmode=require&sslrootcert=system", "server.crt", "needs `sslmode=verify-full`"),
        ("sslmode=require&sslrootcert=server.crt", "other.crt", None),
        ("sslrootcert=system", "server.crt", None),
        ("sslmode=verify-full", "server.crt", None),
    ],
)
def test_sslrootcert_replaces_the_systems_authorities(tls, monkeypatch, query, system, fault):
    monkeypatch.chdir(tls.data)
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.data / system))
    env = Replica(f"{tls.url('postgres')}?{query}").env()
    assert (fault or "") in run("master-key", "rotate", env=env, status=1 if fault else 0).stderr


def test_webhooks_trust_the_systems_authorities_and_not_the_databases(tls, stack, monkeypatch):
    webs = {name: Web() for name in ("server", "other")}
    for name, web in webs.items():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.data / f"{name}.crt", tls.data / f"{name}.key")
        stack.enter_context(web.over_tls(context))
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(tls.data / "other.crt"))
        url = f"{tls.url('postgres')}?sslmode=verify-full&sslrootcert={tls.data}/server.crt"
        replica = Replica(url, ALLOW_PRIVATE_URLS=1).launch()
    stack.callback(replica.stop)
    tenant = Tenant(replica.wait_until_ready(), REFUNDS)
    hooks = {name: ok(tenant.admin("POST", "/webhooks", json={"url": web.url}))["id"] for name, web in webs.items()}
    tenant.resolve("denied")
    eventually(lambda: webs["other"].received)
    refusal = eventually(lambda: tenant.pages(f"/webhooks/{hooks['server']}/deliveries")[0]["result"])
    assert ("certificate" in refusal, webs["server"].received) == (True, [])


def test_the_roles_of_a_hosts_public_api_can_touch_no_table(serve, postgres):
    for statement in (
        "CREATE ROLE anon LOGIN; CREATE ROLE service_role; CREATE ROLE backups",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, service_role",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO anon, service_role",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO backups",
        "CREATE TABLE theirs (id integer)",
    ):
        postgres.sql(serve.database, statement)
    assert Tenant(serve(), REFUNDS).resolve("free.a")["verdict"] == "allow"
    granted = """SELECT DISTINCT relname, grantee::regrole::text FROM pg_class, aclexplode(relacl)
                 WHERE relnamespace = 'public'::regnamespace AND grantee <> relowner"""
    rights = postgres.sql(serve.database, granted)
    assert {table for table, role in rights if role != "backups"} == {"theirs"}
    assert ("records", "backups") in rights
    url = postgres.url(serve.database).replace("assent@", "anon@")
    with psycopg.connect(url) as anon, pytest.raises(psycopg.errors.InsufficientPrivilege):
        anon.execute("UPDATE tenants SET mode = 'observe'")
