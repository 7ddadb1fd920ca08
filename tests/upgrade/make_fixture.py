"""Writes what release 0.1.0 stores and answers to the folder 0.1.0. Its keys open nothing but that data.

    cd tests && ASSENT_BINARY=RELEASED_BINARY ../target/venv/bin/python -m upgrade.make_fixture

The folder stands for what users have on disk, so never write it with a later binary.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import MASTER_KEY, ROOT, Postgres, Replica, Tenant, body, eventually, ok, run
from harness.postgres import binaries

from . import receiver

COMMIT = "7042a61"
FOLDER = Path(__file__).parent / "0.1.0"
SETTINGS = {"MASTER_KEY": MASTER_KEY, "PUBLIC_URL": "https://assent.example.com"}

DESK = """\
roles: {support: {}}
actions:
  refund.execute:
    params: {amount: {type: number, min: 0.01}}
  search:
    params: {query: string, limit: integer}
  login:
    params: {name: string, pin: {type: string, secret: true}}
    facts: {site: string}
rules:
  - {id: small, action: refund.execute, roles: [support], when: params.amount <= 100, effect: allow}
  - {id: large, action: refund.execute, roles: [support], when: params.amount > 100, effect: escalate}
  - {id: everyday, action: [search, login], effect: allow}
  - {id: bounded, action: search, effect: rewrite, rewrite: [{cap: limit, max: 100}]}
meters:
  - {id: daily, action: refund.execute, add: params.amount, window: 24h, max: 2000, release: on_error}
  - {id: once, action: refund.execute, per: [resource], max: 1, release: on_error}
"""

SHADOW = DESK + "  - {id: searches, action: search, max: 1}\n"

# Rust's regex crate accepts each of these, and RE2 rejects each.
PATTERNS = r"""
actions:
  "text.*":
    params: {text: string}
  field:
    params: {text: {type: string, pattern: '(?x) \p{Alphabetic}+ \u00e9'}}
rules:
  - {id: spaced, action: text.spaced, when: 'params.text.matches(r"(?x) a \s b")', effect: allow}
  - {id: escaped, action: text.escaped, when: 'params.text.matches(r"\u00e9")', effect: allow}
  - {id: repeated, action: text.repeated, when: 'params.text.matches(r"a{1001}")', effect: allow}
  - {id: property, action: text.property, when: 'params.text.matches(r"\p{Alphabetic}")', effect: allow}
  - {id: field, action: field, effect: allow}
"""

CONSTANT = """\
actions:
  count: {params: {n: number}}
rules:
  - {id: count, action: count, when: 'params.n == int("1.9")', effect: allow}
  - {id: other, action: other, effect: allow}
"""

METERED_ARGUMENT = """\
actions:
  connect: {params: {db_pass: number}}
rules:
  - {id: connect, action: connect, effect: allow}
meters:
  - {id: passes, action: connect, add: params.db_pass}
"""

PATTERN_CALLS = [
    body("text.spaced", {"text": "a b"}),
    body("text.spaced", {"text": "ab"}),
    body("text.escaped", {"text": "café"}),
    body("text.escaped", {"text": "cafe"}),
    body("text.repeated", {"text": "a" * 1001}),
    body("text.repeated", {"text": "a" * 1000}),
    body("text.property", {"text": "ß"}),
    body("text.property", {"text": "12"}),
    body("field", {"text": "café"}),
    body("field", {"text": "cafe"}),
]

# For each example policy: its agent, and that agent's calls.
EXAMPLES = {
    "clinical-assistant": (
        {},
        [
            body("ehr.Patient.read", resource="/Patient/1"),
            body("ehr.MedicationRequest.create", {"body": {"status": "active"}}),
            body("ehr.Observation.conditional-delete"),
        ],
    ),
    "coding-agent": (
        {},
        [
            body("fs.write", {"path": "src/main.rs", "content": ""}),
            body("fs.read", {"path": "src/../.ENV.local"}),
            body("git.push"),
        ],
    ),
    "concentric-roles": (
        {"roles": ["code"]},
        [body("github.issues.list"), body("github.issues.create"), body("billing.invoices.list")],
    ),
    "database-assistant": (
        {"roles": ["analyst"], "attributes": {"tables": ["orders"]}},
        [
            body("db.select_rows", {"table": "orders", "columns": ["id"], "limit": 50000}),
            body("db.select_rows", {"table": "salaries", "columns": ["id"], "limit": 1}),
            body("db.select_rows", {"table": "orders", "columns": ["*"]}),
        ],
    ),
    "retail": (
        {},
        [
            body("shop.get_user_details", session="s", facts={"customer": "c1"}),
            body("shop.find_user_id_by_email", session="s", facts={"customer": "c1"}),
            body("shop.get_user_details", session="s", facts={"customer": "c2"}),
        ],
    ),
    "support-desk": (
        {"roles": ["support"]},
        [
            body("refund.execute", {"amount": 40}, resource="TX-1"),
            body("email.send", {"to": "a@example.org", "bcc": "b@example.org", "subject": "Hi", "body": "Hi"}),
            body("customer.get", resource="c_88"),
        ],
    ),
    "todo": (
        {"roles": ["editor"], "attributes": {"email": "editor@example.com"}},
        [
            body("can_update_todo", facts={"ownerID": "editor@example.com"}),
            body("can_update_todo", facts={"ownerID": "other@example.com"}),
            body("GET", resource="/todos"),
        ],
    ),
    "token-budgets": (
        {},
        [
            body("docs.search", session="a", tokens=100),
            body("docs.search", session="a", tokens=2001),
            body("docs.search"),
        ],
    ),
}

TOOL_NAMES = """
    get_refund list_invoices searchIssues crm.contacts.get describe-table read_file fetch_url count_rows
    download_report view_dashboard check_status get_or_create_user promote_read_replica mark_as_read
    create_ticket addComment insert_row upload_file calendar.events.create clone_repository copy_file
    update_contact setPriority rename_branch move_file edit_page merge_pull_request archive_channel close_issue
    delete_file remove_member drop_table purge_cache truncate_log deleteAllRecords cancel_order bulk_delete_users
    send_email post_message publish_article notify_team reply_to_thread transfer_funds refund_payment
    run_query execute_sql shell kubectl_exec browser_evaluate restart_server
    grant_role revoke_access rotate_api_key reset_password deploy_service get_secret
    frobnicate weather GET_USER benutzer_löschen
"""


def git(*args):
    return subprocess.run(["git", *args], cwd=ROOT, check=True, capture_output=True, text=True).stdout


def example_policies():
    paths = git("ls-tree", "--name-only", COMMIT, "docs/examples/").split()
    policies = [Path(path) for path in paths if Path(path).suffixes == [".yaml"]]
    return {path.stem: git("show", f"{COMMIT}:{path}") for path in policies}


def keys_of(tenant):
    return {"slug": tenant.slug, "admin_key": tenant.admin_key, "agent_key": tenant.agent_key}


def ask(tenant, call, **options):
    return ok(tenant.agent("POST", "/resolve", json=call, **options))


def judgements(tenant, calls):
    """The answers, without what differs each time and without the wording."""
    members = "verdict", "code", "rule", "policy_version", "parameters", "required_context"
    answers = [ask(tenant, call) for call in calls]
    return [{name: answer[name] for name in members if name in answer} for answer in answers]


def refund(resource, amount):
    return body("refund.execute", {"amount": amount}, resource=resource)


def add_keys(tenant):
    keys = {role: tenant.add_key(role) for role in ("approver", "auditor")}
    revoked = ok(tenant.admin("POST", "/keys", json={"name": "former", "role": "admin"}))
    ok(tenant.admin("DELETE", f"/keys/{revoked['id']}"))
    keys["revoked"] = revoked["api_key"]
    keys["replaced_agent"] = tenant.add_agent("night", roles=["support"])
    keys["second_agent"] = ok(tenant.admin("POST", "/agents/night/rotate-key"))["api_key"]
    return keys


def add_approvals(tenant):
    amounts = {"pending": 200, "approved": 300, "rejected": 400, "used": 500}
    calls = {status: refund(f"TX-{amount}", amount) for status, amount in amounts.items()}
    held = {status: ask(tenant, call) for status, call in calls.items()}
    ok(tenant.approve(held["approved"], json={"note": "The parcel was lost."}))
    ok(tenant.approve(held["rejected"], "reject"))
    ok(tenant.approve(held["used"]))
    assert ask(tenant, calls["used"])["code"] == "approved"
    return {status: {"id": held[status]["approval"]["id"], "call": calls[status]} for status in calls}


def add_idempotency_keys(tenant):
    calls = {"allow": refund("TX-4", 5), "rewrite": body("search", {"query": "parcels", "limit": 5000})}
    repeats = {}
    for verdict, call in calls.items():
        answer = ask(tenant, call, headers={"Idempotency-Key": verdict})
        assert answer["verdict"] == verdict
        repeats[verdict] = {"call": call, "answer": answer}
    return repeats


def fill_desk(tenant):
    """Gives one tenant some of everything that is stored, and returns what the tests need to know of it."""
    ok(tenant.admin("PATCH", json={"verdict_ttl": 3600}))
    ok(tenant.admin("PUT", "/policy/shadow", content=SHADOW))
    keys = add_keys(tenant)
    webhook = ok(tenant.admin("POST", "/webhooks", json={"url": receiver.URL, "events": ["decision.denied"]}))

    redeemed = ask(tenant, refund("TX-1", 40.25))
    ok(tenant.agent("POST", "/redeem", json={"token": redeemed["signed_verdict"]}))
    unredeemed = ask(tenant, refund("TX-2", 10), key=keys["second_agent"])
    ok(tenant.admin("POST", "/signing-keys/rotate"))
    checkpoint = tenant.cli("log", "checkpoint").stdout

    failed = ask(tenant, refund("TX-3", 70))
    ok(tenant.agent("POST", f"/decisions/{failed['decision_id']}/outcome", json={"ok": False}))
    approvals = add_approvals(tenant)
    repeats = add_idempotency_keys(tenant)
    tenant.resolve("search", {"query": "letters", "limit": 5}, session="morning")
    masked = tenant.resolve("login", {"name": "desk", "pin": "not-for-the-log"}, facts={"site": "shop", "extra": 1})
    tenant.resolve("db.wipe")
    deliveries = f"/webhooks/{webhook['id']}/deliveries"
    eventually(lambda: [one["status"] for one in tenant.pages(deliveries)] == ["delivered"])

    write("checkpoint.txt", checkpoint)
    write("log.key", tenant.cli("log", "key").stdout)
    write("export.jsonl", tenant.cli("log", "export").stdout)
    write("receipt.json", tenant.cli("log", "prove", masked["decision_id"]).stdout)
    lists = "/agents", "/keys", "/signing-keys", "/webhooks", deliveries, "/approvals", "/meters", "/policy/versions"
    return {
        "keys": keys,
        "webhook_secret": webhook["secret"],
        "redeemed": redeemed["signed_verdict"],
        "unredeemed": unredeemed["signed_verdict"],
        "failed": failed["decision_id"],
        "masked": masked["decision_id"],
        "approvals": approvals,
        "repeats": repeats,
        "totals": {meter: tenant.pages(f"/meters/{meter}") for meter in ("daily", "once")},
        "settings": ok(tenant.admin("GET")),
        "jwks": ok(tenant.admin("GET", "/jwks")),
        "lists": {path: ok(tenant.admin("GET", path))["items"] for path in lists},
    }


def add_policies(replica):
    """A tenant for each policy, with the calls to make of it."""
    policies = {
        "patterns": (Tenant(replica, PATTERNS), PATTERN_CALLS),
        "constant": (Tenant(replica, CONSTANT), [body("other")]),
        "metered-argument": (Tenant(replica, METERED_ARGUMENT), [body("connect", {"db_pass": 3})]),
        "risk": (Tenant(replica, "fallback: risk\n"), [body("get_refund"), body("shell")]),
    }
    for name, text in example_policies().items():
        agent, calls = EXAMPLES[name]
        tenant = Tenant(replica, text, roles=agent.get("roles", []))
        if "attributes" in agent:
            ok(tenant.admin("PATCH", "/agents/desk", json={"attributes": agent["attributes"]}))
        policies[name] = tenant, calls
    return policies


def prospects(tenant):
    offers = [{"action": name} for name in TOOL_NAMES.split()]
    answers = ok(tenant.agent("POST", "/prospects", json={"actions": offers}))["actions"]
    return {one["action"]: {"verdict": one["verdict"], "impact": one["impact"]} for one in answers}


def dump(url):
    # Escaped, the records stay readable and take half the room.
    env = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
    command = [binaries() / "pg_dump", "--no-owner", "--no-privileges", url]
    text = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    # Older releases of Postgres know neither of these.
    text = re.sub(r"(?m)^(\\(un)?restrict |SET transaction_timeout ).*\n", "", text)
    text = re.sub(r"(?m)^--.*\n", "", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def write(name, text):
    (FOLDER / name).write_text(text, encoding="utf-8")


def layout(value, indent=""):
    """JSON, with one line for each value that is short enough."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= 240 or isinstance(value, str):
        return line
    deeper = indent + " "
    if isinstance(value, list):
        items = [deeper + layout(item, deeper) for item in value]
    else:
        items = [f"{deeper}{json.dumps(name)}: {layout(item, deeper)}" for name, item in value.items()]
    return line[0] + "\n" + ",\n".join(items) + "\n" + indent + line[-1]


def make(postgres, replica):
    desk = Tenant(replica, DESK)
    kept = {"settings": SETTINGS, "tenants": {"desk": keys_of(desk)}, "desk": fill_desk(desk), "policies": {}}
    policies = add_policies(replica)
    for name, (tenant, calls) in policies.items():
        kept["tenants"][name] = keys_of(tenant)
        kept["policies"][name] = {"calls": calls, "recorded": judgements(tenant, calls)}

    write("database.sql", dump(replica.database_url))
    [(kept["written"],)] = postgres.sql("postgres", "SELECT ceil(extract(epoch FROM now()))::bigint")

    # The dump lacks these calls, so the tests can make them from the same state.
    for name, (tenant, calls) in policies.items():
        kept["policies"][name]["again"] = judgements(tenant, calls)
    kept["examples"] = list(example_policies())
    kept["prospects"] = prospects(policies["risk"][0])
    write("risk.txt", run("policy", "show", "risk").stdout)
    write("answers.json", layout(kept) + "\n")


def main():
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as notes, Postgres() as postgres, receiver.receiver():
        os.environ["XDG_DATA_HOME"] = notes
        url = postgres.url(postgres.create_database())
        with Replica(url, ALLOW_PRIVATE_URLS="true", **SETTINGS) as replica:
            make(postgres, replica)


if __name__ == "__main__":
    main()
