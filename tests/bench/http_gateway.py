"""What the HTTP gateway costs, against calling the same API directly. Prints a Markdown table.

PYTHONPATH=tests target/venv/bin/python tests/bench/http_gateway.py
"""

import contextlib
import http.client
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from gateway import MIB, POLICY, medians, resolver
from harness import ASSENT, Postgres, Replica, Tenant, Web, eventually
from harness.process import environment, free_port

DOCUMENT = """
openapi: 3.1.0
paths:
  /refunds: {post: {operationId: refund, parameters: [{name: amount, in: query, schema: {type: number}}]}}
  /export: {get: {operationId: read}}
"""
EXPORT = bytes(100 * MIB)


def timer(address, method, path):
    connection = http.client.HTTPConnection(address)

    def ask():
        start = time.perf_counter()
        connection.request(method, path)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        while response.read(MIB):
            pass
        return (time.perf_counter() - start) * 1000

    return ask


def figures(tenant, stack):
    web = stack.enter_context(Web(lambda request: (200, EXPORT if request.method == "GET" else b"")))
    folder, address = Path(stack.enter_context(tempfile.TemporaryDirectory())), f"127.0.0.1:{free_port()}"
    (folder / "api.yaml").write_text(DOCUMENT)
    flags = "--name", "shop", "--listen", address, "--upstream", web.url, "--openapi", folder / "api.yaml"
    log = stack.enter_context((folder / "log").open("w"))
    process = subprocess.Popen([ASSENT, "proxy", "http", *flags], env=environment(**tenant.env), stderr=log)
    stack.callback(process.terminate)
    eventually((folder / "log").read_text)
    addresses = web.url.removeprefix("http://"), address

    def peak():
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    ways = [timer(one, "POST", "/refunds?amount=40") for one in addresses]
    plain, judged, resolved = medians(*ways, resolver(tenant), pause=0.003)
    yield "a request, 3 ms apart", plain, judged, f"{judged - plain:.2f} ms; one `/resolve` takes {resolved:.2f} ms"
    before = peak()
    plain, judged = (statistics.median(timer(one, "GET", "/export")() for _ in range(7)) for one in addresses)
    yield "a 100 MiB response", plain, judged, f"{judged - plain:.1f} ms; peak from {before:.0f} to {peak():.0f} MiB"


if __name__ == "__main__":
    with (
        Postgres() as postgres,
        Replica(postgres.url(postgres.create_database())) as replica,
        contextlib.ExitStack() as stack,
    ):
        print("| median of | directly | through the gateway | the gateway adds |\n|---|---|---|---|")
        for name, plain, judged, added in figures(Tenant(replica, POLICY), stack):
            print(f"| {name} | {plain:.2f} ms | {judged:.2f} ms | {added} |", flush=True)
