"""Reading a long log, and deciding beside one."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import pages
from harness import ASSENT, ok
from harness.process import environment, peak_memory
from servers import Assent, in_turns, on_the_servers_core
from timing import against, at_most, median_seconds
from workload import Workload


def records(seconds):
    workload = Workload(1000)
    with (
        Assent(workload, more="fallback: escalate") as full,
        Assent(workload) as empty,
        tempfile.TemporaryDirectory() as folder,
    ):
        sizes = []
        for size in 200_000, 2_000_000:
            while (stored := full.count("records")) < size:
                full.load(size // 200_000, fresh_from=stored)
            sizes.append([*lookups(full, workload), *audits(full, Path(folder, str(size)))])
        for (_, small, _), (what, large, target) in zip(*sizes, strict=True):
            yield what, f"{large} ({small})", target

        full_busy, empty_busy = in_turns([full, empty], seconds)
        yield "CPU with 2 million records stored, against a new log", *at_most(1.25, full_busy.cpu, empty_busy.cpu)
    yield from exporting()


def exporting():
    with Assent(Workload(1000)) as full:
        while full.count("records") < 600_000:
            full.load(5)
        (quiet,) = in_turns([full], 1, connections=1)
        with subprocess.Popen([ASSENT, "log", "export"], env=environment(**full.tenants[0].env), stdout=DEVNULL) as job:
            (during,) = in_turns([full], 1, connections=1)
            assert job.poll() is None
            job.kill()
        yield "p50 of one caller during an export, against none", against(during.p50, quiet.p50, "ms", 2), ""
        yield "p99 of one caller during an export, against none", against(during.p99, quiet.p99, "ms", 2), ""


def lookups(server, workload):
    (tenant,) = server.tenants
    oldest = ok(tenant.admin("GET", "/decisions", params={"resource": workload.calls[0].resource}))["items"][-1]
    took = median_seconds(lambda: ok(tenant.admin("GET", f"/decisions/{oldest['decision_id']}/receipt")), 5)
    yield "a proof", f"{took * 1000:.0f} ms", "100 ms"

    filters = [{}, {"agent": "role1"}, {"agent": "nobody"}, {"action": workload.actions[3]}, {"rule": "rule7"}]
    filters += [{"resource": "TX-000000100000"}, {"verdict": "escalate"}, {"session": "none"}]
    filters += [{"until": oldest["time"]}, {"agent": "role1", "action": workload.actions[3], "verdict": "allow"}]
    times = [median_seconds(lambda one=one: ok(tenant.admin("GET", "/decisions", params=one)), 5) for one in filters]
    slowest = ", ".join(filters[times.index(max(times))])
    yield f"the slowest of {len(filters)} filters ({slowest})", f"{max(times) * 1000:.0f} ms", "100 ms"

    fetches = pages.requests(tenant, server.policy, filters)
    took, slowest = max((median_seconds(lambda f=f: f().raise_for_status(), 5), path) for path, f in fetches.items())
    yield f"the slowest of {len(fetches)} console pages (`{slowest}`)", f"{took * 1000:.0f} ms", "100 ms"


def audits(server, folder):
    """Each command shares the one core with the service and Postgres."""
    (tenant,), stored, export, policy = server.tenants, server.count("records"), folder / "export", folder / "policy"
    env, key = environment(**tenant.env, XDG_DATA_HOME=str(folder)), tenant.cli("log", "key").stdout.strip()
    folder.mkdir()
    policy.write_text(server.policy)
    for name, arguments, target in [
        ("log export", [], ""),
        ("log verify --file", [export, "--key", key], "100,000"),
        ("log verify", [], "100,000"),
        ("policy backtest", [policy], "100,000"),
    ]:
        started, memory = time.perf_counter(), 0
        with on_the_servers_core(), open(export if name == "log export" else os.devnull, "w") as out:
            job = subprocess.Popen([ASSENT, *name.split(), *arguments], env=env, stdout=out)
        while job.poll() is None:
            memory = max(memory, peak_memory(job.pid))
            time.sleep(0.02)
        assert job.returncode == 0
        yield f"`{name}`", f"{stored / (time.perf_counter() - started):,.0f} a second, in {memory:.0f} MiB", target


SECTIONS = [records]
