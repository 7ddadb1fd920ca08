from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal


@dataclass(frozen=True)
class Decision:
    """The answer to a call. Only a verified `signed_verdict` lets a tool run."""

    verdict: Literal["allow", "deny", "rewrite", "escalate"]
    code: str
    reason: str
    rule: str | None
    policy_version: int
    impact: dict[str, Any]
    decision_id: str | None = None
    signed_verdict: str | None = field(default=None, repr=False)
    parameters: dict[str, Any] | None = field(default=None, repr=False)
    """With `rewrite`: the arguments to run the tool with."""
    approval: dict[str, str] | None = None
    required_context: list[str] = field(default_factory=list)
    observed: dict[str, Any] | None = None
    rules: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """From `Policy.evaluate`: each rule's result, with the values that it read."""

    @property
    def allowed(self) -> bool:
        return self.verdict in ("allow", "rewrite")

    def __bool__(self) -> bool:
        """So that `if client.resolve(...)` is not true for a refusal."""
        return self.allowed


_NAMES = frozenset(one.name for one in fields(Decision))


def decision_of(answer: dict[str, Any]) -> Decision:
    return Decision(**{name: value for name, value in answer.items() if name in _NAMES})
