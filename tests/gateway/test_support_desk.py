"""The support desk's job, through the gateway and with the example config."""

import pytest
from harness import ROOT, ok

from .wire import refusal, said

EXAMPLES = ROOT / "docs/examples"
CONFIG = (EXAMPLES / "support-desk.gateway.yaml").read_text() + "approval_wait: 0s\n"


@pytest.fixture
def desk(gateways, tenant):
    tenant.set_policy((EXAMPLES / "support-desk.yaml").read_text())
    return gateways.connect(config=CONFIG)


def refund(desk, amount, tx="TX-1"):
    return refusal(desk.call("refund_customer", tx=tx, amount=amount))


def mail(desk, to, **more):
    return refusal(desk.call("send_email", to=to, subject="Hi", body="Hi", **more))


def test_an_amount_is_judged_as_the_number_that_it_is(desk, gateways):
    assert refund(desk, "5000") == "rule_denied"
    assert refund(desk, None) == refusal(desk.call("refund_customer", tx="TX-1")) == "missing_context"
    assert {refund(desk, amount) for amount in (-50, True, [40], "40 EUR", "NaN")} == {"invalid_context"}
    assert not gateways.mock.calls()


def test_of_twenty_refunds_at_once_exactly_twelve_go_through(desk, gateways):
    calls = [
        desk.start("tools/call", name="refund_customer", arguments={"tx": f"TX-{n}", "amount": 40}) for n in range(20)
    ]
    assert [refusal(desk.response(call)) for call in calls].count("approval_required") == 8
    assert len(gateways.mock.calls()) == 12


def test_refusals_cost_nothing(desk):
    assert [refund(desk, amount) for amount in [5000] * 10 + [40]] == ["rule_denied"] * 10 + [None]


def test_an_approved_refund_covers_no_other_and_goes_through_once(desk, tenant, gateways):
    assert refund(desk, 150) == "approval_required"
    ok(tenant.approve(tenant.decisions()[0]))
    assert [refund(desk, amount) for amount in (900, 150, 150)] == ["approval_required", None, "budget_exceeded"]
    assert gateways.mock.calls() == [("refund_customer", {"tx": "TX-1", "amount": 150})]


def test_no_mail_leaves_after_a_customer_was_read_even_after_reconnecting(desk, gateways):
    assert mail(desk, "b@external.com", bcc="c@external.com") is None
    assert refusal(desk.call("get_customer", id="c_88")) is None
    outside = ["Bob <BOB@External.com>", ["a@example.com", "b@external.com"], "a@example.com, b@external.com"]
    for client in desk, gateways.connect(config=CONFIG):
        assert {mail(client, to) for to in [*outside, "a@example.com.external.com"]} == {"rule_denied"}
    assert gateways.mock.calls() == [
        ("send_email", {"to": "b@external.com", "subject": "Hi", "body": "Hi"}),
        ("get_customer", {"id": "c_88"}),
    ]


def test_tools_that_nobody_described_are_hidden_and_refused(desk):
    assert desk.tools() == ["get_customer", "get_refund", "refund_customer", "send_email"]
    assert refusal(desk.call("sync_contacts")) == "unknown_action"


def test_the_risk_pack_counts_ids_in_a_string_and_knows_a_read(gateways, tenant):
    tenant.set_policy("fallback: risk")
    desk = gateways.connect(config="approval_wait: 0s")
    assert refusal(desk.call("delete_contacts", ids=",".join(f"c_{n}" for n in range(30)))) == "approval_required"
    assert refusal(desk.call("get_refund", id="r_1")) is None
    read, deletion = (decision["impact"] for decision in tenant.decisions())
    assert (read["verb"], deletion["count"]) == ("read", 30)


def test_a_wrong_or_revoked_key_runs_nothing(desk, gateways, tenant):
    stranger = gateways.connect(config=CONFIG, env={"ASSENT_AGENT_KEY": "assent_agent_wrong"})
    ok(tenant.admin("DELETE", "/agents/desk"))
    for client in desk, stranger:
        refused = client.call("get_refund", id="r_1")
        assert refusal(refused) == "unauthorized" and "key" in said(refused)
    assert not gateways.mock.calls()


def test_a_faulty_policy_leaves_the_running_one_and_one_saved_on_windows_loads(desk, tenant, gateways):
    policy = (EXAMPLES / "support-desk.yaml").read_text()
    for right, wrong in (
        ("params.amount <=", "params.ammount <="),
        ("when:", "wen:"),
        ("rules:", "defualt:"),
        ("<= 100\n", '<= "100"\n'),
    ):
        assert tenant.admin("PUT", "/policy", content=policy.replace(right, wrong, 1)).status_code == 422
        assert refund(desk, 5000) == "rule_denied"
    tenant.set_policy("\ufeff" + policy.replace("\n", "\r\n"))
    assert refund(gateways.connect(config="\ufeff" + CONFIG.replace("\n", "\r\n")), 40) is None


@pytest.mark.parametrize("amount", [40, 150, 5000])
def test_explain_gives_the_verdict_that_the_gateway_gets(desk, tenant, amount):
    call = {"action_type": "refund.execute", "context": {"resource": "TX-1", "parameters": {"amount": amount}}}
    explained = ok(tenant.admin("POST", "/explain", json=call | {"agent": "desk"}))
    assert (refund(desk, amount) or "allowed") == explained["code"]


def test_in_observe_mode_everything_runs_and_the_real_verdict_is_recorded(desk, tenant):
    tenant.cli("mode", "observe")
    assert refund(desk, 5000) is None
    assert tenant.decisions()[0]["observed"]["verdict"] == "deny"
