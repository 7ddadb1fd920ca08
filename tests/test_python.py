import asyncio
import decimal
import inspect
import json
import pickle
import ssl
import subprocess
import threading

import assent
import httpx
import pydantic
import pytest
from assent import AsyncClient, CallRefused, Client, Policy, PolicyError, ServiceError, guard
from harness import ROOT, Link, eventually, free_port, ok

DESK = ROOT / "docs/examples/support-desk.yaml"


@pytest.fixture
def client(tenant):
    tenant.set_policy(DESK.read_text())
    return Client(tenant.replica.url, tenant.slug, tenant.agent_key)


def test_a_guarded_function_runs_only_when_allowed_and_reports_its_outcome(tenant, client):
    ran = []

    @guard("refund.execute", resource="tx", client=client)
    def refund(tx, amount=5000, note=None):
        """Refund a payment."""
        ran.append(amount)
        return "x" * 40

    assert refund("TX-1", decimal.Decimal("40.10")) == "x" * 40
    for arguments, code in [
        (["TX-2"], "rule_denied"),
        (["TX-1", 1], "budget_exceeded"),
        (["TX-2", 150], "approval_required"),
    ]:
        with pytest.raises(CallRefused) as refused:
            refund(*arguments)
        assert pickle.loads(pickle.dumps(refused.value)).code == code
    assert refused.value.decision.approval["url"] in str(refused.value)
    assert ran == [decimal.Decimal("40.10")]
    outcome = tenant.decisions()[-1]["outcome"]
    assert (outcome["ok"], outcome["tokens"], outcome["ms"] >= 0) == (True, 10, True)
    assert (refund.__doc__, [*inspect.signature(refund).parameters]) == ("Refund a payment.", ["tx", "amount", "note"])


def test_a_guarded_function_gets_the_rewritten_arguments(client):
    class Mailer:
        @guard("email.send", client=client, ignore=["log"])
        def named(self, to, subject, body, log, bcc="archive@example.org"):
            return to, bcc

        @guard("email.send", client=client)
        def loose(self, **fields):
            return fields

    to = ("a@example.com",)
    assert Mailer().named(to, "s", "b", log=object()) == (to, None)
    assert Mailer().loose(to=to, subject="s", body="b", bcc="x@example.org") == {"to": to, "subject": "s", "body": "b"}


def answered(status):
    return httpx.HTTPStatusError("", request=None, response=httpx.Response(status))


def with_(**attributes):
    error = RuntimeError()
    vars(error).update(attributes)
    return error


def caused_by(cause):
    error = RuntimeError()
    error.__cause__, error.__context__ = error, cause
    return error


FAILURES = [ValueError(), answered(402), caused_by(KeyError()), ExceptionGroup("", [ValueError(), answered(404)])]
FAILURES += [type("BusinessLogicError", (Exception,), {})()]
DOUBTS = [TimeoutError(), KeyboardInterrupt(), ConnectionResetError(), httpx.RemoteProtocolError(""), answered(504)]
DOUBTS += [answered(408), ssl.SSLEOFError(), json.JSONDecodeError("", "", 0), subprocess.CalledProcessError(-9, "")]
DOUBTS += [with_(http_status=500), with_(response={"ResponseMetadata": {"HTTPStatusCode": 504}})]
DOUBTS += [caused_by(httpx.ReadTimeout("")), ExceptionGroup("", [ValueError(), ExceptionGroup("", [TimeoutError()])])]


@pytest.mark.parametrize(("error", "again"), [(one, "allow") for one in FAILURES] + [(one, "deny") for one in DOUBTS])
def test_a_failure_gives_the_charge_back_and_a_lost_answer_does_not(client, error, again):
    @guard("refund.execute", resource="tx", client=client)
    def refund(tx, amount):
        raise error

    with pytest.raises(type(error)):
        refund("TX-1", 40)
    assert client.evaluate("refund.execute", {"amount": 40}, resource="TX-1").verdict == again


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_guard_waits_for_a_person(tenant, client, replicas, answer):
    @guard("refund.execute", resource="tx", client=client, wait_for=30)
    def refund(tx, amount):
        return amount

    def person():
        approval = eventually(lambda: tenant.pages("/approvals"))[0]
        ok(tenant.approve({"approval": approval}, answer, via=replicas[1]))

    threading.Thread(target=person).start()
    if answer == "approve":
        assert refund("TX-1", 150) == 150
    else:
        with pytest.raises(CallRefused, match="approval_rejected"):
            refund("TX-1", 150)


def test_async_calls_run_side_by_side_and_a_held_one_blocks_none(tenant, client):
    @guard("refund.execute", resource="tx", client=client, wait_for=30, context=lambda tx, amount: {"session": "s"})
    async def refund(tx, amount):
        return tx

    async def main():
        held = [asyncio.create_task(refund(f"held-{n}", 150)) for n in range(40)]
        assert await asyncio.gather(*(refund(n, 1) for n in range(40))) == list(range(40))
        for task in held:
            task.cancel()
        other = AsyncClient(client.url, client.tenant, tenant.agent_key)
        decision = await other.resolve("customer.get")
        bindings = {"action": "customer.get"}
        assert await assent.verify_verdict_async(decision.signed_verdict, other.jwks_url, bindings, client=other)
        await other.report(decision.decision_id, True)
        assert not await other.evaluate("nothing")

    asyncio.run(main())
    assert sum("outcome" in one for one in tenant.decisions(session="s")) == 40


def test_arguments_that_change_while_a_call_is_judged_do_not_run(client):
    @guard("email.send", client=client)
    async def send(to, subject="", body=""):
        raise AssertionError("it ran")

    async def main():
        to = ["a@example.com"]
        sending = asyncio.create_task(send(to))
        await asyncio.sleep(0)
        to.append("b@example.org")
        await sending

    with pytest.raises(assent.VerdictVerificationError, match="binding_mismatch"):
        asyncio.run(main())


def test_nothing_runs_without_the_service(tenant):
    for url, key, code in [
        (f"http://127.0.0.1:{free_port()}", tenant.agent_key, "service_unreachable"),
        (tenant.replica.url, "wrong", "unauthorized"),
    ]:
        with pytest.raises(ServiceError) as failed:
            guard("free.a", client=Client(url, tenant.slug, key))(pytest.fail)("it ran")
        assert failed.value.code == code


def test_a_lost_answer_is_fetched_again_and_charged_once(tenant, client):
    with Link(int(tenant.replica.url.rpartition(":")[2])) as link:
        link.cut_after = b"refund.execute"
        flaky = Client(f"http://127.0.0.1:{link.port}", tenant.slug, tenant.agent_key)
        assert flaky.authorize("refund.execute", {"amount": 40}, resource="TX-1").verdict == "allow"
        assert link.cut_after is None
    assert (len(tenant.decisions()), tenant.totals("daily_refunds")) == (1, {("desk",): 40})


def test_a_policy_is_judged_offline_as_the_service_judges_it(client):
    policy = Policy.load(DESK)
    for amount in 40, "150", 5000, None:
        call = {"action": "refund.execute", "parameters": {"amount": amount}, "resource": "TX-1"}
        offline, online = policy.evaluate(**call, roles=["support"]), client.evaluate(**call)
        assert (offline.verdict, offline.code, offline.rule) == (online.verdict, online.code, online.rule)
    assert policy.evaluate("refund.execute", {"amount": 40}, resource="r").rules[0]["result"] == "other_roles"
    with pytest.raises(PolicyError, match="did you mean `rules`") as refused:
        Policy({"rulse": []})
    assert refused.value.errors[0]["column"] == 2


def test_a_model_is_judged_by_the_values_that_the_function_reads(tenant, client):
    class Query(pydantic.BaseModel):
        site: pydantic.AnyUrl
        tags: pydantic.RootModel[set[str]]
        force: bool = pydantic.Field(False, exclude=True)

    tenant.set_policy("rules: [{id: any, action: run, effect: allow}]")
    run = guard("run", client=client)(lambda query: None)
    run(Query(site="https://example.com/", tags={"a"}, force=True))
    assert tenant.decisions()[0]["parameters"] == {
        "query": {"site": "https://example.com/", "tags": ["a"], "force": True}
    }
    with pytest.raises(TypeError, match="hides its value"):
        run(pydantic.SecretStr("x"))


def test_a_generator_cannot_be_guarded():
    with pytest.raises(TypeError, match="is a generator"):
        guard("run")(lambda: (yield))
