import asyncio
import json
import os
import subprocess

import jsonschema
import pytest
import yaml
from harness import ASSENT, ROOT, run
from harness.process import environment
from mcp import Client, StdioServerParameters

EXAMPLES = ROOT / "docs/examples"
POLICIES = [EXAMPLES / test.name.replace(".test", "") for test in sorted(EXAMPLES.glob("*.test.yaml"))]
DESK = EXAMPLES / "support-desk.yaml"


@pytest.mark.parametrize("policy", POLICIES, ids=lambda path: path.stem)
def test_an_example_has_no_warning_fits_the_schema_and_its_tests_cover_every_rule(policy):
    run("policy", "validate", "--strict", policy)
    run("policy", "test", "--strict", policy)
    jsonschema.validate(yaml.safe_load(policy.read_text()), json.loads(run("policy", "schema").stdout))


def test_the_risk_pack_is_an_ordinary_policy():
    run("policy", "validate", "--strict", "-", input=run("policy", "show", "risk").stdout)


def test_an_error_is_shown_as_a_compiler_would(tmp_path):
    source = "actions: {t: {params: {amount: number}}}\nrules:\n"
    source += "  - {id: r, action: t, effect: allow, when: params.amuont < 5}"
    (tmp_path / "p.yaml").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    assert run("policy", "validate", "p.yaml", cwd=tmp_path, status=1).stderr == (
        "error: unknown field `amuont` in `params`\n"
        " --> p.yaml:3:52\n"
        "3 |   - {id: r, action: t, effect: allow, when: params.amuont < 5}\n"
        "  |                                                    ^^^^^^ did you mean `amount`?\n"
    )
    assert (
        json.loads(run("policy", "validate", "--json", tmp_path / "p.yaml", status=1).stdout)["errors"][0]["line"] == 3
    )


def test_a_warning_fails_only_under_strict():
    run("policy", "validate", "-", input="actions: {unused: {}}")
    assert "never used" in run("policy", "validate", "--strict", "-", input="actions: {unused: {}}", status=1).stderr


def test_explain_prints_the_answer_and_what_each_rule_read():
    call = [
        "policy",
        "explain",
        DESK,
        "--action",
        "refund.execute",
        "--resource",
        "r",
        "--role",
        "support",
        "--payload",
    ]
    answer = json.loads(run(*call, '{"amount": "150"}', "--json").stdout)
    assert (answer["verdict"], answer["rule"]) == ("escalate", "large-refund")
    assert [(rule["result"], rule["values"]) for rule in answer["rules"][:2]] == [
        ("not_matched", {"params.amount": 150}),
        ("matched", {"params.amount": 150}),
    ]
    assert "appears twice" in run(*call, '{"amount": 1, "amount": 2}', status=2).stderr


def test_a_mistyped_role_gets_a_hint_wherever_a_call_is_tried(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("roles: {support: {}}\nrules: []")
    (document := tmp_path / "api.yaml").write_text("openapi: 3.1.0\npaths: {/a: {get: {operationId: getA}}}")
    params = {"name": "evaluate_policy", "arguments": {"action": "a"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    for role in "suport", "support":
        said = [
            run("policy", "explain", policy, "--action", "a", "--role", role).stderr,
            run("tools", "audit", "--name", "api", "--openapi", document, "--policy", policy, "--role", role).stderr,
            run("mcp", "--policy", policy, "--role", role, input=request).stdout,
        ]
        assert ["did you mean `support`?" in text for text in said] == [role == "suport"] * 3


def test_a_failing_test_shows_its_line_the_trace_and_the_uncovered_rules(tmp_path):
    (tmp_path / "t.yaml").write_text(
        f"\ufeffpolicy: {DESK}\r\nagent: {{roles: [support]}}\r\ntests:\r\n"
        "  - {name: très cher, action: refund.execute, resource: r, params: {amount: 150}, expect: allow} # é\r\n"
    )
    shown = run("policy", "test", "t.yaml", cwd=tmp_path, status=1).stdout
    for part in "FAILED très cher", "t.yaml:4: expected allow, got escalate", "params.amount = 150", "1 of 6 rules":
        assert part in shown
    (tmp_path / "t.yaml").write_text(f"policy: {DESK}\ntests: [{{action: a, expcet: allow}}]")
    assert "did you mean `expect`" in run("policy", "test", "t.yaml", cwd=tmp_path, status=1).stderr


def test_bash_accepts_its_completions():
    script = (
        run("completions", "bash").stdout
        + '\nCOMP_WORDS=(assent policy va); COMP_CWORD=2; _assent assent va policy; echo "$COMPREPLY"'
    )
    assert subprocess.check_output(["bash"], input=script, text=True) == "validate\n"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_advisor_follows_its_file_and_keeps_the_last_good_policy(tmp_path, mode):
    file, private = tmp_path / "policy.yaml", tmp_path / "credentials"
    file.write_text(DESK.read_text())
    private.write_text("hunter2: hunter2\n")

    async def main():
        server = StdioServerParameters(command=ASSENT, args=["mcp", "--policy", str(file), "--role", "support"])
        async with Client(server, mode=mode) as client:

            async def ask(tool="evaluate_policy", **more):
                call = {"action": "refund.execute", "payload": {"amount": 150}, "resource": "r"}
                return (await client.call_tool(tool, call | more)).structured_content

            assert len((await client.list_tools()).tools) == 4
            reason = "Refunds above 100 EUR need a person."
            assert (await ask()).items() >= {
                "effect": "escalate",
                "rule": "large-refund",
                "allowed": False,
                "reason": reason,
            }.items()
            file.write_text(DESK.read_text().replace("100", "200"))
            assert (await ask())["allowed"]
            file.write_text(DESK.read_text().replace("when:", "wen:"))
            assert (await ask())["allowed"]
            assert "last good policy" in (await ask())["warning"]
            assert not (await client.call_tool("validate_policy", {})).structured_content["valid"]

            for policy in {"fallback": "escalate"}, "fallback: escalate", str(DESK):
                assert (await ask(policy=policy))["effect"] == "escalate"
            for tool, name in ("load_policy_file", "path"), ("validate_policy", "policy"):
                refused = await client.call_tool(tool, {name: str(private)})
                assert (refused.is_error, "hunter2" in refused.content[0].text) == (True, False)
            await client.call_tool("load_policy_file", {"path": str(DESK)})
            explained = await ask("explain_policy")
            assert ("warning" in explained, explained["rules"][1]["result"]) == (False, "matched")

    asyncio.run(main())


@pytest.mark.parametrize(
    "imports",
    [
        ("@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"),
        ("@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"),
    ],
    ids=["1.x", "2.x"],
)
def test_the_advisor_works_from_typescript(imports):
    script = """
        const [{Client}, {StdioClientTransport}] = await Promise.all(process.argv.slice(1, 3).map(name => import(name)));
        const client = new Client({name: "test", version: "1"}, {versionNegotiation: {mode: "auto"}});
        await client.connect(new StdioClientTransport({command: process.argv[3], args: ["mcp", "--policy", process.argv[4]]}));
        const answer = await client.callTool({name: "evaluate_policy", arguments: {action: "customer.get", roles: ["support"]}});
        console.log((await client.listTools()).tools.length, answer.structuredContent.effect);
        await client.close();
    """  # noqa: E501
    command = ["node", "--input-type=module", "--eval", script, *imports, ASSENT, DESK]
    assert subprocess.check_output(command, cwd=ROOT / "tests", text=True, timeout=60) == "4 allow\n"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("verify --json BAD --action a", 1),
        ("log verify --json --checkpoint broken.yaml", 1),
        ("policy validate broken.yaml", 1),
        ("policy test empty.yaml", 1),
        ("policy backtest empty.yaml", 1),
        ("policy validate empty.yaml", 0),
        ("log export", 0),
        ("log tail", 0),
    ],
)
def test_a_closed_pipe_changes_no_exit_status(tenant, tmp_path, command, status):
    tenant.resolve("free.a")
    (tmp_path / "broken.yaml").write_text("rules: [{id: a}]")
    (tmp_path / "empty.yaml").write_text("rules: []")
    (tmp_path / "empty.test.yaml").write_text("tests: [{name: a, action: a, expect: allow}]")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        options = {"env": environment(**tenant.env), "cwd": tmp_path, "stdout": closed, "timeout": 60}
        assert subprocess.run([ASSENT, *command.split()], **options).returncode == status


def test_a_warning_that_nobody_reads_fails_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    policy = "rules: [{id: a, action: a, effect: allow}, {id: b, action: a, effect: deny}]"
    assert "warning" in run("policy", "validate", "-", input=policy).stderr
    command = [ASSENT, "policy", "validate", "-"]
    assert subprocess.run(command, input=policy, text=True, stderr=writer, env=environment()).returncode == 0
    os.close(writer)
