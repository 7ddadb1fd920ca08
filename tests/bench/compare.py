"""Each section yields rows of what was measured, its figure and its target."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import interfaces
import pages
from harness import ASSENT, Provider, ok
from harness.process import environment
from servers import Assent, Opa, in_turns, on_the_servers_core, peak_memory
from timing import against, median_seconds
from workload import Workload


def peers(seconds):
    workload = Workload(1000)
    with Assent(workload) as ours, Opa(workload, same_job=True) as same, Opa(workload, same_job=False) as bare:
        busy, same_busy, bare_busy = in_turns([ours, same, bare], seconds)
        alone, same_alone = in_turns([ours, same], max(seconds // 2, 1), connections=1)
        for name, theirs, target in ("on the same job", same_busy, "5×"), ("deciding only", bare_busy, "1.7×"):
            figure = f"{busy.cpu:.0f} against {theirs.cpu:.0f} µs: {theirs.cpu / busy.cpu:.1f}× as fast"
            yield f"CPU per decision at 1,000 rules, against OPA {name}", figure, target
        yield "p99 at 64 connections, against OPA on the same job", against(busy.p99, same_busy.p99, "ms", 1), "0.5×"
        yield "p50 of one caller, against OPA on the same job", against(alone.p50, same_alone.p50, "ms", 2), "1.3×"
        yield "memory at 1,000 rules", f"{ours.memory():.0f} MiB", "50 MiB"


def rules(seconds):
    large = Workload(10_000)
    with Assent(large) as many, Assent(Workload(10)) as few, Opa(large, same_job=True) as opa:
        many_busy, few_busy, _ = in_turns([many, few, opa], seconds)
        yield "CPU at 10,000 rules, against 10", against(many_busy.cpu, few_busy.cpu), "1.15×"
        yield "memory at 10,000 rules, against OPA", against(many.memory(), opa.memory(), "MiB"), "0.33×"
        yield "loading 10,000 rules, against OPA's start", against(many.load_seconds, opa.load_seconds, "s", 2), "1×"


def tenants(seconds):
    workload = Workload(100)
    with Assent(workload, tenants=1000) as many, Assent(workload) as one:
        many_busy, one_busy = in_turns([many, one], seconds)
        yield "CPU with 1,000 tenants, against one", against(many_busy.cpu, one_busy.cpu), "1.5×"


def meters(seconds):
    """Every call is allowed, so that every call is charged."""
    workload = Workload(1000)
    workload.calls = [call for call in workload.calls if workload.allows(call)]
    meter = 'meters: [{id: spent, action: "*", add: params.amount, window: 24h, max: 1e18, per: [%s]}]'
    with Assent(workload, more=meter % "agent.id") as metered, Assent(workload) as plain:
        metered_busy, plain_busy = in_turns([metered, plain], seconds)
        yield "CPU with a meter charged on every call, against none", against(metered_busy.cpu, plain_busy.cpu), "1.3×"

    with Assent(workload, more=meter % "resource") as keyed:
        few, small = in_turns([keyed], seconds)[0], keyed.memory()
        while (keys := keyed.count("cells")) < 1_000_000:
            fresh = keyed.load(10, fresh_from=keys)
        many = in_turns([keyed], seconds)[0]
        yield "CPU with a million meter keys stored, against 2,000", against(many.cpu, few.cpu), "1×"
        yield "memory with a million meter keys, against 2,000", against(keyed.memory(), small, "MiB"), "bounded"
        yield "CPU when every call makes a new meter key", f"{fresh.cpu:.0f} µs", ""


def users(seconds):
    workload = Workload(1000)
    with Provider("RS256") as idp:
        issuers = f"issuers: {{idp: {{url: '{idp.url}', audience: assent, roles: groups, claims: {{email: string}}}}}}"
        with Assent(workload, more=issuers, ALLOW_PRIVATE_URLS="true") as known, Assent(workload) as plain:
            tokens = [idp.token(f"u{n}", email=f"u{n}@example.com", groups=["staff"]) for n in range(100)]
            for number, (_, content) in enumerate(known.requests):
                content["context"]["user_token"] = tokens[number % len(tokens)]
            known_busy, plain_busy = in_turns([known, plain], seconds)
            yield "CPU with a repeated user token, against none", against(known_busy.cpu, plain_busy.cpu), "1.1×"


def records(seconds):
    workload = Workload(1000)
    with (
        Assent(workload, more="fallback: escalate") as full,
        Assent(workload) as empty,
        tempfile.TemporaryDirectory() as folder,
    ):
        for size in 200_000, 2_000_000:
            while (stored := full.count("records")) < size:
                full.load(size // 200_000, fresh_from=stored)
            for what, *figures in (*lookups(full, workload), *audits(full, Path(folder, str(size)))):
                yield f"{size:,} records: {what}", *figures

        full_busy, empty_busy = in_turns([full, empty], seconds)
        yield "CPU with 2 million records stored, against a new log", against(full_busy.cpu, empty_busy.cpu), "1.25×"


def exporting(_):
    with Assent(Workload(1000)) as full:
        while full.count("records") < 600_000:
            full.load(5)
        (quiet,) = in_turns([full], 1, connections=1)
        with subprocess.Popen([ASSENT, "log", "export"], env=environment(**full.tenants[0].env), stdout=DEVNULL) as job:
            (during,) = in_turns([full], 1, connections=1)
            assert job.poll() is None
            job.kill()
        yield "p50 of one caller during an export, against none", against(during.p50, quiet.p50, "ms", 2), "1×"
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


SECTIONS = {
    section.__name__: section
    for section in (peers, rules, tenants, meters, users, records, exporting, *interfaces.SECTIONS)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, default=5, help="of each of the three rounds")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    arguments = parser.parse_args()
    print("| what | measured | target |\n|---|---|---|", flush=True)
    for name in arguments.sections or SECTIONS:
        for row in SECTIONS[name](arguments.seconds):
            print(f"| {' | '.join(row)} |", flush=True)
