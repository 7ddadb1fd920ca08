import datetime
import json
import random
import time

import pytest
from conftest import REFUNDS
from harness import ROOT, Provider, Tenant, at_once, ok, problem
from test_model import POLICY, VERSIONS, act_at_random

DESK = (ROOT / "docs/examples/support-desk.yaml").read_text()


def refund(tenant, amount, **options):
    return tenant.resolve("refund.execute", {"amount": amount}, **options)


def backtest(tenant, policy, *options, status=0):
    return json.loads(tenant.cli("policy", "backtest", "-", "--json", *options, input=policy, status=status).stdout)


def groups(report):
    return [
        (one["action"], one["from"], one["to"]["verdict"], one["to"]["rule"], one["count"]) for one in report["changes"]
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_live_policy_changes_no_verdict_of_its_own_history_and_nor_does_it_as_a_shadow(replicas, seed):
    tenant, policy = Tenant(replicas[0], POLICY % VERSIONS[0]), POLICY % VERSIONS[seed]
    keys = [tenant.agent_key, tenant.add_agent("second")]

    def act(label, **options):
        at_once(
            4, lambda thread: act_at_random(tenant, replicas, keys, random.Random(f"{seed}{label}{thread}"), **options)
        )

    act("under other versions")
    tenant.set_policy(policy)
    since = datetime.datetime.now(datetime.UTC).isoformat()
    act("its own", changes=0)
    decisions = tenant.decisions(since=since)
    assert {one["code"] for one in decisions} >= {"allowed", "approved", "approval_required"}
    for start in since, decisions[len(decisions) // 2]["time"]:
        result = backtest(tenant, policy, "--strict", "--since", start)
        assert (result["replayed"], result["changed"]) == (len(tenant.decisions(since=start)), 0)
        assert ok(tenant.admin("POST", "/policy/backtest", params={"since": start}, content=policy)) == result

    ok(tenant.admin("PUT", "/policy/shadow", content=policy))
    for meter in "spent", "each", "reads":
        ok(tenant.admin("POST", f"/meters/{meter}/reset"))
    act("beside itself", changes=0, resets=0)
    assert ok(tenant.admin("GET", "/policy/shadow/report"))["changed"] == 0


def test_a_backtest_groups_what_would_change_with_meters_replayed(tenant):
    decisions = [refund(tenant, amount, resource=n) for n, amount in enumerate([40, 90, 40, 95, 40, 40, 5000])]
    ok(tenant.agent("POST", f"/decisions/{decisions[0]['decision_id']}/outcome", json={"ok": False}))
    refund(tenant, 40, resource="after the release")
    meter = "meters: [{id: budget, action: refund.execute, add: params.amount, max: 120, release: on_error}]"
    stricter = REFUNDS.replace("<= 100", "<= 50").replace("100 <", "50 <") + meter.replace(
        "120", "150, effect: escalate"
    )
    result = backtest(tenant, stricter, status=1)
    assert (result["replayed"], result["changed"], result["unknown"]) == (8, 3, 0)
    assert groups(result) == [
        ("refund.execute", "allow", "escalate", "large", 2),
        ("refund.execute", "allow", "escalate", "budget", 1),
    ]
    shown = tenant.cli("policy", "backtest", "-", input=stricter, status=1).stdout
    assert decisions[1]["decision_id"] in shown
    assert "3 of 8 verdicts would change." in shown


@pytest.mark.parametrize(
    ("declaration", "when", "changed", "unknown"),
    [
        ("params: {password: string}", "true", 0, 0),
        ("params: {n: number}", "params.n > 5", 1, 0),
        ("params: {password: string}", "size(params.password) > 3", 0, 1),
        ("params: {text: {type: string, max_length: 5}}", "true", 0, 1),
        ("facts: {tier: string}", "facts.tier == 'gold'", 0, 1),
        ("facts: {tier: {type: string, optional: true}}", "!has(facts.tier)", 0, 1),
        ("", "tokens < 1000", 1, 0),
    ],
)
def test_a_value_that_the_record_lacks_is_never_guessed(tenant, declaration, when, changed, unknown):
    tenant.resolve("free.a", {"password": "hunter2", "text": "x" * 20_000, "n": 1}, facts={"tier": "gold"})
    policy = (
        f'actions: {{"free.*": {{{declaration}}}}}\nrules: [{{id: r, action: free.a, effect: allow, when: "{when}"}}]'
    )
    result = backtest(tenant, policy, "--strict", status=changed | unknown)
    assert (result["changed"], result["unknown"]) == (changed, unknown)


def test_a_secret_hides_no_change_to_the_rewrite_of_another_argument(tenant):
    policy = """
actions: {q: {params: {limit: integer, api_key: string}}}
rules: [{id: a, action: q, effect: allow}, {id: b, action: q, effect: rewrite, rewrite: [{cap: limit, max: %d}]}]
"""
    tenant.set_policy(policy % 10)
    tenant.resolve("q", {"limit": 5000, "api_key": "k"})
    assert backtest(tenant, policy % 10, "--strict")["changed"] == 0
    assert backtest(tenant, policy % 1000, status=1)["changed"] == 1


def test_a_shadow_records_where_it_differs_touches_nothing_and_can_be_promoted(tenant, replicas):
    candidate = REFUNDS + "meters: [{id: twice, action: refund.execute, max: 2}]"
    tenant.cli("policy", "push", "--shadow", "-", input=candidate)
    assert [refund(tenant, 40, via=replicas[n % 2])["verdict"] for n in range(5)] == ["allow"] * 5
    assert ["shadow" in one for one in tenant.decisions()] == [True] * 3 + [False] * 2
    report = json.loads(tenant.cli("policy", "shadow", "report", "--json").stdout)
    assert groups(report) == [("refund.execute", "allow", "deny", "twice", 3)]

    tenant.set_policy(REFUNDS + "# changed meanwhile")
    assert "version_changed" in tenant.cli("policy", "shadow", "promote", status=1).stderr
    tenant.cli("policy", "shadow", "promote", "--force")
    assert (tenant.admin("GET", "/policy").text, ok(tenant.admin("GET"))["shadow_version"]) == (candidate, None)
    assert [refund(tenant, 40, via=replicas[1])["verdict"] for _ in range(3)] == ["allow", "allow", "deny"]
    assert problem(tenant.admin("PUT", "/policy/shadow", content="rulse: []")) == (422, "invalid_policy")


def test_a_past_decision_is_explained_by_the_policy_agent_and_readings_of_its_moment(tenant):
    tenant.set_policy(DESK)
    tenant.resolve("customer.get")
    refused = tenant.resolve("email.send", {"to": "a@example.org", "subject": "", "body": "x" * 20_000})
    ok(tenant.admin("POST", "/meters/customer_reads/reset"))
    ok(tenant.admin("PATCH", "/agents/desk", json={"roles": []}))
    tenant.set_policy("rules: []")

    explained = json.loads(tenant.cli("explain", refused["decision_id"], "--json").stdout)
    assert (explained["verdict"], explained["policy_version"]) == ("deny", 2)
    assert [rule["result"] for rule in explained["rules"]] == ["matched"] * 3
    assert explained["rules"][2]["values"]["meters.customer_reads"] == 1
    assert "meters.customer_reads = 1" in tenant.cli("explain", refused["decision_id"]).stdout


def test_a_shadow_stores_no_amount_that_the_live_policy_keeps_secret(tenant):
    policy = (
        "actions: {pay: {params: {salary: {type: number, secret: %s}}}}\nrules: [{id: a, action: pay, effect: allow}]\n"
    )
    tenant.set_policy(policy % "true")
    meter = "meters: [{id: paid, action: pay, add: params.salary, release: on_error}]"
    ok(tenant.admin("PUT", "/policy/shadow", content=policy % "false" + meter))
    tenant.resolve("pay", {"salary": 987654321})
    assert "987654321" not in tenant.cli("log", "export").stdout


HOLDING = """
actions:
  ship:
    params: {n: integer, password: {type: string, max_length: 9, optional: true}}
    facts: {hold: {type: boolean, optional: true}}
rules:
  - {id: held, action: ship, when: has(facts.hold) && facts.hold, effect: deny}
  - {id: weak, action: ship, when: has(params.password) && size(params.password) < 3, effect: deny}
  - {id: ship, action: ship, when: params.n < %d, effect: allow}
"""


def test_under_an_unchanged_policy_every_call_is_judged_and_a_change_is_found(tenant):
    for _ in range(2):
        tenant.set_policy(HOLDING % 10)
        tenant.resolve("ship", {"n": 5}, facts={"undeclared": 1})
        tenant.resolve("ship", {"n": 1, "password": "long"})
        tenant.resolve("ship", {"n": 1, "password": "far too long"})
    elsewhere = HOLDING % 10 + "  - {id: other, action: other, effect: deny}"
    for report in backtest(tenant, elsewhere), ok(tenant.admin("POST", "/policy/backtest", content=elsewhere)):
        assert (report["replayed"], report["changed"], report["unknown"]) == (6, 0, 0)

    report = backtest(tenant, HOLDING % 3, status=1)
    assert groups(report) == [("ship", "allow", "deny", None, 2)]
    (unjudged,) = report["unjudged"]
    assert (unjudged["action"], unjudged["lacking"], unjudged["count"]) == ("ship", ["params.password"], 4)


def test_calls_that_cannot_be_judged_are_named_and_fail_the_backtest(tenant):
    decision = refund(tenant, 5, facts={"hold": True})["decision_id"]
    declared = REFUNDS.replace("    params:", "    facts: {hold: {type: boolean, optional: true}}\n    params:")
    policy = declared + "  - {id: held, action: refund.execute, when: has(facts.hold), effect: deny}"
    said = tenant.cli("policy", "backtest", "-", input=policy, status=1).stdout
    assert "cannot be judged without facts.hold" in said and decision in said


def test_a_held_call_and_its_repeat_are_one_call_to_a_backtest_and_to_a_shadow(tenant):
    meter = "meters: [{id: paid, action: refund.execute, add: params.amount, max: 550}]"
    candidate = REFUNDS.replace("effect: escalate", "effect: allow") + meter
    tenant.set_policy(REFUNDS + meter)
    ok(tenant.admin("PUT", "/policy/shadow", content=candidate))
    refund(tenant, 500)
    ok(tenant.approve(refund(tenant, 500)))
    assert [refund(tenant, amount)["verdict"] for amount in (500, 50, 1)] == ["allow", "allow", "deny"]
    expected = [("refund.execute", "escalate", "allow", "large", 1)]
    assert groups(backtest(tenant, candidate, status=1)) == expected
    assert groups(ok(tenant.admin("GET", "/policy/shadow/report"))) == expected


def test_a_backtest_has_the_services_limit_of_steps(serve):
    policy = "actions: {t: {params: {all: {type: list, of: integer}}}}\nrules: [{id: t, action: t, effect: allow}]"
    tenant = Tenant(serve(MAX_STEPS=100), policy)
    assert tenant.resolve("t", {"all": [1] * 200})["code"] == "evaluation_error"
    assert backtest(tenant, policy)["changed"] == 0
    assert ok(tenant.admin("POST", "/policy/backtest", content=policy))["changed"] == 0


def test_a_backtest_does_not_guess_what_a_masked_value_is_aimed_at(tenant):
    rules = "rules: [{id: a, action: drop, effect: allow}, {id: b, action: drop, when: risk.protected, effect: deny}]"
    tenant.set_policy(f"protected: ['*live-db*']\n{rules}")
    verdicts = [
        tenant.resolve("drop", {"url": f"postgres://app:pw@{name}-db/x"})["verdict"] for name in ("live", "prod")
    ]
    assert verdicts == ["deny", "allow"]
    assert backtest(tenant, f"protected: ['*live-db*']\n{rules}")["changed"] == 0
    report = backtest(tenant, f"protected: ['*live-db*', '*prod-db*']\n{rules}", status=1)
    assert (report["changed"], [one["lacking"] for one in report["unjudged"]]) == (0, [["risk.protected"]])


def test_a_backtest_finds_a_change_in_the_order_of_declarations(tenant):
    reads, deletes = "'db.*': {risk: {verb: read}}", "'*.drop': {risk: {verb: delete}}"
    policy = "actions: {%s, %s}\nrules: [{id: a, action: db.drop, when: risk.verb == 'read', effect: allow}]"
    tenant.set_policy(policy % (deletes, reads))
    assert tenant.resolve("db.drop", facts={"undeclared": 1})["verdict"] == "deny"
    assert backtest(tenant, policy % (reads, deletes), status=1)["changed"] == 1


def test_a_backtest_finds_the_same_changes_once_its_policy_is_live(tenant):
    policy = "rules: [{id: a, action: a, effect: allow}]\nmeters: [{id: m, max: 1, window: %s}]"
    tenant.set_policy(policy % "1h")
    tenant.resolve("a")
    time.sleep(1.3)
    assert tenant.resolve("a")["verdict"] == "deny"
    tenant.set_policy(policy % "1s")
    assert backtest(tenant, policy % "1s", status=1)["changed"] == 1


def test_a_backtest_does_not_guess_a_tokens_audience(tenant, stack):
    idp = stack.enter_context(Provider())
    policy = f'issuers: {{idp: {{url: "{idp.url}", audience: %s}}}}\nrules: [{{id: a, action: a, effect: allow}}]'
    tenant.set_policy(policy % "assent")
    tenant.resolve("a", user_token=idp.token("ann"))
    assert backtest(tenant, policy % "[assent, other]")["unknown"] == 0
    assert backtest(tenant, policy % "other", status=1)["unjudged"][0]["lacking"] == ["user.aud"]
