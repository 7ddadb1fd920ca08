import re
import shutil

import httpx
from conftest import REFUNDS
from harness import Tenant, Web, eventually, free_port, ok

from . import manual
from .programs import DEPLOY, background, call, wait_for

ALERTS = (DEPLOY / "prometheus/alerts.yaml").read_text()


def test_each_alert_fires_when_it_should_and_is_explained():
    call("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yaml")
    names = set(re.findall(r"alert: (\w+)", ALERTS))
    assert names == set(re.findall(r'alertname="(\w+)"', (DEPLOY / "prometheus/alerts.test.yaml").read_text()))
    assert names == set(re.findall(r"`(Assent[A-Z]\w+)`", manual.TEXT))


def test_prometheus_finds_each_series_that_an_alert_reads(serve, postgres, stack, tmp_path):
    replica = serve(ALLOW_PRIVATE_URLS=1, METRICS_KEY=(key := "m" * 32))
    tenant = Tenant(replica, REFUNDS + "  - {id: broken, action: split, when: 1 / 0 > 0, effect: allow}")
    ok(tenant.admin("POST", "/webhooks", json={"url": stack.enter_context(Web(lambda _: (500, b""))).url}))
    tenant.resolve("split")
    tenant.resolve("refund.execute", {"amount": 500})
    tenant.admin("GET", key="wrong")
    for fault in "ALTER TABLE records ADD CHECK (false) NOT VALID", "UPDATE heads SET meter_keys = 7":
        postgres.sql(serve.database, fault)
        tenant.admin("POST", "/agents", json={"id": "other"})

    folder, address = shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus"), f"127.0.0.1:{free_port()}"
    config = folder / "prometheus.yaml"
    config.write_text(config.read_text().replace("127.0.0.1:8470", replica.settings["LISTEN"]).replace("15s", "1s"))
    (folder / "assent.key").write_text(f"{key}\n")
    options = [f"--config.file={config}", f"--web.listen-address={address}", "--storage.tsdb.path=data"]
    stack.enter_context(background("prometheus", *options, folder=folder))
    wait_for(f"http://{address}/-/ready")

    def query(path, **params):
        return ok(httpx.get(f"http://{address}/api/v1/{path}", params=params))["data"]

    rules = [rule["query"] for group in query("rules")["groups"] for rule in group["rules"]]
    assert len(rules) == ALERTS.count("- alert:")
    for selector in re.findall(r"\b(?:up|assent_\w+)(?:\{.*?\})?", " ".join(rules)):
        eventually(lambda selector=selector: query("query", query=selector)["result"])
