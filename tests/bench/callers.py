"""The ways to call one tool. Each is a function of its arguments, and fails unless the call went through."""

import contextlib
import http.client
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from gateway.wire import Listening
from harness import ASSENT, body
from harness.process import environment

MIB = 1 << 20
ACTION = "shop.order"
# The servers do as little as they can, so that what is measured is the gateway. `reply` is the size of the answer.
MCP_SERVER = r"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    text = "x" * request["params"].get("arguments", {}).get("body", {}).get("reply", 2)
    result = '{"tools":[]}' if request["method"] == "tools/list" else '{"content":[{"type":"text","text":"%s"}]}' % text
    print('{"jsonrpc":"2.0","id":%s,"result":%s}' % (json.dumps(request["id"]), result), flush=True)
"""
API = r"""
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def do_POST(self):
        size = json.loads(self.rfile.read(int(self.headers["content-length"]))).get("reply", 2)
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % size + bytes(size))
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
DOCUMENT = """
openapi: 3.1.0
paths: {/orders: {post: {operationId: order, requestBody: {content: {application/json: {}}}}}}
"""


class Callers(contextlib.ExitStack):
    """`pid` is that of the process which was started last."""

    def __init__(self, tenant):
        super().__init__()
        self.tenant, self.folder = tenant, Path(self.enter_context(tempfile.TemporaryDirectory()))

    def resolve(self):
        post = self.poster(f"{self.tenant.replica.url}/resolve", {"x-api-key": self.tenant.agent_key})

        def call(arguments):
            assert b'"verdict":"allow"' in post(body(ACTION, arguments))

        return call

    def mcp(self, gateway):
        command = [ASSENT, "proxy", "mcp", "--name", "shop", "--"] if gateway else []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": MIB}
        command += [sys.executable, "-S", "-c", MCP_SERVER]
        process = self.enter_context(subprocess.Popen(command, env=environment(**self.tenant.env), **pipes))
        self.pid = process.pid

        def call(arguments):
            params = {"name": "order", "arguments": arguments}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            assert b'"text":"xx' in (start := process.stdout.readline()[:500]), start

        return call

    def rest(self, gateway):
        api = self.enter_context(subprocess.Popen([sys.executable, "-S", "-c", API], stdout=subprocess.PIPE))
        self.callback(api.terminate)
        url = f"http://127.0.0.1:{int(api.stdout.readline())}/"
        if gateway:
            (document := self.folder / "api.yaml").write_text(DOCUMENT)
            flags = "--name", "shop", "--listen", "127.0.0.1:0", "--upstream", url, "--openapi", document
            started = Listening([ASSENT, "proxy", "http", *flags], self.tenant.env, self.folder / "log")
            self.callback(started.close)
            self.pid, url = started.process.pid, started.url
        post = self.poster(f"{url}orders", {})
        return lambda arguments: post(arguments["body"])

    def command(self, *arguments):
        """`assent` as a whole process, whose last flag takes the arguments."""

        def call(payload):
            (file := self.folder / "payload.json").write_text(json.dumps(payload))
            assert json.loads(self.tenant.cli("--json", *arguments, f"@{file}").stdout)["verdict"] == "allow"

        return call

    def poster(self, url, headers):
        """The standard library's client costs a fraction of the others'."""
        url = urlsplit(url)
        connection = self.enter_context(contextlib.closing(http.client.HTTPConnection(url.netloc)))

        def post(content):
            connection.request("POST", url.path, json.dumps(content), {"content-type": "application/json"} | headers)
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                return response.read()

        return post
