"""The official clients, the reference servers and the conformance suite."""

import itertools
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from harness import ROOT, eventually, free_port

from .peers.conforming import Conforming
from .test_judging import FACTS, ONLY_PENDING
from .wire import NODE, NODE_MODULES, peer, refusal

PEERS, OFFICIAL = Path(__file__).parent / "peers", NODE_MODULES / "@modelcontextprotocol"
CLIENTS = {
    "python-1": ([sys.executable, PEERS / "client.py"], {"PYTHONPATH": str(ROOT / "target/venv/mcp-1")}),
    "python-2": ([sys.executable, PEERS / "client.py"], {}),
    "typescript-1": ([NODE, PEERS / "client.mjs", "1"], {}),
    "typescript-2": ([NODE, PEERS / "client.mjs", "2"], {}),
}
POLICY = """
actions:
  files.write_file: {params: {path: path, content: string}}
  demo.echo: {params: {message: string}}
rules:
  - {id: read, action: [files.read_text_file, demo.get-sum, demo.echo, crm.echo], effect: allow}
  - {id: write, action: files.write_file, when: 'params.path.glob("**/*.txt")', effect: allow}
  - {id: hush, action: demo.echo, effect: rewrite, rewrite: [{set: message, value: rewritten}]}
"""


@pytest.mark.parametrize("name", CLIENTS)
def test_an_official_client_uses_the_reference_servers_through_the_gateway(gateways, tenant, tmp_path, name):
    tenant.set_policy(POLICY)
    files = [NODE, str(OFFICIAL / "server-filesystem/dist/index.js"), str(tmp_path)]
    everything = [NODE, str(OFFICIAL / "server-everything/dist/index.js"), "stdio"]
    note, script = str(tmp_path / "note.txt"), str(tmp_path / "run.sh")

    def stdio(**options):
        command, *args = gateways.command(**options)
        return {"command": command, "args": args, "env": tenant.env}

    writes = [("write_file", {"path": path, "content": "hello"}) for path in (note, script)]
    sums = [("get-sum", {"a": 2, "b": 3}), ("echo", {"message": "hi"}), ("get-env", {})]
    echoes = [("echo", {"region": "Zürich"}), ("fail", {})]
    gateways.back = "http"
    plans = [
        {"target": stdio(name="files", upstream=files), "calls": [*writes, ("read_text_file", {"path": note})]},
        {"target": {"url": gateways.listen(name="demo", upstream=everything).url}, "calls": sums},
        {"target": stdio(), "calls": echoes},
        {"target": {"url": gateways.listen().url}, "calls": echoes},
    ]
    command, env = CLIENTS[name]
    done = subprocess.run(command, input=json.dumps(plans), env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    visits = json.loads(done.stdout)

    assert [sorted(visit["tools"]) for visit in visits] == [
        ["read_text_file", "write_file"],
        ["echo", "get-sum"],
        ["echo"],
        ["echo"],
    ]
    results = [result for visit in visits for result in visit["results"]]
    refusals = [refusal({"result": result | {"_meta": result.get("_meta") or {}}}) for result in results]
    assert refusals == [None, "no_matching_rule", None, None, None, "unknown_action", *[None, "unknown_action"] * 2]
    texts = [result["content"][0]["text"] for result in results]
    assert texts[2] == "hello" and "5" in texts[3] and "rewritten" in texts[4] and not Path(script).exists()
    # The 2.x clients stay stateless with a server that can.
    assert len(gateways.mock.received("initialize")) == (2 if name.endswith("1") else 0)


def test_a_server_of_the_official_package_is_reached_over_http_in_both_revisions(gateways, tenant, stack):
    tenant.set_policy(ONLY_PENDING)
    server = subprocess.Popen([sys.executable, PEERS / "official.py", str(port := free_port())])
    stack.callback(server.wait), stack.callback(server.kill)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_up)
    for gateways.front, stateless in itertools.product(["stdio", "http"], [False, True]):
        client = gateways.connect(upstream=f"http://127.0.0.1:{port}/mcp", config=FACTS % "", stateless=stateless)
        assert client.call("echo", id="pending")["result"]["structuredContent"] == {"result": "pending"}
        assert refusal(client.call("echo", id="shipped")) == "no_matching_rule"
        assert client.tools() == ["echo"]


def conformance(url, revision, folder):
    """The status of each check of the scenarios that the revision requires."""
    suite = [NODE, OFFICIAL / "conformance/dist/index.js", "server", "--url", url, "--requirements", revision]
    subprocess.run([*suite, "--output-dir", folder], capture_output=True, check=False)
    required = yaml.safe_load((OFFICIAL / f"conformance/requirements/{revision}.yaml").read_text())["server"]
    return {
        scenario: [
            (check["id"], check["status"]) for check in json.loads(path.read_text()) if check["status"] != "INFO"
        ]
        for scenario in required
        for (path,) in [folder.glob(f"server-{scenario}-2*/checks.json")]
    }


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_the_conformance_suite_gives_the_same_results_through_the_gateway(gateways, tenant, tmp_path, stack, revision):
    tenant.set_policy("rules: [{id: all, action: '*', effect: allow}]")
    urls = {
        "direct": stack.enter_context(Conforming().serve_http()),
        "to-http": gateways.listen(upstream=stack.enter_context(Conforming().serve_http())).url,
        "to-stdio": gateways.listen(upstream=peer("conforming")).url,
    }
    with ThreadPoolExecutor() as pool:
        direct, to_http, to_stdio = pool.map(lambda way: conformance(urls[way], revision, tmp_path / way), urls)
    assert len(direct) > 25 and all(any(status == "SUCCESS" for _, status in checks) for checks in direct.values())
    assert [check for checks in direct.values() for check in checks if check[1] == "FAILURE"] == []
    assert to_http == direct
    assert to_stdio == direct
    assert len(tenant.decisions()) > 30
