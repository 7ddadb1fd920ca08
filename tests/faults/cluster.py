"""Three replicas under load, and the promises that are checked when the load ends."""

import contextlib
import json
import random
from collections import Counter

import httpx
from harness import Link, Load, Replica, Tenant, Web, body, eventually, ok

BUDGET = 3
POLICY = f"""
actions: {{spend: {{}}, wire: {{}}}}
rules:
  - {{id: spend, action: spend, effect: allow}}
  - {{id: wire, action: wire, effect: escalate}}
meters:
  - {{id: spent, action: spend, per: [resource], window: 1h, max: {BUDGET}}}
"""


class Cluster(contextlib.ExitStack):
    """Each replica reaches `port` through a link of its own.

    Callers move on to a new resource every few calls, so budgets and approvals are contested all through a run.
    """

    def __init__(self, postgres, seed, port=None):
        super().__init__()
        self.postgres, self.seed, self.random = postgres, seed, random.Random(seed)
        self.links = [self.enter_context(Link(port or postgres.port)) for _ in range(3)]
        settings = {"ALLOW_PRIVATE_URLS": "true", "DATABASE_TIMEOUT": "2s"}
        self.replicas = [
            self.enter_context(Replica(postgres.url("postgres", one.port), **settings)) for one in self.links
        ]
        self.tenants, self.web = [Tenant(self.replicas[0], POLICY) for _ in range(2)], self.enter_context(Web())
        for tenant in self.tenants:
            ok(tenant.admin("POST", "/webhooks", json={"url": self.web.url, "events": ["approval.approved"]}))
        self.verdicts, self.redeemed, self.statuses = [], [], []
        self.faults = self.unserved = 0

    def run(self, fault, rounds):
        with Load(self._call):
            for _ in range(rounds):
                self.serves_on_every_replica()
                self._verify_logs()
                fault(self)
                self.faults += 1
            self.serves_on_every_replica()

    def serves_on_every_replica(self):
        start, count = len(self.verdicts), self.random.randrange(10, 30)

        def fewest():
            served = Counter(replica for _, replica, *_ in self.verdicts[start:])
            return min(served[replica] for replica in self.replicas)

        eventually(lambda: fewest() >= count, 60)

    def refuses(self):
        """Until so many more calls have got a 503 that every caller has had one."""
        start = len(self.statuses)
        eventually(lambda: self.statuses[start:].count(503) >= 16, 60)

    def audit(self):
        """How often each promise was broken, and how often it was put to the test."""
        broken, tried = Counter(), Counter({"faults": self.faults, "503s": self.statuses.count(503)})
        for tenant in self.tenants:
            records = {one["decision_id"]: one for one in tenant.decisions()}
            given = [(resource, decision) for own, _, resource, decision in self.verdicts if own is tenant]
            found = [records.get(one["decision_id"], {}).get("verdict") == one["verdict"] for _, one in given]
            broken["verdicts without a record"] += found.count(False)
            # A call keeps its name, as its session, and its idempotency key when it is sent again.
            broken["calls decided twice"] += len(records) - len({one["session"] for one in records.values()})

            # What callers were told counts too, whatever the database remembers.
            all_ = {one["decision_id"]: (resource, one) for resource, one in given}
            all_ |= {id: (one["resource"], one) for id, one in records.items()}
            spent = Counter(resource for resource, one in all_.values() if one["code"] == "allowed")
            broken["limits passed"] += sum(count > BUDGET for count in spent.values())
            totals = {resource: total for (resource,), total in tenant.totals("spent").items()}
            broken["wrong totals"] += sum(spent[resource] != totals.get(resource) for resource in {*spent, *totals})
            used = Counter(one["approval"]["id"] for _, one in all_.values() if one["code"] == "approved")
            broken["approvals used twice"] += used.total() - len(used)
            broken["wrong approvals"] += len({one["id"] for one in tenant.pages("/approvals", status="used")} ^ {*used})

            refused = {one["resource"] for one in records.values() if one["code"] == "budget_exceeded"}
            tried.update({"verdicts": len(given), "limits reached": len(refused), "approvals used": len(used)})
        broken["verdicts redeemed twice"] = len(self.redeemed) - len(set(self.redeemed))
        return +broken, tried

    def check(self):
        broken, tried = self.audit()
        assert not broken
        assert min(tried["limits reached"], tried["approvals used"], len(self.redeemed)) > 0
        assert set(self.statuses) <= {200, 409, 503}
        self._verify_logs()
        approvals = (one for tenant in self.tenants for one in tenant.pages("/approvals"))
        approved = {one["id"] for one in approvals if one["status"] != "pending"}
        eventually(
            lambda: {json.loads(one.body)["data"]["approval"]["id"] for one in self.web.received} == approved, 90
        )
        return tried

    def _verify_logs(self):
        """The command remembers its last checkpoint, so it also finds a log that was rolled back."""
        for tenant in self.tenants:
            tenant.cli("log", "verify")

    def _call(self, number):
        draw = random.Random(f"{self.seed} {number}")
        tenant, action = draw.choice(self.tenants), draw.choice(["spend", "wire"])
        resource = str(number // 16 - draw.choice([0, 0, 0, 1, draw.randrange(20)]))
        call = {
            "json": body(action, resource=resource, session=str(number)),
            "headers": {"Idempotency-Key": str(number)},
        }
        replica, answer = self._send(draw, tenant.agent, "/resolve", **call)
        if answer is None:
            return
        self.verdicts.append((tenant, replica, resource, answer))
        if answer["verdict"] == "escalate":
            self._send(draw, tenant.admin, f"/approvals/{answer['approval']['id']}/approve")
        elif answer["verdict"] == "allow" and draw.random() < 0.3:
            for _ in range(2):
                _, redeemed = self._send(draw, tenant.agent, "/redeem", json={"token": answer["signed_verdict"]})
                self.redeemed += [redeemed["decision_id"]] if redeemed else []

    def _send(self, draw, caller, path, **options):
        """To one replica after another, while they cannot be reached or answer 503."""
        for replica in draw.sample(self.replicas, 3):
            with contextlib.suppress(httpx.TransportError):
                answer = caller("POST", path, via=replica, **options)
                self.statuses.append(answer.status_code)
                if answer.status_code != 503:
                    return replica, answer.json() if answer.is_success else None
        self.unserved += 1
        return None, None
