import contextlib
import json
import subprocess
import time

import assent
import httpx
import jwt
import pytest
from harness import ROOT, Provider, Tenant, body, claims, eventually, free_port, ok, problem

POLICY = """
roles: {finance: {}}
issuers:
  idp:
    url: %s
    audience: assent
    roles: groups
    claims: {email: string, badge: {type: string, secret: true}}
rules:
  - {id: pay, action: pay, roles: finance, effect: allow}
  - {id: mail, action: mail, when: user.email.endsWith("@example.com"), effect: allow}
  - {id: wire, action: wire, effect: escalate}
  - {id: leave, action: leave, effect: escalate, self_approval: true}
  - {id: free, action: free, effect: allow}
"""


@pytest.fixture
def idp():
    with Provider() as provider:
        yield provider


@pytest.fixture
def tenant(replicas, idp):
    return Tenant(replicas[0], POLICY % idp.url)


def send(tenant, token, action="free"):
    return tenant.agent("POST", "/resolve", json=body(action, user_token=token))


@pytest.mark.parametrize("algorithm", ["RS256", "ES256", "EdDSA"])
def test_a_real_providers_token_names_a_user_and_stands_for_an_agents_key(replicas, stack, algorithm):
    node, port = ROOT / "tests/node_modules/.bin/node", free_port()
    server = stack.enter_context(subprocess.Popen([node, ROOT / "tests/oidc-provider.js", str(port), algorithm]))
    stack.callback(server.kill)

    def issued():
        with contextlib.suppress(httpx.TransportError):
            grant = {"grant_type": "client_credentials"}
            return ok(httpx.post(f"http://127.0.0.1:{port}/token", auth=("job", "test"), data=grant))["access_token"]

    token, tenant = eventually(issued), Tenant(replicas[0], POLICY % f"http://127.0.0.1:{port}")
    assert jwt.get_unverified_header(token)["alg"] == algorithm
    decision = tenant.resolve("pay", user_token=token)
    assert (decision["verdict"], claims(decision)["on_behalf_of"]) == ("allow", "job")

    tenant.cli("agents", "create", "nightly", "--issuer", "idp", "--subject", "job")
    client = assent.Client(tenant.replica.url, tenant.slug, token)
    assert claims(vars(client.authorize("free")))["sub"] == "nightly"


def test_a_user_is_in_the_verdict_and_the_record_and_their_token_is_nowhere(tenant, idp, postgres, database):
    hidden = f"hidden-{tenant.slug}"
    token = idp.token(email="ann@example.com", groups=["finance"], badge=hidden, undeclared=hidden)
    decisions = [tenant.resolve(action, user_token=token) for action in ("pay", "mail")]
    assert [one["verdict"] for one in decisions] == ["allow", "allow"]
    assert [tenant.resolve(action)["code"] for action in ("pay", "mail")] == ["no_matching_rule", "missing_context"]
    for path, extra in ("/evaluate", {}), (f"/tenants/{tenant.slug}/explain", {"agent": "desk"}):
        key, call = tenant.admin_key if extra else None, body("pay", user_token=token) | extra
        assert ok(tenant.agent("POST", path, key, json=call))["verdict"] == "allow"

    signed, bindings = decisions[0]["signed_verdict"], {"action": "pay"}
    with pytest.raises(assent.VerdictVerificationError, match="not on behalf of `bo`"):
        assent.verify_verdict(signed, tenant.jwks_url, bindings | {"on_behalf_of": "bo"})
    assent.verify_verdict(signed, tenant.jwks_url, bindings | {"on_behalf_of": "ann"})

    records = json.loads(tenant.cli("decisions", "list", "--user", "ann", "--json").stdout)["items"]
    kept = {"badge": "[secret]", "email": "ann@example.com", "groups": ["finance"]}
    assert [one["user"] for one in records] == [{"issuer": idp.url, "sub": "ann", "claims": kept}] * 2
    stored = postgres.dump(database) + tenant.replica.log_text().encode()
    assert hidden.encode() not in stored
    assert token.split(".")[2].encode() not in stored
    assert len(idp.received) == 2, "discovery and the keys are fetched once"


def test_a_backtest_replays_users_and_does_not_guess_a_claim_that_was_not_kept(tenant, idp):
    for action in "pay", "mail":
        tenant.resolve(action, user_token=idp.token(email="ann@example.com", groups="finance", teams=["finance"]))

    def backtest(old="", new=""):
        result = ok(tenant.admin("POST", "/policy/backtest", content=(POLICY % idp.url).replace(old, new)))
        return result["changed"], result["unknown"]

    assert backtest() == (0, 0)
    assert backtest("@example.com", "@example.org") == (1, 0)
    assert backtest("roles: groups", "roles: teams") == (0, 2)


def test_a_bad_token_is_a_401_that_names_its_fault_and_is_never_an_anonymous_user(tenant, idp):
    now, (head, payload, _) = int(time.time()), idp.token().split(".")
    stated = jwt.decode(idp.token(), options={"verify_signature": False})
    with Provider() as other:
        for token, fault in [
            (idp.token(exp=now - 1), "`exp`"),
            (idp.token(exp="2020-01-01"), "`exp`"),
            (idp.token(exp=None), "`exp`"),
            (idp.token(nbf="soon"), "`nbf`"),
            (idp.token(nbf=now + 300), "`nbf`"),
            (idp.token(aud=None), "`aud`"),
            (idp.token(aud=["another"]), "`aud`"),
            (idp.token(sub=7), "`sub`"),
            (other.token(), "`iss`"),
            (other.token(iss=idp.url), "keys signed it"),
            (f"{head}.{payload}.", "keys signed it"),
            (f"{head}.{payload}.{idp.token('bo').split('.')[2]}", "keys signed it"),
            (jwt.encode(stated, None, "none"), "`alg`"),
            (jwt.encode(stated, "k" * 32, "HS256", {"kid": idp.kid}), "`alg`"),
            ("", "not a signed JWT"),
        ]:
            refused = send(tenant, token)
            assert problem(refused) == (401, "invalid_user_token"), fault
            assert fault in refused.json()["detail"]
        assert other.received == []
    assert tenant.decisions() == []
    assert len(idp.received) <= 4, "unknown keys do not cause a fetch each"


def test_a_remembered_token_ends_when_it_expires_or_its_issuer_is_dropped(tenant, idp, replicas):
    brief, lasting = idp.token(exp=int(time.time()) + 2), idp.token()
    for token in brief, lasting:
        ok(send(tenant, token))
    eventually(lambda: send(tenant, brief).status_code == 401, 5)
    tenant.set_policy((POLICY % idp.url).replace("audience: assent", "audience: other"), via=replicas[1])
    assert problem(send(tenant, lasting)) == (401, "invalid_user_token")
    tenant.resolve("free")
    tenant.set_policy(POLICY % idp.url, via=replicas[1])
    ok(send(tenant, lasting))


def test_a_new_key_is_fetched_and_a_provider_that_is_down_lets_nobody_in(tenant, idp):
    ok(send(tenant, idp.token()))
    idp.rotate()
    eventually(lambda: send(tenant, idp.token()).is_success, 5)
    idp.answer = lambda _: (500, b"")
    ok(send(tenant, idp.token("bo")))
    idp.rotate()
    eventually(lambda: problem(send(tenant, idp.token())) == (503, "issuer_unavailable"), 5)


def test_an_issuer_on_a_private_address_is_not_reached_unless_the_operator_allows_it(serve, idp):
    refused = send(Tenant(serve(), POLICY % idp.url), idp.token())
    assert problem(refused) == (503, "issuer_unavailable")
    assert "loopback" in refused.json()["detail"]
    assert idp.received == []


def test_an_approval_is_for_one_user_who_cannot_give_it_unless_the_rule_says_so(tenant, idp):
    own, ann = tenant.add_key("approver", subject="ann"), idp.token()
    held = tenant.resolve("wire", user_token=ann)
    assert problem(tenant.approve(held, key=own)) == (403, "self_approval")
    assert ok(tenant.approve(held))["on_behalf_of"] == "ann"
    for context in {}, {"user_token": idp.token("bo")}:
        assert tenant.resolve("wire", **context)["code"] == "approval_required"
    assert tenant.resolve("wire", user_token=ann)["code"] == "approved"
    ok(tenant.approve(tenant.resolve("leave", user_token=ann), key=own))


def test_an_agents_token_opens_only_that_agent_in_one_tenant(tenant, idp, replicas):
    subject = f"job-{tenant.slug}"
    tenant.add_agent("nightly", issuer="idp", subject=subject)
    token = idp.token(subject, groups=["finance"])
    assert claims(tenant.resolve("free", key=token))["sub"] == "nightly"
    assert tenant.resolve("pay", key=token)["verdict"] == "deny", "its roles are those that it is registered with"
    assert problem(tenant.admin("GET", "/agents", token)) == (403, "forbidden")
    for bad in idp.token("nobody"), idp.token(subject, exp=1), idp.token(subject, aud="x"), token[:-6] + "AAAAAA":
        assert problem(tenant.agent("POST", "/resolve", bad, json=body("free"))) == (401, "unauthorized")
    assert tenant.admin("PATCH", "/agents/desk", json={"issuer": "idp", "subject": subject}).status_code == 409

    Tenant(replicas[0], POLICY % idp.url).add_agent("namesake", issuer="idp", subject=subject)
    assert "Assent-Tenant" in tenant.agent("POST", "/resolve", token, json=body("free")).json()["detail"]
    named = {"Assent-Tenant": tenant.slug}
    assert claims(tenant.resolve("free", key=token, headers=named))["sub"] == "nightly"
    tenant.cli("agents", "update", "nightly", "--clear", "issuer")
    assert tenant.agent("POST", "/resolve", token, json=body("free"), headers=named).status_code == 401
