"""Real servers for tests and benchmarks: Postgres, replicas of the service, and links that can be cut."""

from .link import Link
from .postgres import Postgres
from .process import ASSENT, ROOT, eventually, free_port, run
from .service import MASTER_KEY, OPERATOR_KEY, Replica
from .tenant import Tenant, body, ok

__all__ = [
    "ASSENT",
    "MASTER_KEY",
    "OPERATOR_KEY",
    "ROOT",
    "Link",
    "Postgres",
    "Replica",
    "Tenant",
    "body",
    "eventually",
    "free_port",
    "ok",
    "run",
]
