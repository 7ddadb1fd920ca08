"""Lists, transports, limits, and who may use a gateway."""

import json
import socket
import subprocess

import pytest
from harness import eventually, ok, run

from .peers.mock import NAMES
from .wire import GREETING, NO_HANDSHAKE, Http, message, refusal, said


def test_a_list_hides_only_what_could_never_go_through(gateways, tenant):
    tenant.set_policy("""
        fallback: risk
        roles: {lead: {}, support: {}}
        actions: {crm.refund_customer: {params: {amount: number}}}
        rules:
          - {id: a, action: crm.refund_customer, when: params.amount < 5, effect: escalate}
          - {id: b, action: crm.echo, roles: [lead], effect: allow}
          - {id: c, action: crm.send_email, when: environment == "production", effect: deny}
          - {id: d, action: crm.get_refund, when: resource == "1", effect: deny}
    """)
    client = gateways.connect(config="tools: {sleep: {pass: true}}")
    offered = ["get_customer", "get_refund", "refund_customer", "delete_contacts", "sleep"]
    assert client.tools() == offered
    tenant.cli("pause")
    assert client.tools() == offered
    tenant.cli("mode", "observe")
    assert client.tools() == NAMES
    assert not tenant.decisions()


def test_a_long_list_is_one_request_to_the_rate_limit(gateways, tenant):
    gateways.mock.offer([{"name": f"tool_{number}"} for number in range(500)] + [{"name": "echo"}])
    assert gateways.connect(env={"ASSENT_AGENT_KEY": tenant.add_agent("slow", rate_limit=1)}).tools() == ["echo"]


def test_a_filtered_list_is_not_for_shared_caches(any_transport):
    assert any_transport.connect(stateless=True).request("tools/list")["result"]["cacheScope"] == "private"


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_the_server_and_the_client_agree_on_the_revision_themselves(gateways, version):
    gateways.back = "http"
    client = gateways.connect()
    assert (
        client.request("initialize", **GREETING | {"protocolVersion": version})["result"]["protocolVersion"] == version
    )
    assert refusal(client.call("echo")) is None
    assert gateways.mock.headers[-1]["mcp-protocol-version"] == version


def test_a_stdio_client_keeps_working_when_the_server_forgets_its_session(gateways):
    gateways.back = "http"
    client = gateways.connect()
    client.call("echo", n=1)
    gateways.mock.sessions.clear()
    assert said(client.call("echo", n=2)) == '{"n": 2}'
    eventually(lambda: len(gateways.mock.streams) == 2)
    gateways.mock.streams[-1].put(message("notifications/tools/list_changed"))
    assert client.wait(lambda one: "method" in one)["method"] == "notifications/tools/list_changed"
    assert client.close() == 0 and not gateways.mock.sessions


def test_stateless_clients_that_share_a_server_and_an_id_get_their_own_replies(gateways):
    url = gateways.listen().url
    slow, quick = Http(url).greet(stateless=True), Http(url).greet(stateless=True)
    sleeping = slow.start("tools/call", name="sleep", arguments={"seconds": 0.5})
    eventually(gateways.mock.calls)
    answer = quick.request("tools/call", name="progress", _meta={"progressToken": "mine"})
    assert (answer["id"], said(answer), quick.seen[0]["params"]["progressToken"]) == (sleeping, "{}", "mine")
    assert said(slow.response(sleeping)) == '{"seconds": 0.5}'


def test_a_stateless_client_cancels_by_hanging_up(gateways):
    client, call = (
        Http(gateways.listen().url),
        message("tools/call", 1, name="sleep", arguments={"seconds": 30}, _meta=NO_HANDSHAKE),
    )
    with client.http.stream("POST", client.url, json=call, headers=client.mirror(call)):
        pass
    (cancellation,) = eventually(lambda: gateways.mock.received("notifications/cancelled"), 20)
    assert cancellation["params"]["requestId"] == gateways.mock.received()[0]["id"]


def test_headers_that_differ_from_the_body_are_refused_before_judging(any_back, tenant):
    client = any_back.connect(stateless=True)
    call = message("tools/call", 1, name="echo", arguments={"region": "eu"}, _meta=NO_HANDSHAKE)
    for wrong in {"mcp-name": "fail"}, {"mcp-method": "ping"}, {"mcp-param-region": "us"}, {"mcp-param-region": None}:
        reply = client.post(call, {"mcp-param-region": "eu"} | wrong)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32020)
    assert not tenant.decisions()
    assert refusal(client.post(call, {"mcp-param-region": "=?base64?ZXU=?="}).json()) is None


def test_headers_that_the_body_does_not_bear_out_never_reach_the_server(gateways):
    gateways.front = gateways.back = "http"
    posing = {"mcp-method": "tools/call", "mcp-name": "wipe", "mcp-param-region": "eu"}
    assert gateways.connect().post(message("ping", 7), posing).is_success
    assert not posing.keys() & gateways.mock.headers[-1].keys()


def test_a_large_result_crosses_whole(any_transport):
    assert said(any_transport.connect().call("large", bytes=3 << 20)) == "x" * (3 << 20)


def test_a_message_past_the_limit_is_an_error_that_names_it(any_transport):
    client = any_transport.connect(config="message_mib: 1")
    client.send(message("tools/call", 1, name="echo", arguments={"text": "x" * (1 << 20)}))
    assert "1 MiB" in client.response(None)["error"]["message"]
    assert "1 MiB" in client.call("large", bytes=2 << 20)["error"]["message"]


def test_piped_input_is_answered_before_the_gateway_stops(gateways, tenant):
    gateways.back = "http"
    lines = [json.dumps(message("initialize", 1, **GREETING)), "", "{broken", json.dumps(message("ping", 2))]
    done = run(*gateways.command()[1:], env=tenant.env, input="\ufeff" + "\r\n".join(lines))
    responses = {one["id"]: one for one in map(json.loads, done.stdout.splitlines())}
    assert responses[None]["error"]["code"] == -32700 and responses[2]["result"] == {}


def test_a_server_sees_neither_the_keys_nor_the_token(gateways):
    client = gateways.connect(config="token_env: GATE_TOKEN", env={"GATE_TOKEN": "t", "KEPT": "yes"})
    seen = json.loads(said(client.call("environment")))
    assert seen["KEPT"] == "yes" and not [name for name in seen if name.startswith(("ASSENT_", "GATE_"))]


def test_a_token_guards_the_gateway_and_never_goes_upstream(gateways):
    gateways.back = "http"
    env = {"GATE_TOKEN": "for-clients", "CRM_KEY": "for-the-server"}
    client = Http(gateways.listen("--header", "X-Key=CRM_KEY", config="token_env: GATE_TOKEN", env=env).url)
    for sent in None, "Bearer wrong":
        assert client.post(message("initialize", 1, **GREETING), {"authorization": sent}).status_code == 401
    client.headers |= {"authorization": "Bearer for-clients", "cookie": "a=b"}
    assert refusal(client.greet().call("echo")) is None
    assert {(one["authorization"], one["cookie"], one["x-key"]) for one in gateways.mock.headers} == {
        (None, None, "for-the-server")
    }


def test_web_pages_cannot_call_unless_their_origin_is_named(gateways):
    client, greeting = (
        Http(gateways.listen(config="origins: [https://app.test]").url),
        message("initialize", 1, **GREETING),
    )
    for headers in {"origin": "https://other.test"}, {"origin": "null"}, {"host": "other.test"}:
        assert client.post(greeting, headers).status_code == 403
    ok(client.post(greeting, {"origin": "https://app.test"}))


def test_a_gateway_that_cannot_be_safe_does_not_start(gateways, tenant):
    def fault(*flags, env=tenant.env, status=2, **options):
        return run(*gateways.command(*flags, **options)[1:], env=env, status=status, stdin=subprocess.DEVNULL).stderr

    assert "token_env" in fault("--listen", "0.0.0.0:0")
    assert "GATE_TOKEN is not set" in fault("--listen", "127.0.0.1:0", config="token_env: GATE_TOKEN")
    assert "--env-file" in fault(env={})
    assert "assent dev" in fault("--dev", status=1)
    assert "letters" in fault(name="crm.eu")
    assert "could not start no-such-server" in fault(upstream=["no-such-server"], status=1)


def test_a_server_that_cannot_be_reached_is_an_error_for_the_client(gateways):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = gateways.connect(upstream=f"http://127.0.0.1:{closed.getsockname()[1]}/?key=hush", stateless=True)
        error = client.request("tools/list")["error"]["message"]
    assert "could not be reached" in error and "hush" not in error


def test_the_service_bounds_what_one_request_for_prospects_may_ask(tenant):
    for actions in [{"action": "a"}] * 10_001, [{"action": "a" * 257}]:
        assert "at most" in tenant.agent("POST", "/prospects", json={"actions": actions}).json()["detail"]
