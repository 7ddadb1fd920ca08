import json
import threading

import pytest
from conftest import REFUNDS
from harness import Tenant, Web, eventually, ok, problem
from standardwebhooks import Webhook, WebhookVerificationError


def subscribe(tenant, url, **fields):
    return ok(tenant.admin("POST", "/webhooks", json={"url": url, **fields}))


def deliveries(tenant, webhook):
    return tenant.pages(f"/webhooks/{webhook['id']}/deliveries")


def test_each_event_is_delivered_signed(tenant, postgres, database):
    with Web() as web:
        webhook = json.loads(tenant.cli("webhooks", "create", f"{web.url}/t0ken-{tenant.slug}", "--json").stdout)
        tenant.resolve("free.a")
        denied = tenant.resolve("other", {"password": "hunter2"})
        for amount, answer in (200, "approve"), (300, "reject"):
            ok(tenant.approve(tenant.resolve("refund.execute", {"amount": amount}), answer))
        eventually(lambda: [one["status"] for one in deliveries(tenant, webhook)] == ["delivered"] * 5)

    events = {
        event["type"]: event["data"]
        for event in (Webhook(webhook["secret"]).verify(one.body, one.headers) for one in web.received)
    }
    assert events.keys() == {"decision.denied", "approval.requested", "approval.approved", "approval.rejected"}
    assert events["decision.denied"]["decision"]["decision_id"] == denied["decision_id"]
    assert events["decision.denied"]["decision"]["parameters"] == {"password": "[secret]"}
    assert events["approval.approved"]["approval"]["settled"]["by"] == "admin"
    with pytest.raises(WebhookVerificationError):
        Webhook(webhook["secret"]).verify(web.received[0].body + b" ", web.received[0].headers)
    assert "HTTP 200" in tenant.cli("webhooks", "deliveries", webhook["id"]).stdout
    assert f"t0ken-{tenant.slug}".encode() not in tenant.admin("GET", "/webhooks").content + postgres.dump(database)


def test_a_failed_delivery_is_retried_under_its_id_and_follows_no_redirect(tenant):
    answers = iter([(500, b""), (307, b"", {"location": "/elsewhere"}), (204, b"")])
    with Web(lambda _: next(answers)) as web:
        webhook = subscribe(tenant, f"{web.url}/hook", events=["decision.denied"])
        tenant.resolve("other")
        (delivery,) = eventually(lambda: [one for one in deliveries(tenant, webhook) if one["status"] == "delivered"])
    assert (delivery["attempts"], delivery["result"]) == (3, "HTTP 204")
    assert {(one.path, one.headers["webhook-id"]) for one in web.received} == {("/hook", delivery["id"])}


def test_a_receiver_that_hangs_holds_up_neither_decisions_nor_other_receivers(tenant):
    release = threading.Event()
    with Web(lambda _: (release.wait(60) and 200, b"")) as stuck, Web() as healthy:
        webhooks = [subscribe(tenant, web.url) for web in (stuck, healthy)]
        for _ in range(40):
            tenant.resolve("other")
        eventually(lambda: len(healthy.received) == 40)
        assert stuck.received
        assert {one["status"] for one in deliveries(tenant, webhooks[0])} == {"pending"}
        tenant.cli("webhooks", "delete", webhooks[0]["id"])
        release.set()


def test_an_agents_text_is_not_markup_in_slack(tenant):
    tenant.set_policy("fallback: escalate")
    with Web() as web:
        subscribe(tenant, web.url, format="slack")
        held = tenant.resolve(
            "<!channel>", {"a": "<https://evil.test|*click*>" + "&" * 9000}, resource="x\nReason: fine"
        )
        headline, details = (block["text"] for block in json.loads(eventually(lambda: web.received)[0].body)["blocks"])
    assert (held["approval"]["id"] in headline["text"], details["type"]) == (True, "plain_text")
    assert "&lt;!channel&gt;" in details["text"]
    assert "<" not in details["text"]
    assert (len(details["text"].split("\n")), len(details["text"]) < 3000) == (5, True)


def test_a_loopback_receiver_is_out_of_reach_unless_the_operator_allows_it(serve):
    tenant = Tenant(serve(ALLOW_PRIVATE_URLS="true"), REFUNDS)
    with Web() as web:
        urls = [web.url, web.url.replace("127.0.0.1", "localhost")]
        webhooks = [subscribe(tenant, url) for url in urls]
        tenant.replica.stop()
        tenant.replica = serve()
        for url in urls:
            assert problem(tenant.admin("POST", "/webhooks", json={"url": url})) == (422, "invalid_value")
        tenant.resolve("other")
        for webhook in webhooks:
            assert "loopback" in eventually(lambda webhook=webhook: deliveries(tenant, webhook)[0]["result"])
        assert web.received == []
