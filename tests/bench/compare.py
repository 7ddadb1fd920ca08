"""The cost of a decision: beside Open Policy Agent, and as things grow."""

import chart
from harness import ROOT, Provider
from servers import Assent, Opa, in_turns
from timing import against, at_most
from workload import Workload


def peers(seconds):
    workload = Workload(1000)
    with (
        Assent(workload) as ours,
        Assent(workload, is_new=True) as new,
        Opa(workload, same_job=True) as same,
        Opa(workload, same_job=False) as bare,
    ):
        busy, same_busy, bare_busy, new_busy = in_turns([ours, same, bare, new], seconds)
        alone, same_alone = in_turns([ours, same], max(seconds // 2, 1), connections=1)
        for name, theirs, target in ("on the same job", same_busy, 5), ("deciding only", bare_busy, 1.7):
            figure = f"{busy.cpu:.0f} against {theirs.cpu:.0f} µs: {theirs.cpu / busy.cpu:.1f}× as fast"
            missed = "" if theirs.cpu / busy.cpu >= target else ": missed"
            yield f"CPU per decision at 1,000 rules, against OPA {name}", figure, f"{target}×{missed}"
        yield "p99 at 64 connections, against OPA on the same job", *at_most(0.5, busy.p99, same_busy.p99, "ms", 1)
        yield "CPU and p99 on a new Postgres", f"{new_busy.cpu:.0f} µs and {new_busy.p99:.1f} ms", ""
        yield "p50 of one caller, against OPA on the same job", *at_most(1.3, alone.p50, same_alone.p50, "ms", 2)
        yield "memory at 1,000 rules", f"{ours.memory():.0f} MiB", "50 MiB"
    bars = {
        "Assent: decide, sign, commit": busy.cpu,
        "OPA: decide": bare_busy.cpu,
        "OPA: decide, sign, log to a file": same_busy.cpu,
    }
    (ROOT / "docs/images/speed.svg").write_text(chart.bars("CPU for one decision, at 1,000 rules", bars, "µs"))


def rules(seconds):
    large = Workload(10_000)
    with Assent(large) as many, Assent(Workload(10)) as few, Opa(large, same_job=True) as opa:
        many_busy, few_busy, _ = in_turns([many, few, opa], seconds)
        yield "CPU at 10,000 rules, against 10", *at_most(1.15, many_busy.cpu, few_busy.cpu)
        yield "memory at 10,000 rules, against OPA", *at_most(0.33, many.memory(), opa.memory(), "MiB")
        yield "loading 10,000 rules, against OPA's start", *at_most(1, many.load_seconds, opa.load_seconds, "s", 2)


def tenants(seconds):
    workload = Workload(100)
    with Assent(workload, tenants=1000) as many, Assent(workload) as one:
        many_busy, one_busy = in_turns([many, one], seconds)
        yield "CPU with 1,000 tenants, against one", *at_most(1.5, many_busy.cpu, one_busy.cpu)


def meters(seconds):
    """Every call is allowed, so that every call is charged."""
    workload = Workload(1000)
    workload.calls = [call for call in workload.calls if workload.allows(call)]
    meter = 'meters: [{id: spent, action: "*", add: params.amount, window: 24h, max: 1e18, per: [%s]}]'
    with Assent(workload, more=meter % "agent.id") as metered, Assent(workload) as plain:
        metered_busy, plain_busy = in_turns([metered, plain], seconds)
        yield "CPU with a meter charged on every call, against none", *at_most(1.3, metered_busy.cpu, plain_busy.cpu)

    with Assent(workload, more=meter % "resource") as keyed:
        few, small = in_turns([keyed], seconds)[0], keyed.memory()
        while (keys := keyed.count("cells")) < 1_000_000:
            fresh = keyed.load(10, fresh_from=keys)
        many = in_turns([keyed], seconds)[0]
        yield "CPU with a million meter keys stored, against 2,000", *at_most(1, many.cpu, few.cpu)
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
            yield "CPU with a repeated user token, against none", *at_most(1.1, known_busy.cpu, plain_busy.cpu)


def growth(seconds):
    for part in rules, tenants, meters, users:
        yield from part(seconds)


SECTIONS = [peers, growth]
