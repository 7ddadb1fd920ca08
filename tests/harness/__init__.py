"""Real servers for tests and benchmarks: Postgres, replicas of the service, and links that can be cut."""

from .link import Link
from .load import Load, at_once
from .pooler import pooler
from .postgres import Postgres
from .process import ASSENT, ROOT, eventually, free_port, run
from .provider import Provider
from .service import MASTER_KEY, OPERATOR_KEY, Replica
from .tenant import Tenant, body, claims, ok, problem
from .web import Web

__all__ = [
    "ASSENT",
    "MASTER_KEY",
    "OPERATOR_KEY",
    "ROOT",
    "Link",
    "Load",
    "Postgres",
    "Provider",
    "Replica",
    "Tenant",
    "Web",
    "at_once",
    "body",
    "claims",
    "eventually",
    "free_port",
    "ok",
    "pooler",
    "problem",
    "run",
]
