"""Allow rules, ten to an action, each on a role, an amount and a set of regions. It is drawn afresh each run."""

import json
import random
from typing import NamedTuple

ROLES = [f"role{n}" for n in range(5)]
REGIONS = ["eu", "us", "uk", "ap", "sa", "af"]


class Rule(NamedTuple):
    action: str
    role: str
    limit: int
    regions: list


class Call(NamedTuple):
    action: str
    role: str
    resource: str
    amount: int
    region: str


class Workload:
    def __init__(self, rules, calls=4000):
        self.actions = [f"system{n % 20}.update_thing{n}" for n in range(rules // 10)]
        self.rules = {
            action: [
                Rule(action, random.choice(ROLES), random.randrange(100, 1000), random.sample(REGIONS, 3))
                for _ in range(10)
            ]
            for action in self.actions
        }
        self.calls = [
            Call(
                random.choice(self.actions),
                random.choice(ROLES),
                f"TX-{n:012}",
                random.randrange(1, 800),
                random.choice(REGIONS),
            )
            for n in range(calls)
        ]

    def allows(self, call):
        """The oracle."""
        rules = self.rules[call.action]
        return any(
            call.role == rule.role and call.amount <= rule.limit and call.region in rule.regions for rule in rules
        )

    def policy(self):
        lines = ["roles:", *(f"  {role}: {{}}" for role in ROLES), "actions:"]
        lines += [f"  {action}: {{params: {{amount: number, region: string}}}}" for action in self.actions]
        lines.append("rules:")
        for number, rule in enumerate(rule for rules in self.rules.values() for rule in rules):
            lines += [
                f"  - id: rule{number}",
                f"    action: {rule.action}",
                f"    roles: [{rule.role}]",
                "    effect: allow",
            ]
            lines.append(f"    when: params.amount <= {rule.limit} && params.region in {json.dumps(rule.regions)}")
        return "\n".join(lines) + "\n"

    def rego(self, key):
        """Set lookups keep OPA's rule index at work, which `in` would not."""
        lines = ["package gate", "default allow := false"]
        for rule in (rule for rules in self.rules.values() for rule in rules):
            regions = json.dumps(rule.regions)[1:-1]
            tests = [
                f'input.action == "{rule.action}"',
                f'input.role == "{rule.role}"',
                f"input.amount <= {rule.limit}",
            ]
            lines.append(f"allow if {{ {'; '.join(tests)}; {{{regions}}}[input.region] }}")
        lines.append(f"""
            signed := {{"allow": allow, "token": token}} if {{
                now := floor(time.now_ns() / 1000000000)
                token := io.jwt.encode_sign({{"alg": "EdDSA", "typ": "JWT"}}, {{
                    "iss": "https://gate.example.com/tenants/acme", "sub": input.role, "jti": uuid.rfc4122(""),
                    "iat": now, "exp": now + 60, "allow": allow,
                    "authorization": {{
                        "action": input.action, "resource": input.resource,
                        "parameters": {{"amount": input.amount, "region": input.region}},
                    }},
                }}, {json.dumps(key)})
            }}""")
        return "\n".join(lines)
