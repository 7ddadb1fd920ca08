"""What a gateway does with a call: verdicts, approvals, outcomes, mappings and facts."""

import json

import pytest
from harness import Link, Tenant, Web, eventually, ok

from .wire import Http, message, refusal, said

BOTH_REVISIONS = pytest.mark.parametrize("stateless", [False, True], ids=["handshake", "stateless"])
ONCE = "rules: [{id: all, action: '*', effect: allow}]\nmeters: [{id: once, max: 1, release: on_error}]"


def answering(stack, status, fields):
    """The URL of a server that has this answer to every call."""

    def answer(request):
        asked = json.loads(request.body)
        if asked["method"] == "tools/call":
            return status, json.dumps({"id": asked["id"]} | fields).encode()
        return 200, json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": []}}).encode()

    return stack.enter_context(Web(answer)).url


def pending(tenant):
    return eventually(lambda: tenant.pages("/approvals", status="pending"))[0]


def refund(client, amount):
    return client.start("tools/call", name="refund_customer", arguments={"tx": "TX-1", "amount": amount})


@BOTH_REVISIONS
def test_an_allowed_call_runs_and_a_refused_one_says_why(any_transport, tenant, stateless):
    client = any_transport.connect(stateless=stateless)
    allowed, refused = client.response(refund(client, 40)), client.response(refund(client, 5000))
    assert json.loads(said(allowed)) == {"tx": "TX-1", "amount": 40}
    assert any_transport.mock.calls() == [("refund_customer", {"tx": "TX-1", "amount": 40})]

    decision = tenant.decisions()[0]["decision_id"]
    assert refused["result"]["isError"] and refused["result"]["resultType"] == "complete"
    assert refused["result"]["_meta"] == {"dev.assent/refusal": {"code": "rule_denied", "decision_id": decision}}
    assert "That is too much." in said(refused) and decision in said(refused) and "huge-refund" not in said(refused)


def test_outcomes_are_reported_with_the_size_of_the_result(gateways, tenant):
    client = gateways.connect()
    client.call("large", bytes=40_000), client.call("fail")
    assert client.close() == 0
    failed, large = (decision["outcome"] for decision in tenant.decisions())
    assert (failed["ok"], large["ok"]) == (False, True)
    assert 10_000 < large["tokens"] < 10_020


def test_a_server_that_dies_fails_its_calls_which_may_have_run(gateways, tenant):
    client = gateways.connect()
    assert "stopped before it answered" in client.call("crash")["error"]["message"]
    assert client.process.wait(30) == 1
    assert tenant.decisions()[0]["outcome"]["may_have_run"]


@BOTH_REVISIONS
def test_a_held_call_blocks_no_other_and_runs_once_approved(any_transport, tenant, stateless):
    client = any_transport.connect(stateless=stateless)
    held, approval = refund(client, 150), pending(tenant)
    assert refusal(client.call("echo")) is None
    assert any_transport.mock.calls() == [("echo", {})]
    ok(tenant.admin("POST", f"/approvals/{approval['id']}/approve"))
    assert json.loads(said(client.response(held)))["amount"] == 150


def test_a_call_that_is_held_too_long_gives_the_link_and_runs_when_repeated(gateways, tenant):
    client = gateways.connect(config="approval_wait: 1s")
    held, approval = client.response(refund(client, 150)), pending(tenant)
    assert refusal(held) == "approval_required" and approval["url"] in said(held)
    ok(tenant.admin("POST", f"/approvals/{approval['id']}/approve"))
    assert refusal(client.response(refund(client, 150))) is None


def test_a_call_cancelled_while_held_neither_runs_nor_uses_its_approval(any_transport, tenant):
    client = any_transport.connect()
    held, approval = refund(client, 150), pending(tenant)
    client.send(message("notifications/cancelled", requestId=held))
    client.request("ping")
    ok(tenant.admin("POST", f"/approvals/{approval['id']}/approve"))
    client.call("sleep", seconds=0.3)
    assert [name for name, _ in any_transport.mock.calls()] == ["sleep"]
    assert [one["status"] for one in tenant.pages("/approvals")] == ["approved"]


def test_the_rounds_of_one_call_are_charged_once_and_cannot_be_forged(any_transport, tenant):
    tenant.set_policy("rules: [{id: all, action: '*', effect: allow}]\nmeters: [{id: once, max: 1}]")
    client, answers = any_transport.connect(stateless=True), {"inputResponses": {}, "requestState": "asked"}
    assert client.call("ask", n=1)["result"]["resultType"] == "input_required"
    rounds = [client.request("tools/call", name="ask", arguments={"n": n}, **answers) for n in (2, 1, 1)]
    assert [refusal(one) for one in rounds] == ["budget_exceeded", None, "budget_exceeded"]


def test_a_pause_stops_a_call_between_its_rounds(gateways, tenant):
    client = gateways.connect(stateless=True)
    client.call("ask")
    tenant.cli("pause")
    assert refusal(client.request("tools/call", name="ask", inputResponses={}, requestState="asked")) == "paused"


def test_a_rewrite_is_mapped_back_and_mirrored_in_the_headers(gateways, tenant):
    tenant.set_policy("""
        actions: {move: {params: {place: string, drop: {type: string, optional: true}}, open: true}}
        rules:
          - {id: a, action: move, when: resource == "7", effect: allow}
          - {id: b, action: move, effect: rewrite, rewrite: [{set: place, value: Zürich}, {remove: drop}]}
    """)
    gateways.back = "http"
    client = gateways.connect(
        stateless=True, config="tools: {echo: {action: move, resource: id, rename: {region: place}}}"
    )
    assert refusal(client.call("echo", z={"b": 1, "a": 2}, id=7, region="us", drop="x")) is None
    assert '"arguments":{"z":{"b": 1, "a": 2},"id":7,"region":"Zürich"}' in gateways.mock.raw()[-1]
    assert gateways.mock.headers[-1]["mcp-param-region"] == "=?base64?WsO8cmljaA==?="
    for arguments in (
        {"id": 7, "region": "a", "place": "b"},
        {"id": 7, "place": "b"},
        {"ID": 8, "region": "a"},
        {"id": [7]},
    ):
        assert refusal(client.call("echo", **arguments)) == "invalid_context"
    assert len(gateways.mock.calls()) == 1


def test_only_tools_that_are_said_to_pass_go_unjudged(gateways, tenant):
    client = gateways.connect(config="tools: {'get_*': {pass: true}, get_refund: {}}")
    assert [refusal(client.call(tool)) for tool in ("get_customer", "get_refund")] == [None, "unknown_action"]
    client = gateways.connect(config="unlisted: pass\ntools: {get_refund: {}}")
    assert [refusal(client.call(tool)) for tool in ("get_customer", "get_refund")] == [None, "unknown_action"]
    assert {decision["action"] for decision in tenant.decisions()} == {"crm.get_refund"}
    assert [refusal(client.call(tool)) for tool in ("GET_refund", "get_refund ")] == ["unknown_action"] * 2
    client = gateways.connect(config="tools: {'get_*': {pass: true}, '*_refund': {}}")
    assert [refusal(client.call(tool)) for tool in ("get_refund", "get_REFUND")] == ["unknown_action"] * 2


def test_a_session_is_the_connection_unless_the_host_names_one(gateways, tenant):
    for client in gateways.connect(), gateways.connect():
        client.call("echo"), client.call("echo")
    assert len({decision["session"] for decision in tenant.decisions()}) == 2
    gateways.front = "http"
    client = gateways.connect(config='session: "{header.x-user}/{meta.acme.com/chat}"')
    client.headers["x-user"] = "u1"
    client.request("tools/call", name="echo", _meta={"acme.com/chat": 7}), client.call("echo")
    assert [decision.get("session") for decision in tenant.decisions()[:2]] == [None, "u1/7"]


FACTS = """
tools:
  echo:
    facts:
      order: {tool: get_order, args: {id: "{params.id}"}, reason: That order was not found.%s}
      status: "{facts.order.status}"
"""
ONLY_PENDING = """
actions: {crm.echo: {facts: {status: string}}}
rules: [{id: a, action: crm.echo, when: facts.status == "pending", effect: allow}]
"""


@BOTH_REVISIONS
def test_facts_come_from_the_server_and_not_from_the_model(any_transport, tenant, stateless):
    tenant.set_policy(ONLY_PENDING)
    client = any_transport.connect(config=FACTS % "", stateless=stateless)
    answers = [client.call("echo", id=order, status="pending") for order in ("pending", "shipped", "missing")]
    assert [refusal(answer) for answer in answers] == [None, "no_matching_rule", "missing_context"]
    assert "That order was not found." in said(answers[2])
    assert [name for name, _ in any_transport.mock.calls()].count("echo") == 1
    assert not client.seen


def test_facts_are_looked_up_again_after_a_hold(gateways, tenant):
    tenant.set_policy(ONLY_PENDING.replace("effect: allow", "effect: escalate"))
    client = gateways.connect(config=FACTS % "")
    held = client.start("tools/call", name="echo", arguments={"id": "pending"})
    ok(tenant.admin("POST", f"/approvals/{pending(tenant)['id']}/approve"))
    assert refusal(client.response(held)) is None
    assert [name for name, _ in gateways.mock.calls()] == ["get_order", "get_order", "echo"]


@pytest.mark.parametrize(("cache", "lookups"), [("", 3), (", cache: 1m", 2)])
def test_a_lookup_is_cached_only_on_request(gateways, tenant, cache, lookups):
    client = gateways.connect(config=FACTS % cache)
    for order in "a", "a", "b":
        client.call("echo", id=order)
    assert [name for name, _ in gateways.mock.calls()].count("get_order") == lookups


def test_a_lookup_that_gets_no_answer_refuses_the_call(gateways, tenant):
    tenant.set_policy("actions: {crm.crash: {risk: {verb: read}}}\nrules: [{id: all, action: '*', effect: allow}]")
    gateways.front = "http"
    client = gateways.connect(config="tools: {echo: {facts: {x: {tool: crash}}}}")
    assert refusal(client.call("echo")) == "lookup_failed"
    assert gateways.mock.calls() == [("crash", {})]


def test_annotations_count_even_if_the_client_never_listed_the_tools(gateways, tenant):
    tenant.set_policy("fallback: risk")
    gateways.mock.offer([{"name": "get_refund"}], [{"name": "get_customer", "annotations": {"destructiveHint": True}}])
    client = gateways.connect()
    assert [refusal(client.call(tool, id="1")) for tool in ("get_refund", "get_customer")] == [None, "rule_denied"]


def test_with_the_service_down_or_slow_no_tool_runs(gateways, tenant, stack):
    link = stack.enter_context(Link(int(tenant.replica.url.rsplit(":")[-1])))
    client = gateways.connect(config="service_timeout: 1s", env={"ASSENT_URL": f"http://127.0.0.1:{link.port}"})
    link.frozen = True
    slow = client.call("echo")
    link.cut()
    for answer in slow, client.call("echo"):
        assert refusal(answer) == "service_unreachable" and "could not be reached" in said(answer)
    assert "echo" in client.tools() and not gateways.mock.calls()
    link.mend()
    assert refusal(client.call("echo")) is None


def test_a_verdict_that_does_not_verify_runs_nothing(gateways, tenant, stack):
    other = Tenant(tenant.replica, "rules: [{id: all, action: '*', effect: allow}]")
    good, denied = tenant.resolve("crm.echo", {"n": 1}), tenant.resolve("crm.wipe", {"n": 1})
    answers = {
        "unknown_kid": other.resolve("crm.echo", {"n": 1}),
        "binding_mismatch": tenant.resolve("crm.echo", {"n": 2}),
        "outcome_not_allowed": good | {"signed_verdict": denied["signed_verdict"]},
        "bad_signature": good | {"signed_verdict": good["signed_verdict"][:-86] + denied["signed_verdict"][-86:]},
        "malformed_token": good | {"signed_verdict": None},
    }
    keys = tenant.admin("GET", "/jwks").content
    impostor = stack.enter_context(Web())
    client = gateways.connect(env={"ASSENT_URL": impostor.url})
    for code, answer in [*answers.items(), ("binding_mismatch", good | {"verdict": "rewrite", "parameters": {"n": 3}})]:
        impostor.answer = lambda request, answer=answer: (
            200,
            keys if request.method == "GET" else json.dumps(answer).encode(),
        )
        refused = client.call("echo", n=1)
        assert refusal(refused) == code and "did not verify" in said(refused)
    assert not gateways.mock.calls()


def test_a_call_that_the_server_turned_away_gets_its_charge_back(gateways, tenant):
    tenant.set_policy(ONCE)
    gateways.front = gateways.back = "http"
    client = gateways.connect()
    client.tools(), gateways.mock.sessions.clear()
    assert client.post(message("tools/call", 1, name="echo")).status_code == 404
    assert [refusal(client.greet().call("echo")) for _ in range(2)] == [None, "budget_exceeded"]


@pytest.mark.parametrize(
    ("status", "said", "is_released"),
    [
        (200, {"error": {"code": -32602, "message": "No such payment"}}, True),
        (200, {"result": {"content": [{"type": "text", "text": "Declined"}], "isError": True}}, True),
        (200, {"result": {"content": [{"type": "text", "text": "The read timed out"}], "isError": True}}, False),
        (200, {"error": {"code": -32001, "message": "Gave up"}}, False),
        (200, {"error": {"code": -32000, "message": "Connection closed"}}, False),
        (500, {"error": {"code": -32603, "message": "Internal"}}, False),
        (408, {"error": {"code": -32603, "message": "Internal"}}, False),
    ],
)
@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_charge_stays_if_the_tool_may_have_run(gateways, tenant, stack, front, status, said, is_released):
    tenant.set_policy(ONCE)
    gateways.front = front
    client = gateways.connect(upstream=answering(stack, status, {"jsonrpc": "2.0"} | said), stateless=True)
    assert said.items() <= client.call("echo").items()
    assert refusal(client.call("echo")) == (None if is_released else "budget_exceeded")


def test_a_failure_that_keeps_its_charge_is_charged_its_tokens_too(gateways, tenant, stack):
    tenant.set_policy(ONCE.replace("max: 1", "add: tokens, max: 5000"))
    failure = {"content": [{"type": "text", "text": "test_timeout FAILED " * 2000}], "isError": True}
    client = gateways.connect(upstream=answering(stack, 200, {"jsonrpc": "2.0", "result": failure}), stateless=True)
    assert [refusal(client.call("echo")) for _ in range(2)] == [None, "budget_exceeded"]


def test_an_error_page_in_json_becomes_an_error_that_a_client_can_read(gateways, tenant, stack):
    tenant.set_policy(ONCE)
    client = gateways.connect(upstream=answering(stack, 504, {"error": "no luck"}), stateless=True)
    assert "504" in client.call("echo")["error"]["message"]
    assert refusal(client.call("echo")) == "budget_exceeded"


def test_a_task_is_refused_with_an_error_and_its_handle_is_no_success(gateways, tenant):
    client = gateways.connect()
    refused, started = (client.request("tools/call", name=tool, task={}) for tool in ("sync_contacts", "echo"))
    assert (refused["error"]["code"], refusal(refused)) == (-31403, "unknown_action")
    assert started["result"]["task"]["taskId"] == "t1"
    assert client.close() == 0
    outcome = tenant.decisions()[0]["outcome"]
    assert (outcome["ok"], outcome["may_have_run"]) == (False, True)


def test_a_result_that_comes_on_a_resumed_stream_is_reported_too(gateways, tenant, stack):
    def answer(request):
        rest = b'data: {"jsonrpc":"2.0","id":1,"result":{"content":[],"isError":true}}\n\n'
        if b"tools/list" in request.body:
            return 200, b'{"jsonrpc":"2.0","id":0,"result":{"tools":[]}}'
        return 200, rest if request.method == "GET" else b"id: e1\ndata:\n\n", {"content-type": "text/event-stream"}

    client = Http(gateways.listen(upstream=stack.enter_context(Web(answer)).url).url)
    client.headers["mcp-session-id"] = "s"
    assert client.post(message("tools/call", 1, name="echo")).text == "id: e1\ndata: \n\n"
    assert "isError" in client.http.get(client.url, headers=client.headers | {"last-event-id": "e1"}).text
    assert eventually(lambda: tenant.decisions()[0].get("outcome"))["ok"] is False
