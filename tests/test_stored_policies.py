"""A stored policy goes on judging calls, whatever a later release would say of it if it were new."""

import pytest
from harness import Tenant, body, eventually, ok, problem

ALLOW = "rules:\n  - {id: all, action: '*', effect: allow}\n"
MISTAKES = [
    "  - {id: a, action: 'x|y', effect: deny}",
    "  - {id: a, action: x, when: environment == 'prod', effect: deny}",
    """  - {id: a, action: x, when: 'resource.matches("\\bx")', effect: deny}""",
    "  - {id: a, action: x, when: int('1.9') == 1, effect: deny}",
    "systems: {x: {environment: prod}}",
    "actions: {x: {params: {token: number}}}\nmeters: [{id: m, action: x, add: params.token}]",
]


def overwrite(tenant, postgres, database, table, source):
    """Leaves the text as an earlier release might have, and makes every replica read it again."""
    change = (
        f"UPDATE {table} SET source = %s, sha256 = sha256(%s) WHERE tenant = (SELECT id FROM tenants WHERE slug = %s)"
    )
    postgres.sql(database, change, source.encode(), source.encode(), tenant.slug)
    tenant.add_agent("newcomer")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_check_for_mistakes_applies_only_when_a_policy_is_published(tenant, postgres, database, mistake):
    assert problem(tenant.admin("PUT", "/policy", content=ALLOW + mistake)) == (422, "invalid_policy")
    overwrite(tenant, postgres, database, "policies", ALLOW + mistake)
    assert tenant.resolve("anything")["rule"] == "all"
    assert "0 of 1" in tenant.cli("policy", "backtest", "-", input=ALLOW).stdout


def test_a_stored_pattern_has_re2s_meaning_unless_re2_rejects_it(tenant, postgres, database):
    rules = [("[;&&|]", "shell"), (r"(?x) ^ \d + $", "digits")]
    lines = [
        f"  - {{id: {name}, action: {name}, when: resource.matches(r'{one}'), effect: deny}}" for one, name in rules
    ]
    lines = [line.replace("when: ", 'when: "').replace(", effect", '", effect').replace("\\", "\\\\") for line in lines]
    overwrite(tenant, postgres, database, "policies", ALLOW + "\n".join(lines))
    calls = [("shell", "ls; rm x"), ("shell", "ls"), ("digits", "123"), ("digits", "abc")]
    assert [tenant.resolve(action, resource=text)["verdict"] for action, text in calls] == ["deny", "allow"] * 2


def test_a_shadow_that_does_not_load_fails_no_call(tenant, postgres, database):
    ok(tenant.admin("PUT", "/policy/shadow", content=ALLOW))
    overwrite(tenant, postgres, database, "shadows", "rules: [")
    assert tenant.resolve("free.a")["verdict"] == "allow"
    eventually(lambda: "the shadow policy is left out" in tenant.replica.log_text())


def test_a_live_policy_that_does_not_load_fails_closed_and_can_be_replaced(serve, postgres):
    tenant = Tenant(serve(), ALLOW)
    overwrite(tenant, postgres, serve.database, "policies", "rules: [")
    assert problem(tenant.agent("POST", "/resolve", json=body("a"))) == (503, "integrity_failure")
    tenant.set_policy(ALLOW)
    assert tenant.resolve("a")["verdict"] == "allow"


def test_a_misspelt_member_of_a_request_is_still_refused(tenant):
    decision = tenant.resolve("free.a")["decision_id"]
    for answer in (
        tenant.admin("POST", "/agents", json={"id": "a", "scope": ["x"]}),
        tenant.agent("POST", f"/decisions/{decision}/outcome", json={"ok": False, "may_have_ran": True}),
    ):
        assert (problem(answer), "unknown field" in answer.text) == ((400, "invalid_request"), True)
    assert problem(tenant.admin("GET", "/decisions?code=alowed")) == (400, "invalid_query")


def test_what_a_later_release_refuses_in_a_stored_policy_does_not_block_a_new_rule(tenant, postgres, database):
    old = """  - {id: old, action: x, when: 'resource.matches("(?x) a")', effect: deny}\n"""
    overwrite(tenant, postgres, database, "policies", ALLOW + old)
    tenant.cli("rules", "add", "{id: urgent, action: wipe, effect: deny}")
    assert tenant.resolve("wipe")["rule"] == "urgent"
    tenant.cli("rules", "add", old.replace("old", "new").strip(" -"), status=1)
    tenant.cli("policy", "restore", "1")
    assert tenant.resolve("wipe")["rule"] == "all"
