"""Clients that send exactly what they are given, over stdio or HTTP."""

import contextlib
import itertools
import json
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
from harness import ASSENT, ROOT, eventually
from harness.process import environment

from .peers.serving import META, STATELESS

NODE_MODULES = ROOT / "tests/node_modules"
NODE = str(NODE_MODULES / "node/bin/node")
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
NO_HANDSHAKE = {META + "protocolVersion": STATELESS, META + "clientCapabilities": {}}


def peer(module, *args):
    """The command that starts one of the tests' own servers."""
    start = f"import runpy, sys; sys.path[0] = {str(Path(__file__).parent)!r}\n"
    start += f"runpy.run_module('peers.{module}', run_name='__main__')"
    return [sys.executable, "-S", "-c", start, *map(str, args)]


def message(method, name=None, /, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if name is None else {"id": name})


def refusal(response):
    """Its code, or None if the call was not refused."""
    carrier = response["result"].get("_meta", {}) if "result" in response else response["error"].get("data", {})
    return carrier.get("dev.assent/refusal", {}).get("code")


def said(response):
    return response["result"]["content"][0]["text"]


class Client:
    def __init__(self):
        self.ids, self.seen, self.inbox, self.meta = itertools.count(1000), [], queue.Queue(), {}

    def greet(self, stateless=False):
        if stateless:
            self.meta = NO_HANDSHAKE
        else:
            assert "result" in self.request("initialize", **GREETING)
            self.send(message("notifications/initialized"))
        return self

    def start(self, method, /, **params):
        """Sends a request, and returns its id."""
        meta = self.meta | params.pop("_meta", {})
        self.send(message(method, name := next(self.ids), **params, **({"_meta": meta} if meta else {})))
        return name

    def wait(self, test, seconds=60):
        deadline, checked = time.monotonic() + seconds, 0
        while True:
            for index in range(checked, len(self.seen)):
                if test(self.seen[index]):
                    return self.seen.pop(index)
            checked = len(self.seen)
            self.seen.append(json.loads(self.inbox.get(timeout=max(0, deadline - time.monotonic()))))

    def response(self, name):
        return self.wait(lambda one: "method" not in one and one["id"] == name and type(one["id"]) is type(name))

    def request(self, method, /, **params):
        return self.response(self.start(method, **params))

    def call(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]


class Stdio(Client):
    def __init__(self, command, env=None, **options):
        super().__init__()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1 << 16}
        self.process = subprocess.Popen(command, env=environment(**env or {}), **pipes, **options)
        threading.Thread(target=lambda: [self.inbox.put(line) for line in self.process.stdout], daemon=True).start()

    def send(self, one):
        self.process.stdin.write((one if isinstance(one, str) else json.dumps(one)).encode() + b"\n")
        self.process.stdin.flush()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(30)


class Http(Client):
    def __init__(self, url):
        super().__init__()
        self.url, self.headers = url, {"content-type": "application/json"}
        self.http = httpx.Client(timeout=60, verify=False, trust_env=False)

    def post(self, one, headers=None):
        content = one if isinstance(one, str) else json.dumps(one)
        headers = {name: value for name, value in (self.headers | self.mirror(one) | (headers or {})).items() if value}
        return self.http.post(self.url, content=content, headers=headers)

    def mirror(self, one):
        if not isinstance(one, dict) or META + "protocolVersion" not in one["params"].get("_meta", {}):
            return {}
        name = one["params"].get("name") or one["params"].get("uri")
        return {"mcp-protocol-version": STATELESS, "mcp-method": one["method"], "mcp-name": name}

    def send(self, one):
        content = one if isinstance(one, str) else json.dumps(one)
        headers = {name: value for name, value in (self.headers | self.mirror(one)).items() if value}

        def exchange():
            with (
                contextlib.suppress(httpx.HTTPError),
                self.http.stream("POST", self.url, content=content, headers=headers) as reply,
            ):
                self.headers |= {name: value for name, value in reply.headers.items() if name == "mcp-session-id"}
                for line in reply.iter_lines():
                    if line.startswith(("{", "data: {")):
                        self.inbox.put(line.removeprefix("data: "))

        (thread := threading.Thread(target=exchange, daemon=True)).start()
        if isinstance(one, dict) and "id" not in one:
            thread.join()

    def close(self):
        self.http.close()


class Listening:
    """A gateway on HTTP."""

    def __init__(self, command, env, log):
        with open(log, "w") as stderr:
            self.process = subprocess.Popen(command, env=environment(**env), stderr=stderr)
        self.url = eventually(
            lambda: re.match(r"The gateway is at \S+\n", log.read_text()) and log.read_text().split()[4]
        )

    def close(self):
        self.process.terminate()
        return self.process.wait(30)


def proxy(*flags, upstream, name="crm"):
    """The command of a gateway in front of a URL, or of another command."""
    server = ["--url", upstream] if isinstance(upstream, str) else ["--", *upstream]
    return [ASSENT, "proxy", "mcp", "--name", name, *map(str, flags), *server]
