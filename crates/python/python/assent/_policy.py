from __future__ import annotations

import datetime
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._bridge import call_body, encode
from ._decision import Decision, decision_of
from ._errors import PolicyError


class Policy:
    """A policy that is judged in this process, for unit tests. It signs nothing, and its meters are at zero."""

    def __init__(self, source: str | Mapping[str, Any], *, name: str = "policy") -> None:
        text = source if isinstance(source, str) else encode(source)
        try:
            self._native = _native.Policy(text, name)
        except UnicodeError:
            raise
        except ValueError as refusal:
            error = PolicyError("invalid_policy", "\n" + refusal.args[0])
            error.errors = json.loads(refusal.args[1])
            raise error from None
        self.warnings: list[dict[str, Any]] = json.loads(self._native.warnings)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Policy:
        return cls(Path(path).read_text(encoding="utf-8"), name=os.fspath(path))

    def evaluate(
        self,
        action: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        roles: Sequence[str] = (),
        agent: Mapping[str, Any] | None = None,
        user: Mapping[str, Any] | None = None,
        now: datetime.datetime | None = None,
        **context: Any,
    ) -> Decision:
        """Judge a call. `agent` takes id, scopes, verbs, attributes and goal, and `user` a token's claims.

        `context` is as for `Client`.
        """
        registration = encode({"id": "agent", "roles": roles, **(agent or {})})
        claims = None if user is None else encode(user)
        moment = now.astimezone().isoformat() if now else None
        return decision_of(
            json.loads(self._native.explain(call_body(action, parameters, context), registration, claims, moment))
        )
