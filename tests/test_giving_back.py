"""A call that certainly did not run costs nothing, and one that may have run keeps its charge."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import time

import httpx
import pytest
from assent import CallRefused, Client, VerdictVerificationError, guard, verify_verdict
from harness import Tenant, Web, body, eventually, ok, problem
from harness.process import environment

POLICY = """
actions: {pay: {params: {amount: number, note: {type: string, optional: true}}}}
rules:
  - {id: small, action: pay, effect: allow}
  - {id: large, action: pay, when: params.amount > 100, effect: escalate}
  - {id: note, action: pay, when: params.amount == 777, effect: rewrite, rewrite: [{set: note, value: x}]}
meters:
  - {id: paid, action: pay, add: params.amount}
  - {id: once, action: pay, release: on_error}
  - {id: asked, action: pay, release: never}
"""


@pytest.fixture
def tenant(replicas):
    return Tenant(replicas[0], POLICY)


def totals(tenant):
    return [sum(tenant.totals(meter).values()) for meter in ("paid", "once", "asked")]


def report(tenant, decision, **outcome):
    return tenant.agent("POST", f"/decisions/{decision['decision_id']}/outcome", json={"ok": False, **outcome})


def approved(tenant, amount):
    held = tenant.resolve("pay", {"amount": amount})
    ok(tenant.approve(held))
    return held


@contextlib.contextmanager
def relay(tenant, meddle):
    """A client whose answers pass through `meddle`, which may return others."""

    def answer(request):
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        real = httpx.request(request.method, tenant.replica.url + request.path, content=request.body, headers=headers)
        return meddle(request, real) or (real.status_code, real.content)

    with Web(answer) as web:
        yield Client(web.url, tenant.slug, tenant.agent_key)


def test_a_call_that_did_not_run_gives_back_its_charges_and_its_approval(tenant, replicas):
    approved(tenant, 500)
    key = {"Idempotency-Key": "k"}
    first = tenant.resolve("pay", {"amount": 500}, headers=key, local=True)
    assert problem(report(tenant, first, not_run=True, may_have_run=True)) == (422, "invalid_value")
    ok(report(tenant, first, not_run=True))
    assert totals(tenant) == [0, 0, 1]
    assert problem(report(tenant, first, not_run=True)) == (409, "already_reported")
    repeat = tenant.agent("POST", "/resolve", json=body("pay", {"amount": 500}, local=True), headers=key)
    assert problem(repeat) == (409, "decision_outdated")
    codes = [tenant.resolve("pay", {"amount": 500}, via=replicas[1])["code"] for _ in range(2)]
    assert codes == ["approved", "approval_required"]
    assert "0 of 4" in tenant.cli("policy", "backtest", "-", input=POLICY).stdout
    tenant.cli("log", "verify")


def test_a_verdict_that_a_tool_could_hold_cannot_be_given_back(tenant):
    approved(tenant, 500)
    decision = tenant.resolve("pay", {"amount": 500})
    assert ok(report(tenant, decision, not_run=True)) == {"ok": False}
    assert totals(tenant) == [500, 0, 1]
    assert tenant.resolve("pay", {"amount": 500})["verdict"] == "escalate"


def test_nobody_else_takes_a_verdict_that_can_be_given_back(tenant):
    key = {"Idempotency-Key": "k"}
    token = tenant.resolve("pay", {"amount": 5}, headers=key, local=True)["signed_verdict"]
    jwks = f"{tenant.replica.url}/tenants/{tenant.slug}/jwks"
    with pytest.raises(VerdictVerificationError, match="typ"):
        verify_verdict(token, jwks_url=jwks, expected_bindings={"action": "pay", "parameters.amount": 5})
    assert problem(tenant.agent("POST", "/redeem", json={"token": token}))[1] == "malformed_token"
    assert tenant.agent("POST", "/resolve", json=body("pay", {"amount": 5}), headers=key).status_code == 422


def test_authorize_spends_nothing_while_the_keys_cannot_be_fetched(tenant):
    approved(tenant, 500)
    no_keys = relay(tenant, lambda request, _: (503, b"") if request.path.endswith("/jwks") else None)
    with no_keys as client, pytest.raises(VerdictVerificationError, match="could not fetch"):
        client.authorize("pay", {"amount": 500})
    assert totals(tenant) == [0, 0, 0]
    assert tenant.resolve("pay", {"amount": 500})["code"] == "approved"


def test_an_approval_is_not_given_back_once_its_key_is_revoked(tenant):
    key = ok(tenant.admin("POST", "/keys", json={"name": "finance", "role": "approver"}))
    ok(tenant.approve(tenant.resolve("pay", {"amount": 500}), key=key["api_key"]))
    used = tenant.resolve("pay", {"amount": 500}, local=True)
    ok(tenant.admin("DELETE", f"/keys/{key['id']}"))
    ok(report(tenant, used, not_run=True))
    assert tenant.resolve("pay", {"amount": 500})["verdict"] == "escalate"


@pytest.mark.parametrize("code", ["jwks_fetch_failed", "expired", "binding_mismatch"])
def test_a_guard_gives_back_a_call_that_it_could_not_start(tenant, code):
    def meddle(request, _):
        if code == "expired" and request.path == "/resolve":
            time.sleep(1.1)
        return (503, b"") if code == "jwks_fetch_failed" and request.path.endswith("/jwks") else None

    ok(tenant.admin("PATCH", json={"verdict_ttl": 1 if code == "expired" else 60}))
    approved(tenant, 777)
    with relay(tenant, meddle) as client, pytest.raises(VerdictVerificationError) as refused:
        guard("pay", client=client)(lambda amount: pytest.fail("it ran"))(777)
    assert (refused.value.code, totals(tenant)) == (code, [0, 0, 1])
    assert tenant.resolve("pay", {"amount": 777})["code"] == "approved"


def test_an_authzen_rewrite_is_neither_charged_nor_signed(tenant):
    asking = {
        "subject": {"type": "agent", "id": "desk"},
        "action": {"name": "pay", "properties": {"amount": 777}},
        "resource": {"type": "payment", "id": "TX-1"},
    }
    enforcer = tenant.add_key("enforcer")
    held = ok(tenant.agent("POST", "/access/v1/evaluation", enforcer, json=asking))["context"]
    ok(tenant.approve(held))
    answer = ok(tenant.agent("POST", "/access/v1/evaluation", enforcer, json=asking))
    assert (answer["decision"], answer["context"]["verdict"]) == (False, "rewrite")
    assert ("signed_verdict" in answer["context"], totals(tenant)) == (False, [0, 0, 0])
    asking["action"]["properties"] = answer["context"]["parameters"]
    assert ok(tenant.agent("POST", "/access/v1/evaluation", enforcer, json=asking))["context"]["code"] == "approved"


class GraphInterrupt(Exception):
    """As LangGraph raises to pause a run, which then starts the tool again."""


@pytest.mark.parametrize(
    ("error", "is_kept"),
    [
        (GraphInterrupt(), True),
        (RuntimeError("socket hang up"), True),
        (RuntimeError("502 Bad Gateway"), True),
        (KeyboardInterrupt(), True),
        (ValueError("Insufficient funds"), False),
    ],
)
def test_a_guard_reports_whether_a_failed_tool_may_have_run(tenant, error, is_kept):
    @guard("pay", client=Client(tenant.replica.url, tenant.slug, tenant.agent_key))
    def pay(amount):
        raise error

    with pytest.raises(type(error)):
        pay(5)
    outcome = eventually(lambda: tenant.decisions()[0].get("outcome"))
    assert (outcome.get("may_have_run", False), totals(tenant)) == (is_kept, [5, int(is_kept), 1])


OUTLASTING = """
import sys
from assent import guard

@guard("pay")
def pay(amount):
    print("running", flush=True)
    sys.stdin.readline()
    raise ValueError("declined")

try:
    pay(5)
except ValueError:
    pass
"""


def test_an_outcome_outlasts_a_restart_of_the_service_and_the_end_of_its_program(serve):
    tenant = Tenant(replica := serve(), POLICY)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OUTLASTING], env=environment(**tenant.env), **pipes) as program:
        program.stdout.readline()
        replica.kill()
        program.stdin.close()
        time.sleep(3)
        replica.launch().wait_until_ready()
    assert totals(tenant) == [5, 0, 1]


def test_a_call_that_is_cancelled_while_it_is_judged_is_given_back(tenant):

    cancelled = threading.Event()

    async def cancel(client):
        @guard("pay", client=client)
        async def pay(amount):
            pytest.fail("it ran")

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pay(5), 0.5)
        cancelled.set()

    with relay(tenant, lambda *_: not cancelled.wait(30)) as client:
        asyncio.run(cancel(client))
        eventually(lambda: totals(tenant) == [0, 0, 1])


def test_a_client_ignores_members_and_codes_of_a_later_release(tenant):
    def meddle(request, real):
        if request.path.endswith("/jwks"):
            return None
        answer = real.json() | {"added_later": {"a": 1}}
        if request.path == "/resolve":
            answer["impact"] |= {"source": "added_later", "touches": []}
            answer["code"] = f"newly_{answer['verdict']}"
        return real.status_code, httpx.Response(200, json=answer).content

    with relay(tenant, meddle) as client:
        assert client.authorize("pay", {"amount": 5}).code == "newly_allow"
        client.report(tenant.decisions()[0]["decision_id"], True)
        with pytest.raises(CallRefused) as refused:
            client.authorize("other")
    assert refused.value.code == "newly_deny"
