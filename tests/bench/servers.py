"""The servers under test, which share one core, and the load, which has the other."""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import Postgres, Replica, Tenant, body, eventually, free_port, ok
from harness.process import peak_memory

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
CHECKED = 300


@contextlib.contextmanager
def on_the_servers_core():
    os.sched_setaffinity(0, {SERVER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {LOAD_CORE})


def cpu_seconds(pids):
    """So far, of these processes and of their children that have ended."""
    ticks = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def wrk(url, requests, seconds, connections, fresh_from=None):
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"{key}\t{one if isinstance(one, str) else json.dumps(one)}\n" for key, one in requests)
        file.flush()
        script, fresh = Path(__file__).with_name("requests.lua"), [] if fresh_from is None else [str(fresh_from)]
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", script, url, "--"]
        return json.loads(subprocess.check_output([*command, file.name, *fresh], text=True).splitlines()[-1])


class Figures(NamedTuple):
    cpu: float
    """Microseconds per decision."""
    p50: float
    p99: float
    rate: float


class Server(contextlib.ExitStack):
    """Subclasses have `url`, `pids()`, and `requests`: pairs of a key and a body."""

    def load(self, seconds, connections=64, fresh_from=None):
        before = cpu_seconds(self.pids())
        result = wrk(self.url, self.requests, seconds, connections, fresh_from)
        assert result["errors"] == 0, result
        cpu, count = cpu_seconds(self.pids()) - before, result["requests"]
        return Figures(cpu * 1e6 / count, result["p50"] / 1000, result["p99"] / 1000, count / seconds)

    def memory(self):
        return peak_memory(self.pids()[0])


def in_turns(servers, seconds, **options):
    """Each server's median of three rounds, after a warm-up. Taking turns spreads the machine's moods over all."""
    rounds = [[server.load(length, **options) for server in servers] for length in (1, seconds, seconds, seconds)]
    return [Figures(*map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds[1:], strict=True)]


class Assent(Server):
    """With its default settings, on a Postgres of its own with the default ones. `more` is added to the policy."""

    def __init__(self, workload, tenants=1, more="", is_new=False, **settings):
        super().__init__()
        with on_the_servers_core():
            self.postgres = self.enter_context(Postgres())
            self.replica = self.enter_context(Replica(self.postgres.url("postgres"), **settings))
        if not is_new:
            self.reach_steady_state()
        self.url, self.policy, keys = f"{self.replica.url}/resolve", workload.policy() + more, {}
        self.tenants = [Tenant(self.replica) for _ in range(tenants)]
        for tenant in self.tenants:
            started = time.perf_counter()
            tenant.set_policy(self.policy)
            self.load_seconds = time.perf_counter() - started

        self.requests = []
        for number, call in enumerate(workload.calls):
            tenant = self.tenants[number % tenants]
            if (tenant, call.role) not in keys:
                keys[tenant, call.role] = tenant.add_agent(call.role, roles=[call.role])
            content = body(call.action, {"amount": call.amount, "region": call.region}, resource=call.resource)
            self.requests.append((keys[tenant, call.role], content))
        for call, (key, content) in zip(workload.calls[: max(CHECKED, 4 * tenants)], self.requests, strict=False):
            decision = ok(self.replica.request("POST", "/resolve", key, json=content))
            assert (decision["verdict"] == "allow") == workload.allows(call), decision

    def reach_steady_state(self):
        """A new Postgres creates each file of its write-ahead log. One that has run for a while reuses them."""
        for _ in range(40):
            self.postgres.sql("postgres", "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
        self.postgres.sql("postgres", "CHECKPOINT")

    def pids(self):
        return [self.replica.process.pid, *self.postgres.pids()]

    def count(self, table):
        return self.postgres.sql("postgres", f"SELECT count(*) FROM {table}")[0][0]


class Opa(Server):
    """The same job is deciding, signing, and writing the decision log to a file, which is not durable."""

    def __init__(self, workload, same_job):
        super().__init__()
        folder, port, key = (
            Path(self.enter_context(tempfile.TemporaryDirectory())),
            free_port(),
            Ed25519PrivateKey.generate(),
        )
        (folder / "gate.rego").write_text(workload.rego(jwt.algorithms.OKPAlgorithm.to_jwk(key, as_dict=True)))
        command = ["opa", "run", "--server", f"--addr=127.0.0.1:{port}", "--skip-version-check", "--log-level=error"]
        command += ["--set=decision_logs.console=true"] if same_job else []
        log, started = self.enter_context((folder / "log").open("w")), time.perf_counter()
        with on_the_servers_core():
            self.process = subprocess.Popen(
                [*command, folder / "gate.rego"], env=os.environ | {"GOGC": "400"}, stderr=log
            )
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        http = self.enter_context(httpx.Client())

        def is_up():
            assert self.process.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(httpx.TransportError):
                return http.get(f"http://127.0.0.1:{port}/health").is_success

        eventually(is_up, 300)
        self.load_seconds = time.perf_counter() - started
        self.url = f"http://127.0.0.1:{port}/v1/data/gate/{'signed' if same_job else 'allow'}"
        self.requests = [("none", {"input": call._asdict()}) for call in workload.calls]
        for call, (_, content) in zip(workload.calls[:CHECKED], self.requests, strict=False):
            result = ok(http.post(self.url, json=content))["result"]
            allowed = jwt.decode(result["token"], key.public_key(), ["EdDSA"])["allow"] if same_job else result
            assert allowed == workload.allows(call), result
        assert not same_job or "decision_id" in (folder / "log").read_text()

    def pids(self):
        return [self.process.pid]
