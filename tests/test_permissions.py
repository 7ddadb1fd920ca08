import json

import pytest
from harness import OPERATOR_KEY, ROOT, Tenant, ok, problem
from openapi_spec_validator import validate

DOCUMENT = ROOT / "openapi/openapi.json"
OPERATIONS = [
    (method.upper(), path, {role for way in operation["security"] for roles in way.values() for role in roles})
    for path, item in json.loads(DOCUMENT.read_text())["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
]


def test_the_checked_in_document_is_the_one_that_the_code_generates(replicas):
    served = replicas[0].request("GET", "/openapi.json")
    validate(served.json())
    assert served.text == DOCUMENT.read_text(), "save /openapi.json as openapi/openapi.json"


def test_only_these_routes_are_open_to_all():
    assert {path for _, path, roles in OPERATIONS if not roles} == {
        "/.well-known/authzen-configuration",
        "/healthz",
        "/readyz",
        "/openapi.json",
        "/tenants/{slug}/jwks",
    }


@pytest.fixture(scope="module")
def keyrings(replicas):
    def keyring(tenant):
        staff = {role: tenant.add_key(role) for role in ("admin", "approver", "auditor", "enforcer")}
        return tenant, {"agent": tenant.agent_key, **staff}

    return [keyring(Tenant(replicas[0])) for _ in range(2)]


@pytest.mark.parametrize("prefix", ["", "/knowledge/v1"])
@pytest.mark.parametrize(("method", "path", "roles"), [one for one in OPERATIONS if one[2]], ids=str)
def test_each_route_opens_to_its_roles_alone(keyrings, method, path, roles, prefix):
    (own, keys), (_, foreign_keys) = keyrings

    def send(key):
        return own.replica.request(method, prefix + path.format(slug=own.slug, id="0"), key)

    for key in None, "wrong", keys["admin"] + "x", keys["agent"] + "x":
        assert problem(send(key)) == (401, "unauthorized")
    for role, key in {**keys, "operator": OPERATOR_KEY}.items():
        if role in roles:
            assert send(key).status_code not in (401, 403, 405, 500, 503), role
        else:
            assert problem(send(key)) == (403, "forbidden"), role
    for key in foreign_keys.values() if "{slug}" in path else ():
        assert problem(send(key)) == ((403, "forbidden") if roles == {"operator"} else (404, "not_found"))


def test_another_tenants_objects_are_not_found(tenant, replicas):
    held, allowed = tenant.resolve("refund.execute", {"amount": 500}), tenant.resolve("free.a")
    webhook = ok(tenant.admin("POST", "/webhooks", json={"url": replicas[0].url, "events": ["approval.rejected"]}))
    key, kid = ok(tenant.admin("GET", "/keys"))["items"][0]["id"], ok(tenant.admin("GET", "/jwks"))["keys"][0]["kid"]
    other, approval = Tenant(replicas[0], "fallback: escalate"), held["approval"]["id"]
    for _ in range(6):
        other.resolve("a", {"n": _})

    for method, path in [
        ("GET", f"/decisions/{allowed['decision_id']}"),
        ("GET", f"/approvals/{approval}"),
        ("POST", f"/approvals/{approval}/approve"),
        ("DELETE", f"/keys/{key}"),
        ("DELETE", f"/signing-keys/{kid}"),
        ("DELETE", f"/webhooks/{webhook['id']}"),
        ("GET", f"/webhooks/{webhook['id']}/deliveries"),
    ]:
        assert problem(other.admin(method, path)) == (404, "not_found"), path
    for stranger in other.agent_key, tenant.add_agent("colleague"):
        assert tenant.agent("GET", f"/approvals/{approval}", stranger).status_code == 404
        outcome = tenant.agent("POST", f"/decisions/{allowed['decision_id']}/outcome", stranger, json={"ok": True})
        assert outcome.status_code == 404
    assert kid not in other.admin("GET", "/jwks").text


def test_what_is_no_route_gets_a_problem(tenant):
    assert problem(tenant.agent("GET", "/nothing")) == (404, "not_found")
    assert problem(tenant.agent("GET", "/resolve")) == (405, "method_not_allowed")
    for path in "/tenants/%00/jwks", "/tenants/%ff/jwks", f"/tenants/{tenant.slug}/agents/%00":
        assert problem(tenant.agent("GET", path, tenant.admin_key)) == (404, "not_found")
