"""Random histories on two replicas, replayed in the log's order through a model that shares no code with Assent."""

import collections
import contextlib
import hashlib
import json
import random
from decimal import Decimal

import pytest
from harness import Tenant, at_once, ok

POLICY = """\
actions: {pay: {params: {amount: number}}}
rules:
  - {id: work, action: [pay, read, mail], effect: allow}
  - {id: large, action: pay, when: params.amount > %(large)d, effect: escalate}
  - {id: quiet, action: mail, when: meters.reads > 2, effect: deny}
meters:
  - {id: spent, action: pay, add: params.amount, max: %(budget)d, effect: escalate, release: on_error}
  - {id: each, action: pay, per: [resource], max: 4}
  - {id: reads, action: read}
"""
VERSIONS = [{"large": 20, "budget": 100}, {"large": 10, "budget": 150}, {"large": 40, "budget": 60}]


def act_at_random(tenant, replicas, keys, chance, changes=0.04, resets=0.06):
    for _ in range(60):
        via, key, draw = chance.choice(replicas), chance.choice(keys), chance.random()
        if draw < changes:
            tenant.set_policy(POLICY % chance.choice(VERSIONS), via=via)
        elif draw < changes + resets:
            ok(tenant.admin("POST", f"/meters/{chance.choice(['spent', 'each', 'reads'])}/reset", via=via))
        elif draw < 0.25:
            tenant.resolve(chance.choice(["read", "mail"]), key=key, via=via)
        else:
            amount, resource = chance.choice([0.1, 5, 15, 30.5]), chance.choice("abcd")
            decision = tenant.resolve("pay", {"amount": amount}, resource=resource, key=key, via=via)
            if decision["verdict"] == "escalate" and chance.random() < 0.6:
                answer = tenant.approve(decision, "reject" if chance.random() < 0.1 else "approve", via=via)
                assert answer.status_code in (200, 409)
            elif decision["verdict"] == "allow" and chance.random() < 0.6:
                path = f"/decisions/{decision['decision_id']}/outcome"
                ok(tenant.agent("POST", path, key, via, json={"ok": chance.random() < 0.5}))


class Model:
    def __init__(self):
        self.totals = {meter: collections.defaultdict(Decimal) for meter in ("spent", "each", "reads")}
        self.approvals, self.releasable = {}, {}

    def decide(self, record):
        agent, amount = record["agent"], record["parameters"].get("amount")
        if record["action"] == "read":
            self.totals["reads"][agent] += 1
            return "allowed"
        if record["action"] == "mail":
            return "rule_denied" if self.totals["reads"].get(agent, 0) > 2 else "allowed"
        if self.totals["each"].get(record["resource"], 0) >= 4:
            return "budget_exceeded"

        asks = {"large"} if amount > self.limits["large"] else set()
        asks |= {"spent"} if self.totals["spent"].get(agent, 0) + amount > self.limits["budget"] else set()
        call = agent, record["resource"], amount
        code = self.ask(call, asks, record)
        if code in ("allowed", "approved"):
            self.approvals = {key: one for key, one in self.approvals.items() if one["call"] != call}
            self.totals["spent"][agent] += amount
            self.totals["each"][record["resource"]] += 1
            self.releasable[record["decision_id"]] = agent, amount
        return code

    def ask(self, call, asks, record):
        own = [one for one in self.approvals.values() if one["call"] == call]
        if any(one["status"] == "reject" for one in own):
            return "approval_rejected"
        if not asks:
            return "allowed"
        for status, code in ("approve", "approved"), ("pending", "approval_required"):
            if any(one["status"] == status and asks <= one["asks"] for one in own):
                return code
        self.approvals[record["approval"]["id"]] = {"call": call, "asks": asks, "status": "pending"}
        return "approval_required"

    def settle(self, record):
        with contextlib.suppress(KeyError):
            agent, amount = self.releasable.pop(record["decision_id"])
            self.totals["spent"][agent] -= 0 if record["outcome"]["ok"] else amount

    def administer(self, act, detail):
        if act == "policy.publish":
            digests = {hashlib.sha256((POLICY % one).encode()).hexdigest(): one for one in VERSIONS}
            self.limits = digests[detail["sha256"]]
        elif act == "meter.reset":
            self.totals[detail["meter"]].clear()
            self.releasable = {} if detail["meter"] == "spent" else self.releasable
        elif act.startswith("approval."):
            answerable = ("pending", "approve") if act == "approval.reject" else ("pending",)
            assert self.approvals[detail["approval"]]["status"] in answerable
            self.approvals[detail["approval"]]["status"] = act.removeprefix("approval.")


def root(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(b"\1" + root(leaves[:split]) + root(leaves[split:])).digest()


@pytest.mark.parametrize("seed", range(3))
def test_the_log_replayed_through_a_plain_model_gives_the_same_verdicts_and_totals(replicas, postgres, database, seed):
    tenant = Tenant(replicas[0], POLICY % VERSIONS[0])
    keys = [tenant.agent_key, tenant.add_agent("second")]
    at_once(8, lambda thread: act_at_random(tenant, replicas, keys, random.Random(f"{seed} {thread}")))

    of_tenant = "JOIN tenants ON id = tenant WHERE slug = %s"
    log = [
        body for (body,) in postgres.sql(database, f"SELECT body FROM records {of_tenant} ORDER BY seq", tenant.slug)
    ]
    model, codes = Model(), set()
    for seq, record in enumerate(json.loads(body, parse_float=Decimal) for body in log):
        assert record["seq"] == seq
        if record["kind"] == "decision":
            assert model.decide(record) == record["code"], record
            codes.add(record["code"])
        elif record["kind"] == "outcome":
            model.settle(record)
        else:
            model.administer(record["act"], record["detail"])
    assert codes >= {"allowed", "approved", "approval_required", "budget_exceeded"}
    for meter, totals in model.totals.items():
        assert tenant.totals(meter) == {(key,): float(total) for key, total in totals.items()}

    ((size, frontier),) = postgres.sql(database, f"SELECT size, frontier FROM heads {of_tenant}", tenant.slug)
    assert (size, frontier[:32]) == (len(log), root(log[: 1 << size.bit_length() - 1]))
