import json
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from conftest import REFUNDS
from harness import OPERATOR_KEY, Link, Tenant, at_once, body, eventually, ok, problem

COUNTED = REFUNDS + "meters: [{id: calls, action: free.*, max: 300}]"


@pytest.fixture
def link(postgres):
    with Link(postgres.port) as link:
        yield link


@pytest.mark.parametrize("fault", ["cut", "frozen"])
def test_without_its_database_the_service_refuses_and_then_recovers(serve, link, fault):
    tenant = Tenant(serve(link.port, DATABASE_TIMEOUT="1s"), REFUNDS)
    tenant.resolve("free.a")
    link.cut() if fault == "cut" else setattr(link, "frozen", True)

    def send(number):
        return tenant.agent("POST", ["/resolve", "/evaluate"][number % 2], json=body("free.a"), timeout=10)

    for answer in at_once(10, send):
        assert (*problem(answer), answer.headers["retry-after"]) == (503, "database_unavailable", "1")
    assert [tenant.agent("GET", path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    link.mend()
    eventually(lambda: send(0).is_success and tenant.agent("GET", "/readyz").is_success)


def test_a_connection_that_died_while_idle_costs_no_call(serve, link):
    tenant = Tenant(serve(link.port), COUNTED)
    tenant.resolve("free.a")
    link.cut()
    link.mend()
    tenant.resolve("free.a")
    assert tenant.totals("calls") == {("desk",): 2}


def test_a_commit_whose_answer_was_lost_is_not_made_twice(serve, link):
    tenant, headers = Tenant(serve(link.port), COUNTED), {"Idempotency-Key": "k"}
    for _ in range(2):
        tenant.resolve("free.a")
    link.cut_after = b"free.lost"
    assert tenant.agent("POST", "/resolve", json=body("free.lost"), headers=headers).status_code == 503
    (record,) = tenant.decisions(action="free.lost")
    assert tenant.resolve("free.lost", headers=headers)["decision_id"] == record["decision_id"]
    assert tenant.totals("calls") == {("desk",): 3}


def test_cancelled_begin(serve, link, postgres):
    tenant = Tenant(serve(link.port, DATABASE_CONNECTIONS=1), COUNTED)
    link.delay = 0.02
    for number in range(24):
        method, path, key, content = [
            ("POST", "/resolve", tenant.agent_key, json.dumps(body("free.dropped"))),
            ("PATCH", f"/tenants/{tenant.slug}", tenant.admin_key, "{}"),
        ][number % 2]
        with tenant.replica.connect() as caller:
            head = f"{method} {path} HTTP/1.1\r\nHost: a\r\nX-API-Key: {key}\r\nContent-Length: {len(content)}\r\n\r\n"
            caller.sendall((head + content).encode())
            time.sleep(0.02 * number)
    link.delay = 0

    last = tenant.resolve("free.last")
    idle = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND state LIKE 'idle in transaction%%'"
    eventually(lambda: postgres.sql("postgres", idle, serve.database) == [(0,)], 3)
    tenant.replica = serve()
    assert tenant.decisions()[0]["decision_id"] == last["decision_id"]
    assert tenant.totals("calls") == {("desk",): len(tenant.decisions())}


def test_a_tenant_whose_head_is_held_stalls_no_other(serve, postgres):
    replica = serve(DATABASE_TIMEOUT="2s")
    stuck, free = Tenant(replica, REFUNDS), Tenant(replica, REFUNDS)
    stuck.resolve("free.a")
    with psycopg.connect(postgres.url(serve.database)) as holder:
        holder.execute(
            "SELECT FROM heads JOIN tenants ON id = tenant WHERE slug = %s FOR UPDATE OF heads", [stuck.slug]
        )
        answers = at_once(20, lambda n: [stuck, free][n % 2].agent("POST", "/resolve", json=body("free.a")))
        assert [answer.status_code for answer in answers] == [503, 200] * 10
    eventually(lambda: stuck.agent("POST", "/resolve", json=body("free.a")).is_success)


def test_acts_that_wait_for_their_head_share_one_connection(serve, postgres):
    stuck = Tenant(serve(DATABASE_TIMEOUT="30s"), REFUNDS)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres.url(serve.database)) as holder:
        holder.execute("SELECT FROM heads FOR UPDATE")
        acts = pool.submit(at_once, 20, lambda _: stuck.admin("PATCH", json={}))
        eventually(lambda: postgres.sql("postgres", waiting, serve.database) != [(0,)])
        assert Tenant(stuck.replica, REFUNDS).resolve("free.a")["verdict"] == "allow"
        assert postgres.sql("postgres", waiting, serve.database) == [(1,)]
    assert all(answer.is_success for answer in acts.result())


def test_reads_that_time_out_leave_no_backend_waiting(serve, postgres):
    tenant = Tenant(serve(DATABASE_TIMEOUT="1s"), REFUNDS)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"
    with psycopg.connect(postgres.url(serve.database)) as holder:
        holder.execute("LOCK TABLE approvals")
        answers = at_once(40, lambda _: tenant.admin("GET", "/approvals"))
        assert set(map(problem, answers)) == {(503, "database_unavailable"), (503, "overloaded")}
        eventually(lambda: postgres.sql("postgres", waiting, serve.database) == [(0,)])
    ok(tenant.admin("GET", "/approvals"))


def test_the_servers_own_defaults_fail_no_call(serve, postgres):
    for setting in "default_transaction_isolation = serializable", "idle_session_timeout = 20", "statement_timeout = 1":
        postgres.sql("postgres", f"ALTER DATABASE {serve.database} SET {setting}")
    pair = [serve(), serve()]
    tenant = Tenant(pair[0], COUNTED)
    at_once(20, lambda n: [tenant.resolve("free.a", via=pair[n % 2]) for _ in range(10)])
    assert tenant.totals("calls") == {("desk",): 200}


def test_a_row_that_the_database_refuses_fails_no_other_call(serve, link, postgres):
    replica = serve(link.port)
    tenants = [Tenant(replica, REFUNDS) for _ in range(2)]
    postgres.sql(serve.database, "ALTER TABLE records ADD CHECK (position('poison' IN body) = 0)")
    link.delay = 0.01
    answers = at_once(
        12, lambda n: tenants[n % 2].agent("POST", "/resolve", json=body("free.poison" if n == 6 else "free.a"))
    )
    assert [answer.status_code for answer in answers] == [200] * 6 + [500] + [200] * 5


def test_a_head_that_was_tampered_with_signs_nothing(serve, postgres):
    tenant = Tenant(serve(), REFUNDS)
    postgres.sql(serve.database, "UPDATE heads SET meter_keys = 7")
    assert problem(tenant.agent("POST", "/resolve", json=body("free.a"))) == (503, "integrity_failure")
    assert "assent_integrity_failures_total 1" in tenant.replica.request("GET", "/metrics", OPERATOR_KEY).text


def test_a_public_key_that_was_put_into_the_database_is_not_published(serve, postgres):
    replica = serve()
    victim, other = Tenant(replica), Tenant(replica)
    postgres.sql(
        serve.database,
        """INSERT INTO signing_keys SELECT 1, kid, 'retired', public, seal, NULL, created, 1e18
           FROM signing_keys WHERE tenant = 2""",
    )
    assert problem(victim.admin("GET", "/jwks")) == (503, "integrity_failure")
    assert other.admin("GET", "/jwks").is_success


def test_a_revoked_key_is_not_published_again_by_a_change_of_its_state(serve, postgres):
    tenant = Tenant(serve())
    tenant.cli("signing-keys", "revoke", "--", ok(tenant.admin("GET", "/jwks"))["keys"][0]["kid"])
    postgres.sql(serve.database, "UPDATE signing_keys SET state = 'retired', needed_until = 1e18 WHERE sealed IS NULL")
    assert problem(tenant.admin("GET", "/jwks")) == (503, "integrity_failure")
