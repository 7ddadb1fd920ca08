import asyncio
import base64
import json
import os
import subprocess
import sys
import time
import uuid

import jwt
import pytest
from assent import Client, VerdictVerificationError, verify_verdict
from conftest import REFUNDS
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import ROOT, Tenant, Web, at_once, claims, ok
from mcp import Client as McpClient
from mcp import StdioServerParameters

REFUND = {"action": "refund.execute", "resource": "TX-1", "parameters.amount": 40}


def refund(tenant, amount=40):
    return tenant.resolve("refund.execute", {"amount": amount}, resource="TX-1")["signed_verdict"]


def failure(token, jwks_url, bindings=REFUND, **options):
    try:
        verify_verdict(token=token, jwks_url=jwks_url, expected_bindings=bindings, **options)
    except VerdictVerificationError as error:
        return error
    return None


def forge(token, change):
    header, payload, signature = token.split(".")
    payload = base64.urlsafe_b64decode(payload + "==").replace(*change)
    return ".".join([header, base64.urlsafe_b64encode(payload).decode().rstrip("="), signature])


@pytest.fixture
def relay(tenant, stack):
    """Stands between a client and the service, and can put another token in a decision."""

    def answer(request):
        response = tenant.agent(request.method, request.path, request.headers.get("x-api-key"), content=request.body)
        swapped = {"signed_verdict": web.token} if web.token and request.path.endswith("/resolve") else {}
        return response.status_code, json.dumps(response.json() | swapped).encode()

    web = stack.enter_context(Web(answer))
    web.token, web.jwks_url = None, f"{web.url}/tenants/{tenant.slug}/jwks"
    return web


def test_the_example_interceptor_runs_its_tool_only_with_a_good_verdict(tenant, relay, replicas):
    ok(tenant.admin("PATCH", json={"verdict_ttl": 1}))
    expired = refund(tenant)
    ok(tenant.admin("PATCH", json={"verdict_ttl": 60}))
    good, foreign = refund(tenant), refund(Tenant(replicas[0], REFUNDS))
    cases = [
        (None, 40, "Refunded 40 on TX-1."),
        (None, 5000, "(outcome_not_allowed)"),
        (good, 41, "(binding_mismatch)"),
        (forge(good, (b":40}", b":41}")), 41, "(bad_signature)"),
        (good, 40, "Refunded 40 on TX-1."),
        (good, 40, "(replayed)"),
        (foreign, 40, "(unknown_kid)"),
        (expired, 40, "(expired)"),
    ]
    time.sleep(1)

    async def call_all():
        script, env = str(ROOT / "docs/examples/interceptor.py"), tenant.env | {"ASSENT_URL": relay.url}
        async with McpClient(StdioServerParameters(command=sys.executable, args=[script], env=env)) as client:
            for relay.token, amount, expected in cases:
                result = await client.call_tool("refund_customer", {"tx": "TX-1", "amount": amount})
                assert expected in result.content[0].text
                assert result.is_error != expected.startswith("Refunded")

    asyncio.run(call_all())


def test_pyjwt_verifies_a_token_from_the_jwks_url(tenant):
    token = refund(tenant)
    key = jwt.PyJWKClient(tenant.jwks_url).get_signing_key_from_jwt(token)
    verified = jwt.decode(token, key, algorithms=["EdDSA"], issuer=tenant.jwks_url.removesuffix("/jwks"))
    assert verified["authorization"]["parameters"] == {"amount": 40}


def test_jose_verifies_a_token_from_the_jwks_url(tenant):
    script = """
        import {calculateJwkThumbprint, createRemoteJWKSet, exportJWK, jwtVerify} from "jose";
        const [token, url] = process.argv.slice(1);
        const {payload, protectedHeader, key} = await jwtVerify(token, createRemoteJWKSet(new URL(url)), {typ: "verdict+jwt"});
        console.log(payload.authorization.resource, protectedHeader.kid === await calculateJwkThumbprint(await exportJWK(key)));
    """  # noqa: E501
    command = ["node", "--input-type=module", "--eval", script, refund(tenant), tenant.jwks_url]
    assert subprocess.check_output(command, cwd=ROOT / "tests", text=True) == "TX-1 true\n"


def test_unknown_kid(tenant, relay):
    assert failure(refund(tenant), relay.jwks_url) is None
    for fetches in 1, 2:
        ok(tenant.admin("POST", "/signing-keys/rotate"))
        assert failure(refund(tenant), relay.jwks_url) is None
        assert len(relay.received) == fetches, "the first new key was published in advance"

    started, key = time.monotonic(), Ed25519PrivateKey.generate()
    invented = [jwt.encode({}, key, "EdDSA", {"typ": "verdict+jwt", "kid": str(n)}) for n in range(200)]
    assert {failure(token, relay.jwks_url).code for token in invented} == {"unknown_kid"}
    assert len(relay.received) <= 2 + (time.monotonic() - started + 9) // 10


def test_a_revoked_signing_key_stops_its_tokens(tenant, replicas):
    token = refund(tenant)
    ok(tenant.admin("DELETE", f"/signing-keys/{jwt.get_unverified_header(token)['kid']}", via=replicas[1]))
    assert failure(token, tenant.jwks_url).code == "unknown_kid"
    assert tenant.agent("POST", "/redeem", json={"token": token}).status_code == 404
    assert failure(refund(tenant), tenant.jwks_url) is None


@pytest.fixture
def issuer(tenant, stack):
    """Signs a real verdict's claims, with changes, under a key of its own."""
    key = Ed25519PrivateKey.generate()
    jwk = jwt.algorithms.OKPAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}
    web = stack.enter_context(Web(lambda _: (200, json.dumps({"keys": [jwk]}).encode())))

    def verify(leeway=30, **changes):
        real = claims({"signed_verdict": refund(tenant)}) | changes
        payload = json.dumps({name: value for name, value in real.items() if value is not None}).encode()
        token = jwt.api_jws.encode(payload, key, "EdDSA", {"typ": "verdict+jwt", "kid": "k"})
        return failure(token, f"{web.url}/{jwk['x']}", leeway=leeway)

    return verify


def test_clock_skew(issuer):
    def ahead(seconds, **options):
        return issuer(iat=int(time.time()) + seconds, exp=int(time.time()) + seconds + 60, **options)

    assert ahead(3) is None
    assert (ahead(600).code, ahead(20, leeway=5).code) == ("not_yet_valid", "not_yet_valid")
    assert "clocks" in str(ahead(600))


@pytest.mark.parametrize(("claim", "value"), [("exp", "2020-01-01"), ("nbf", "now"), ("exp", None), ("iat", None)])
def test_claim_of_wrong_type(issuer, claim, value):
    error = issuer(**{claim: value})
    assert error.code == "malformed_token"
    assert f"`{claim}`" in str(error)


@pytest.mark.parametrize("answer", [(500, b""), (200, b"<html>"), (302, b"", {"location": "/elsewhere"})])
def test_keys_that_cannot_be_fetched_verify_nothing(tenant, answer):
    with Web(lambda _: answer) as web:
        assert failure(refund(tenant), f"{web.url}/{uuid.uuid4()}").code == "jwks_fetch_failed"
        assert len(web.received) == 1


@pytest.mark.parametrize("token", [None, "", "a.b.c", "é", b"bytes", "eyJhbGciOiJub25lIn0.e30."])
def test_what_is_no_token_is_malformed(tenant, token):
    assert failure(token, tenant.jwks_url).code == "malformed_token"


def test_secret_and_large_arguments_are_bound_by_digest(tenant):
    for parameters in {"password": "a", "n": 10**30}, {"text": "x" * 100_000}, {f"p{n}": n for n in range(2000)}:
        token = tenant.resolve("free.a", parameters)["signed_verdict"]
        changed = parameters | {next(iter(parameters)): "other"}
        assert failure(token, tenant.jwks_url, {"action": "free.a", "parameters": changed}).code == "binding_mismatch"
        assert failure(token, tenant.jwks_url, {"action": "free.a", "parameters": parameters}) is None


def test_a_rewritten_call_is_bound_to_its_new_arguments(tenant):
    tenant.set_policy(
        f"{REFUNDS}  - {{id: cap, action: refund.execute, effect: rewrite, rewrite: [{{cap: amount, max: 40}}]}}"
    )
    token = refund(tenant, 90)
    assert failure(token, tenant.jwks_url, REFUND | {"parameters.amount": 90}).code == "binding_mismatch"
    assert failure(token, tenant.jwks_url, REFUND | {"actor": "other"}).code == "actor_mismatch"
    assert isinstance(failure(token, tenant.jwks_url, REFUND | {"amount": 40}), ValueError)
    assert failure(token, tenant.jwks_url) is None


def test_a_verdict_passes_once_among_threads(tenant):
    token = refund(tenant)
    codes = at_once(8, lambda _: getattr(failure(token, tenant.jwks_url), "code", "passed"))
    assert sorted(codes) == ["passed"] + ["replayed"] * 7


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_with_a_client_a_verdict_passes_once_among_forked_processes(tenant):
    client = Client(tenant.replica.url, tenant.slug, tenant.agent_key)
    assert failure(refund(tenant), tenant.jwks_url, client=client) is None
    token = refund(tenant)
    if (child := os.fork()) == 0:
        os._exit(0 if failure(token, tenant.jwks_url, client=client) is None else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert failure(token, tenant.jwks_url, client=client).code == "replayed"


def test_the_command_verifies_and_redeems(tenant, relay):
    token, call = refund(tenant), ["--action", "refund.execute", "--resource", "TX-1", "--payload", '{"amount": 40}']
    assert "binding_mismatch" in tenant.cli("verify", token, *call[:4], status=1).stderr
    no_key = {"ASSENT_AGENT_KEY": "wrong"}
    assert "redeem_failed" in tenant.cli("verify", token, *call, env=no_key, status=1).stderr
    assert json.loads(tenant.cli("verify", "-", *call, "--json", input=token + "\n").stdout)["sub"] == "desk"
    assert json.loads(tenant.cli("verify", token, *call, "--json", status=1).stdout)["code"] == "replayed"
