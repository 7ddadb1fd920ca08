import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

# The address is sealed in the fixture, so the port is fixed. It is below those that the system hands out.
PORT = 18471
URL = f"http://127.0.0.1:{PORT}/hook"


@contextlib.contextmanager
def receiver():
    """Listens where the fixture's webhook points. It gives the list of the headers and bodies that have come."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["content-length"]))
            received.append((self.headers, content.decode()))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()
