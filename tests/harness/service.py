import json
import os
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from .process import ASSENT, environment, eventually

MASTER_KEY = "dGhlIG1hc3RlciBrZXkgb2YgdGhlc2UgdGVzdHMgISE="
OPERATOR_KEY = "the-operator-key-of-these-tests-0123456789"


def shifted_clock(offset):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None and not os.environ.get("CI"):
        pytest.skip("needs libfaketime")
    return {"LD_PRELOAD": str(library), "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


class Replica:
    """One `assent serve`. Settings are named without `ASSENT_`. `clock` shifts its time, as in "+4h"."""

    def __init__(self, database_url, clock=None, **settings):
        self.clock = shifted_clock(clock) if clock else {}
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
            [ASSENT, "serve"], env=environment(**self.env(), **self.clock), stderr=self._log
        )
        return self

    def wait_until_ready(self):
        def listening():
            assert self.process.poll() is None, self.log_text()
            return next((line for line in self.log() if line["message"] == "listening"), None)

        # A restart keeps the address.
        self.settings["LISTEN"] = eventually(listening)["address"]
        self.url = f"http://{self.settings['LISTEN']}"
        self.http = httpx.Client(base_url=self.url, timeout=60, limits=httpx.Limits(max_connections=None), verify=False)
        return self

    def log_text(self):
        with open(self._log.name) as log:
            return log.read()

    def log(self):
        return [json.loads(line) for line in self.log_text().split("\n")[:-1] if line.startswith("{")]

    def request(self, method, path, key=None, headers=None, **options):
        return self.http.request(method, path, headers=({"X-API-Key": key} if key else {}) | (headers or {}), **options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
