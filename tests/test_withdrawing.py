"""An approval lets one call through, for as long as those who gave it and got it stand behind it."""

import datetime
import time

import pytest
from harness import OPERATOR_KEY, Provider, body, ok, problem
from test_approvals import refund, status

OVER_ONE = """
rules: [{id: all, action: "*", effect: allow}, {id: never, action: wipe, effect: deny}]
meters: [{id: calls, action: pay, max: 1, window: %s, effect: escalate}]
"""


def test_rejecting_withdraws_an_approval_that_is_not_used_yet(tenant):
    held, used = refund(tenant), refund(tenant, 600)
    ok(tenant.approve(held))
    ok(tenant.approve(used))
    assert refund(tenant, 600)["code"] == "approved"
    tenant.cli("approvals", "reject", held["approval"]["id"])
    assert refund(tenant)["code"] == "approval_rejected"
    assert problem(tenant.approve(used, "reject")) == problem(tenant.approve(held)) == (409, "not_pending")


def test_revoking_a_key_ends_its_approvals_and_no_others(tenant, replicas):
    leaving, staying = (ok(tenant.admin("POST", "/keys", json={"name": "finance", "role": "approver"})) for _ in "ab")
    first, second = refund(tenant), refund(tenant, 600)
    ok(tenant.approve(first, key=leaving["api_key"]))
    ok(tenant.approve(second, key=staying["api_key"]))
    ok(tenant.admin("DELETE", f"/keys/{leaving['id']}"))
    assert status(tenant, first) == "expired"
    again = refund(tenant, via=replicas[1])
    assert (again["verdict"], again["approval"]["id"] == first["approval"]["id"]) == ("escalate", False)
    assert refund(tenant, 600)["code"] == "approved"


def test_an_approval_ends_with_a_replaced_admin_key(tenant):
    ok(tenant.approve(refund(tenant)))
    ok(tenant.admin("POST", "/admin-key", OPERATOR_KEY))
    assert refund(tenant)["verdict"] == "escalate"


def test_an_approval_does_not_outlast_its_approvers_key(tenant):
    held, end = refund(tenant), datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
    ok(tenant.approve(held, key=tenant.add_key("approver", expires_at=end.isoformat())))
    time.sleep(end.timestamp() - time.time() + 0.1)
    assert (status(tenant, held), refund(tenant)["verdict"]) == ("expired", "escalate")


@pytest.mark.parametrize("how", ["made anew", "given to another subject"])
def test_no_approval_passes_to_another_agent_of_the_same_name(tenant, how):
    other = tenant.add_agent("desk2", roles=["support"])
    approved, pending, others = refund(tenant), refund(tenant, 600), refund(tenant, key=other)
    ok(tenant.approve(approved))
    ok(tenant.approve(others))
    if how == "made anew":
        ok(tenant.admin("DELETE", "/agents/desk"))
        tenant.agent_key = tenant.add_agent("desk", roles=["support"])
    else:
        ok(tenant.admin("PATCH", "/agents/desk", json={"issuer": "idp", "subject": "job-7"}))
    assert problem(tenant.approve(pending)) == (409, "not_pending")
    assert refund(tenant)["verdict"] == refund(tenant, 600)["verdict"] == "escalate"
    assert refund(tenant, key=other)["code"] == "approved"


def test_a_rejection_holds_after_the_window_has_rolled(tenant):
    tenant.set_policy(OVER_ONE % "2s")
    tenant.resolve("pay", {"n": 1})
    ok(tenant.approve(tenant.resolve("pay", {"n": 2}), "reject"))
    time.sleep(2.2)
    assert tenant.resolve("pay", {"n": 2})["code"] == "approval_rejected"
    assert tenant.resolve("pay", {"n": 3})["code"] == "allowed"
    assert "0 of 4" in tenant.cli("policy", "backtest", "-", input=OVER_ONE % "2s").stdout


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize("way", ["room", "observing"])
def test_a_call_that_passes_without_its_approval_leaves_none_for_a_duplicate(tenant, is_approved, way):
    tenant.set_policy(OVER_ONE % "1h")
    tenant.resolve("pay", {"n": 1})
    held = tenant.resolve("pay", {"n": 2})
    if is_approved:
        ok(tenant.approve(held))
    tenant.cli(*(["meters", "reset", "calls"] if way == "room" else ["mode", "observe"]))
    assert tenant.resolve("pay", {"n": 2})["code"] == "allowed"
    tenant.cli("mode", "enforce")
    assert status(tenant, held) == ("used" if is_approved else "expired")
    assert tenant.resolve("pay", {"n": 2})["verdict"] == "escalate"


def test_a_group_with_a_denied_call_asks_no_person(tenant):
    tenant.set_policy(OVER_ONE % "1h")

    def verdicts(*actions):
        answer = ok(tenant.agent("POST", "/resolve/all", json={"calls": [body(action) for action in actions]}))
        return answer["decisions"], [decision["verdict"] for decision in answer["decisions"]]

    assert verdicts("pay", "pay", "wipe")[1] == ["deny"]
    assert tenant.pages("/approvals") == []
    (held,), _ = verdicts("pay", "pay")
    ok(tenant.approve(held))
    assert verdicts("pay", "pay")[1] == ["allow", "allow"]


@pytest.mark.parametrize(
    ("claims", "holder"),
    [
        ({"email": "Ann@example.com"}, {"subject": "ann@Example.com"}),
        ({"email": "ann@example.com"}, {"name": "ann@example.com"}),
        ({"preferred_username": "ann@example.com"}, {"subject": "ann@example.com"}),
        ({"oid": "5f1c0d2e"}, {"subject": "5f1c0d2e"}),
        ({}, {"subject": "job-7"}),
    ],
)
def test_nobody_approves_their_own_call_under_another_name(tenant, stack, postgres, database, claims, holder):
    idp = stack.enter_context(Provider())
    issuers = f'issuers: {{idp: {{url: "{idp.url}", audience: assent}}}}'
    tenant.set_policy(f"{issuers}\nrules: [{{id: wire, action: wire, effect: escalate}}]")
    agent = tenant.add_agent("nightly", issuer="idp", subject="job-7")
    held = tenant.resolve("wire", key=agent, user_token=idp.token("pairwise", **claims))
    assert "example.com" not in tenant.admin("GET", f"/approvals/{held['approval']['id']}").text
    assert problem(tenant.approve(held, key=tenant.add_key("approver", **holder))) == (403, "self_approval")
    ok(tenant.approve(held, key=tenant.add_key("approver", subject="bob@example.com")))


def test_a_rejection_does_not_end_with_the_key_that_had_approved(tenant):
    held, end = refund(tenant), datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
    ok(tenant.approve(held, key=tenant.add_key("approver", expires_at=end.isoformat())))
    ok(tenant.approve(held, "reject"))
    time.sleep(max(end.timestamp() - time.time() + 0.1, 0))
    assert refund(tenant)["code"] == "approval_rejected"


def test_nobody_approves_the_call_of_an_agent_that_signed_in_as_them(tenant, stack):
    idp, subject = stack.enter_context(Provider()), f"pairwise-{tenant.slug}"
    issuers = f'issuers: {{idp: {{url: "{idp.url}", audience: assent}}}}'
    tenant.set_policy(f"{issuers}\nrules: [{{id: wire, action: wire, effect: escalate}}]")
    tenant.add_agent("laptop", issuer="idp", subject=subject)
    held = tenant.resolve("wire", key=idp.token(subject, email="ann@example.com"))
    key = tenant.add_key("approver", name="Ann <ann@example.com>")
    assert problem(tenant.approve(held, key=key)) == (403, "self_approval")
