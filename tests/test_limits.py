"""Each limit at its default, from just under and just over, and the costliest input that fits under it."""

import json
import random
import resource
import select
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from conftest import REFUNDS
from gateway.conftest import POLICY, Gateways
from gateway.wire import message, said
from harness import Replica, Tenant, at_once, body, ok, problem
from harness.process import peak_memory

MIB = 1 << 20
CPU_SECONDS = 100
"""Several times what a debug build takes. Work that grows with the square of these inputs takes far longer."""

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="caps other processes as only Linux can")


def cap(process):
    """Past either, the kernel ends it."""
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (4096 * MIB, 4096 * MIB))


@pytest.fixture(scope="module")
def database_url(postgres):
    return postgres.url(postgres.create_database())


@pytest.fixture
def capped(database_url, stack):
    """Makes a tenant on a capped replica of its own."""

    def start(policy=REFUNDS, **settings):
        cap((replica := stack.enter_context(Replica(database_url, **settings))).process)
        return Tenant(replica, policy)

    return start


def refusal(response):
    return *problem(response), response.json()["detail"]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def rules(each):
    return "rules:\n" + "".join(f"- {{id: r{n}, effect: allow, {rule}}}\n" for n, rule in enumerate(each))


def allowing(field, when="true", times=1):
    return f"actions: {{t: {{params: {{v: {field}}}}}}}\n" + rules([f"action: t, when: '{when}'"] * times)


EMPTY_BODY_BYTES = len(json.dumps(body("free.a", {"a": ""}), separators=(",", ":")))
OF_A_CALL = {
    "ACTION_BYTES": (256, lambda size: body("free.".ljust(size, "a"))),
    "RESOURCE_BYTES": (4096, lambda size: body("free.a", resource="r" * size)),
    "SESSION_BYTES": (256, lambda size: body("free.a", session="s" * size)),
    "NESTING": (64, lambda depth: body("free.a", nested(depth - 2))),
    "BODY_BYTES": (8 * MIB, lambda size: body("free.a", {"a": "x" * (size - EMPTY_BODY_BYTES)})),
}


@pytest.mark.parametrize("name", OF_A_CALL)
def test_a_limit_of_a_call_admits_its_size_refuses_one_more_and_can_be_raised(capped, name):
    tenant, (limit, call) = capped(), OF_A_CALL[name]
    allowed = ok(tenant.agent("POST", "/resolve", json=call(limit)))
    assert (allowed["verdict"], len(tenant.decisions())) == ("allow", 1)
    assert len(allowed["signed_verdict"]) <= 4096
    status, _, detail = refusal(tenant.agent("POST", "/resolve", json=call(limit + 1)))
    assert status in (400, 413) and str(limit) in detail
    assert tenant.replica.peak_memory() < 150
    ok(capped(**{f"MAX_{name}": limit + 1}).agent("POST", "/resolve", json=call(limit + 1)))


def with_aliases(size):
    """A list or a mapping counts one byte, and text one more than it has."""
    copies, rest = divmod(size - len("protected") - 4, 1 << 16)
    return f"protected: [&a {'a' * ((1 << 16) - 1)}{', *a' * (copies - 1)}, {'b' * rest}]"


def nested_field(depth):
    return "agent_attributes: {a: " + "{type: list, of: " * (depth - 2) + "any" + "}" * (depth - 1)


OF_A_POLICY = {
    "text": ("POLICY_BYTES", 16 * MIB, lambda size: "rules: []\n#".ljust(size)),
    "aliases": ("POLICY_BYTES", 16 * MIB, with_aliases),
    "nesting": ("NESTING", 64, nested_field),
}


@pytest.mark.parametrize("kind", OF_A_POLICY)
def test_a_limit_of_a_policy_admits_its_size_refuses_one_more_and_can_be_raised(capped, kind):
    name, limit, policy = OF_A_POLICY[kind]
    tenant = capped(policy(limit))
    status, _, detail = refusal(tenant.admin("PUT", "/policy", content=policy(limit + 1)))
    assert status in (413, 422) and str(limit) in detail
    assert tenant.replica.peak_memory() < 300
    capped(policy(limit + 1), **{f"MAX_{name}": limit + 1})


def test_a_policy_has_50000_rules_with_globs_of_any_form(capped):
    forms = ["a{}.*", "*.b{}", "*.c{}.*", "crm.*.d{}.*", "e.f{}"]
    each = [f"action: '{forms[n % 5].format(n)}'" for n in range(50_001)]
    tenant = capped(rules(each[:-1]))
    decided = [
        tenant.resolve(action)["rule"] for action in ("a5.x", "x.b6", "x.c7.y", "crm.x.d8.y", "e.f49999", "a6.x")
    ]
    assert decided == ["r5", "r6", "r7", "r8", "r49999", None]
    assert "at most 50000 rules" in refusal(tenant.admin("PUT", "/policy", content=rules(each)))[2]
    assert tenant.replica.peak_memory() < 400


def test_input_far_past_a_limit_is_refused_in_little_memory(capped):
    tenant, endless = capped(), (b" " * MIB for _ in range(9))
    refused = tenant.agent("POST", "/resolve", content=endless)
    assert (*problem(refused), refused.headers["connection"]) == (413, "body_too_large", "close")
    laughs = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for policy, cause in (laughs, "16777216 bytes"), ("[" * 4 * MIB, "64 levels"), ("- " * 2 * MIB, "64 levels"):
        assert cause in refusal(tenant.admin("PUT", "/policy", content=policy))[2]
    assert tenant.replica.peak_memory() < 100


def filled(start, item, end):
    """The largest call whose arguments are made of these."""
    start, end = '{"action_type":"t","context":{"parameters":{"v":' + start, end + "}}}"
    return start + item * ((8 * MIB - len(start + end)) // len(item)) + end


def interleaved():
    facts, scope = ({f"{n:x}{end}": 0 for n in range(300_000)} for end in "ab")
    return json.dumps(body("t", {"v": 0}, resource="r", facts=facts, scope=scope))


def noise():
    return "".join(random.Random(1).choices("ab", k=MIB - 100))


OPTIONAL = ", ".join(f"f{n}: {{type: any, optional: true, secret: false}}" for n in range(500))
COSTLY = {
    "zeros": (allowing("any"), lambda: filled("[", "0,", "0]"), "allowed", 400),
    "keys": (allowing("any"), lambda: filled("[", '{"a":0,"b":0,"c":0,"d":0,"e":0,"f":0},', "0]"), "allowed", 400),
    "small objects": (allowing("any"), lambda: filled("[", '{"":{"":{"":{"":0}}}},', "0]"), "allowed", 400),
    "small lists": (allowing("any"), lambda: filled("[", "[[[[[[0]]]]]],", "0]"), "allowed", 400),
    "scope and facts": (allowing("any"), interleaved, "allowed", 200),
    "escapes": (allowing("string"), lambda: filled('"', r"\u0000", '"'), "allowed", 150),
    "digits": (allowing("any"), lambda: filled("[", "1" * 4000 + ",", "0]"), "allowed", 150),
    "a deep secret": (
        allowing("any"),
        lambda: filled('{"v":' * 58 + '{"token":1,"v":[', '"abcdefghijklm",', "0]" + "}" * 59),
        "allowed",
        300,
    ),
    "addresses": (allowing("emails"), lambda: filled('"', "a@b,", '"'), "evaluation_error", 150),
    "absent fields": (
        allowing(f"{{type: list, of: {{type: object, fields: {{{OPTIONAL}}}}}}}"),
        lambda: filled("[", "{},         ", "{}]"),
        "evaluation_error",
        200,
    ),
    "a pattern": (
        allowing("{type: string, pattern: '[ab]*a[ab]{200}c'}"),
        lambda: filled('"', noise(), '"'),
        "evaluation_error",
        150,
    ),
    "many searches": (
        allowing("string", 'params.v.contains("c")', times=1000),
        lambda: json.dumps(body("t", {"v": noise()})),
        "evaluation_error",
        150,
    ),
}


@pytest.mark.parametrize("shape", COSTLY)
def test_the_costliest_calls_that_fit_are_decided_in_bounded_memory(capped, shape):
    policy, call, code, most_mib = COSTLY[shape]
    tenant = capped(policy, DATABASE_TIMEOUT="60s")
    assert ok(tenant.agent("POST", "/resolve", content=call()))["code"] == code
    assert tenant.replica.peak_memory() < most_mib


def test_a_decision_takes_a_million_steps(capped):
    """Each item takes eleven: one to check it, and ten in the condition."""
    policy = allowing("{type: list, of: number}", "params.v.all(n, !(-n > 1) == true)")
    tenant = capped(policy)
    assert tenant.resolve("t", {"v": [0] * 90_900})["code"] == "allowed"
    refused = tenant.resolve("t", {"v": [0] * 90_910})
    assert (refused["verdict"], refused["code"]) == ("deny", "evaluation_error")
    assert "1000000 evaluation steps" in refused["reason"]
    assert capped(policy, MAX_STEPS=1_000_100).resolve("t", {"v": [0] * 90_910})["code"] == "allowed"


def test_a_value_over_16_kib_is_recorded_as_its_start_length_and_digest(capped):
    tenant, whole = capped(), "é" * (8 * 1024 - 1)
    tenant.resolve("free.a", {"whole": whole, "cut": whole + "x"})
    (record,) = tenant.decisions()
    assert (record["withheld"], record["parameters"]["whole"]) == (["params.cut"], whole)
    assert record["parameters"]["cut"]["length"] == 16 * 1024 - 1


def test_a_tenant_with_all_its_meter_keys_gets_no_new_one(capped):
    """The default, ten million, would take too long to fill."""
    tenant = capped(f"{REFUNDS}meters: [{{id: each, per: resource}}]", MAX_METER_KEYS=50)
    decisions = at_once(51, lambda n: tenant.resolve("free.a", resource=str(n)))
    (refused,) = [one for one in decisions if one["verdict"] != "allow"]
    assert refused["code"] == "budget_exceeded" and "as many keys as they may" in refused["reason"]
    assert tenant.resolve("free.a", resource=next(iter(tenant.totals("each")))[0])["verdict"] == "allow"


def test_an_agent_past_its_rate_limit_gets_a_429(capped):
    tenant = capped()
    key = tenant.add_agent("slow", rate_limit=2)
    started = time.monotonic()
    answers = at_once(20, lambda _: tenant.agent("POST", "/resolve", key, json=body("free.a")))
    refused = [answer for answer in answers if answer.status_code != 200]
    assert 2 <= 20 - len(refused) <= 2 + 2 * (time.monotonic() - started)
    assert {(*problem(answer), answer.headers["retry-after"]) for answer in refused} == {(429, "rate_limited", "1")}
    assert tenant.resolve("free.a")["verdict"] == "allow"


def test_a_message_through_a_gateway_has_64_mib_each_way(capped, tmp_path, stack):
    def ping(size):
        return json.dumps(message("ping", 1, pad="")).replace('""', f'"{"x" * (size - 70)}"')

    client = Gateways(capped(POLICY), tmp_path, stack).connect()
    cap(client.process)
    client.send(ping(64 * MIB - 10))
    assert client.response(1)["result"] == {}
    client.send(ping(64 * MIB + 10))
    assert "64 MiB" in client.response(None)["error"]["message"]
    assert len(said(client.call("large", bytes=64 * MIB - 200))) == 64 * MIB - 200
    assert peak_memory(client.process.pid) < 500
    assert "64 MiB" in client.call("large", bytes=64 * MIB)["error"]["message"]


@pytest.fixture(scope="module", autouse=True)
def paused_requests(database_url):
    """Their answers, by where they pause and for how many seconds. They wait while the other tests run."""
    replica, content = Replica(database_url).__enter__(), json.dumps(body("free.a"))
    head = f"POST /resolve HTTP/1.1\r\nHost: a\r\nX-API-Key: {Tenant(replica, REFUNDS).agent_key}\r\n"
    request = f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode()
    cap(replica.process)

    def pause(part, seconds):
        at = {"headers": 30, "body": -1}[part]
        with replica.connect() as connection:
            connection.sendall(request[:at])
            if not select.select([connection], [], [], seconds)[0]:
                connection.sendall(request[at:])
            return connection.recv(4096)

    with ThreadPoolExecutor(4) as pool:
        yield {one: pool.submit(pause, *one) for one in [("headers", 8), ("headers", 12), ("body", 28), ("body", 32)]}
        replica.kill()


def test_headers_get_10_seconds_and_a_body_30(paused_requests):
    answers = {pause: answer.result() for pause, answer in paused_requests.items()}
    assert b"signed_verdict" in answers["headers", 8] and answers["headers", 12] == b""
    assert b"signed_verdict" in answers["body", 28] and b"within 30 s" in answers["body", 32]


def test_the_database_gets_5_seconds(capped, database_url):
    def locked_out(number):
        tenant = Tenant(replica, REFUNDS)
        with ThreadPoolExecutor() as pool, psycopg.connect(database_url) as holder:
            lock = "SELECT FROM heads JOIN tenants ON id = tenant WHERE slug = %s FOR UPDATE OF heads"
            holder.execute(lock, [tenant.slug])
            answer = pool.submit(tenant.agent, "POST", "/resolve", json=body("free.a"))
            time.sleep([3.5, 6.5][number])
        return answer.result()

    replica = capped().replica
    in_time, late = at_once(2, locked_out)
    assert ok(in_time)["verdict"] == "allow"
    assert problem(late) == (503, "database_unavailable")
