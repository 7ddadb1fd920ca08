"""Faults that users met in other gateways. Each test is named after its case."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Web, eventually

from .peers.mock import BIG
from .wire import GREETING, Stdio, message, refusal, said

DENIED = message("tools/call", 1, name="sync_contacts", arguments={})


def test_batch_skips_check(any_transport):
    client, batch = any_transport.connect(), json.dumps([message("ping", 2), DENIED])
    for text in batch, " \t" + batch:
        client.send(text)
        assert client.response(None)["error"]["code"] == -32600
        assert any_transport.front == "stdio" or client.post(text).status_code == 400
    client.request("ping")
    assert not any("sync_contacts" in raw for raw in any_transport.mock.raw())


def test_ambiguous_keys(any_transport):
    client = any_transport.connect()
    for rest in [
        '"params":{"name":"echo","Name":"wipe"}',
        '"params":{"name":"echo","name":"wipe"}',
        '"Method":"ping","params":{"name":"echo"}',
        '"params":{"name":"echo"},"paramſ":{"name":"wipe"}',
        '"params":{"name":"echo","arguments":{"path":"a","path":"b"}}',
        '"params":{"name":"echo","Arguments":{"path":"a"}}',
        '"params":{"name":"echo"},"result":{}',
    ]:
        client.send(f'{{"jsonrpc":"2.0","id":1,"method":"tools/call",{rest}}}')
        assert client.response(1)["error"]["code"] == -32600
    assert not any_transport.mock.calls()


def test_a_carriage_return_does_not_make_one_message_into_several(gateways):
    client = gateways.connect()
    client.send(f'{{"jsonrpc":"2.0","id":5,"method":"ping","params":{{"x":\r{json.dumps(DENIED)}\r}}}}')
    assert client.response(5)["result"] == {}
    assert not gateways.mock.calls()


def test_a_call_without_an_id_is_judged_too(any_transport, tenant):
    client = any_transport.connect()
    client.send(message("tools/call", name="sync_contacts"))
    assert eventually(tenant.decisions)[0]["verdict"] == "deny"
    client.request("ping")
    assert not any_transport.mock.calls() and not client.seen


def test_content_type_variants(any_back):
    client = any_back.connect()
    for media_type in "APPLICATION/json", "application/json;charset=utf-8":
        assert refusal(client.post(DENIED, {"content-type": media_type}).json()) == "unknown_action"
        assert said(client.post(message("tools/call", 2, name="echo"), {"content-type": media_type}).json()) == "{}"
    for media_type in "text/plain", None:
        assert client.post(DENIED, {"content-type": media_type}).status_code == 415
    assert [name for name, _ in any_back.mock.calls()] == ["echo", "echo"]


@pytest.mark.parametrize("front", ["stdio", "http"])
@pytest.mark.parametrize("is_resumed", [False, True], ids=["at-once", "resumed"])
def test_list_filter_over_sse(gateways, stack, front, is_resumed):
    stream = (
        '\ufeffdata: {"jsonrpc":"2.0","method":"notifications/message","params":{"data":"hi"}}\r\n\r\n'
        'data: {"jsonrpc":"2.0","id":1000,\rdata: "result":{"tools":[{"name":"echo"},{"name":"wipe"}]}}\n\r\n'
    )

    def answer(request):
        is_early = is_resumed and request.headers.get("last-event-id") != "e1"
        return (
            200,
            ("id: e1\nretry: 10\ndata:\n\n" if is_early else stream).encode(),
            {"content-type": "text/event-stream"},
        )

    gateways.front = front
    client = gateways.connect(upstream=stack.enter_context(Web(answer)).url, stateless=True)
    if front == "http" and is_resumed:
        assert client.post(message("tools/list", 1000)).text == "id: e1\nretry: 10\ndata: \n\n"
        resumed = client.http.get(client.url, headers={"last-event-id": "e1"}).text
        assert '"hi"' in resumed and "echo" in resumed and "wipe" not in resumed
    else:
        assert client.tools() == ["echo"]
        assert [one["method"] for one in client.seen] == ["notifications/message"]


def test_ungoverned_methods(any_transport, tenant):
    tenant.set_policy("fallback: deny")
    client = any_transport.connect()
    requests = {"resources/read": {"uri": "file:///srv/pay.csv"}, "prompts/get": {"name": "p"}, "acme/run": {"n": 1}}
    for method, params in requests.items():
        response = client.request(method, **params)
        assert "error" in response and refusal(response) == "unknown_action"
        assert not any_transport.mock.received(method)
    assert [(one["action"], one.get("resource"), one["parameters"]) for one in reversed(tenant.decisions())] == [
        ("crm.resources.read", "file:///srv/pay.csv", {}),
        ("crm.prompts.get", "p", {}),
        ("crm.acme.run", None, {"n": 1}),
    ]
    tenant.set_policy("rules: [{id: all, action: '*', effect: allow}]")
    assert all("result" in client.request(method, **params) for method, params in requests.items())


def test_cursor_lost(any_transport):
    any_transport.mock.offer([{"name": "echo"}, {"name": "wipe"}], [{"name": "drop"}], [{"name": "sleep"}])
    client = any_transport.connect()
    pages = [client.request("tools/list", **cursor)["result"] for cursor in ({}, {"cursor": ""}, {"cursor": "x"})]
    assert pages == [
        {"tools": [{"name": "echo"}], "nextCursor": ""},
        {"tools": [], "nextCursor": "x"},
        {"tools": [{"name": "sleep"}]},
    ]


def test_notifications_and_cancel(any_transport):
    client, mock = any_transport.connect(), any_transport.mock
    call = client.start("tools/call", name="sleep", arguments={"seconds": 30})
    client.wait(lambda one: one.get("method") == "notifications/tools/list_changed", seconds=20)
    client.send(message("notifications/cancelled", requestId=call))
    (cancellation,) = eventually(lambda: mock.received("notifications/cancelled"), 20)
    assert cancellation["params"]["requestId"] == mock.received()[0]["id"]
    client.request("ping")
    assert not client.seen


def test_lossy_re_encoding(any_transport, tenant):
    tenant.set_policy(f"""
        actions: {{crm.echo: {{params: {{n: integer}}}}}}
        rules: [{{id: exact, action: crm.echo, when: params.n == {BIG}, effect: allow}}]
    """)
    entry = {"name": "echo", "z": BIG, "_meta": {"acme/n": BIG}, "a": 1.5}
    any_transport.mock.offer([{"name": "wipe"}, entry])
    client = any_transport.connect()
    assert json.dumps(client.request("tools/list")["result"]["tools"]) == json.dumps([entry])
    call = json.dumps(message("tools/call", 1, name="echo", arguments={"n": BIG}, unknown=BIG, _meta={"acme/n": BIG}))
    client.send(call)
    result = client.response(1)["result"]
    assert (result["unknown"], result["_meta"]) == (BIG, {"acme/n": BIG})
    assert any_transport.mock.raw()[-1].strip() == call
    assert refusal(client.call("echo", n=BIG + 1)) == "no_matching_rule"


def test_request_id_reuse(any_transport):
    client = any_transport.connect()
    client.send(message("tools/call", 1, name="sleep", arguments={"seconds": 1}))
    eventually(any_transport.mock.calls)
    client.send(message("tools/call", 1, name="echo", arguments={}))
    assert client.response(1)["error"]["code"] == -32600
    assert json.loads(said(client.response(1))) == {"seconds": 1}
    for name in 0, 7, "7":
        client.send(DENIED | {"id": name})
        assert refusal(client.response(name)) == "unknown_action"


def test_stderr_flood(gateways, tenant, stack):
    client = Stdio(gateways.command(), tenant.env, stderr=subprocess.DEVNULL).greet()
    stack.callback(client.close)

    def peak():
        return int(Path(f"/proc/{client.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    assert said(client.call("flood")) == "{}"
    before = peak()
    assert [said(client.call("flood")) for _ in range(30)] == ["{}"] * 30
    assert peak() - before < 10 * 1024 and not client.seen


@pytest.mark.parametrize("how", ["end of input", "SIGTERM"])
def test_grandchild_left_behind(gateways, tenant, tmp_path, how):
    stubborn = "import os, signal, time; signal.signal(15, signal.SIG_IGN)\n"
    stubborn += "open('pid', 'w').write(str(os.getpid())); time.sleep(60)"
    shell = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, stubborn]
    client = Stdio(gateways.command(upstream=shell), tenant.env, cwd=tmp_path)
    pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    client.send(message("initialize", 1, **GREETING))
    client.process.stdin.close() if how == "end of input" else os.kill(client.process.pid, signal.SIGTERM)
    # A client sends SIGKILL after 4 s.
    assert client.process.wait(4) == 0
    state = ["ps", "-o", "stat=", "-p", pid]
    eventually(lambda: subprocess.run(state, capture_output=True, text=True).stdout[:1] in ("", "Z"), 5)


def test_expired_session(any_back):
    client = any_back.connect()
    assert client.http.delete(client.url, headers=client.headers).status_code == 200
    for session in client.headers.pop("mcp-session-id"), "from-before-a-restart":
        for request in message("ping", 1), message("tools/call", 1, name="echo"):
            assert client.post(request, {"mcp-session-id": session}).status_code == 404
    assert refusal(client.greet().call("echo")) is None
