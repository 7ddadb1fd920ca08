import os

import pytest
from harness import Postgres

from .cluster import Cluster

SEED, ROUNDS = int(os.environ.get("ASSENT_FAULT_SEED", "1")), int(os.environ.get("ASSENT_FAULT_ROUNDS", "2"))


@pytest.fixture
def primary(stack):
    return stack.enter_context(Postgres())


@pytest.fixture
def cluster(primary, stack):
    return stack.enter_context(Cluster(primary, SEED))


@pytest.fixture
def survives():
    """Runs a fault on a cluster, checks the promises, and adds the counts to the file `ASSENT_FAULT_COUNTS`."""

    def run(cluster, fault):
        cluster.run(fault, ROUNDS)
        counts = cluster.check()
        if "ASSENT_FAULT_COUNTS" in os.environ:
            columns = ["faults", "verdicts", "503s", "limits reached", "approvals used"]
            with open(os.environ["ASSENT_FAULT_COUNTS"], "a") as file:
                print(
                    f"| {fault.__doc__}", *(f"{counts[name]:,}" for name in columns), sep=" | ", end=" |\n", file=file
                )

    return run
