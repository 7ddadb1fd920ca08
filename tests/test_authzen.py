import json

import pytest
from harness import ROOT, Tenant, claims, ok, problem

ONE, SEVERAL = "/access/v1/evaluation", "/access/v1/evaluations"


def asking(action="refund.execute", subject="desk", **parameters):
    return {
        "subject": {"type": "agent", "id": subject},
        "action": {"name": action, "properties": parameters},
        "resource": {"type": "payment", "id": "TX-1"},
    }


@pytest.fixture
def ask(tenant):
    key = tenant.add_key("enforcer")
    return lambda path, request, **options: tenant.agent("POST", path, key, json=request, **options)


def test_every_decision_of_the_interop_scenario_is_as_expected(replicas, test_data):
    def read(name):
        return json.loads((test_data / f"authzen/{name}.json").read_text())

    tenant = Tenant(replicas[0], (ROOT / "docs/examples/todo.yaml").read_text())
    for subject, user in read("users").items():
        tenant.add_agent(subject, roles=user["roles"], attributes={"email": user["email"]})
    key, todo = tenant.add_key("enforcer"), read("todo-decisions")
    for case in todo["evaluation"] + read("gateway-decisions")["evaluation"]:
        assert ok(tenant.agent("POST", ONE, key, json=case["request"]))["decision"] == case["expected"], case
    for case in todo["evaluations"]:
        answers = ok(tenant.agent("POST", SEVERAL, key, json=case["request"]))["evaluations"]
        assert [{"decision": one["decision"]} for one in answers] == case["expected"], case
    assert len(tenant.decisions()) == 71


def test_only_an_allow_is_true_and_it_is_signed_charged_and_recorded(tenant, ask, replicas):
    tenant.set_policy("""
actions: {pay: {params: {amount: number}, facts: {type: string}}}
rules:
  - {id: pay, action: pay, when: facts.type == "payment", effect: allow}
  - {id: cap, action: pay, when: params.amount == 7, effect: rewrite, rewrite: {cap: amount, max: 1}}
  - {id: ask, action: pay, when: params.amount == 8, effect: escalate}
meters: [{id: spent, add: params.amount, action: pay, max: 50}]
""")
    answers = [ok(ask(ONE, {**asking("pay", amount=amount), "news": 1})) for amount in (40, 7, 8, 40)]
    assert [(one["decision"], one["context"]["code"]) for one in answers] == [
        (True, "allowed"),
        (False, "rewritten"),
        (False, "approval_required"),
        (False, "budget_exceeded"),
    ]
    assert claims(answers[0]["context"])["authorization"]["resource"] == "TX-1"
    assert len(tenant.decisions(agent="desk")) == 4

    Tenant(replicas[0]).add_agent("foreign")
    for subject in "foreign", "no such\0id":
        answer = ask(ONE, asking("pay", subject), headers={"X-Request-ID": "r-1"})
        assert (ok(answer)["decision"], ok(answer)["context"]["code"]) == (False, "unknown_agent")
        assert answer.headers["x-request-id"] == "r-1"
    for wrong in {"resource": {"id": "TX-1"}}, {"context": [{"user_token": "x"}]}:
        assert problem(ask(ONE, asking() | wrong)) == (400, "invalid_request")


@pytest.mark.parametrize(
    ("semantic", "expected"),
    [
        ("execute_all", [False, True, False, True]),
        ("deny_on_first_deny", [False]),
        ("permit_on_first_permit", [False, True]),
    ],
)
def test_a_batch_stops_where_it_is_told_to_and_a_bad_item_is_false(tenant, ask, semantic, expected):
    items = [{"action": asking(amount=5000)["action"]}, {}, {"resource": {}}, {}]
    batch = {**asking(amount=40), "evaluations": items, "options": {"evaluations_semantic": semantic}}
    answers = ok(ask(SEVERAL, batch))["evaluations"]
    assert [one["decision"] for one in answers] == expected
    assert all(one["context"]["error"]["status"] == 400 for one in answers[2:3])
    assert len(tenant.decisions()) == min(len(expected), 3)


def test_discovery_leads_to_the_endpoints_and_an_empty_batch_is_one_evaluation(tenant, ask):
    found = ok(tenant.replica.request("GET", "/.well-known/authzen-configuration"))
    assert found["access_evaluation_endpoint"] == found["policy_decision_point"] + ONE == tenant.replica.url + ONE
    assert found["access_evaluations_endpoint"] == tenant.replica.url + SEVERAL
    assert ok(ask(SEVERAL, {**asking(amount=40), "evaluations": []}))["decision"] is True
    assert problem(ask(SEVERAL, {**asking(), "evaluations": [{}] * 1001})) == (400, "invalid_request")
