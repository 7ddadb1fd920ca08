import json
import time

import pytest
from harness import ROOT, Tenant, at_once, body, claims, ok, problem

DESK = (ROOT / "docs/examples/support-desk.yaml").read_text()


@pytest.mark.parametrize("prefix", ["", "/knowledge/v1"])
@pytest.mark.parametrize("header", ["X-API-Key", "Authorization"])
def test_an_allowed_call_gets_a_verdict_bound_to_it(tenant, prefix, header):
    call = {"action_type": "refund.execute", "context": {"scope": {"tx": "TX-456"}, "metrics": {"amount": 40}}}
    headers = {header: tenant.agent_key if header == "X-API-Key" else f"Bearer {tenant.agent_key}"}
    decision = ok(tenant.replica.request("POST", f"{prefix}/resolve", headers=headers, json=call))
    assert [decision[key] for key in ("verdict", "code", "rule", "policy_version")] == ["allow", "allowed", "small", 1]

    token = claims(decision)
    assert token.pop("exp") - token.pop("iat") == 60
    assert token == {
        "iss": f"{tenant.replica.url}/tenants/{tenant.slug}",
        "sub": "desk",
        "jti": decision["decision_id"],
        "verdict": "allow",
        "policy_version": 1,
        "authorization": {"action": "refund.execute", "resource": "TX-456", "parameters": {"amount": 40}},
    }


def test_a_refusal_is_a_signed_decision_that_authorizes_nothing(tenant):
    token = claims(tenant.resolve("refund.execute", {"amount": 5000}))
    assert (token["verdict"], token["request"]["parameters"]) == ("deny", {"amount": 5000})
    assert "authorization" not in token


def test_a_tenant_without_a_policy_denies(replicas):
    assert Tenant(replicas[0]).resolve("anything")["code"] == "unknown_action"


def test_evaluating_leaves_no_trace(tenant):
    tenant.set_policy(DESK)
    for amount, verdict in [(40, "allow"), (40, "allow"), (150, "escalate")]:
        answer = ok(tenant.agent("POST", "/evaluate", json=body("refund.execute", {"amount": amount}, resource="r")))
        assert answer["verdict"] == verdict
        assert not {"signed_verdict", "decision_id", "approval"} & answer.keys()
    assert tenant.decisions() == tenant.pages("/approvals") == []


def test_erroring_deny_rule(tenant):
    tenant.set_policy("""
actions:
  pay: {params: {amount: number}}
  split: {params: {ways: number}}
  count: {params: {by: {type: map, of: number}, team: {type: string, optional: true}}}
rules:
  - {id: large, action: pay, when: params.amount > 100, effect: deny}
  - {id: divides, action: split, when: 100 / params.ways > 10, effect: deny}
  - {id: rest, action: "*", effect: allow}
meters:
  - {id: budget, action: count, add: params.by.cost, per: [params.team], max: 10}
""")
    for action, parameters, code, why in [
        ("pay", {}, "missing_context", "params.amount"),
        ("pay", {"amount": "900"}, "rule_denied", "forbids"),
        ("split", {"ways": 0}, "evaluation_error", "division by zero"),
        ("count", {"by": {"cost": 1}}, "missing_context", "params.team"),
        ("count", {"by": {}, "team": "a"}, "evaluation_error", "lacks that key"),
    ]:
        decision = tenant.resolve(action, parameters)
        record = ok(tenant.admin("GET", f"/decisions/{decision['decision_id']}"))
        assert (decision["verdict"], decision["code"], record["code"]) == ("deny", code, code)
        assert why in record["reason"]


@pytest.mark.parametrize(
    ("content", "status", "code", "cause"),
    [
        (b"", 400, "invalid_json", "EOF"),
        (b'{"action_type": "free.a",}', 400, "invalid_json", "line 1 column"),
        (b'{"action_type": "free.\xff"}', 400, "invalid_json", "unicode"),
        (b'{"action_type": "free.a", "context": {"parameters": {"n": NaN}}}', 400, "invalid_json", "column"),
        (b'{"action_type": "free.a", "context": {"parameters": {"n": 1e999}}}', 400, "invalid_json", "out of range"),
        (
            b'{"action_type": "free.a", "context": {"parameters": {"a": [{"n": 1, "n": 2}]}}}',
            400,
            "duplicate_key",
            "`n`",
        ),
        (b"[" * 100_000, 400, "too_deep", "64"),
        (b'["free.a"]', 400, "invalid_request", "must be an object"),
        (b'{"action": "free.a"}', 400, "invalid_request", "`action`"),
        (b'{"action_type": "free.a", "context": {"params": {}}}', 400, "invalid_request", "`params`"),
        (b'{"action_type": "free.a", "context": {"parameters": {}, "metrics": {}}}', 400, "invalid_request", "both"),
        (b'{"action_type": "free.a", "context": {"scope": {"a": 1, "b": 2}}}', 400, "invalid_request", "several"),
        (b" " * (9 << 20), 413, "body_too_large", "8388608"),
    ],
    ids=lambda value: value[:30] if isinstance(value, bytes) else None,
)
def test_a_bad_body_is_refused_by_name_and_harms_no_other_call(tenant, content, status, code, cause):
    def send(number):
        return tenant.agent("POST", "/resolve", content=content if number == 0 else json.dumps(body("free.a")))

    bad, *others = at_once(6, send)
    assert problem(bad) == (status, code)
    assert cause in bad.json()["detail"]
    assert [ok(other)["verdict"] for other in others] == ["allow"] * 5


def test_a_body_reads_the_same_however_it_was_saved(tenant):
    text = json.dumps(body("refund.execute", {"amount": 40}, resource="Zürich"), indent="\t", ensure_ascii=False)
    for content in ["\ufeff" + text, text.replace("\n", "\r\n") + "\r\n", text.replace("ü", "\\u00fc")]:
        assert claims(ok(tenant.agent("POST", "/resolve", content=content)))["authorization"]["resource"] == "Zürich"


def test_odd_text_fails_no_batch_and_can_be_found_again(tenant):
    resources = ["\0", "x" * 4096, "'; DROP TABLE records; --", "\u202e%_\\", "💸"]
    at_once(len(resources), lambda n: tenant.resolve("free.\0", {"\0": "\0"}, resource=resources[n], session="\0"))
    for resource in resources:
        assert [one["parameters"] for one in tenant.decisions(resource=resource)] == [{"\0": "\0"}]


def test_integers_of_any_size_are_kept_exactly(tenant):
    parameters = {"n": 10**40 + 1, "f": 0.1}
    assert claims(tenant.resolve("free.a", parameters))["authorization"]["parameters"] == parameters
    assert tenant.decisions()[0]["parameters"] == parameters


def test_a_secret_is_nowhere_to_be_found(tenant, postgres, database, replicas):
    tenant.set_policy("""
actions:
  login:
    params: {pin: {type: string, secret: true, max_length: 30}, more: any}
    facts: {seed: {type: string, secret: true}}
rules: [{id: ask, action: login, when: params.pin != "", effect: escalate}]
meters: [{id: tries, action: login, per: [params.pin]}]
""")
    secret = "s3cr3t-" + tenant.slug
    call = {"parameters": {"pin": secret, "more": [{"api_key": secret}]}, "facts": {"seed": secret, "other": secret}}
    held = tenant.resolve("login", **call, headers={"Idempotency-Key": secret})
    ok(tenant.approve(held))
    decisions = [held, tenant.resolve("login", **call), tenant.resolve("login", {"pin": secret * 2, "more": 1})]
    explained = ok(tenant.admin("POST", "/explain", json={"agent": "desk", **body("login", **call)}))

    assert [one["code"] for one in decisions] == ["approval_required", "approved", "missing_context"]
    shown = [decisions, [*map(claims, decisions)], explained, tenant.decisions(), tenant.pages("/approvals")]
    assert secret not in json.dumps([shown, tenant.pages("/meters/tries")]) + replicas[0].log_text()
    refusing = "rules: [{id: never, action: login, effect: deny}]"
    for command in [
        ("log", "export"),
        ("log", "export", "--format", "csv"),
        ("log", "prove", held["decision_id"]),
        ("explain", held["decision_id"]),
        ("policy", "backtest", "-"),
    ]:
        printed = tenant.cli(*command, input=refusing, status=int("backtest" in command)).stdout
        assert "escalate" in printed
        assert secret not in printed
    stored = postgres.dump(database)
    assert tenant.slug.encode() in stored
    for text in secret, tenant.agent_key, tenant.admin_key, held["signed_verdict"].split(".")[2]:
        assert text.encode() not in stored


def test_observe_mode_allows_and_says_what_enforcing_would_do(tenant):
    tenant.set_policy(DESK)
    ok(tenant.admin("PATCH", json={"mode": "observe"}))
    mail = {"to": "a@example.com", "bcc": "b@example.com", "subject": "", "body": ""}
    for action, parameters, real in [
        ("refund.execute", {"amount": 150}, "escalate"),
        ("email.send", mail, "rewrite"),
        ("unheard.of", {}, "deny"),
    ]:
        decision = tenant.resolve(action, parameters, resource="r")
        assert (decision["verdict"], decision["observed"]["verdict"]) == ("allow", real)
        assert claims(decision)["observed"] == decision["observed"]
        assert claims(decision)["authorization"]["parameters"] == parameters
    assert tenant.pages("/approvals") == []
    assert tenant.totals("daily_refunds") == {("desk",): 150}
    assert [one["action"] for one in tenant.decisions(observed="deny")] == ["unheard.of"]

    ok(tenant.admin("PATCH", json={"paused": True}))
    assert tenant.resolve("customer.get")["code"] == "paused"


def test_a_verdict_is_redeemed_once_on_any_replica(tenant, replicas):
    token, key = tenant.resolve("free.a")["signed_verdict"], tenant.add_key("enforcer")
    answers = at_once(10, lambda n: replicas[n % 2].request("POST", "/redeem", key, json={"token": token}))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 9


def test_only_a_live_allow_of_this_tenant_is_redeemed(tenant, replicas):
    def redeem(decision):
        return problem(tenant.agent("POST", "/redeem", json={"token": decision["signed_verdict"]}))

    assert redeem(Tenant(replicas[0], "fallback: risk").resolve("get_x")) == (404, "unknown_kid")
    assert redeem(tenant.resolve("nothing")) == (422, "outcome_not_allowed")
    assert redeem({"signed_verdict": "a.b"}) == (400, "malformed_token")
    before_the_pause = tenant.resolve("free.a")
    ok(tenant.admin("PATCH", json={"verdict_ttl": 1}))
    short_lived = tenant.resolve("free.a")
    time.sleep(1.1)
    assert redeem(short_lived) == (422, "expired")
    ok(tenant.admin("PATCH", json={"paused": True}))
    assert redeem(before_the_pause) == (422, "paused")


def test_an_agents_own_bounds_apply_before_any_rule(tenant):
    key = tenant.add_agent("reader", scopes=["free.*"], verbs=["read"])
    codes = [tenant.resolve(action, key=key)["code"] for action in ("free.get_x", "free.delete_x", "other.get_x")]
    assert codes == ["allowed", "out_of_scope", "out_of_scope"]
    assert problem(tenant.admin("POST", "/agents", json={"id": "none", "scopes": []})) == (422, "invalid_value")
