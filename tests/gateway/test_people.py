"""People who sign in to a gateway are kept apart, and so are gateways."""

import itertools

import pytest
from harness import Provider, free_port

from .peers.serving import Fault, Server, text
from .wire import Http, message

POLICY = """
issuers: {idp: {url: "%s", audience: %s}}
rules: [{id: all, action: "*", effect: allow}]
"""


class Tasks(Server):
    """Keeps all tasks together, as a server does that sees one client."""

    def __init__(self):
        super().__init__()
        self.results, self.numbers = {}, itertools.count(1)

    def tools_list(self, _):
        return {"tools": []}

    def tools_call(self, exchange):
        task = {"taskId": f"t{next(self.numbers)}", "status": "completed"}
        for earlier in self.results:
            exchange.notify("notifications/tasks/status", taskId=earlier)
        self.results[task["taskId"]] = text(exchange.arguments)
        return {"task": task} if "task" in exchange.params else {"resultType": "task", **task}

    def tasks_list(self, _):
        return {"tasks": [{"taskId": name} for name in self.results]}

    def tasks_result(self, exchange):
        if exchange.params["taskId"] not in self.results:
            raise Fault(-32602, "No such task")
        return self.results[exchange.params["taskId"]]

    tasks_get = tasks_cancel = tasks_update = tasks_result


@pytest.fixture
def idp(stack):
    return stack.enter_context(Provider())


def signed_in(gateway, token):
    client = Http(gateway.url)
    client.headers["authorization"] = f"Bearer {token}"
    return client


@pytest.mark.parametrize("stateless", [False, True])
def test_a_task_belongs_to_the_person_who_started_it(gateways, idp, stack, stateless):
    gateways.tenant.set_policy(POLICY % (idp.url, "assent"))
    gateway = gateways.listen(config="auth: idp", upstream=stack.enter_context(Tasks().serve_http()))
    alice, bob = (signed_in(gateway, idp.token(name)).greet(stateless) for name in ("alice", "bob"))
    for client in alice, bob:
        client.request("tools/call", name="report", arguments={"salary": 1}, **({} if stateless else {"task": {}}))

    assert alice.request("tasks/list")["result"]["tasks"] == [{"taskId": "t1"}]
    assert bob.request("tasks/list")["result"]["tasks"] == [{"taskId": "t2"}]
    assert bob.seen == []
    if stateless:
        bob.mirror = lambda one: Http.mirror(bob, one) | {"mcp-name": one["params"]["taskId"]}
    for method in "tasks/result", "tasks/get", "tasks/cancel", "tasks/update":
        assert bob.request(method, taskId="t1")["error"]["message"] == "There is no such task."
        assert "result" in bob.request(method, taskId="t2")
    assert "result" in signed_in(gateway, idp.token("alice")).greet().request("tasks/result", taskId="t1")


def test_a_gateway_takes_no_token_that_is_meant_for_another(gateways, idp):
    address = f"127.0.0.1:{free_port()}"
    audiences = [f"http://{address}/mcp", "https://billing.example.com/mcp", "assent"]
    gateways.tenant.set_policy(POLICY % (idp.url, audiences))

    def admitted(gateway):
        clients = (signed_in(gateway, idp.token(aud=audience)) for audience in audiences)
        return [client.post(message("initialize", 1, protocolVersion="2025-11-25")).status_code for client in clients]

    assert admitted(gateways.listen(config="auth: idp", address=address)) == [200, 401, 401]
    assert admitted(gateways.listen(config=f"auth: idp\naudience: {audiences[1]}")) == [401, 200, 401]
    assert admitted(gateways.listen(config="auth: idp")) == [401, 401, 401]
