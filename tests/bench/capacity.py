"""What one Postgres carries, and what a tenant sees of a neighbour that asks for too much."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from faults.test_overload import COSTLY, SORT
from harness import Replica, Tenant, body
from servers import Assent, cpu_seconds, in_turns, on_the_servers_core, wrk
from workload import Workload


def postgres(seconds):
    for tenants, name in (1, "one tenant"), (1000, "1,000 tenants"):
        with Assent(Workload(100), tenants) as ours:

            def used(ours=ours):
                sizes = "SELECT pg_current_wal_lsn() - '0/0', pg_total_relation_size('records'), sum(size) FROM heads"
                return cpu_seconds(ours.postgres.pids()) * 1e6, *map(int, ours.postgres.sql("postgres", sizes)[0])

            before, alone, after = used(), ours.load(3 * seconds), used()
            cpu, log, disk, count = (new - old for new, old in zip(after, before, strict=True))
            yield f"{name}: Postgres's CPU for a decision", f"{cpu / count:.1f} µs", ""
            yield f"{name}: bytes stored, and of write-ahead log", f"{disk / count:.0f} and {log / count:,.0f}", ""

            with on_the_servers_core():
                others = [ours.enter_context(Replica(ours.replica.database_url)) for _ in range(2)]
            urls = [f"{replica.url}/resolve" for replica in (ours.replica, *others)]
            for length in 15, seconds:
                with ThreadPoolExecutor() as pool:
                    loads = [
                        pool.submit(wrk, url, random.sample(ours.requests, len(ours.requests)), length, 64)
                        for url in urls
                    ]
            shared = sum(load.result()["requests"] for load in loads) / seconds
            yield (
                f"{name}: decisions a second with one replica, and with three",
                f"{alone.rate:,.0f} and {shared:,.0f}",
                "",
            )


def neighbours(seconds):
    free = 'rules: [{id: all, action: "*", effect: allow}]'
    for name, policy, content, connections in [
        ("nothing", None, None, 0),
        ("10,240 connections, ten times its limit", free, body("read"), 10_240),
        ("conditions near the limit of steps, on 1,000 connections", COSTLY, SORT, 1000),
        ("8 MiB texts, on 100 connections", free, body("write", {"text": "x" * 8_380_000}), 100),
        ("8 MiB lists of small objects, on 100 connections", free, body("write", {"ids": [{"a": 0}] * 1_040_000}), 100),
        ("8 MiB lists of digits, on 100 connections", free, body("write", {"ids": [0] * 4_190_000}), 100),
    ]:
        with Assent(Workload(100), MAX_IN_FLIGHT=1024) as ours, ThreadPoolExecutor() as pool:
            if policy:
                greedy = Tenant(ours.replica, policy)
                requests = [(greedy.agent_key, json.dumps(content, separators=(",", ":")))]
                flood = pool.submit(wrk, ours.url, requests, 3 * seconds + 7, connections)
                time.sleep(4)
            (modest,) = in_turns([ours], seconds, connections=1)
            assert not policy or flood.running()
            yield name, f"p50 {modest.p50:.1f} ms, p99 {modest.p99:.0f} ms, in {ours.memory():,.0f} MiB", ""


SECTIONS = [postgres, neighbours]
