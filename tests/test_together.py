import json

from conftest import REFUNDS
from harness import at_once, body, claims, ok, problem

POLICY = REFUNDS + "meters: [{id: spent, action: refund.execute, add: params.amount, max: 500}]\n"


def refunds(tenant, *amounts, via=None):
    calls = [body("refund.execute", {"amount": amount}) for amount in amounts]
    return ok(tenant.agent("POST", "/resolve/all", via=via, json={"calls": calls}))["decisions"]


def test_calls_go_through_together_or_nothing_is_charged(tenant):
    tenant.set_policy(POLICY)
    assert [one["code"] for one in refunds(tenant, 40, 5000, 40)] == ["rule_denied"]
    assert [one["code"] for one in refunds(tenant, *[100] * 6)] == ["budget_exceeded"]
    assert (tenant.totals("spent"), len(tenant.decisions())) == ({}, 2)
    assert [claims(one)["authorization"]["parameters"]["amount"] for one in refunds(tenant, 10, 20)] == [10, 20]
    assert tenant.totals("spent") == {("desk",): 30}
    assert json.loads(tenant.cli("policy", "backtest", "-", "--json", input=POLICY).stdout)["changed"] == 0
    tenant.cli("log", "verify")
    for calls in [], [body("free.a")] * 1001, [body("free.a"), {}]:
        assert problem(tenant.agent("POST", "/resolve/all", json={"calls": calls})) == (400, "invalid_request")


def test_each_call_needs_an_approval_of_its_own_which_a_refusal_does_not_use(tenant):
    first, second = refunds(tenant, 40, 150, 150)
    ok(tenant.approve(first))
    assert [one["approval"]["id"] for one in refunds(tenant, 40, 150, 150)] == [second["approval"]["id"]]
    ok(tenant.approve(second))
    assert [one["code"] for one in refunds(tenant, 40, 150, 150)] == ["allowed", "approved", "approved"]
    assert [one["code"] for one in refunds(tenant, 150)] == ["approval_required"]


def test_a_budget_holds_when_groups_race_on_two_replicas(tenant, replicas):
    tenant.set_policy(POLICY)
    answers = at_once(16, lambda thread: refunds(tenant, 40, 40, 40, via=replicas[thread % 2]))
    assert sum(decisions[0]["verdict"] == "allow" for decisions in answers) == 4
    assert tenant.totals("spent") == {("desk",): 480}


def test_a_refused_group_misleads_no_shadow_and_no_backtest(tenant):
    tenant.set_policy(POLICY)
    ok(tenant.admin("PUT", "/policy/shadow", content=POLICY))
    assert len(refunds(tenant, *[100] * 10)) == 5
    assert [one["verdict"] for one in refunds(tenant, 100, 100)] == ["allow"] * 2
    assert ok(tenant.admin("GET", "/policy/shadow/report"))["changed"] == 0
    renamed = ok(tenant.admin("POST", "/policy/backtest", content=POLICY.replace("spent", "paid")))
    assert (renamed["changed"], renamed["unknown"]) == (0, 5)
