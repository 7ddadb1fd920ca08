import json
import re
import socket
import subprocess
import tempfile

import httpx

from .process import ASSENT, environment, eventually, peak_memory, shifted_clock

MASTER_KEY = "dGhlIG1hc3RlciBrZXkgb2YgdGhlc2UgdGVzdHMgISE="
OPERATOR_KEY = "the-operator-key-of-these-tests-0123456789"


class Replica:
    """One `assent serve`. Settings are named without `ASSENT_`. `clock` shifts its time, as in "+4h"."""

    def __init__(self, database_url, clock=None, **settings):
        self.clock = clock
        self.settings = {"MASTER_KEY": MASTER_KEY, "OPERATOR_KEY": OPERATOR_KEY, "LISTEN": "127.0.0.1:0", **settings}
        self.database_url, self.process = database_url, None

    def __enter__(self):
        return self.launch().wait_until_ready()

    def __exit__(self, *_):
        self.stop()

    def env(self):
        return {"DATABASE_URL": self.database_url} | {
            f"ASSENT_{name}": str(value) for name, value in self.settings.items()
        }

    def launch(self):
        self._log = tempfile.NamedTemporaryFile(prefix="assent-log-")  # noqa: SIM115
        self.process = subprocess.Popen(
            [ASSENT, "serve"], env=environment(**self.env(), **shifted_clock(self.clock)), stderr=self._log
        )
        return self

    def wait_until_ready(self):
        def listening():
            assert self.process.poll() is None, self.log_text()
            return next((line for line in self.log() if line["message"] == "listening"), None)

        # A restart keeps the address.
        self.settings["LISTEN"] = eventually(listening)["address"]
        self.address = tuple(self.settings["LISTEN"].rsplit(":", 1))
        self.url = f"http://{self.settings['LISTEN']}"
        self.http = httpx.Client(base_url=self.url, timeout=60, limits=httpx.Limits(max_connections=None), verify=False)
        return self

    def log_text(self):
        with open(self._log.name) as log:
            return log.read()

    def log(self):
        return [json.loads(line) for line in self.log_text().split("\n")[:-1] if line.startswith("{")]

    def peak_memory(self):
        return peak_memory(self.process.pid)

    def connect(self):
        return socket.create_connection(self.address, timeout=60)

    def in_flight(self):
        metrics = self.request("GET", "/metrics", OPERATOR_KEY).text
        return int(re.search(r"^assent_decisions_in_flight (\d+)", metrics, re.MULTILINE)[1])

    def request(self, method, path, key=None, headers=None, **options):
        return self.http.request(method, path, headers=({"X-API-Key": key} if key else {}) | (headers or {}), **options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
