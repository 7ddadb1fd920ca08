"""The current binary opens what release 0.1.0 wrote. make_fixture.py says what that holds."""

import hashlib
import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import jwt
import pytest
from harness import ROOT, Postgres, Replica, Tenant, claims, eventually, ok, problem, run
from harness.postgres import binaries
from standardwebhooks import Webhook

from .receiver import receiver

FOLDER = Path(__file__).parent / "0.1.0"
KEPT = json.loads((FOLDER / "answers.json").read_bytes())
DESK = KEPT["desk"]
LOG_KEY = FOLDER / "log.key"
*RECORD_LINES, CHECKPOINT_LINE = (FOLDER / "export.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
RECORDS = [json.loads(line) for line in RECORD_LINES]
DECISIONS = [record for record in reversed(RECORDS) if record["kind"] == "decision"]

MIGRATIONS = {
    "0001_initial.sql": "7ed3d61bb0b8f158b52e28b1fbc74d006be31d048448388d4772c612d9f82361",
    "0002_console.sql": "8ac7990050b51fe46e9e24c772b1e6fd00386d960f275438b4c9e4a091a84aec",
}
RISK_CHANGED = "Stored policies are judged by this, so a change needs an entry in CHANGELOG.md and a new expectation."


class StoredTenant(Tenant):
    """A tenant of the fixture."""

    def __init__(self, replica, name):
        stored = KEPT["tenants"][name]
        self.replica = replica
        self.slug = stored["slug"]
        self.admin_key = stored["admin_key"]
        self.agent_key = stored["agent_key"]

    def ask(self, call, **options):
        return ok(self.agent("POST", "/resolve", json=call, **options))

    def refund(self, resource, amount, **options):
        return self.resolve("refund.execute", {"amount": amount}, resource=resource, **options)

    def status(self, approval):
        return ok(self.admin("GET", f"/approvals/{approval['id']}"))["status"]

    def explain(self, decision):
        return json.loads(self.cli("explain", decision["decision_id"], "--json").stdout)


def like(old, new):
    """`new`, without the members that it has gained since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: like(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [like(*pair) for pair in zip(old, new, strict=True)]
    return new


def ids(decisions):
    return [one["decision_id"] for one in decisions]


@pytest.fixture(scope="module")
def shifted_postgres():
    """Its clock starts a second after the fixture was written, so nothing in that has expired."""
    with Postgres() as server:
        server.stop()
        offset = KEPT["written"] + 1 - int(time.time())
        yield server.start(clock=f"{offset:+d}")


@pytest.fixture
def upgrade(shifted_postgres, stack):
    """Starts the current binary on this test's own copy of the released database."""
    url = shifted_postgres.url(shifted_postgres.create_database())
    load = [binaries() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", FOLDER / "database.sql", url]
    subprocess.run(load, check=True, stdout=subprocess.DEVNULL)

    def start(**settings):
        return stack.enter_context(Replica(url, **KEPT["settings"], **settings))

    return start


@pytest.fixture
def desk(upgrade):
    return StoredTenant(upgrade(), "desk")


@pytest.mark.parametrize("name", MIGRATIONS)
def test_a_released_migration_is_unchanged(name):
    digest = hashlib.sha256((ROOT / "crates/store/migrations" / name).read_bytes()).hexdigest()
    assert digest == MIGRATIONS[name], "A database that ran it refuses any other text, so add a new migration instead."


def test_the_tenant_keeps_its_settings_and_all_that_it_lists(desk):
    assert like(DESK["settings"], ok(desk.admin("GET"))) == DESK["settings"]
    lists = {path: ok(desk.admin("GET", path))["items"] for path in DESK["lists"]}
    assert like(DESK["lists"], lists) == DESK["lists"]


def test_meter_totals_are_the_same(desk):
    totals = {meter: desk.pages(f"/meters/{meter}") for meter in DESK["totals"]}
    assert like(DESK["totals"], totals) == DESK["totals"]


def test_a_total_with_a_window_goes_on_counting(desk):
    assert desk.totals("daily") == {("desk",): 545.25, ("night",): 10}
    assert desk.refund("TX-5", 20)["verdict"] == "allow"
    assert desk.totals("daily") == {("desk",): 565.25, ("night",): 10}


def test_a_total_without_a_window_still_refuses(desk):
    refused = desk.refund("TX-1", 20)
    assert (refused["code"], refused["rule"]) == ("budget_exceeded", "once")


def test_a_charge_that_was_given_back_stays_so(desk):
    outcome = desk.agent("POST", f"/decisions/{DESK['failed']}/outcome", json={"ok": False})
    assert problem(outcome) == (409, "already_reported")
    assert desk.refund("TX-3", 70)["verdict"] == "allow"
    assert desk.refund("TX-3", 70)["code"] == "budget_exceeded"


def test_a_new_outcome_gives_back_an_old_charge(desk):
    charged = DESK["repeats"]["allow"]["answer"]
    ok(desk.agent("POST", f"/decisions/{charged['decision_id']}/outcome", json={"ok": False}))
    assert desk.totals("daily")[("desk",)] == 540.25
    assert desk.refund("TX-4", 5)["verdict"] == "allow"


def test_each_approval_has_its_status(desk):
    statuses = [desk.status(approval) for approval in DESK["approvals"].values()]
    assert statuses == ["pending", "approved", "rejected", "used"]


def test_the_pending_approval_can_be_approved_and_used(desk):
    approval = DESK["approvals"]["pending"]
    held = desk.ask(approval["call"])
    assert (held["verdict"], held["approval"]["id"]) == ("escalate", approval["id"])
    ok(desk.approve(held, key=DESK["keys"]["approver"]))
    assert desk.ask(approval["call"])["code"] == "approved"
    assert desk.status(approval) == "used"


def test_the_approved_approval_works_once(desk):
    approval = DESK["approvals"]["approved"]
    assert desk.ask(approval["call"])["code"] == "approved"
    assert desk.status(approval) == "used"
    # Otherwise the meter would refuse the repeat, whatever became of the approval.
    ok(desk.admin("POST", "/meters/once/reset"))
    again = desk.ask(approval["call"])
    assert again["verdict"] == "escalate"
    assert again["approval"]["id"] != approval["id"]


def test_the_rejected_approval_still_refuses(desk):
    refused = desk.ask(DESK["approvals"]["rejected"]["call"])
    assert (refused["verdict"], refused["code"]) == ("deny", "approval_rejected")


def test_the_used_approval_stays_used(desk):
    approval = DESK["approvals"]["used"]
    ok(desk.admin("POST", "/meters/once/reset"))
    again = desk.ask(approval["call"])
    assert again["verdict"] == "escalate"
    assert again["approval"]["id"] != approval["id"]


def test_keys_open_what_they_did(desk):
    keys = DESK["keys"]
    assert desk.admin("GET", "/approvals", keys["approver"]).status_code == 200
    assert desk.admin("GET", "/decisions", keys["auditor"]).status_code == 200
    assert problem(desk.admin("GET", "/keys", keys["auditor"])) == (403, "forbidden")
    assert claims(desk.refund("TX-5", 20, key=keys["second_agent"]))["sub"] == "night"


def test_a_revoked_or_replaced_key_opens_nothing(desk):
    keys = DESK["keys"]
    assert problem(desk.admin("GET", key=keys["revoked"])) == (401, "unauthorized")
    call = DESK["repeats"]["allow"]["call"]
    assert problem(desk.agent("POST", "/resolve", keys["replaced_agent"], json=call)) == (401, "unauthorized")


def test_new_verdicts_are_signed_with_the_key_that_was_current(desk):
    assert like(DESK["jwks"], ok(desk.admin("GET", "/jwks"))) == DESK["jwks"]
    (kid,) = [one["kid"] for one in DESK["lists"]["/signing-keys"] if one["state"] == "current"]
    key = jwt.PyJWKSet.from_dict(DESK["jwks"])[kid]
    token = desk.refund("TX-5", 20)["signed_verdict"]
    verified = jwt.decode(token, key, ["EdDSA"], options={"verify_exp": False, "verify_iat": False})
    assert verified["verdict"] == "allow"


def test_a_verdict_of_the_retired_key_is_redeemed_once(desk):
    def redeem(token):
        return desk.agent("POST", "/redeem", json={"token": token})

    assert problem(redeem(DESK["redeemed"])) == (409, "replayed")
    assert redeem(DESK["unredeemed"]).status_code == 200
    assert problem(redeem(DESK["unredeemed"])) == (409, "replayed")


@pytest.mark.parametrize("key", DESK["repeats"])
def test_a_repeat_under_a_stored_idempotency_key_gets_the_same_decision_and_arguments(desk, key):
    first = DESK["repeats"][key]["answer"]
    totals = desk.totals("daily")
    repeat = desk.ask(DESK["repeats"][key]["call"], headers={"Idempotency-Key": key})
    for member in "decision_id", "verdict", "code", "rule", "parameters":
        assert repeat.get(member) == first.get(member), member
    assert like(claims(first), claims(repeat)) == claims(first)
    assert claims(repeat)["authorization"]["parameters"] == claims(first)["authorization"]["parameters"]
    assert desk.totals("daily") == totals


def test_a_stored_idempotency_key_is_refused_on_another_call(desk):
    other = DESK["repeats"]["rewrite"]["call"]
    answer = desk.agent("POST", "/resolve", json=other, headers={"Idempotency-Key": "allow"})
    assert problem(answer) == (422, "idempotency_key_reused")


def test_the_webhook_is_delivered_to_its_address_under_its_secret(upgrade):
    # Only this replica may reach loopback, and only while the receiver holds the port.
    with receiver() as received:
        desk = StoredTenant(upgrade(ALLOW_PRIVATE_URLS="true"), "desk")
        denied = desk.resolve("db.wipe")
        [(headers, content)] = eventually(lambda: received)
        desk.replica.stop()
    assert json.loads(content)["data"]["decision"]["decision_id"] == denied["decision_id"]
    sent = datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
    assert headers["webhook-signature"] == Webhook(DESK["webhook_secret"]).sign(headers["webhook-id"], sent, content)


def test_the_shadow_goes_on_judging_with_its_own_totals(desk):
    assert ok(desk.admin("GET", "/policy/shadow/report"))["changed"] == 1
    assert desk.resolve("search", {"query": "boxes", "limit": 5})["verdict"] == "allow"
    assert desk.decisions()[0]["shadow"]["rule"] == "searches"
    assert ok(desk.admin("GET", "/policy/shadow/report"))["changed"] == 2


@pytest.mark.parametrize("name", KEPT["policies"])
def test_a_stored_policy_gives_the_verdicts_that_the_release_gave(upgrade, name):
    tenant = StoredTenant(upgrade(), name)
    kept = KEPT["policies"][name]
    answers = [tenant.ask(call) for call in kept["calls"]]
    assert like(kept["again"], answers) == kept["again"]


@pytest.mark.parametrize("name", [*KEPT["examples"], "patterns", "risk"])
def test_a_stored_policy_explains_its_old_decisions_with_their_verdicts(upgrade, name):
    tenant = StoredTenant(upgrade(), name)
    explained = [tenant.explain(decision) for decision in reversed(tenant.decisions())]
    recorded = KEPT["policies"][name]["recorded"]
    assert [(one["verdict"], one["code"]) for one in explained] == [(one["verdict"], one["code"]) for one in recorded]


def test_the_released_examples_are_still_valid(upgrade, tmp_path):
    replica = upgrade()
    for name in KEPT["examples"]:
        path = tmp_path / f"{name}.yaml"
        StoredTenant(replica, name).cli("policy", "pull", path)
        assert json.loads(run("policy", "validate", path, "--json").stdout)["valid"], name


def test_the_live_log_extends_the_kept_checkpoint_before_and_after_a_new_decision(desk):
    verify = "log", "verify", "--checkpoint", FOLDER / "checkpoint.txt", "--key", LOG_KEY
    assert desk.cli("log", "key").stdout == LOG_KEY.read_text()
    assert desk.cli(*verify).returncode == 0
    desk.refund("TX-5", 20)
    assert desk.cli(*verify).returncode == 0


def test_the_log_of_every_tenant_verifies(upgrade):
    replica = upgrade()
    for name in KEPT["tenants"]:
        assert StoredTenant(replica, name).cli("log", "verify").returncode == 0


@pytest.mark.parametrize("name", ["export.jsonl", "receipt.json"])
def test_a_released_file_verifies_and_an_edited_one_does_not(name):
    verify = "log", "verify", "--key", LOG_KEY, "--file"
    assert run(*verify, FOLDER / name).returncode == 0
    edited = (FOLDER / name).read_text(encoding="utf-8").replace("shop", "ship")
    assert run(*verify, "-", input=edited, status=1).returncode == 1


def test_the_old_records_are_exported_byte_for_byte(desk):
    desk.refund("TX-5", 20)
    lines = desk.cli("log", "export").stdout.splitlines(keepends=True)
    assert lines[: len(RECORD_LINES)] == RECORD_LINES
    checkpoint = desk.admin("GET", "/log/checkpoint", params={"size": len(RECORD_LINES)})
    assert checkpoint.text == json.loads(CHECKPOINT_LINE)["note"]


def test_old_decisions_are_listed_as_they_were_recorded(desk):
    recorded = [{name: value for name, value in one.items() if name != "hash"} for one in DECISIONS]
    assert like(recorded, desk.decisions()) == recorded


def test_an_old_decision_is_shown_with_its_outcome(desk):
    assert ok(desk.admin("GET", f"/decisions/{DESK['failed']}"))["outcome"]["ok"] is False


def test_an_old_record_still_withholds_its_secret_and_its_undeclared_fact(desk):
    record = ok(desk.admin("GET", f"/decisions/{DESK['masked']}"))
    assert record["parameters"] == {"name": "desk", "pin": "[secret]"}
    assert record["facts"] == {"site": "shop"}


def test_old_decisions_are_found_by_each_filter(desk):
    filters = {
        "agent": "night",
        "session": "morning",
        "action": "search",
        "resource": "TX-500",
        "verdict": "escalate",
        "code": "approved",
        "rule": "small",
    }
    for name, value in filters.items():
        expected = [one for one in DECISIONS if one.get(name) == value]
        assert expected, name
        assert ids(desk.decisions(**{name: value})) == ids(expected), name


def test_old_decisions_are_explained_with_their_verdicts(desk):
    explained = [desk.explain(decision) for decision in DECISIONS]
    assert [(one["verdict"], one["code"]) for one in explained] == [(one["verdict"], one["code"]) for one in DECISIONS]


def test_the_risk_pack_is_unchanged():
    assert run("policy", "show", "risk").stdout == (FOLDER / "risk.txt").read_text(), RISK_CHANGED


def test_tool_names_have_the_impacts_and_verdicts_that_they_had(upgrade):
    tenant = StoredTenant(upgrade(), "risk")
    offers = [{"action": name} for name in KEPT["prospects"]]
    answers = ok(tenant.agent("POST", "/prospects", json={"actions": offers}))["actions"]
    prospects = {one["action"]: one for one in answers}
    assert like(KEPT["prospects"], prospects) == KEPT["prospects"], RISK_CHANGED
