"""The steps of docs/operating.md, by its own commands."""

import functools
import json
import re
import uuid

import pytest
from assent import VerdictVerificationError, verify_verdict
from conftest import REFUNDS
from harness import MASTER_KEY, OPERATOR_KEY, ROOT, Load, Postgres, Replica, Tenant, at_once, body, ok, run

from . import manual
from .programs import call

COUNTED = REFUNDS + "meters: [{id: calls, action: free.*, max: 1000000}]"
MIGRATIONS = sorted((ROOT / "crates/store/migrations").glob("*.sql"))


def post(tenant, **options):
    return tenant.agent("POST", "/resolve", json=body("free.a"), **options)


def redeem(tenant, decision, **options):
    return tenant.agent("POST", "/redeem", json={"token": decision["signed_verdict"]}, **options).status_code


def decided(load):
    return {ok(answer)["decision_id"] for answer in load.answers}


def acts(lines):
    return [json.loads(line)["act"] for line in lines.splitlines() if line.startswith("{")]


def test_the_page_names_each_setting_and_metric(tenant):
    tenant.resolve("free.a")
    settings = set(re.findall(r"env: (ASSENT_\w+)", run("serve", "--help").stdout))
    secrets = {"ASSENT_MASTER_KEY", "ASSENT_SPARE_MASTER_KEY", "ASSENT_OPERATOR_KEY", "ASSENT_METRICS_KEY"}
    rows = "".join(re.findall(r"^\| `[^|]*", manual.TEXT, re.M))
    assert set(re.findall(r"ASSENT_\w+", rows)) == settings | secrets
    metrics = re.findall(r"^# TYPE (\w+)", tenant.replica.request("GET", "/metrics", OPERATOR_KEY).text, re.M)
    assert set(metrics) <= {name.removesuffix("_total") for name in re.findall(r"assent_\w+", rows)}


def test_a_backup_taken_under_load_is_restored_and_what_was_lost_is_listed(
    guarded_postgres, database_url, stack, tmp_path
):
    (dump, feed), (restore, review) = manual.blocks("Backups"), manual.blocks("Restoring")
    tenant = Tenant(replica := stack.enter_context(Replica(database_url)), COUNTED)
    env, jwks = tenant.env | {"DATABASE_URL": database_url}, ok(tenant.admin("GET", "/jwks"))
    held = tenant.resolve("refund.execute", {"amount": 500})
    ok(tenant.approve(held))
    with Load(lambda _: post(tenant), threads=4) as load:
        load.wait_for(20)
        before = decided(load)
        manual.follow(dump, tmp_path, env)
        load.wait_for(20)
    assert tenant.resolve("refund.execute", {"amount": 500})["code"] == "approved"
    tenant.cli("agents", "rotate-key", "desk")
    manual.follow(feed, tmp_path, env)
    tenant.cli("log", "verify")

    replica.stop()
    manual.create_database(guarded_postgres)
    manual.follow(restore, tmp_path, env)
    replica.launch().wait_until_ready()
    assert "rolled back" in tenant.cli("log", "verify", status=1).stderr
    assert acts(manual.follow(review, tmp_path, env)) == ["agent.rotate_key"]
    kept = {decision["decision_id"] for decision in tenant.decisions(action="free.a")}
    assert before <= kept < decided(load)
    assert (tenant.totals("calls"), ok(tenant.admin("GET", "/jwks"))) == ({("desk",): len(kept)}, jwks)
    assert tenant.resolve("refund.execute", {"amount": 500})["code"] == "approved", "as the page warns"
    tenant.cli("log", "verify")

    resume = functools.partial(tenant.cli, "log", "export", "--resume", tmp_path / "position", status=1)
    assert "restored?" in resume().stderr
    for _ in decided(load):
        post(tenant)
    regrown = resume()
    assert (regrown.stdout, "does not extend" in regrown.stderr) == ("", True)


def test_the_master_key_changes_under_load_and_no_call_fails(serve):
    new, pair = run("master-key", "generate").stdout.strip(), [serve(), serve()]
    tenant = Tenant(pair[0], COUNTED)
    idle, jwks = Tenant(pair[0], REFUNDS), ok(tenant.admin("GET", "/jwks"))

    def roll(**keys):
        for replica in list(pair):
            pair.append(serve(**keys))
            load.wait_for(20)
            pair.remove(replica)
            replica.stop()

    with Load(lambda number: post(tenant, via=pair[number % 2 - 2]), threads=4) as load:
        roll(SPARE_MASTER_KEY=new)
        roll(MASTER_KEY=new, SPARE_MASTER_KEY=MASTER_KEY)
        manual.follow(*manual.blocks("Changing the master key"), ROOT, pair[0].env())
        roll(MASTER_KEY=new)
    tenant.replica = idle.replica = pair[0]
    assert {answer.status_code for answer in load.answers} == {200}
    assert (tenant.totals("calls"), ok(tenant.admin("GET", "/jwks"))) == ({("desk",): len(load.answers)}, jwks)
    assert idle.resolve("free.a")["verdict"] == "allow"
    tenant.cli("log", "verify")


def test_an_agents_leaked_key_is_shut_out(tenant, replicas, tmp_path):
    contain, resume = manual.blocks("An agent's key leaked")
    stolen = tenant.resolve("free.a", via=replicas[1])
    held = tenant.resolve("refund.execute", {"amount": 500})
    shown = manual.follow(contain, tmp_path, tenant.env)
    assert stolen["decision_id"] in shown
    assert held["approval"]["id"] in shown
    new = (tmp_path / "desk.key").read_text().strip()
    assert (ok(post(tenant, key=new))["code"], redeem(tenant, stolen, key=new)) == ("paused", 422)

    manual.follow(resume, tmp_path, tenant.env)
    assert [post(tenant, via=replica).status_code for replica in replicas] == [401, 401]
    assert ok(post(tenant, key=new, via=replicas[1]))["verdict"] == "allow"


def test_a_persons_leaked_key_is_revoked_and_its_acts_are_listed(tenant, replicas, tmp_path):
    leaked = ok(tenant.admin("POST", "/keys", json={"name": "leaked", "role": "admin"}))
    made = ok(tenant.admin("POST", "/keys", leaked["api_key"], json={"name": "made", "role": "admin"}))
    said = manual.follow(*manual.blocks("A person's key leaked"), tmp_path, tenant.env | {"ID": leaked["id"]})
    assert (acts(said), made["id"] in said) == (["key.create"], True)
    assert [tenant.admin("GET", key=key["api_key"], via=replicas[1]).status_code for key in (leaked, made)] == [
        401,
        200,
    ]


def test_every_signing_key_is_replaced(tenant, replicas, tmp_path):
    issued = [tenant.resolve("free.a")]
    tenant.cli("signing-keys", "rotate")
    issued.append(tenant.resolve("free.a", via=replicas[1]))
    old = {key["kid"] for key in ok(tenant.admin("GET", "/jwks"))["keys"]}
    manual.follow(*manual.blocks("A signing key leaked"), tmp_path, tenant.env)

    new = {key["kid"] for key in ok(tenant.admin("GET", "/jwks"))["keys"]}
    assert (len(old), len(new), old & new) == (3, 2, set())
    for decision in issued:
        assert redeem(tenant, decision) == 404
        with pytest.raises(VerdictVerificationError, match="key"):
            verify_verdict(decision["signed_verdict"], tenant.jwks_url, {"action": "free.a"})
    verify_verdict(tenant.resolve("free.a", via=replicas[1])["signed_verdict"], tenant.jwks_url, {"action": "free.a"})


def test_what_was_done_with_a_leaked_operators_key_is_in_the_log(serve):
    tenant, new = Tenant(serve()), "another-operator-key-of-these-tests-0123456789"
    replace = ["tenants", "replace-admin-key", tenant.slug]
    stolen = tenant.cli(*replace, env={"ASSENT_OPERATOR_KEY": OPERATOR_KEY}).stdout.strip()
    tenant.replica.stop()
    tenant.replica = serve(OPERATOR_KEY=new)
    tenant.cli(*replace, env={"ASSENT_OPERATOR_KEY": OPERATOR_KEY}, status=1)
    tenant.admin_key = tenant.cli(*replace, env={"ASSENT_OPERATOR_KEY": new}).stdout.strip()
    assert tenant.admin("GET", key=stolen).status_code == 401
    assert tenant.cli("log", "export").stdout.count('"act":"key.replace"') == 2


def schema(url):
    # Newer releases of pg_dump add a line with a random key.
    return re.sub(r"(?m)^\\.*", "", call("pg_dump", "--schema-only", url))


@pytest.mark.parametrize("applied", range(len(MIGRATIONS)))
def test_an_earlier_schema_is_migrated_wholly_or_not_at_all(postgres, serve, applied):
    serve().stop()
    current, name = postgres.url(serve.database), postgres.create_database()
    url = postgres.url(name)
    call("psql", url, input=call("pg_dump", "--table=_sqlx_migrations", current))
    postgres.sql(name, "DELETE FROM _sqlx_migrations WHERE version > %s", applied)
    for migration in MIGRATIONS[:applied]:
        postgres.sql(name, migration.read_text())

    last = len(MIGRATIONS)
    postgres.sql(name, f"ALTER TABLE _sqlx_migrations ADD CONSTRAINT fault CHECK (version < {last})")
    earlier = schema(url)
    assert "could not migrate" in run("serve", env=Replica(url).env(), status=1).stderr
    assert schema(url) == earlier

    postgres.sql(name, "ALTER TABLE _sqlx_migrations DROP CONSTRAINT fault")
    with Replica(url):
        assert schema(url) == schema(current)


def test_an_older_release_keeps_running_on_a_newer_schema_and_does_not_start_on_it(postgres, serve):
    tenant = Tenant(serve(), REFUNDS)
    postgres.sql(serve.database, "INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)")
    assert tenant.resolve("free.a")["verdict"] == "allow"
    said = run("serve", env=Replica(tenant.replica.database_url).env(), status=1).stderr
    assert "a newer release of Assent" in said


def test_a_postgres_without_fsync_is_warned_of(stack, replicas):
    replica = stack.enter_context(Replica(stack.enter_context(Postgres(fsync="off")).url("postgres")))
    assert ["fsync off" in one.log_text() for one in (replica, replicas[0])] == [True, False]


def test_a_database_that_cannot_hold_every_name_is_refused_untouched(postgres):
    postgres.sql("postgres", "CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "encoding is LATIN1" in run("serve", env=Replica(postgres.url("latin")).env(), status=1).stderr
    assert postgres.dump("latin") == b""


def test_a_parameter_of_the_url_that_is_not_supported_is_named_without_its_value(postgres, stack):
    replica = stack.enter_context(Replica(postgres.url(postgres.create_database()) + "?sslpassword=hidden"))
    assert ("sslpassword" in replica.log_text(), "hidden" in replica.log_text()) == (True, False)


def test_replicas_need_no_more_connections_than_they_are_given(guarded_postgres, database_url, stack):
    guarded_postgres.sql("postgres", "ALTER ROLE assent_service CONNECTION LIMIT 10")
    pair = [stack.enter_context(Replica(database_url, DATABASE_CONNECTIONS=5)) for _ in range(2)]
    tenant = Tenant(pair[0], COUNTED)

    def work(number):
        via = pair[number % 2]
        ok(tenant.admin("POST", "/agents", via=via, json={"id": uuid.uuid4().hex}))
        decisions = [tenant.resolve("free.a", via=via) for _ in range(5)]
        return [redeem(tenant, decision, via=via) for decision in decisions]

    assert at_once(32, work) == [[200] * 5] * 32
    assert tenant.totals("calls") == {("desk",): 160}
