import json
import socket
import time

import psycopg
import pytest
from conftest import REFUNDS
from harness import Link, Load, Postgres, Replica, Tenant, Web, at_once, body, eventually, ok, problem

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
        with socket.create_connection(("127.0.0.1", int(tenant.replica.url.rpartition(":")[2]))) as caller:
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


def test_killing_replicas_and_postgres_under_load_breaks_no_promise(stack):
    postgres, web = stack.enter_context(Postgres()), stack.enter_context(Web())
    replicas = [stack.enter_context(Replica(postgres.url("postgres"), ALLOW_PRIVATE_URLS=1)) for _ in range(2)]
    tenant = Tenant(replicas[0], COUNTED.replace("300", "100"))
    webhook = ok(tenant.admin("POST", "/webhooks", json={"url": web.url, "events": ["decision.denied"]}))
    for number in range(20):
        ok(tenant.approve(tenant.resolve("refund.execute", {"amount": 500}, resource=number)))

    def send(number):
        call = body("free.a") if number % 4 else body("refund.execute", {"amount": 500}, resource=number // 12 % 20)
        return tenant.agent("POST", "/resolve", via=replicas[number // 4 % 2], json=call)

    with Load(send) as load:
        for victim in replicas[0], postgres, replicas[1], postgres:
            load.wait_for(50)
            victim.kill()
            victim.start() if victim is postgres else victim.launch().wait_until_ready()
        load.wait_for(150)

    records = {one["decision_id"]: one for one in tenant.decisions()}
    assert {answer.status_code for answer in load.answers} <= {200, 503}
    assert all(records[one["decision_id"]]["verdict"] == one["verdict"] for one in load.decisions)
    assert sum(one["code"] == "allowed" for one in records.values()) == tenant.totals("calls")[("desk",)] == 100
    used = [one["approval"]["id"] for one in records.values() if one["code"] == "approved"]
    assert len(used) == len(set(used)) == len(tenant.pages("/approvals", status="used")) > 0
    denied = {id for id, one in records.items() if one["verdict"] == "deny"}
    eventually(lambda: {json.loads(one.body)["data"]["decision"]["decision_id"] for one in web.received} == denied, 90)
    assert len(tenant.pages(f"/webhooks/{webhook['id']}/deliveries")) == len(denied) > 0
