"""Lookups change nothing, and every cleared call ends in a report or a release."""

import json

import pytest
from harness import Web, eventually, ok

from .peers.serving import Fault, Server, text
from .wire import refusal

POLICY = """
actions:
  crm.pay: {params: {amount: {type: number, optional: true}, order: {type: string, optional: true}}, open: true}
rules: [{id: all, action: "crm.*", effect: allow}]
meters: [{id: calls, action: crm.pay}, {id: once, action: crm.pay, release: on_error}]
"""


class Failing(Server):
    def tools_list(self, _):
        return {"tools": []}

    def tools_call(self, exchange):
        if "code" in exchange.arguments:
            raise Fault(exchange.arguments["code"], exchange.arguments["says"])
        return text(exchange.arguments["says"], isError=True)


def totals(tenant):
    return [sum(tenant.totals(meter).values()) for meter in ("calls", "once")]


@pytest.mark.parametrize(
    ("failure", "is_kept"),
    [
        ({"says": "socket hang up"}, True),
        ({"says": "Error:\n502 Bad Gateway"}, True),
        ({"says": "Request failed with status code 503", "code": -32603}, True),
        ({"says": "Insufficient funds"}, False),
        ({"says": "No such account", "code": -32602}, False),
    ],
)
def test_an_error_after_which_the_tool_may_have_run_keeps_its_charge(gateways, stack, failure, is_kept):
    gateways.tenant.set_policy(POLICY)
    gateways.connect(upstream=stack.enter_context(Failing().serve_http())).call("pay", **failure)
    assert totals(gateways.tenant) == [1, int(is_kept)]


def test_a_rewrite_that_does_not_fit_the_tool_costs_no_charge_and_no_approval(gateways):
    tenant = gateways.tenant
    more = "{id: ask, action: crm.pay, effect: escalate}, {id: set, action: crm.pay, effect: rewrite, rewrite: %s}"
    tenant.set_policy(POLICY.replace("allow}", "allow}, " + more % "[{set: order, value: x}]"))
    client = gateways.connect(config="approval_wait: 0s\ntools: {pay: {resource: order}}")
    assert refusal(client.call("pay", order="7")) == "approval_required"
    (approval,) = tenant.pages("/approvals")
    ok(tenant.approve({"approval": approval}))
    assert refusal(client.call("pay", order="7")) == "binding_mismatch"
    assert (totals(tenant), tenant.pages("/approvals")[0]["status"]) == ([0, 0], "approved")
    assert gateways.mock.calls() == []


def test_an_api_that_cannot_be_reached_has_certainly_failed(gateways):
    gateways.tenant.set_policy(POLICY.replace("crm", "api"))
    with Web() as gone:
        document = json.dumps({"openapi": "3.1.0", "paths": {"/pay": {"post": {"operationId": "pay"}}}})
    client, _ = gateways.rest("--openapi", gateways.file(document), upstream=gone.url)
    assert client.post("/pay").status_code == 502
    assert totals(gateways.tenant) == [1, 0]
    assert eventually(lambda: gateways.tenant.decisions()[0].get("outcome")) == {"ok": False}


def test_the_http_gateway_spends_nothing_while_the_keys_cannot_be_fetched(gateways, stack):
    tenant = gateways.tenant
    tenant.set_policy(POLICY.replace("crm", "api"))

    def without_keys(request):
        if request.path.endswith("/jwks"):
            return 503, b""
        real = tenant.agent(request.method, request.path, content=request.body)
        return real.status_code, real.content

    document = json.dumps({"openapi": "3.1.0", "paths": {"/pay": {"post": {"operationId": "pay"}}}})
    env = {"ASSENT_URL": stack.enter_context(Web(without_keys)).url}
    client, received = gateways.rest("--openapi", gateways.file(document), env=env)
    assert (client.post("/pay").json()["code"], received, totals(tenant)) == ("jwks_fetch_failed", [], [0, 0])


@pytest.mark.parametrize(
    ("tool", "hints", "risk", "is_made"),
    [
        ("cancel_reservation", {}, "", False),
        ("cancel_reservation", {"readOnlyHint": True}, "", False),
        ("get_order", {"readOnlyHint": False}, "", False),
        ("frobnicate", {}, "", False),
        ("frobnicate", {"readOnlyHint": True}, "", True),
        ("frobnicate", {}, "crm.frobnicate: {risk: {verb: read}}", True),
        ("get_customer", {}, "", True),
    ],
)
def test_a_lookup_calls_only_a_tool_that_reads(gateways, tool, hints, risk, is_made):
    gateways.tenant.set_policy(f"actions: {{{risk}}}\nrules: [{{id: none, action: crm.echo, effect: deny}}]")
    gateways.mock.offer([{"name": tool, "annotations": hints}, {"name": "echo"}])
    client = gateways.connect(config=f"tools: {{echo: {{facts: {{found: {{tool: {tool}}}}}}}}}")
    assert refusal(client.call("echo")) == ("rule_denied" if is_made else "lookup_failed")
    assert gateways.mock.calls() == ([(tool, {})] if is_made else [])
