import json
import uuid

import jwt

from .process import run
from .service import OPERATOR_KEY


def ok(response):
    """The JSON of an answer that has to be a success."""
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None


def problem(response):
    """The status and code of an answer that has to be a problem."""
    assert response.headers["content-type"] == "application/problem+json", f"{response.status_code} {response.text}"
    return response.status_code, response.json()["code"]


def claims(decision):
    return jwt.decode(decision["signed_verdict"], options={"verify_signature": False})


def body(action, parameters=None, **context):
    return {"action_type": action, "context": {"parameters": parameters or {}, **context}}


class Tenant:
    """A new tenant, with the agent `desk`. Requests go to `replica`, unless they name another with `via`."""

    def __init__(self, replica, policy=None, roles=("support",)):
        self.replica, self.slug = replica, f"t-{uuid.uuid4().hex[:12]}"
        self.admin_key = ok(replica.request("POST", "/tenants", OPERATOR_KEY, json={"slug": self.slug}))["admin_key"]
        self.agent_key = self.add_agent("desk", roles=list(roles))
        if policy:
            self.set_policy(policy)

    @property
    def jwks_url(self):
        return f"{self.replica.url}/tenants/{self.slug}/jwks"

    @property
    def env(self):
        keys = {"ASSENT_ADMIN_KEY": self.admin_key, "ASSENT_AGENT_KEY": self.agent_key}
        return {"ASSENT_URL": self.replica.url, "ASSENT_TENANT": self.slug, **keys}

    def admin(self, method, path="", key=None, via=None, **options):
        return (via or self.replica).request(method, f"/tenants/{self.slug}{path}", key or self.admin_key, **options)

    def agent(self, method, path, key=None, via=None, **options):
        return (via or self.replica).request(method, path, key or self.agent_key, **options)

    def add_agent(self, name, **fields):
        return ok(self.admin("POST", "/agents", json={"id": name, **fields}))["api_key"]

    def add_key(self, role, name=None, **fields):
        return ok(self.admin("POST", "/keys", json={"name": name or role, "role": role, **fields}))["api_key"]

    def set_policy(self, policy, **options):
        return ok(
            self.admin("PUT", "/policy", content=policy if isinstance(policy, str) else json.dumps(policy), **options)
        )

    def resolve(self, action, parameters=None, *, key=None, via=None, headers=None, **context):
        return ok(self.agent("POST", "/resolve", key, via, headers=headers, json=body(action, parameters, **context)))

    def approve(self, decision, verb="approve", **options):
        return self.admin("POST", f"/approvals/{decision['approval']['id']}/{verb}", **options)

    def pages(self, path, **query):
        """Every item of a list."""
        items, query = [], {"limit": 1000, **query}
        while True:
            page = ok(self.admin("GET", path, params=query))
            items += page["items"]
            if not page["next"]:
                return items
            query["cursor"] = page["next"]

    def decisions(self, **filters):
        return self.pages("/decisions", **filters)

    def totals(self, meter):
        return {tuple(one["per"]): one["total"] for one in self.pages(f"/meters/{meter}")}

    def cli(self, *args, env=None, **options):
        return run(*args, env=self.env | (env or {}), **options)
