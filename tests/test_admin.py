import datetime
import json
import time

import pytest
from conftest import REFUNDS
from harness import OPERATOR_KEY, Load, at_once, body, eventually, ok, problem

RULE = {"id": "team/no-wipe", "action": "free.wipe", "effect": "deny"}


def test_a_change_acts_at_once_on_the_other_replica(tenant, replicas):
    def codes():
        answers = [
            tenant.agent("POST", path, via=replicas[1], json=body("free.wipe")) for path in ("/resolve", "/evaluate")
        ]
        return {answer.json()["code"] for answer in answers}

    for method, path, change, code in [
        ("PATCH", "", {}, "allowed"),
        ("POST", "/rules", RULE, "rule_denied"),
        ("PATCH", "", {"mode": "observe"}, "allowed"),
        ("PATCH", "", {"paused": True}, "paused"),
        ("PATCH", "", {"paused": False, "mode": "enforce"}, "rule_denied"),
        ("POST", "/policy/versions/1/restore", None, "allowed"),
        ("PATCH", "/agents/desk", {"paused": True}, "paused"),
        ("PATCH", "/agents/desk", {"paused": False, "scopes": ["other"]}, "out_of_scope"),
        ("PATCH", "/agents/desk", {"scopes": None}, "allowed"),
        ("POST", "/agents/desk/rotate-key", None, "unauthorized"),
    ]:
        ok(tenant.admin(method, path, json=change))
        assert codes() == {code}, (path, change)


def test_under_load_no_call_is_judged_by_a_policy_that_was_replaced(tenant, replicas):
    acknowledged = 1

    def send(number):
        floor, answer = acknowledged, tenant.agent("POST", "/resolve", via=replicas[number % 2], json=body("free.a"))
        assert ok(answer)["policy_version"] >= floor
        return answer

    with Load(send) as load:
        for number in range(30):
            acknowledged = tenant.set_policy(f"{REFUNDS}# {number}\n", via=replicas[number % 2])["version"]
        load.wait_for(20)
    versions = [one["policy_version"] for one in tenant.decisions()]
    assert versions == sorted(versions, reverse=True)
    assert len(set(versions)) > 5


def test_a_policy_is_not_replaced_over_a_change_that_was_not_seen(tenant):
    seen = tenant.admin("GET", "/policy").headers["etag"]
    assert tenant.set_policy("rules: []", headers={"If-Match": seen}) == {"version": 2, "warnings": []}
    assert problem(tenant.admin("PUT", "/policy", content=REFUNDS, headers={"If-Match": seen})) == (
        412,
        "version_changed",
    )
    assert tenant.admin("GET", "/policy/versions/1").text == REFUNDS
    assert ok(tenant.admin("POST", "/policy/versions/1/restore"))["version"] == 3
    assert [one["change"] for one in tenant.pages("/policy/versions", limit=2)] == ["restore 1", "upload", "upload"]


@pytest.mark.parametrize(
    "content", [b"", b"null\n", b"rules: [", REFUNDS.encode("utf-16"), b"rules: []\nrules: []", b"[]"]
)
def test_what_is_no_policy_leaves_the_running_one(tenant, content):
    assert tenant.admin("PUT", "/policy", content=content).status_code in (400, 422)
    assert tenant.resolve("free.a")["policy_version"] == 1


def test_a_rule_is_changed_without_touching_the_rest_of_the_text(tenant):
    source = f"# Ours.\n{REFUNDS}# The end.\n"
    tenant.set_policy(source)
    ok(tenant.admin("POST", "/rules", json=RULE))
    assert problem(tenant.admin("POST", "/rules", json=RULE)) == (409, "already_exists")
    assert problem(tenant.admin("POST", "/rules", json={**RULE, "id": "x", "wen": "true"})) == (422, "invalid_policy")
    ok(tenant.admin("PUT", "/rules/team%2Fno-wipe", json={"action": "free.wipe", "effect": "escalate"}))
    assert ok(tenant.admin("GET", "/rules/team%2Fno-wipe")) == {**RULE, "effect": "escalate"}
    assert tenant.resolve("free.wipe")["verdict"] == "escalate"
    ok(tenant.admin("DELETE", "/rules/team%2Fno-wipe"))
    assert tenant.admin("GET", "/policy").text == source


def test_concurrent_changes_to_different_rules_all_succeed(tenant, replicas):
    at_once(16, lambda n: ok(tenant.admin("POST", "/rules", via=replicas[n % 2], json={**RULE, "id": f"r{n}"})))
    assert {rule["id"] for rule in ok(tenant.admin("GET", "/rules"))["items"]} >= {f"r{n}" for n in range(16)}


def test_a_revoked_or_expired_key_opens_nothing(tenant, replicas):
    soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
    expiring = tenant.add_key("auditor", expires_at=soon.isoformat())
    issued = ok(tenant.admin("POST", "/keys", json={"name": "temporary", "role": "admin"}))
    for key in expiring, issued["api_key"]:
        ok(tenant.admin("GET", "/decisions", key, replicas[1]))
    ok(tenant.admin("DELETE", f"/keys/{issued['id']}"))
    assert tenant.admin("GET", "/decisions", issued["api_key"], replicas[1]).status_code == 401
    eventually(lambda: tenant.admin("GET", "/decisions", expiring).status_code == 401)
    assert "assent_" not in tenant.admin("GET", "/keys").text + tenant.admin("GET", "/agents").text


def test_the_operator_replaces_a_lost_admin_key(tenant):
    colleague, new = (
        tenant.add_key("admin", "colleague"),
        ok(tenant.admin("POST", "/admin-key", OPERATOR_KEY))["admin_key"],
    )
    assert [tenant.admin("GET", key=key).status_code for key in (tenant.admin_key, new, colleague)] == [401, 200, 200]


@pytest.mark.parametrize(
    ("method", "path", "change", "status"),
    [
        ("PATCH", "", {"verdict_ttl": 3601}, 422),
        ("PATCH", "", {"verdict_ttl": 1.5}, 400),
        ("PATCH", "", {"pause": True}, 400),
        ("POST", "/agents", {"id": "desk"}, 409),
        ("POST", "/agents", {"id": "a/b"}, 422),
        ("POST", "/keys", {"name": "a\0", "role": "admin"}, 422),
        ("POST", "/keys", {"name": "a", "role": "root"}, 400),
        ("GET", "/decisions?verdcit=deny", None, 400),
        ("GET", "/decisions?limit=0", None, 400),
    ],
)
def test_a_wrong_value_is_refused(tenant, method, path, change, status):
    assert problem(tenant.admin(method, path, json=change))[0] == status


def test_decisions_are_found_by_each_filter(tenant, postgres, database):
    other = tenant.add_agent("other")
    rare = tenant.resolve("refund.execute", {"amount": 5000}, key=other, resource="rare", session="s")
    middle = datetime.datetime.now(datetime.UTC).isoformat()
    at_once(10, lambda n: [tenant.resolve("free.get_x", resource=f"{n}-{m}") for m in range(110)])
    summaries = "SELECT count(*) FROM blocks JOIN tenants ON id = tenant WHERE slug = %s"
    eventually(lambda: postgres.sql(database, summaries, tenant.slug) == [(2,)])

    only_rare = {"agent": "other", "action": "refund.execute", "resource": "rare", "session": "s", "verdict": "deny"}
    only_rare |= {"code": "rule_denied", "rule": "huge", "source": "floor", "until": middle}
    for filters in [only_rare, *({name: value} for name, value in only_rare.items())]:
        assert [one["decision_id"] for one in tenant.decisions(**filters)] == [rare["decision_id"]], filters
    assert tenant.decisions(agent="other", verdict="allow") == []
    places = [one["seq"] for one in tenant.decisions(since=middle, limit=333)]
    assert places == list(range(places[0], places[0] - 1100, -1))


def test_every_admin_command_does_what_its_route_does(tenant, tmp_path):
    def data(*args, **options):
        return json.loads(tenant.cli(*args, "--json", **options).stdout)

    key = tenant.cli("agents", "create", "bot", "--role", "support", "--scope", "refund.*").stdout.strip()
    tenant.cli("agents", "update", "bot", "--clear", "scopes", "--goal", "g", "--clear", "goal", "--rate-limit", "50")
    assert data("agents", "show", "bot")["rate_limit"] == 50
    tenant.cli("agents", "update", "bot", "--clear", "goal")
    for command, code in [
        (["agents", "pause", "bot"], "paused"),
        (["agents", "resume", "bot"], "allowed"),
        (["rules", "add", json.dumps(RULE)], "rule_denied"),
        (["mode", "observe"], "allowed"),
        (["pause"], "paused"),
        (["resume"], "allowed"),
        (["mode", "enforce"], "rule_denied"),
        (["rules", "replace", RULE["id"], "{action: free.wipe, effect: escalate}"], "approval_required"),
        (["rules", "delete", RULE["id"]], "allowed"),
        (["policy", "restore", "2"], "rule_denied"),
    ]:
        tenant.cli(*command)
        assert tenant.resolve("free.wipe", key=key)["code"] == code, command

    assert data("tenants", "update", "--verdict-ttl", "5m")["verdict_ttl"] == 300
    issued = data("keys", "create", "auditor", "--role", "auditor", "--expires", "1d")
    tenant.cli("keys", "revoke", issued["id"])
    assert [one["revoked"] for one in data("keys", "list")["items"]] == [False, True]
    retired = next(one for one in data("signing-keys", "rotate")["items"] if one["state"] == "retired")
    assert "revoked" in tenant.cli("signing-keys", "revoke", retired["kid"]).stdout
    (held,) = data("decisions", "list", "--verdict", "escalate", "--since", "1h")["items"]
    assert "free.wipe" in tenant.cli("decisions", "show", held["decision_id"]).stdout
    assert "matched" in tenant.cli("explain", "--agent", "bot", "--action", "free.wipe").stdout
    for listing in (
        "status",
        "agents list",
        "rules list",
        "policy versions",
        "meters list",
        "webhooks list",
        "keys list",
    ):
        assert tenant.cli(*listing.split()).stdout
        assert data(*listing.split())
    assert tenant.cli("agents", "rotate-key", "bot").stdout.strip() != key
    tenant.cli("agents", "delete", "bot")
    assert "no such agent" in tenant.cli("agents", "show", "bot", status=1).stderr
    tenant.cli("agents", "create", status=2)

    operator, slug = {"ASSENT_OPERATOR_KEY": OPERATOR_KEY}, f"{tenant.slug}-2"
    assert data("tenants", "create", slug, env=operator) != data("tenants", "replace-admin-key", slug, env=operator)
    assert slug in tenant.cli("tenants", "list", env=operator).stdout


def test_an_agents_text_cannot_steer_the_terminal(tenant):
    hostile = "\x1b[2J\x9b\u202e\nallow"
    tenant.set_policy("fallback: escalate")
    held = tenant.resolve(hostile, {hostile: hostile}, resource=hostile)
    for command in (
        ["decisions", "list"],
        ["decisions", "show", held["decision_id"]],
        ["approvals", "show", held["approval"]["id"]],
    ):
        for form in [], ["--json"]:
            shown = tenant.cli(*command, *form).stdout
            assert not {"\x1b", "\x9b", "\u202e"} & set(shown)
            assert "\nallow" not in shown
    assert json.loads(tenant.cli("decisions", "list", "--json").stdout)["items"][0]["action"] == hostile


def test_push_overwrites_no_change_that_it_has_not_seen(tenant, tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text(REFUNDS + "# mine\n")
    tenant.cli("policy", "push", file)
    ok(tenant.admin("POST", "/rules", json=RULE))
    for machine in {}, {"XDG_DATA_HOME": str(tmp_path / "new")}:
        assert "not pulled" in tenant.cli("policy", "push", file, status=1, env=machine).stderr

    file.write_text("# unsaved work\n")
    tenant.cli("policy", "pull", file)
    assert (tmp_path / "policy.yaml.1.bak").read_text() == "# unsaved work\n"
    file.write_text(file.read_text().replace("amount <=", "amuont <="))
    assert "policy.yaml:6:" in tenant.cli("policy", "push", file, status=1).stderr
    file.write_text(file.read_text().replace("amuont <=", "amount <"))
    assert tenant.cli("policy", "push", file).stdout == "Version 4 is live.\n"
    assert tenant.resolve("free.wipe")["verdict"] == "deny"


def test_a_retired_key_is_published_until_its_tokens_expire(tenant):
    def kids():
        return [key["kid"] for key in ok(tenant.admin("GET", "/jwks"))["keys"]]

    first, second = kids()
    ok(tenant.admin("PATCH", json={"verdict_ttl": 1}))
    for _ in range(2):
        ok(tenant.admin("POST", "/signing-keys/rotate"))
    assert second in kids()[2:]
    time.sleep(1.1)
    assert kids()[2:] == [first], "it signed while verdicts still lived 60 s"
