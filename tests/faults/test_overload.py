"""One tenant asks for more than a replica can give. Another has to be served all the while."""

import asyncio
import base64
import contextlib
import functools
import json
import re
import threading
import time
from collections import Counter

import pytest
from conftest import REFUNDS
from harness import Link, Tenant, body, eventually, ok, problem

MIB = 1 << 20
COSTLY = """
actions: {sort: {params: {ids: {type: list, of: number}}}}
rules: [{id: pairs, action: sort, effect: allow, when: "params.ids.all(a, params.ids.all(b, a + b >= 0))"}]
"""
SORT = body("sort", {"ids": list(range(250))})


def head(tenant, length, path="/resolve"):
    return (
        f"POST {path} HTTP/1.1\r\nHost: a\r\nX-API-Key: {tenant.agent_key}\r\nContent-Length: {length}\r\n\r\n".encode()
    )


@contextlib.contextmanager
def flood(tenant, content, connections, path="/resolve"):
    """Callers that send again at once, whatever they are told. Yields a count of the answers by status and code."""
    encoded, answers, done = json.dumps(content, separators=(",", ":")).encode(), Counter(), threading.Event()
    request = head(tenant, len(encoded), path) + encoded

    async def call(reader, writer):
        writer.write(request)
        lines = (await reader.readuntil(b"\r\n\r\n")).decode()
        answer = json.loads(await reader.readexactly(int(re.search(r"content-length: (\d+)", lines)[1])))
        answers[int(lines[9:12]), answer.get("code"), "retry-after: 1" in lines] += 1

    async def caller():
        while True:
            reader, writer = await asyncio.open_connection(*tenant.replica.address)
            with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError), contextlib.closing(writer):
                while True:
                    await call(reader, writer)

    async def callers():
        tasks = [asyncio.create_task(caller()) for _ in range(connections)]
        await asyncio.to_thread(done.wait)
        assert not [task.result() for task in tasks if task.done()]

    thread = threading.Thread(target=asyncio.run, args=[callers()])
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()


ALLOWED, SHED, MALFORMED = (200, "allowed", False), (503, "overloaded", True), (400, "malformed_token", False)


def is_served(tenant, calls=10):
    return all(tenant.resolve("free.a")["verdict"] == "allow" for _ in range(calls))


def test_ten_times_the_capacity_is_shed_and_another_tenant_is_served(serve, postgres):
    with Link(postgres.port) as link:
        replica = serve(link.port, MAX_IN_FLIGHT=64)
        greedy, modest, link.delay = Tenant(replica, REFUNDS), Tenant(replica, REFUNDS), 0.01
        assert is_served(greedy, 1)
        before = replica.peak_memory()
        with flood(greedy, body("free.a"), 640) as answers:
            eventually(lambda: answers[SHED] > 5000 and answers[ALLOWED] > 200, 120)
            assert is_served(modest)
        assert set(answers) == {ALLOWED, SHED}
        assert replica.peak_memory() - before < 64
        eventually(lambda: replica.in_flight() == 0)
        # Those that were in flight at the end were not told.
        assert 1 <= len(greedy.decisions()) - answers[ALLOWED] <= 1 + 640


def test_a_flood_of_the_largest_calls_takes_bounded_memory(serve):
    """Parsed, each takes tens of times its size."""
    replica = serve(MAX_BODY_BYTES=MIB, MAX_IN_FLIGHT=512, DATABASE_TIMEOUT="30s")
    greedy, modest = Tenant(replica, REFUNDS), Tenant(replica, REFUNDS)
    largest = body("free.a", {"ids": [0] * (MIB // 2 - 100)})
    ok(greedy.agent("POST", "/resolve", json=largest))
    one = replica.peak_memory()
    with flood(greedy, largest, 100) as answers:
        eventually(lambda: answers[SHED] > 100 and answers[ALLOWED] > 3, 120)
        assert is_served(modest)
    assert set(answers) == {ALLOWED, SHED}
    assert replica.peak_memory() < 3 * one


@pytest.mark.parametrize(
    ("path", "content", "connections"),
    [("/resolve", SORT, 300), ("/evaluate", SORT, 300), ("/resolve/all", {"calls": [SORT] * 500}, 4)],
    ids=["resolve", "evaluate", "together"],
)
def test_costly_conditions_do_not_starve_another_tenant(serve, path, content, connections):
    replica = serve()
    greedy, modest = Tenant(replica, COSTLY), Tenant(replica, REFUNDS)
    assert ok(greedy.agent("POST", "/resolve", json=SORT))["verdict"] == "allow"
    with flood(greedy, content, connections, path) as answers:
        eventually(answers.total, 60)
        before = answers[ALLOWED]
        assert is_served(modest, 5)
        assert answers[ALLOWED] - before < 150, "in the order of arrival, each call would wait for 300"
        assert ok(modest.agent("POST", "/evaluate", json=body("free.a"), timeout=5))["verdict"] == "allow"
    assert {answer for answer in answers if answer[0] != 200} <= {SHED}


def test_the_calls_of_a_group_share_their_steps(tenant):
    tenant.set_policy(COSTLY)
    modest = body("sort", {"ids": list(range(60))})
    for count, code in (2, "allowed"), (1000, "evaluation_error"):
        decisions = ok(tenant.agent("POST", "/resolve/all", json={"calls": [modest] * count}))["decisions"]
        assert {one["code"] for one in decisions} == {code}


@pytest.mark.parametrize(("length", "held"), [(2, 57), (MIB, 51)])
def test_slow_senders_hold_only_their_tenants_share(serve, stack, length, held):
    replica = serve(MAX_IN_FLIGHT=64)
    greedy, modest = Tenant(replica, REFUNDS), Tenant(replica, REFUNDS)
    assert is_served(greedy, 1)
    for _ in range(200):
        stack.enter_context(replica.connect()).sendall(head(greedy, length) + b"{")
    eventually(lambda: replica.in_flight() == held)
    refused = greedy.agent("POST", "/resolve", content=b"{}".ljust(length))
    assert (*problem(refused), refused.headers["retry-after"]) == (503, "overloaded", "1")
    assert is_served(modest)
    assert ok(greedy.admin("PATCH", json={"paused": True}))["paused"]


def test_a_caller_that_never_reads_its_answers_is_cut_off(serve):
    replica = serve(BODY_TIMEOUT="1s")
    with replica.connect() as caller, pytest.raises(ConnectionError):
        while True:
            caller.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: a\r\n\r\n" * 100)


def test_answers_that_are_not_read_hold_their_tenants_places(serve):
    replica = serve(MAX_IN_FLIGHT=512)
    greedy, modest = Tenant(replica, REFUNDS + "#" * 8 * MIB), Tenant(replica, REFUNDS)
    request = f"GET /tenants/{greedy.slug}/policy HTTP/1.1\r\nHost: a\r\nX-API-Key: {greedy.admin_key}\r\n\r\n"
    with contextlib.ExitStack() as unread:
        callers = [unread.enter_context(replica.connect()) for _ in range(10)]
        for caller in callers:
            caller.sendall(request.encode())
        assert Counter(caller.recv(12) for caller in callers) == {b"HTTP/1.1 200": 3, b"HTTP/1.1 503": 7}
        assert replica.in_flight() == 3 * 128
        assert is_served(modest)
    eventually(lambda: replica.in_flight() == 0)
    assert len(greedy.admin("GET", "/policy").text) > 8 * MIB


def test_a_call_keeps_its_place_after_its_caller_hangs_up(serve, postgres):
    with Link(postgres.port) as link:
        tenant = Tenant(replica := serve(link.port, DATABASE_TIMEOUT="30s"), REFUNDS)
        assert is_served(tenant, 1)
        link.frozen, content = True, json.dumps(body("free.a")).encode()
        for count in range(1, 6):
            with replica.connect() as caller:
                caller.sendall(head(tenant, len(content)) + content)
                eventually(lambda count=count: replica.in_flight() == count)
        time.sleep(0.3)
        assert replica.in_flight() == 5
        link.mend()
        eventually(lambda: replica.in_flight() == 0)


def test_a_flood_of_large_tokens_does_not_starve_another_tenant(serve):
    replica = serve()
    greedy, modest = Tenant(replica, REFUNDS), Tenant(replica, REFUNDS)
    header = base64.urlsafe_b64encode(json.dumps({"a": [0] * 230_000}).encode()).decode().rstrip("=")
    with flood(greedy, {"token": f"{header}.e30.AA"}, 30, "/redeem") as answers:
        eventually(lambda: answers[MALFORMED] > 2, 60)
        before, served = answers[MALFORMED], 0
        while answers[MALFORMED] < before + 30:
            served += is_served(modest, 1)
    # If tokens were read on the threads that all share, there would be less than one call for each.
    assert served > 4 * 30


def test_a_page_of_large_calls_ends_early_and_loses_none(tenant):
    tenant.set_policy("rules: [{id: held, action: a, effect: escalate}]")
    arguments = {f"k{n}": "x" * 16_000 for n in range(100)}
    held = [tenant.resolve("a", arguments, resource=str(n))["decision_id"] for n in range(8)]
    for path in "/approvals", "/decisions":
        assert 1 < len(ok(tenant.admin("GET", path))["items"]) < 4
        assert [one["decision_id"] for one in tenant.pages(path)] == held[::-1]


def test_the_defaults_of_a_batch_count_once_for_each_item(tenant):
    action = {"name": "free.a", "properties": {"text": "x" * 100_000}}
    batch = {"subject": {"type": "agent", "id": "desk"}, "action": action, "resource": {"type": "t", "id": "1"}}
    send = functools.partial(tenant.agent, "POST", "/access/v1/evaluations", tenant.add_key("enforcer"))
    assert len(ok(send(json=batch | {"evaluations": [{}] * 5}))["evaluations"]) == 5
    assert str(8 * MIB) in send(json=batch | {"evaluations": [{}] * 100}).json()["detail"]
    assert len(tenant.decisions()) == 5
