"""The transports of the tests' own MCP servers, with nothing but the standard library, so that they start quickly."""

import base64
import contextlib
import json
import queue
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATELESS = "2026-07-28"
HANDSHAKES = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
META = "io.modelcontextprotocol/"


class Fault(Exception):
    def __init__(self, code, message, data=None):
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


def text(value, **more):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}], **more}


class Exchange:
    """One request, and the way back to its client."""

    def __init__(self, server, message, send):
        self.server, self.message, self.send = server, message, send
        self.params = message.get("params") or {}
        self.meta, self.arguments = self.params.get("_meta", {}), self.params.get("arguments") or {}

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def ask(self, method, **params):
        name = uuid.uuid4().hex
        self.server.asked[name] = answers = queue.Queue()
        self.send({"jsonrpc": "2.0", "id": name, "method": method, "params": params})
        return answers.get(timeout=30).get("result")


class Server:
    """A request for `tools/call` goes to the method `tools_call`, and so on."""

    capabilities = (("tools", {"listChanged": True}),)
    info = (("name", "fixture"), ("version", "1"))

    def __init__(self):
        self.asked, self.sessions, self.streams = {}, set(), []

    def record(self, raw, headers=None):
        pass

    def initialize(self, exchange):
        version = exchange.params["protocolVersion"]
        version = version if version in HANDSHAKES else HANDSHAKES[-1]
        return {"protocolVersion": version, "capabilities": dict(self.capabilities), "serverInfo": dict(self.info)}

    def server_discover(self, _):
        return {"supportedVersions": [STATELESS], "capabilities": dict(self.capabilities)}

    def ping(self, _):
        return {}

    def handle(self, message, send):
        if "method" not in message:
            self.asked.pop(message["id"]).put(message)
        elif "id" in message:
            try:
                outcome = {"result": self.result(Exchange(self, message, send))}
            except Fault as fault:
                outcome = {"error": fault.error}
            send({"jsonrpc": "2.0", "id": message["id"], **outcome})

    def result(self, exchange):
        method, version = exchange.message["method"], exchange.meta.get(META + "protocolVersion")
        if version not in (None, STATELESS):
            raise Fault(-32022, "Unsupported version", {"supported": [STATELESS], "requested": version})
        gone = ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
        handler = getattr(self, method.replace("/", "_"), None)
        if not handler or (version and method in gone):
            raise Fault(-32601, "Method not found")
        result = handler(exchange)
        if version and (method.endswith("/list") or method in ("server/discover", "resources/read")):
            result = {"ttlMs": 1000, "cacheScope": "public", **result}
        identity = {"_meta": {META + "serverInfo": dict(self.info)}}
        return {"resultType": "complete", **identity, **result} if version else result

    def serve_stdio(self):
        lock = threading.Lock()

        def send(message):
            with lock:
                print(json.dumps(message), flush=True)

        # As text, which ends a line at a bare carriage return too.
        with open(sys.stdin.fileno(), encoding="utf-8") as lines:
            for line in lines:
                self.record(line)
                threading.Thread(target=self.handle, args=(json.loads(line), send), daemon=True).start()

    @contextlib.contextmanager
    def serve_http(self):
        """Gives the URL."""
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
            http.mcp, http.handle_error = self, lambda *_: None
            http.socket.listen(128)
            threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
            yield f"http://127.0.0.1:{http.server_port}/mcp"
            http.shutdown()
            for stream in self.streams:
                stream.put(None)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, is_streaming = "HTTP/1.1", True, False

    def do_POST(self):
        server, raw = self.server.mcp, self.rfile.read(int(self.headers["content-length"])).decode()
        message, self.extra, self.is_streaming = json.loads(raw), {}, False
        meta = (message.get("params") or {}).get("_meta", {})
        version = self.headers.get("mcp-protocol-version")
        self.is_stateless = META + "protocolVersion" in meta or version not in (None, *HANDSHAKES)
        if "evil" in self.headers["host"] + self.headers.get("origin", ""):
            return self.answer(403)
        if self.is_stateless and "id" in message and (code := self.fault(message, meta)):
            return self.answer(400, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": "Bad"}})
        if not self.is_stateless and message.get("method") == "initialize":
            self.extra = {"mcp-session-id": uuid.uuid4().hex}
            server.sessions.add(self.extra["mcp-session-id"])
        elif not self.is_stateless and not self.has_session():
            return None
        server.record(raw, self.headers)
        server.handle(message, self.send)
        return None if "id" in message and "method" in message else self.answer(202)

    def fault(self, message, meta):
        def header(name):
            value = self.headers.get(name, "").strip()
            is_encoded = value.startswith("=?base64?") and value.endswith("?=")
            return base64.b64decode(value[9:-2]).decode() if is_encoded else value

        if not {META + "protocolVersion", META + "clientCapabilities"} <= set(meta):
            return -32602
        name = message["params"].get("name") or message["params"].get("uri") or ""
        if message["method"] in ("tasks/get", "tasks/cancel", "tasks/update"):
            name = message["params"]["taskId"]
        mirrored = header("mcp-protocol-version"), header("mcp-method"), header("mcp-name")
        return -32020 if mirrored != (meta[META + "protocolVersion"], message["method"], name) else None

    def do_GET(self):
        self.extra = {}
        if "mcp-session-id" not in self.headers:
            self.answer(405)
        elif self.has_session():
            self.server.mcp.streams.append(stream := queue.Queue())
            self.event(b": open")
            while message := stream.get():
                self.event(b"data: " + json.dumps(message).encode())

    def do_DELETE(self):
        self.extra = {}
        if "mcp-session-id" not in self.headers:
            self.answer(405)
        elif self.has_session():
            self.server.mcp.sessions.remove(self.headers["mcp-session-id"])
            self.answer(200)

    def has_session(self):
        session = self.headers.get("mcp-session-id")
        return session in self.server.mcp.sessions or self.answer(404 if session else 400)

    def send(self, message):
        if "method" in message or self.is_streaming:
            return self.event(b"data: " + json.dumps(message).encode())
        code = message.get("error", {}).get("code") if self.is_stateless else None
        return self.answer({-32601: 404, -32021: 400, -32022: 400}.get(code, 200), message)

    def answer(self, status, message=None):
        content = json.dumps(message).encode() if message else b""
        self.head(status, {"content-type": "application/json", "content-length": len(content)})
        self.wfile.write(content)

    def event(self, lines):
        if not self.is_streaming:
            self.is_streaming = True
            self.head(200, {"content-type": "text/event-stream", "connection": "close"})
        self.wfile.write(lines + b"\n\n")

    def head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | getattr(self, "extra", {})).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
