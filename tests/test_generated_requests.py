"""Schemathesis sends valid and invalid requests to every route, and holds the answers against the OpenAPI document.

For a longer run, set ASSENT_TEST_EXAMPLES to the requests for each route, and ASSENT_TEST_SEED.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REFUNDS
from harness import OPERATOR_KEY, Provider, Tenant, ok, problem
from harness.process import environment
from test_permissions import OPERATIONS

ROLES = ["agent", "enforcer", "operator", "admin"]


def configuration(tenant):
    """Made-up ids would find nothing, so some routes get those of things that exist."""
    allowed, held, settled = (tenant.resolve("refund.execute", {"amount": amount}) for amount in (50, 500, 600))
    ok(tenant.approve(settled))
    ids = {
        "/decisions/.id": allowed["decision_id"],
        "^/approvals/.id": settled["approval"]["id"],
        "/reject$": held["approval"]["id"],
        "/issuers/.id": "staff",
        "/meters/.id": "calls",
        "/rules/.id": "huge",
    }
    text = f'parameters."path.slug" = "{tenant.slug}"\nchecks.negative_data_rejection.expected-statuses = ["4xx"]\n'
    for path, name in ids.items():
        text += f'[[operations]]\ninclude-path-regex = "{path}"\nparameters."path.id" = "{name}"\n'
    return text


def tried_by(roles):
    return next((role for role in ROLES if role in roles), "admin")


@pytest.mark.parametrize("role", ROLES)
def test_every_answer_is_as_the_document_says(serve, stack, tmp_path, role):
    mock = stack.enter_context(Provider())
    policy = f"{REFUNDS}meters: [{{id: calls}}]\nissuers: {{staff: {{url: '{mock.url}', audience: assent}}}}"
    tenant = Tenant(serve(ALLOW_PRIVATE_URLS=1), policy)
    keys = dict(zip(ROLES, [tenant.agent_key, tenant.add_key("enforcer"), OPERATOR_KEY, tenant.admin_key], strict=True))

    own = [(method, path) for method, path, roles in OPERATIONS if tried_by(roles) == role]
    (tmp_path / "schemathesis.toml").write_text(configuration(tenant))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{tenant.replica.url}/openapi.json"]
    command += [f"--include-name={method} {path}" for method, path in own]
    command += [f"--header=X-API-Key: {keys[role]}", "--max-redirects=0", "--generation-database=none"]
    command += ["--checks=all", "--exclude-checks=positive_data_acceptance", "--suppress-health-check=all"]
    command += [f"--seed={os.environ.get('ASSENT_TEST_SEED', 1)}", f"-n{os.environ.get('ASSENT_TEST_EXAMPLES', 5)}"]
    settings = environment(
        SCHEMATHESIS_HOOKS=str(Path(__file__).with_name("generated_requests.py")),
        MOCK_URL=mock.url,
        OWN_KEY_ID=ok(tenant.admin("GET", "/keys/current"))["id"],
        no_proxy="*",
    )
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and f"Tested: {len(own)}" in done.stdout
    assert [line for line in tenant.replica.log() if line["level"] == "ERROR"] == []
    if role == "admin":
        assert {webhook["origin"] for webhook in ok(tenant.admin("GET", "/webhooks"))["items"]} <= {mock.url}


@pytest.mark.parametrize("offer", [["a"], {"action": "a", "annotations": [True]}])
def test_a_list_does_not_pass_for_an_object(tenant, offer):
    assert problem(tenant.agent("POST", "/prospects", json={"actions": [offer]})) == (400, "invalid_request")
