import functools
import time

import pytest
from harness import Tenant, at_once, body, claims, eventually, ok, problem

POLICY = """\
actions: {spend: {params: {n: number}}}
rules:
  - {id: yes, action: spend, effect: allow}
  - {id: no, action: spend, when: params.n > 1000, effect: deny}
meters:
  - {id: budget, action: spend, %s}
"""


def spend(tenant, n=1, **options):
    return tenant.resolve("spend", {"n": n}, **options)


def report(tenant, decision, **outcome):
    return tenant.agent("POST", f"/decisions/{decision['decision_id']}/outcome", json=outcome)


def test_refusal_spends_budget(tenant):
    tenant.set_policy(POLICY % "max: 3")
    codes = [spend(tenant, n)["code"] for n in [5000] * 5 + [1] * 6]
    assert codes == ["rule_denied"] * 5 + ["allowed"] * 3 + ["budget_exceeded"] * 3
    assert tenant.totals("budget") == {("desk",): 3}


def test_budget_race(replicas):
    tenants = [Tenant(replicas[0], POLICY % "max: 5") for _ in range(3)]
    verdicts = at_once(120, lambda n: (n % 3, spend(tenants[n % 3], via=replicas[n % 2])["verdict"]))
    assert [verdicts.count((n, "allow")) for n in range(3)] == [5, 5, 5]


def test_a_window_rolls_and_its_totals_are_swept(serve, postgres):
    tenant = Tenant(serve(MAX_METER_KEYS=2), POLICY % "per: [resource], window: 2s, max: 1")
    codes = [spend(tenant, resource=resource)["code"] for resource in "aabc"]
    assert codes == ["allowed", "budget_exceeded", "allowed", "budget_exceeded"], "the last finds no room for its key"
    time.sleep(2.1)
    assert spend(tenant, resource="a")["code"] == "allowed"
    eventually(lambda: postgres.sql(serve.database, "SELECT count(*) FROM cells") == [(0,)])
    assert [spend(tenant, resource=resource)["code"] for resource in "cd"] == ["allowed"] * 2


def test_totals_outlive_a_restart_and_a_new_version(serve):
    tenant = Tenant(serve(), POLICY % "add: params.n, max: 1")
    assert [spend(tenant, 0.1)["verdict"] for _ in range(9)] == ["allow"] * 9
    tenant.replica.kill()
    tenant.replica = serve()
    tenant.set_policy("rules: []")
    tenant.set_policy(POLICY % "add: ' params.n', max: 1, window: 1h")
    assert [spend(tenant, 0.1)["verdict"] for _ in range(2)] == ["allow", "deny"]


@pytest.mark.parametrize("changed", ["window: 1h, add: params.n", "window: 1h, per: []", "window: 2h", "max: 1"])
def test_a_meter_that_changes_its_meaning_needs_a_new_id(tenant, changed):
    tenant.set_policy(POLICY % "window: 1h")
    tenant.set_policy("rules: []")
    (error,) = tenant.admin("PUT", "/policy", content=POLICY % changed).json()["errors"]
    assert (error["line"], error["suggestion"]) == (6, "give it a new id")
    tenant.set_policy((POLICY % changed).replace("budget", "budget2"))


def test_an_admin_resets_one_total_or_all(tenant, replicas):
    tenant.set_policy(POLICY % "per: [resource], max: 1, release: on_error")
    first = [spend(tenant, resource=resource, via=replicas[1]) for resource in "abc"]
    key = next(one["key"] for one in tenant.pages("/meters/budget", limit=1) if one["per"] == ["a"])
    tenant.cli("meters", "reset", "budget", "--key", key)
    assert [spend(tenant, resource=resource, via=replicas[1])["verdict"] for resource in "ab"] == ["allow", "deny"]

    ok(report(tenant, first[0], ok=False))
    assert tenant.totals("budget")[("a",)] == 1, "a charge from before the reset takes nothing off a later one"
    assert key in tenant.cli("meters", "show", "budget").stdout
    ok(tenant.admin("POST", "/meters/budget/reset"))
    assert tenant.totals("budget") == {}


def test_an_outcome_is_recorded_once_and_releases_once(tenant, replicas):
    tenant.set_policy(POLICY % "max: 2, release: on_error")
    failed, succeeded, refused = (spend(tenant) for _ in range(3))
    path = f"/decisions/{failed['decision_id']}/outcome"
    answers = at_once(8, lambda n: tenant.agent("POST", path, via=replicas[n % 2], json={"ok": False, "ms": 12}))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    ok(report(tenant, succeeded, ok=True, tokens=3))
    assert problem(report(tenant, refused, ok=False)) == (409, "not_allowed")
    assert tenant.totals("budget") == {("desk",): 1}
    assert [one.get("outcome") for one in tenant.decisions()] == [
        None,
        {"ok": True, "tokens": 3},
        {"ok": False, "ms": 12},
    ]


def test_a_repeat_with_an_idempotency_key_is_the_same_decision(tenant, replicas):
    tenant.set_policy(POLICY % "max: 5")
    headers = {"Idempotency-Key": "k"}
    decisions = at_once(10, lambda n: spend(tenant, via=replicas[n % 2], headers=headers))
    time.sleep(1)
    decisions.append(spend(tenant, 1.0, headers=headers))
    assert len({(one["decision_id"], claims(one)["jti"], claims(one)["exp"], one["verdict"]) for one in decisions}) == 1
    assert (len(tenant.decisions()), tenant.totals("budget")) == (1, {("desk",): 1})

    other_call = tenant.agent("POST", "/resolve", headers=headers, json=body("spend", {"n": 2}))
    assert problem(other_call) == (422, "idempotency_key_reused")
    other_agent = spend(tenant, 2, key=tenant.add_agent("other"), headers=headers)
    assert other_agent["decision_id"] != spend(tenant, headers=headers)["decision_id"] == decisions[0]["decision_id"]


@pytest.mark.parametrize(("more", "status", "total"), [({}, 409, 0), ({"may_have_run": True}, 200, 1)])
def test_a_repeat_is_no_free_call_once_its_charge_has_been_given_back(tenant, more, status, total):
    tenant.set_policy(POLICY % "max: 1, release: on_error")
    repeat = functools.partial(tenant.agent, "POST", "/resolve", headers={"Idempotency-Key": "k"})
    first = ok(repeat(json=body("spend", {"n": 1})))
    ok(tenant.agent("POST", f"/decisions/{first['decision_id']}/outcome", json={"ok": False} | more))
    assert repeat(json=body("spend", {"n": 1})).status_code == status
    assert sum(tenant.totals("budget").values()) == total


@pytest.mark.parametrize(
    ("method", "path", "change"),
    [("PATCH", "", {"paused": True}), ("PATCH", "/agents/desk", {"paused": True}), ("PUT", "/policy", {"rules": []})],
)
def test_a_repeat_after_a_pause_or_a_new_policy_is_a_conflict(tenant, replicas, method, path, change):
    def send():
        return tenant.agent("POST", "/resolve", via=replicas[1], headers={"Idempotency-Key": "k"}, json=body("free.a"))

    ok(send())
    ok(tenant.admin(method, path, json=change))
    assert problem(send()) == (409, "decision_outdated")
