import json
import time
from concurrent.futures import ThreadPoolExecutor

from conftest import REFUNDS
from harness import Postgres, Replica, Tenant, at_once, ok, problem


def refund(tenant, amount=500, **options):
    return tenant.resolve("refund.execute", {"amount": amount}, **{"resource": 7, **options})


def status(tenant, decision, **options):
    return ok(tenant.agent("GET", f"/approvals/{decision['approval']['id']}", **options))["status"]


def test_approval_for_other_arguments(tenant):
    held = refund(tenant)
    ok(tenant.approve(held))
    colleague = tenant.add_agent("colleague", roles=["support"])
    for other in refund(tenant, 900), refund(tenant, resource=8), refund(tenant, key=colleague):
        assert other["verdict"] == "escalate"
    allowed, again = refund(tenant), refund(tenant)
    assert (allowed["code"], again["verdict"], status(tenant, held)) == ("approved", "escalate", "used")
    assert allowed["approval"]["id"] == held["approval"]["id"] != again["approval"]["id"]


def test_repeats_share_one_approval_and_one_of_them_uses_it(tenant, replicas):
    held = at_once(12, lambda n: refund(tenant, via=replicas[n % 2]))
    assert len({one["approval"]["id"] for one in held}) == len(tenant.pages("/approvals")) == 1
    answers = at_once(6, lambda n: tenant.approve(held[0], via=replicas[n % 2]).status_code)
    assert sorted(answers) == [200] + [409] * 5
    assert (
        sorted(at_once(12, lambda n: refund(tenant, via=replicas[n % 2])["verdict"])) == ["allow"] + ["escalate"] * 11
    )


def test_a_rejected_call_is_denied(tenant):
    held = refund(tenant)
    shown = json.loads(tenant.cli("approvals", "reject", held["approval"]["id"], "--note", "No.", "--json").stdout)
    assert (shown["settled"]["by"], shown["settled"]["note"]) == ("admin", "No.")
    assert (refund(tenant)["code"], problem(tenant.approve(held))) == ("approval_rejected", (409, "not_pending"))
    assert held["approval"]["id"] not in tenant.cli("approvals", "list").stdout
    assert held["approval"]["id"] in tenant.cli("approvals", "list", "--status", "rejected").stdout


def test_an_approval_does_not_outrank_a_later_deny_or_a_new_reason(tenant):
    tenant.cli("approvals", "approve", refund(tenant)["approval"]["id"])
    for effect, verdict in ("deny", "deny"), ("escalate", "escalate"):
        tenant.set_policy(f"{REFUNDS}  - {{id: new, action: refund.execute, effect: {effect}}}")
        assert refund(tenant)["verdict"] == verdict
    tenant.set_policy(REFUNDS)
    assert refund(tenant)["code"] == "approved"


def test_only_the_approvers_that_a_rule_names_may_approve(tenant):
    tenant.set_policy(REFUNDS.replace("effect: escalate", "effect: escalate, approvers: [finance]"))
    held = refund(tenant)
    for key in tenant.admin_key, tenant.add_key("approver", "sales"):
        assert problem(tenant.approve(held, key=key)) == (403, "not_an_approver")
    ok(tenant.approve(held, key=tenant.add_key("approver", "finance")))


def test_an_approval_shows_the_whole_call_as_it_would_run(tenant):
    tenant.set_policy("""
actions: {send: {params: {text: string, bcc: {type: string, optional: true}}}}
rules:
  - {id: ask, action: send, effect: escalate}
  - {id: no-bcc, action: send, effect: rewrite, rewrite: {remove: bcc}}
""")
    parameters = {"text": "x" * 50_000, "bcc": "b"}
    held = tenant.resolve("send", parameters)
    assert ok(tenant.approve(held))["parameters"] == {"text": parameters["text"]}
    allowed = tenant.resolve("send", parameters)
    assert (allowed["verdict"], allowed["code"], [*allowed["parameters"]]) == ("rewrite", "approved", ["text"])


def test_a_long_poll_is_woken_from_the_other_replica(tenant, replicas):
    held = refund(tenant)
    assert status(tenant, held, params={"wait": 1}) == "pending"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(status, tenant, held, via=replicas[1], params={"wait": 120})
        time.sleep(0.3)
        assert not waiting.done()
        ok(tenant.approve(held))
        assert waiting.result(timeout=30) == "approved"


def test_an_agent_has_at_most_a_hundred_pending(tenant):
    held = [refund(tenant, resource=n) for n in range(101)]
    assert [one["verdict"] for one in held] == ["escalate"] * 100 + ["deny"]
    assert refund(tenant, resource=0)["approval"] == held[0]["approval"]
    ok(tenant.approve(held[0], "reject"))
    assert refund(tenant, resource=100)["verdict"] == "escalate"


def test_an_approval_expires_after_four_hours_of_the_databases_clock(stack):
    postgres = stack.enter_context(Postgres())

    def serve(database_clock, **options):
        postgres.stop()
        return stack.enter_context(Replica(postgres.start(database_clock).url("postgres"), **options))

    tenant = Tenant(serve(None), REFUNDS)
    approved, pending = refund(tenant, resource=1), refund(tenant, resource=2)
    ok(tenant.approve(approved))
    assert status(tenant, pending, via=serve("+3.9h", clock="+5h")) == "pending"
    tenant.replica = serve("+4h")
    assert [one["status"] for one in tenant.pages("/approvals")] == ["expired"] * 2
    assert problem(tenant.approve(pending)) == (409, "not_pending")
    assert refund(tenant, resource=1)["approval"]["id"] != approved["approval"]["id"]
