"""What is signed is what was judged and recorded, at one time."""

import datetime
import random
import time

import pytest
from harness import Provider, Tenant, at_once, body, claims, ok, problem

UNTIL = """
actions: {pay: {params: {amount: number, until: timestamp}}}
rules:
  - {id: pay, action: pay, effect: %s}
  - {id: change, action: pay, when: %s, effect: rewrite, rewrite: [%s]}
"""
# The clock turns the cap, the set and the meter's key over many times a second.
FLICKERING = """
actions: {pay: {params: {amount: number, note: {type: string, optional: true}}}}
rules:
  - {id: open, action: pay, when: &odd 'string(now).matches(r"\\.\\d\\d[13579]")', effect: allow}
  - {id: cap, action: pay, when: *odd, effect: rewrite, rewrite: [{cap: amount, max: 100}]}
  - id: note
    action: pay
    when: 'string(now).matches(r"\\.\\d[0-4]")'
    effect: rewrite
    rewrite: [{set: note, value: x}]
meters:
  - {id: halves, action: pay, per: ['string(now).matches(r"\\.\\d[0-4]")']}
"""


def signed(decision):
    return claims(decision)["authorization"]["parameters"]


@pytest.mark.parametrize(
    ("effect", "when", "change", "sent", "runs"),
    [
        ("allow", "now < params.until", "{cap: amount, max: 100}", 5000, 100),
        ("escalate", "now < params.until", "{cap: amount, max: 10}", 5000, 10),
        ("allow", "now > params.until", "{set: amount, value: 9999}", 5, 5),
    ],
)
def test_a_repeat_is_signed_for_the_recorded_arguments(tenant, replicas, effect, when, change, sent, runs):
    tenant.set_policy(UNTIL % (effect, when, change))
    until = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
    call, key = {"amount": sent, "until": until.isoformat()}, {"Idempotency-Key": "k"}
    if effect == "escalate":
        ok(tenant.approve(tenant.resolve("pay", call)))
    first = tenant.resolve("pay", call, headers=key)
    time.sleep(until.timestamp() - time.time() + 0.1)
    again = tenant.resolve("pay", call, headers=key, via=replicas[1])
    assert signed(first)["amount"] == signed(again)["amount"] == runs
    assert (again["decision_id"], again.get("parameters")) == (first["decision_id"], first.get("parameters"))


@pytest.mark.parametrize("field", ["tier", "password"])
def test_a_repeat_with_other_claims_gets_no_other_arguments(tenant, stack, field):
    idp = stack.enter_context(Provider())
    tenant.set_policy(f"""
roles: {{a: {{}}, b: {{}}}}
issuers: {{idp: {{url: "{idp.url}", audience: assent, roles: groups}}}}
actions: {{pay: {{params: {{{field}: string}}}}}}
rules:
  - {{id: pay, action: pay, effect: allow}}
  - {{id: a, action: pay, roles: a, effect: rewrite, rewrite: [{{set: {field}, value: one}}]}}
  - {{id: b, action: pay, roles: b, effect: rewrite, rewrite: [{{set: {field}, value: other}}]}}
""")

    def ask(groups):
        call = body("pay", {field: "sent"}, user_token=idp.token(groups=groups))
        return tenant.agent("POST", "/resolve", json=call, headers={"Idempotency-Key": "k"})

    assert ok(ask(["a"]))["parameters"] == ok(ask(["a"]))["parameters"] == {field: "one"}
    assert problem(ask(["b"])) == problem(ask([])) == (409, "decision_outdated")


@pytest.mark.parametrize("seed", range(2))
def test_every_token_has_its_records_arguments_and_every_decision_one_time(replicas, seed):
    tenant = Tenant(replicas[0], FLICKERING)

    def call(thread):
        chance, answers = random.Random(f"{seed} {thread}"), []
        for _ in range(60):
            number, via = chance.randrange(150), chance.choice(replicas)
            payment = body("pay", {"amount": 50 + number})
            if chance.random() < 0.2:
                answers += ok(tenant.agent("POST", "/resolve/all", via=via, json={"calls": [payment] * 2}))["decisions"]
            else:
                key = {"Idempotency-Key": str(number)}
                answers.append(ok(tenant.agent("POST", "/resolve", via=via, json=payment, headers=key)))
        return answers

    answers = [answer for some in at_once(8, call) for answer in some]
    records = {record["decision_id"]: record for record in tenant.decisions()}
    passed = [answer for answer in answers if answer["verdict"] != "deny"]
    assert len(records) < len(answers) and 50 < len(passed) < len(answers)
    for answer in passed:
        record = records[answer["decision_id"]]
        assert signed(answer) == record.get("rewritten", record["parameters"])

    counted = {}
    for record in records.values():
        digits = record["time"].rstrip("Z").partition(".")[2]
        is_odd, is_early = digits[2:3] in list("13579"), digits[1:2] in list("01234")
        assert (record["verdict"] != "deny") == is_odd
        if is_odd:
            ran = {"amount": min(record["parameters"]["amount"], 100)} | ({"note": "x"} if is_early else {})
            assert record.get("rewritten", record["parameters"]) == ran
            counted[(str(is_early).lower(),)] = counted.get((str(is_early).lower(),), 0) + 1
    assert tenant.totals("halves") == counted
