"""Guard an AI agent's tools with Assent's signed verdicts."""

from ._client import AsyncClient, Client
from ._decision import Decision
from ._errors import AssentError, CallRefused, PolicyError, ServiceError, VerdictVerificationError
from ._guard import guard
from ._policy import Policy
from ._verify import verify_verdict, verify_verdict_async

__all__ = [
    "AssentError",
    "AsyncClient",
    "CallRefused",
    "Client",
    "Decision",
    "Policy",
    "PolicyError",
    "ServiceError",
    "VerdictVerificationError",
    "guard",
    "verify_verdict",
    "verify_verdict_async",
]
