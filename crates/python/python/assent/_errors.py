from __future__ import annotations

from typing import Any

from ._decision import Decision


class AssentError(Exception):
    """Whatever it is, the tool must not run. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class VerdictVerificationError(AssentError):
    """The verdict does not let this call through."""


class InvalidBindingsError(VerdictVerificationError, ValueError):
    """The expected bindings make no sense, whatever the token is."""


class ServiceError(AssentError):
    """The service could not be reached, or answered with an error, whose HTTP status is `status`."""

    status: int | None = None


class CallRefused(AssentError):
    """The call was denied, or still waits for a person."""

    def __init__(self, decision: Decision) -> None:
        waiting = decision.verdict == "escalate" and decision.approval
        link = f" Call again once it is approved at {waiting['url']}" if waiting else ""
        super().__init__(decision.code, decision.reason + link)
        self.args = (decision,)
        self.decision = decision


class PolicyError(AssentError, ValueError):
    """The policy does not load. Each of `errors` has a line, a column, a message and a suggestion."""

    errors: list[dict[str, Any]]
