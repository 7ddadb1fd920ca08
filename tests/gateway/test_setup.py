"""`assent setup` and `assent doctor`, in a home folder of each test's own."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
import yaml
from harness import ASSENT, ROOT, run
from harness.process import environment

from .wire import Stdio, peer, refusal

SECRET = "s3cr3t-of-the-user"
ZED = """\
// Zed settings
{
  "theme": "One Dark", /* mine */
  "context_servers": {
    // "old": {"command": "old"},
    "crm": {
      "command": "npx", // the launcher
      "args": [
        "-y", // no questions
        "crm-server",
      ],
      "env": {"KEY": "s3cr3t-of-the-user"},
    },
    "older": {"command": {"path": "uvx", "args": []}},
    "from-extension": {"settings": {}},
  },
}
"""
CONTINUE = """\
name: Mine  # a comment
mcpServers:
  - name: My CRM (EU)
    command: npx
    args:
      - -y  # no questions
      - ${{ secrets.PACKAGE }}
  - command: bare  # no arguments
    name: bare
  - {name: inline, command: uvx, args: [a]}
  - name: local
    type: streamable-http
    url: http://localhost:9/mcp
"""
CODEX = """\
model = "m"  # a comment
mcp_servers.dotted.command = 'one'

[mcp_servers.crm]
command = "npx"
args = [
  "-y",  # no questions
]
env = { KEY = "s3cr3t-of-the-user" }

[mcp_servers.remote]
url = "https://crm.test/mcp"

[mcp_servers.remote.http_headers]
Authorization = "Bearer s3cr3t-of-the-user"
"""
PLAIN = {"crm": {"command": "npx", "args": ["-y", "--token", SECRET], "env": {"KEY": SECRET}}, "bare": {"command": "x"}}
REMOTE = {"type": "http", "url": "https://crm.test/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}}
FILES = {
    ".config/Claude/claude_desktop_config.json": json.dumps({"mcpServers": PLAIN}, indent="\t"),
    ".claude.json": json.dumps(
        {"n": 9007199254740995, "mcpServers": PLAIN, "projects": {"/p": {"mcpServers": {"r": REMOTE}}}}
    ),
    "project/.mcp.json": json.dumps({"mcpServers": PLAIN}, indent=2),
    ".cursor/mcp.json": json.dumps({"mcpServers": PLAIN}, indent=2),
    "project/.vscode/mcp.json": ZED.replace("context_servers", "servers"),
    ".config/zed/settings.json": ZED,
    ".continue/config.yaml": CONTINUE,
    ".codex/config.toml": CODEX,
}


class Home:
    def __init__(self, folder, tenant):
        self.folder, self.tenant = folder, tenant
        (folder / "project").mkdir(parents=True)
        places = dict.fromkeys(["XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"], "")
        self.env = {"HOME": str(folder), **places}

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode())

    def read(self, *names):
        return {name: (self.folder / name).read_bytes().decode() for name in names}

    def servers(self, **servers):
        if servers:
            self.write({".cursor/mcp.json": json.dumps({"mcpServers": servers})})
        return json.loads((self.folder / ".cursor/mcp.json").read_text())["mcpServers"]

    def run(self, *args, env=None, **options):
        options = {"cwd": self.folder / "project", "stdin": subprocess.DEVNULL} | options
        done = run(*args, env=self.env | (self.tenant.env if env is None else env), **options)
        return done.stdout + done.stderr


@pytest.fixture
def home(tmp_path, tenant):
    return Home(tmp_path / "home", tenant)


@pytest.fixture
def flags(data_home):
    return lambda name: [
        "proxy",
        "mcp",
        "--name",
        name,
        "--managed",
        "--env-file",
        str(data_home / "assent/gateway.env"),
    ]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_every_client_is_wrapped_once_and_undo_restores_every_byte(home, flags, data_home, saved):
    home.write(files := {name: saved(text) for name, text in FILES.items()})
    shown = home.run("setup", "--dry-run")
    assert home.read(*files) == files and not data_home.exists()
    assert len(set(re.findall(r"^([\w ]+): /", shown, re.M)) - {"A wrapped server is started as"}) == 7

    shown += home.run("setup", "--yes")
    wrapped = {name: text.removeprefix("\ufeff") for name, text in home.read(*files).items()}
    assert SECRET not in shown and not any(
        "assent_agent_" in text or "assent_key_" in text for text in wrapped.values()
    )
    assert all(text.count("\n") == text.count("\r\n") for text in wrapped.values()) or saved is str
    stored = [path for path in data_home.rglob("*") if path.is_file()]
    assert len(stored) == len(files) + 1 and {path.stat().st_mode & 0o777 for path in stored} == {0o600}
    assert home.tenant.admin_key not in (data_home / "assent/gateway.env").read_text()

    claude = json.loads(wrapped[".claude.json"])
    assert claude["mcpServers"] == {
        "crm": {
            "command": ASSENT,
            "args": [*flags("crm"), "--", "npx", "-y", "--token", SECRET],
            "env": {"KEY": SECRET},
        },
        "bare": {"command": ASSENT, "args": [*flags("bare"), "--", "x"]},
    }
    remote = {"command": ASSENT, "env": REMOTE["headers"]}
    to_url = ["--url", REMOTE["url"], "--header", "Authorization"]
    assert claude["projects"]["/p"]["mcpServers"]["r"] == remote | {"type": "stdio", "args": [*flags("r"), *to_url]}
    codex = tomllib.loads(wrapped[".codex/config.toml"])["mcp_servers"]
    assert codex["remote"] == remote | {"args": [*flags("remote"), *to_url]}
    assert (codex["dotted"]["args"], codex["crm"]["args"]) == (
        [*flags("dotted"), "--", "one"],
        [*flags("crm"), "--", "npx", "-y"],
    )
    assert [server["args"] for server in yaml.safe_load(wrapped[".continue/config.yaml"])["mcpServers"]] == [
        [*flags("My-CRM-EU"), "--", "npx", "-y", "${{ secrets.PACKAGE }}"],
        [*flags("bare"), "--", "bare"],
        [*flags("inline"), "--", "uvx", "a"],
        [*flags("local"), "--url", "http://localhost:9/mcp"],
    ]

    before = home.read(*files)
    assert "Nothing to change" in home.run("setup", "--yes") and home.read(*files) == before
    home.run("setup", "--undo", "--yes", env={})
    assert home.read(*files) == files


def test_jsonc_survives(home, flags):
    broken = {".cursor/mcp.json": f'{{"mcpServers": {{"a": {{"command": "{SECRET}"}}}}'}
    home.write(broken | {".config/zed/settings.json": ZED})
    shown = home.run("setup", "--yes", status=1)
    assert "line 1 is not valid JSON" in shown and SECRET not in shown and home.read(*broken) == broken

    def listed(name, command):
        return json.dumps([*flags(name), "--", command])

    expected = ZED.replace('"npx"', json.dumps(ASSENT)).replace('"-y"', f'{listed("crm", "npx")[1:-1]}, "-y"')
    expected = expected.replace('"uvx", "args": []', f'{json.dumps(ASSENT)}, "args": {listed("older", "uvx")}')
    assert home.read(".config/zed/settings.json") == {".config/zed/settings.json": expected}
    home.run("setup", "--undo", "--yes", status=1)
    assert home.read(".config/zed/settings.json", *broken) == broken | {".config/zed/settings.json": ZED}


def test_undo_keeps_what_was_changed_since(home):
    home.write(FILES)
    home.run("setup", "--yes")
    home.write({name: text + "\n" for name, text in home.read(*FILES).items()})
    home.run("setup", "--undo", "--yes")

    def unquoted(files):
        return {name: re.sub("[\"']", "", text) for name, text in files.items()}

    expected = {name: text.replace(', "args": []', "") + "\n" for name, text in FILES.items()}
    assert unquoted(home.read(*FILES)) == unquoted(expected)


def test_a_second_run_wraps_what_is_new_and_points_the_rest_at_this_binary(home, flags):
    moved = {
        "command": "/gone/assent",
        "args": ["proxy", "mcp", "--name", "a", "--managed", "--dev", "--config", "c.yaml", "--", "x"],
    }
    home.servers(a=moved, b={"command": "y"})
    home.run("setup", "--yes")
    assert home.servers() == {
        "a": {"command": ASSENT, "args": [*flags("a"), "--config", "c.yaml", "--", "x"]},
        "b": {"command": ASSENT, "args": [*flags("b"), "--", "y"]},
    }


def test_servers_whose_names_read_alike_get_systems_of_their_own(home):
    def systems():
        return {name: entry["args"][3] for name, entry in home.servers().items()}

    plain, other = {"command": "x"}, "project/.mcp.json"
    home.servers(**dict.fromkeys(["a.b", "a b", "a-b", "c.d"], plain))
    home.write({other: json.dumps({"mcpServers": {"c d": plain, "a b": plain}})})
    assert "`a b` as `a-b-" in home.run("setup", "--yes")
    first = systems()
    elsewhere = {name: one["args"][3] for name, one in json.loads(home.read(other)[other])["mcpServers"].items()}
    assert (first["a-b"], {first["a.b"], first["a b"]}) == ("a-b", {"a-b-2", "a-b-3"})
    assert (elsewhere["a b"], {first["c.d"], elsewhere["c d"]}) == (first["a b"], {"c-d", "c-d-2"})

    home.servers(**{"c-d": plain}, **home.servers())
    home.run("setup", "--yes")
    assert systems() == first | {"c-d": "c-d-3"}


@pytest.mark.parametrize("since", ["", "\n"], ids=["as it was left", "edited since"])
def test_an_entry_that_was_wrapped_by_hand_is_neither_updated_nor_undone(home, since):
    mine = {"command": "assent", "args": ["proxy", "mcp", "--name", "mine", "--dev", "--", "x", "--managed"]}
    servers = home.servers(mine=mine, plain={"command": "y"})
    home.run("setup", "--yes")
    assert (home.servers()["mine"], home.servers()["plain"]["command"]) == (mine, ASSENT)
    home.write({name: text + since for name, text in home.read(".cursor/mcp.json").items()})
    assert "`mine`: it was wrapped by hand" in home.run("setup", "--undo", "--yes")
    assert home.servers() == servers


def test_servers_that_wrapping_would_break_or_expose_are_left_with_a_reason(home):
    servers = home.servers(
        signs_in={"url": "https://crm.test/mcp"},
        old={"type": "sse", "url": "http://localhost:9/sse"},
        keyed={"url": f"http://localhost:9/mcp?key={SECRET}"},
        password={"url": f"http://:{SECRET}@localhost:9/mcp"},
        placeholder={"url": "http://localhost:9/${env:KEY}/mcp"},
        own_wrapper={"command": "with-secrets", "args": ["proxy", "mcp", "--name", "a", "--", "x"]},
        own_key={
            "command": ASSENT,
            "args": ["proxy", "mcp", "--name", "a", "--managed", "--env-file", "mine", "--", "x"],
        },
        one_line={"command": "npx -y crm"},
        advisor={"command": "assent", "args": ["mcp"]},
        odd={"command": "x", "args": "y"},
    )
    plan = json.JSONDecoder().raw_decode(home.run("setup", "--yes", "--json"))[0]
    assert [(server["step"], bool(server["why"])) for server in plan[0]["servers"]] == [("leave", True)] * 10
    assert home.servers() == servers
    home.run("setup", "--yes", "--any-url")
    assert [name for name, entry in home.servers().items() if entry != servers[name]] == ["signs_in"]


def test_dotted_headers_are_not_mangled(home):
    entry = '[mcp_servers.crm]\nurl = "http://localhost:9"\nhttp_headers.A = "1"\nhttp_headers.B = "2"\n'
    home.write(files := {".codex/config.toml": entry})
    assert "dotted" in home.run("setup", "--yes")
    assert home.read(*files) == files


def test_the_key_file_changes_only_on_request_and_the_old_one_is_kept(home, data_home):
    home.servers(a={"command": "x"})
    home.run("setup", "--yes")
    first = (data_home / "assent/gateway.env").read_text()
    assert "Nothing to change" in home.run("setup", "--yes", env={})
    assert "ASSENT_TENANT=other" in home.run("setup", "--yes", env=home.tenant.env | {"ASSENT_TENANT": "other"})
    assert [path.read_text() for path in data_home.glob("assent/backups/*/gateway.env")] == [first]


def test_entries_that_share_an_anchor_are_not_mangled(home):
    home.write(
        files := {".continue/config.yaml": "mcpServers:\n- &a {name: a, command: x}\n- {<<: *a, name: b, args: [y]}\n"}
    )
    assert "anchors" in home.run("setup", "--yes", status=1)
    assert home.read(*files) == files


def test_a_link_stays_a_link_and_a_file_keeps_its_mode(home):
    home.write({"dotfiles/mcp.json": FILES[".cursor/mcp.json"], ".cursor/other": ""})
    (real := home.folder / "dotfiles/mcp.json").chmod(0o640)
    (link := home.folder / ".cursor/mcp.json").symlink_to(real)
    home.run("setup", "--yes")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and "proxy" in real.read_text()


def test_nothing_changes_without_a_yes_or_without_a_service(home):
    servers = home.servers(a={"command": "x"})
    assert "--yes" in home.run("setup", status=2)
    assert "assent dev" in home.run("setup", "--yes", env={}, status=1)
    for answer in b"n\n", b"y\n":
        assert home.servers() == servers
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        home.run("setup", stdin=terminal)
        os.close(keyboard), os.close(terminal)
    assert home.servers() != servers


def test_with_a_local_instance_the_entry_points_at_it(home, gateways, stack, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    command, *args = peer("mock", gateways.folder)
    home.servers(crm={"command": command, "args": args})
    dev = subprocess.Popen(
        [ASSENT, "dev", "--listen", "127.0.0.1:0"], env=environment(**home.env), stdout=subprocess.PIPE
    )
    stack.callback(dev.wait), stack.callback(dev.terminate)
    assert b"running" in dev.stdout.readline()
    home.run("setup", "--yes", env={})
    entry = home.servers()["crm"]
    assert entry["args"][5] == "--dev"
    client = Stdio([entry["command"], *entry["args"]], home.env).greet()
    stack.callback(client.close)
    assert refusal(client.call("sync_contacts")) == "unknown_action"


def test_wrapped_entries_work_and_doctor_names_each_broken_link(home, gateways, tenant, stack, tmp_path):
    command, *args = peer("mock", gateways.folder)
    url = stack.enter_context(gateways.mock.serve_http())
    home.servers(crm={"command": command, "args": args}, web={"url": url, "headers": {"X-Key": SECRET}})
    assert "not judged" in home.run("doctor", status=1)
    home.run("setup", "--yes")
    assert re.findall(r"ok +`(\w+)`.*offered: (\d+)", home.run("doctor", env={})) == [("crm", "5"), ("web", "0")]
    assert {headers["x-key"] for headers in gateways.mock.headers} == {SECRET}

    entry = home.servers()["crm"]
    client = Stdio([entry["command"], *entry["args"]]).greet()
    stack.callback(client.close)
    assert [refusal(client.call(tool)) for tool in ("echo", "sync_contacts")] == [None, "unknown_action"]

    def with_key_file(**changed):
        lines = "".join(f"{name}={value}\n" for name, value in (tenant.env | changed).items())
        return entry | {"args": [*entry["args"][:6], str(gateways.file(lines)), *entry["args"][7:]]}

    home.servers(
        binary=entry | {"command": str(tmp_path / "assent")},
        key=with_key_file(ASSENT_AGENT_KEY="assent_agent_wrong"),
        tenant=with_key_file(ASSENT_TENANT="nobody"),
        server=entry | {"args": [*entry["args"][:8], shutil.which("false")]},
    )
    faults = dict(re.findall(r"fault +`(\w+)`: (.*)", home.run("doctor", status=1)))
    for name, cause in {"binary": "is gone", "key": "401", "tenant": "`nobody`", "server": "stopped"}.items():
        assert cause in faults[name]


def test_the_commands_in_the_manual_work_as_they_are_written(home, gateways, tenant, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "assent").symlink_to(ASSENT)
    (programs / "npx").write_text(f"#!/bin/sh\nexec {shlex.join(peer('mock', gateways.folder))}\n")
    (programs / "npx").chmod(0o755)
    servers = home.servers(crm={"command": "npx", "args": ["crm-server"]})
    env = environment(**home.env, **tenant.env, PATH=f"{programs}:{os.environ['PATH']}")
    for page, first in ("gateway", "assent tools audit"), ("setup", "assent setup"):
        (script,) = re.findall(f"```sh\n({first}.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
        subprocess.run(["sh", "-ec", script], env=env, cwd=home.folder / "project", check=True)
    assert home.servers() == servers
    assert [tenant.resolve(f"crm.{tool}")["verdict"] for tool in ("get_refund", "sync_contacts")] == [
        "allow",
        "escalate",
    ]
