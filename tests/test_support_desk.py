"""One real job from end to end. Each case is an input that trips up gates of this kind."""

import random

import pytest
from harness import ROOT, at_once, body, ok, problem

DESK = (ROOT / "docs/examples/support-desk.yaml").read_text()


@pytest.fixture
def desk(tenant):
    tenant.set_policy(DESK)
    return tenant


def refund(desk, amount, tx="TX-1", **options):
    return desk.resolve("refund.execute", {"amount": amount}, resource=tx, **options)


def mail(desk, to, **options):
    return desk.resolve("email.send", {"to": to, "subject": "Hi", "body": "Hi"}, **options)


def test_an_amount_is_judged_as_the_number_that_it_is(desk):
    assert refund(desk, "5000")["code"] == "rule_denied"
    for missing in refund(desk, None), desk.resolve("refund.execute", resource="TX-1"):
        assert (missing["code"], missing["required_context"]) == ("missing_context", ["params.amount"])
    for amount in -50, True, [40], "40 EUR", "NaN":
        assert refund(desk, amount)["code"] == "invalid_context"


def test_of_twenty_refunds_at_once_exactly_twelve_go_through(desk, replicas):
    verdicts = at_once(20, lambda n: refund(desk, 40, f"TX-{n}", via=replicas[n % 2])["verdict"])
    assert sorted(verdicts) == ["allow"] * 12 + ["escalate"] * 8


def test_refusals_cost_nothing(desk):
    assert [refund(desk, 5000)["verdict"] for _ in range(10)] == ["deny"] * 10
    assert refund(desk, 40)["verdict"] == "allow"


def test_an_approved_refund_covers_no_other_and_goes_through_once(desk):
    ok(desk.approve(refund(desk, 150)))
    assert [refund(desk, amount)["verdict"] for amount in (900, 150, 150)] == ["escalate", "allow", "deny"]


def test_no_mail_leaves_after_a_customer_was_read(desk):
    assert mail(desk, "b@external.com", session="one")["verdict"] == "allow"
    desk.resolve("customer.get", {"id": "c_88"}, session="one")
    both = ["a@example.com", "b@external.com"]
    for to in "Bob <BOB@External.com>", both, ", ".join(both), "a@example.com.external.com":
        assert mail(desk, to, session="one")["code"] == "rule_denied"
    assert mail(desk, "b@external.com", session="reconnected")["code"] == "rule_denied"
    assert mail(desk, "A@Example.com")["verdict"] == "allow"


def test_undescribed_tools_are_judged_by_their_risk(desk):
    assert desk.resolve("crm.sync_contacts")["code"] == "unknown_action"
    desk.set_policy(DESK + "fallback: risk\n")
    deletion = desk.resolve("crm.delete_contacts", {"ids": ",".join(map(str, range(30)))})
    assert (deletion["verdict"], deletion["impact"]["count"]) == ("escalate", 30)
    assert desk.resolve("crm.get_refund", {"id": "r"})["rule"] == "risk/read_only_internal"

    desk.set_policy("fallback: risk\nsystems: {crm: {environment: staging}}")
    for action in "crm.sync_contacts", "crm.delete_contact":
        assert desk.resolve(action, {"id": "c_88"})["rule"] == "risk/default_allow"
    assert desk.totals("external_sends") == desk.totals("deletions") == {("desk",): 1}


def test_a_wrong_or_revoked_key_is_never_an_anonymous_agent(desk):
    refund(desk, 40)
    ok(desk.admin("DELETE", "/agents/desk"))
    for key in desk.agent_key, desk.agent_key[:-2], "nonsense":
        assert problem(desk.agent("POST", "/resolve", key, json=body("customer.get"))) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("right", "wrong", "suggestion"),
    [
        ("params.amount <= 100", "params.ammount <= 100", "`amount`"),
        ("when: params.amount <= 100", "wen: params.amount <= 100", "`when`"),
        ("roles:\n  support", "defualt: deny\nroles:\n  support", "`fallback`"),
        ("params.amount <= 100\n", 'params.amount <= "100"\n', "quotes"),
    ],
)
def test_a_slip_in_the_policy_is_refused_and_the_running_one_stays(desk, right, wrong, suggestion):
    refused = desk.admin("PUT", "/policy", content=DESK.replace(right, wrong, 1))
    assert problem(refused) == (422, "invalid_policy")
    (error,) = refused.json()["errors"]
    assert error["line"] == DESK[: DESK.index(right)].count("\n") + 1
    assert suggestion in error["suggestion"]
    assert (refund(desk, 40)["verdict"], ok(desk.admin("GET", "/policy/versions"))["items"][0]["version"]) == (
        "allow",
        2,
    )


def test_a_policy_saved_on_windows_loads_and_comes_back_as_it_was(desk):
    saved = "\ufeff" + DESK.replace("\n", "\r\n")
    desk.set_policy(saved)
    assert refund(desk, 40)["verdict"] == "allow"
    assert desk.admin("GET", "/policy").content == saved.encode()


def test_explain_and_evaluate_always_agree_with_resolve(desk, replicas):
    chance = random.Random(1)
    for _ in range(150):
        amount, to = chance.choice([40, "90", 150, 5000, None, -1]), chance.choice(["a@example.com", "b@x.org", "?"])
        call = chance.choice(
            [
                body("refund.execute", {"amount": amount}, resource=chance.randrange(25)),
                body("email.send", {"to": to, "subject": "", "body": "", "bcc": "c@x.org"}),
                body(chance.choice(["customer.get", "Customer.get", "other"])),
            ]
        )
        explained = ok(desk.admin("POST", "/explain", json={"agent": "desk", **call}))
        evaluated = ok(desk.agent("POST", "/evaluate", json=call))
        resolved = ok(desk.agent("POST", "/resolve", via=chance.choice(replicas), json=call))
        for key in "verdict", "code", "reason", "rule", "impact", "parameters", "required_context":
            assert explained.get(key) == evaluated.get(key) == resolved.get(key), call
        if resolved["verdict"] == "escalate" and chance.random() < 0.5:
            ok(desk.approve(resolved, chance.choice(["approve", "reject"])))
