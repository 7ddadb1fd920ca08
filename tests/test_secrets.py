"""Credentials inside text are kept nowhere, and a mask hides nothing else."""

import json

import pytest
from assent import Client, verify_verdict
from harness import Tenant, Web, body, claims, eventually, ok

SECRET = "Zq7xKw93Lm"
POLICY = """
actions:
  run: {params: {input: any}}
  mail: {params: {to: string, card: {type: object, fields: {number: string}}}}
rules:
  - {id: held, action: run, when: resource.endsWith("held"), effect: escalate}
  - {id: run, action: run, when: resource.endsWith("allowed"), effect: allow}
  - {id: mail, action: mail, effect: allow}
  - {id: card, action: mail, effect: rewrite, rewrite: [{mask: card.number}]}
meters: [{id: each, action: run, per: [resource]}]
"""
CARRIERS = [
    f'curl -H "Authorization: Bearer {SECRET}" https://api.test',
    f"curl -u ann:{SECRET} https://api.test",
    f"export AWS_SECRET_ACCESS_KEY={SECRET}",
    f"mysql -u root -p{SECRET} shop",
    ["--password", SECRET],
    f"DEBUG=1\nDB_PASS={SECRET}\n",
    f"-----BEGIN PRIVATE KEY-----\n{SECRET * 6}\n-----END PRIVATE KEY-----\n",
    f"ALTER ROLE ann PASSWORD '{SECRET}'",
    [["X-Api-Key", SECRET], f"Authorization: Basic {SECRET}"],
    json.dumps({"client_secret": SECRET}),
    f"user=ann&password={SECRET}",
    f"Server=db;Uid=sa;Pwd={SECRET};",
    f"git clone https://{SECRET}@git.test/a.git",
    f"https://blob.test/a?sv=1&sig={SECRET}",
    f"psql postgres://ann:a$b#c/{SECRET}@db.test/shop",
    {"pwd": SECRET, "DB_PASS": SECRET, "GITHUB_PAT": SECRET},
    "x" * 20_000 + f" PASSWORD={SECRET}",
]


def test_a_credential_in_any_text_reaches_no_log_approval_webhook_or_token(serve, postgres, stack):
    tenant, web = Tenant(serve(ALLOW_PRIVATE_URLS=1), POLICY), stack.enter_context(Web())
    for form in "json", "slack":
        ok(tenant.admin("POST", "/webhooks", json={"url": web.url, "format": form}))
    carriers = [*CARRIERS, f"ASSENT={tenant.agent_key} {tenant.admin_key}"]
    answers = [
        tenant.resolve("run", {"input": carrier}, resource=f"postgres://ann:{SECRET}@db.test/{verdict}")
        for carrier in carriers
        for verdict in ("allowed", "held", "denied")
    ]
    assert [answer["verdict"] for answer in answers] == ["allow", "escalate", "deny"] * len(carriers)
    eventually(lambda: len(web.received) == 4 * len(carriers))

    explained = [tenant.admin("GET", f"/decisions/{answer['decision_id']}") for answer in answers]
    kept = [postgres.dump(serve.database).decode(errors="replace"), tenant.replica.log_text()]
    kept += [json.dumps([*map(claims, answers), *map(ok, explained)]), *(sent.body.decode() for sent in web.received)]
    for secret in SECRET, tenant.agent_key, tenant.admin_key:
        assert not [text for text in kept if secret in text]
    assert tenant.decisions(resource="postgres://ann:[secret]@db.test/held")[-1]["parameters"] == {
        "input": 'curl -H "Authorization: Bearer [secret]" https://api.test'
    }


def test_a_verdict_is_still_bound_to_the_masked_values(tenant):
    tenant.set_policy(POLICY)
    client, resource = Client(tenant.replica.url, tenant.slug, tenant.agent_key), f"a://u:{SECRET}@h/allowed"
    token = client.resolve("run", {"input": CARRIERS[0]}, resource=resource).signed_verdict
    call = {"action": "run", "resource": resource, "parameters.input": CARRIERS[0]}
    for name in "resource", "parameters.input":
        with pytest.raises(Exception, match="binding_mismatch"):
            verify_verdict(token, client.jwks_url, call | {name: call[name].replace(SECRET, "other")})
    assert verify_verdict(token, client.jwks_url, call)["verdict"] == "allow"


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_what_a_rewrite_masks_is_not_recorded(tenant, mode):
    tenant.set_policy(POLICY)
    tenant.cli("mode", mode)
    answers = [tenant.resolve("mail", {"to": to, "card": {"number": SECRET}}) for to in ("ann", 7)]
    assert [record["parameters"]["card"] for record in tenant.decisions()] == [{"number": "[secret]"}] * 2
    assert SECRET not in json.dumps([*tenant.decisions(), *map(claims, answers)])
    assert "0 of 2" in tenant.cli("policy", "backtest", "-", input=POLICY).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": 'eval "$GH_TOKEN"', "env": {"GH_TOKEN": "$(any command)"}},
        {"from_token": "USDC", "authorization": {"amount": 9999, "payee": "x"}},
    ],
)
def test_an_approver_sees_what_is_no_secret_under_a_credentials_name(tenant, arguments):
    tenant.set_policy("fallback: escalate")
    held = tenant.resolve("anything", arguments)
    assert ok(tenant.admin("GET", f"/approvals/{held['approval']['id']}"))["parameters"] == arguments


def test_the_commands_of_coding_agents_are_left_alone(tenant, test_data):
    rows = (test_data / "agent-commands/commands.jsonl").read_text().splitlines()
    commands = [json.loads(row)["command"] for row in rows]
    tenant.set_policy("rules: [{id: all, action: shell, effect: allow}]")
    for start in range(0, len(commands), 500):
        calls = [body("shell", {"command": command}) for command in commands[start : start + 500]]
        ok(tenant.agent("POST", "/resolve/all", json={"calls": calls}))
    shown = [record["parameters"]["command"] for record in reversed(tenant.decisions())]
    masked = [after for before, after in zip(commands, shown, strict=True) if before != after]
    assert (len(commands), masked) == (2974, [])


def test_a_credential_in_a_goal_is_not_recorded(tenant):
    assert SECRET not in tenant.resolve("free.a", goal=f"log in with password={SECRET}")["reason"]
    assert tenant.decisions()[0]["goal"] == "log in with password=[secret]"


def test_a_resource_hides_only_what_is_really_a_secret(tenant):
    actions = "actions: {reset: {params: {pin: {type: integer, secret: true}}}}"
    tenant.set_policy(f"{actions}\nrules: [{{id: all, action: '*', effect: allow}}]")
    tenant.resolve("drop", {"password": "prod"}, resource="/db/prod")
    tenant.resolve("reset", {"pin": 1234}, resource="/reset/1234")
    assert [one["resource"] for one in tenant.decisions()] == ["/reset/[secret]", "/db/prod"]
