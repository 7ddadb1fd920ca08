import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from conftest import REFUNDS
from harness import MASTER_KEY, OPERATOR_KEY, Postgres, Replica, Tenant, Web, body, eventually, ok, run
from harness.postgres import hand_over


def start_a_call(tenant, content):
    """Sends all but the last byte."""
    connection = tenant.replica.connect()
    head = (
        f"POST /resolve HTTP/1.1\r\nHost: a\r\nX-API-Key: {tenant.agent_key}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    connection.sendall(head.encode() + content[:-1])
    return connection


def test_replicas_that_start_together_migrate_once(postgres, stack):
    url = postgres.url(postgres.create_database())
    replicas = [Replica(url).launch() for _ in range(5)]
    for replica in replicas:
        stack.callback(replica.stop)
    assert [replica.wait_until_ready().request("GET", "/readyz").status_code for replica in replicas] == [200] * 5


@pytest.mark.parametrize(
    ("name", "value", "status", "message"),
    [
        ("ASSENT_MASTER_KEY", "A" * 43 + "=", 1, "not the master key"),
        ("ASSENT_MASTER_KEY", "short", 1, "32 bytes in base64"),
        ("ASSENT_OPERATOR_KEY", "short", 1, "32 ASCII characters"),
        ("DATABASE_URL", "", 2, "DATABASE_URL is not set"),
        ("DATABASE_URL", "postgres://a:hunter2@127.0.0.1:1/a", 1, "refused"),
        ("ASSENT_BODY_TIMEOUT", "30", 2, "a whole number and a unit"),
    ],
)
def test_a_wrong_setting_stops_the_start_with_a_clear_message(replicas, name, value, status, message):
    said = run("serve", env=replicas[0].env() | {"ASSENT_LISTEN": "127.0.0.1:0", name: value}, status=status).stderr
    assert message in said
    assert "hunter2" not in said


def test_the_master_key_is_rotated_and_nothing_is_lost(serve):
    tenant = Tenant(serve(ALLOW_PRIVATE_URLS=1), f"{REFUNDS}meters: [{{id: twice, max: 2}}]")
    with Web() as web:
        ok(tenant.admin("POST", "/webhooks", json={"url": web.url}))
        tenant.resolve("free.a")
        new, jwks = run("master-key", "generate").stdout.strip(), ok(tenant.admin("GET", "/jwks"))
        tenant.replica.stop()
        tenant.replica = both = serve(MASTER_KEY=new, SPARE_MASTER_KEY=MASTER_KEY, ALLOW_PRIVATE_URLS=1)
        assert tenant.resolve("free.a")["verdict"] == "allow"
        run("master-key", "rotate", env=both.env())
        both.stop()

        tenant.replica = serve(MASTER_KEY=new, ALLOW_PRIVATE_URLS=1)
        assert (tenant.resolve("free.a")["code"], ok(tenant.admin("GET", "/jwks"))) == ("budget_exceeded", jwks)
        eventually(lambda: web.received)
    assert (
        "not the master key"
        in run("serve", env=tenant.replica.env() | {"ASSENT_MASTER_KEY": MASTER_KEY}, status=1).stderr
    )


def test_postgres_is_reached_over_verified_tls(stack):
    server = Postgres(ssl="on")
    for name in "server", "other":
        subject = [
            "-subj",
            "/CN=localhost",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:false",
        ]
        files = ["-keyout", server.data / f"{name}.key", "-out", server.data / f"{name}.crt"]
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files],
            check=True,
            capture_output=True,
        )
        hand_over(server.data / f"{name}.key")
    url = f"{stack.enter_context(server).url('postgres')}?sslmode=verify-full&sslrootcert={server.data}"

    assert Tenant(stack.enter_context(Replica(f"{url}/server.crt")), REFUNDS).resolve("free.a")["verdict"] == "allow"
    encrypted = (
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'assent'"
    )
    assert server.sql("postgres", encrypted) == [(True,)]
    assert "certificate" in run("serve", env=Replica(f"{url}/other.crt").env(), status=1).stderr


def test_each_request_has_an_id_a_log_line_and_a_count(serve):
    tenant = Tenant(serve(), REFUNDS)
    ours = tenant.agent("POST", "/resolve", json=body("free.a"), headers={"X-Request-Id": "trace-1"})
    theirs = tenant.agent("POST", "/resolve", json=body("other"), headers={"X-Request-Id": 'a"b'})
    for answer in ours, theirs:
        request_id = answer.headers["x-request-id"]
        (line,) = eventually(
            lambda id=request_id: [line for line in tenant.replica.log() if line.get("request_id") == id]
        )
        assert (line["path"], line["status"], line["level"]) == ("/resolve", 200, "INFO")
    assert (ours.headers["x-request-id"], len(theirs.headers["x-request-id"])) == ("trace-1", 36)

    metrics = tenant.replica.request("GET", "/metrics", OPERATOR_KEY).text
    assert 'assent_decisions_total{verdict="deny",code="unknown_action"} 1\n' in metrics
    assert "assent_resolve_seconds_count 2\n" in metrics
    assert tenant.slug not in metrics


def test_a_stop_answers_what_is_in_flight(serve):
    tenant, content = Tenant(serve(), REFUNDS), json.dumps(body("free.a")).encode()
    held = tenant.resolve("refund.execute", {"amount": 500})["approval"]["id"]
    with start_a_call(tenant, content) as connection, ThreadPoolExecutor() as pool:
        polling = pool.submit(tenant.agent, "GET", f"/approvals/{held}?wait=120")
        eventually(lambda: tenant.replica.in_flight() == 1)
        time.sleep(0.3)
        tenant.replica.process.terminate()
        assert ok(polling.result(timeout=30))["status"] == "pending"
        connection.sendall(content[-1:])
        assert b"signed_verdict" in connection.makefile("rb").read()
    assert tenant.replica.process.wait(30) == 0


def test_a_client_that_stalls_is_cut_off(serve):
    tenant = Tenant(serve(HEADER_TIMEOUT="1s", BODY_TIMEOUT="1s"), REFUNDS)
    with tenant.replica.connect() as no_headers, start_a_call(tenant, b"{}") as no_body:
        no_headers.sendall(b"POST /resolve HTTP/1.1\r\n")
        assert b"body_timeout" in no_body.recv(4096)
        assert no_headers.recv(4096) == b""


def test_a_decision_is_committed_synchronously_whatever_the_servers_default(postgres, serve):
    postgres.sql("postgres", f"ALTER DATABASE {serve.database} SET synchronous_commit = off")
    tenant = Tenant(serve(), REFUNDS)
    with psycopg.connect(postgres.url(serve.database)) as connection:
        connection.execute("""
            CREATE TABLE seen (setting text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO seen VALUES (current_setting(''synchronous_commit'')); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER note AFTER INSERT ON records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
            CREATE CONSTRAINT TRIGGER note AFTER INSERT ON redemptions INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
        """)  # noqa: E501
    tenant.resolve("free.a")
    ok(tenant.agent("POST", "/redeem", json={"token": tenant.resolve("free.a")["signed_verdict"]}))
    tenant.add_agent("other")
    assert postgres.sql(serve.database, "SELECT * FROM seen") == [("on",)] * 4


def test_the_key_for_metrics_opens_nothing_else(serve):
    replica = serve(METRICS_KEY=(key := "m" * 32))
    asked = ("/metrics", key), ("/metrics", OPERATOR_KEY), ("/metrics", "n" * 32), ("/tenants", key)
    assert [replica.request("GET", *one).status_code for one in asked] == [200, 200, 401, 401]


@pytest.mark.parametrize(("path", "status"), [("/resolve", b"401"), ("/nowhere", b"404"), ("/healthz", b"405")])
def test_a_refusal_says_so_if_it_ends_the_connection(replicas, path, status):
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n".encode()
    with replicas[0].connect() as caller:
        for request, is_closed in (head + b"{}", False), (head, True):
            caller.sendall(request)
            answer = caller.recv(4096)
            assert (answer[9:12], b"connection: close" in answer) == (status, is_closed)
