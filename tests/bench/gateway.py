"""What the MCP gateway costs, against calling the same server directly. Prints a Markdown table.

PYTHONPATH=tests target/venv/bin/python tests/bench/gateway.py
"""

import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import ASSENT, Postgres, Replica, Tenant, body
from harness.process import environment

CALLS, ROUNDS, MIB = 400, 5, 1 << 20
POLICY = """
actions: {shop.refund: {params: {amount: number}}}
rules:
  - {id: small, action: shop.refund, when: params.amount <= 100, effect: allow}
  - {id: large-results, action: shop.read, effect: allow}
"""
# It does as little as a server can, so that what is measured is the gateway.
SERVER = r"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    text = "x" * request.get("params", {}).get("arguments", {}).get("bytes", 2)
    result = '{"tools":[]}' if request["method"] == "tools/list" else '{"content":[{"type":"text","text":"%s"}]}' % text
    print('{"jsonrpc":"2.0","id":%s,"result":%s}' % (json.dumps(request["id"]), result), flush=True)
"""
DIRECT = [sys.executable, "-S", "-c", SERVER]
GATEWAY = [ASSENT, "proxy", "mcp", "--name", "shop", "--", *DIRECT]


class Session:
    def __init__(self, command, env):
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=MIB)

    def close(self):
        self.process.stdin.close()
        self.process.wait()

    def ask(self, method, **params):
        """The milliseconds until the whole response was read."""
        line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        start = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        response = self.process.stdout.readline()
        elapsed = time.perf_counter() - start
        assert b'"text":"xx' in response[:100], response[:500]
        return elapsed * 1000

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def memory(self, kind):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024


def resolver(tenant):
    connection = http.client.HTTPConnection(tenant.replica.url.removeprefix("http://"))
    connection.connect()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    content = json.dumps(body("shop.refund", {"amount": 40})).encode()

    def resolve():
        start = time.perf_counter()
        connection.request("POST", "/resolve", content, {"X-API-Key": tenant.agent_key})
        assert b'"verdict":"allow"' in connection.getresponse().read()
        return (time.perf_counter() - start) * 1000

    return resolve


def medians(*ways, pause=0.0):
    """They take turns, so that a slow moment of the machine falls on all of them."""
    times = [[] for _ in ways]
    for _ in range(ROUNDS):
        for way, taken in zip(ways, times, strict=True):
            for _ in range(CALLS):
                taken.append(way())
                if pause:
                    time.sleep(pause)
    return [statistics.median(taken) for taken in times]


def figures(tenant):
    def session(command):
        return contextlib.closing(Session(command, environment(**tenant.env)))

    def start(command):
        began = time.perf_counter()
        with session(command) as started:
            started.ask("ping")
            return (time.perf_counter() - began) * 1000

    with session(DIRECT) as direct, session(GATEWAY) as gated:
        ways = lambda: direct.call("refund", amount=40), lambda: gated.call("refund", amount=40), resolver(tenant)
        for name, pause in ("3 ms apart", 0.003), ("back to back", 0):
            plain, judged, resolved = medians(*ways, pause=pause)
            yield f"a call, {name}", plain, judged, f"{judged - plain:.2f} ms; one `/resolve` takes {resolved:.2f} ms"
        idle = gated.memory("VmRSS")
    plain, judged = (statistics.median(start(command) for _ in range(20)) for command in (DIRECT, GATEWAY))
    yield "start to first response", plain, judged, f"{judged - plain:.1f} ms; {idle:.1f} MiB resident when idle"
    for size in 1, 10, 40:
        with session(DIRECT) as direct, session(GATEWAY) as gated:
            plain, judged = (
                statistics.median(way.call("read", bytes=size * MIB) for _ in range(7)) for way in (direct, gated)
            )
            yield (
                f"a {size} MiB result",
                plain,
                judged,
                f"{judged - plain:.1f} ms; {gated.memory('VmHWM'):.0f} MiB at the peak",
            )


if __name__ == "__main__":
    with Postgres() as postgres, Replica(postgres.url(postgres.create_database())) as replica:
        print("| median of | directly | through the gateway | the gateway adds |\n|---|---|---|---|")
        for name, plain, judged, added in figures(Tenant(replica, POLICY)):
            print(f"| {name} | {plain:.2f} ms | {judged:.2f} ms | {added} |", flush=True)
