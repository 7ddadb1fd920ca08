from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._bridge import PerProcess, call_body, encode, wait, wait_async
from ._decision import Decision, decision_of
from ._errors import AssentError

Arguments = Mapping[str, Any] | None


def _setting(given: str | None, name: str) -> str:
    if value := (os.environ.get(name) if given is None else given):
        return value
    raise AssentError("invalid_setup", f"{name} is not set. `assent dev` prints the line that sets it.")


class BaseClient:
    """What is not given comes from ASSENT_URL, ASSENT_TENANT and ASSENT_AGENT_KEY."""

    def __init__(
        self, url: str | None = None, tenant: str | None = None, api_key: str | None = None, *, timeout: float = 10
    ) -> None:
        self.url = _setting(url, "ASSENT_URL").rstrip("/")
        self.tenant = _setting(tenant, "ASSENT_TENANT")
        key = _setting(api_key, "ASSENT_AGENT_KEY")
        self._native = PerProcess(lambda: _native.Client(self.url, self.tenant, key, timeout))

    @property
    def jwks_url(self) -> str:
        return f"{self.url}/tenants/{self.tenant}/jwks"


def native(client: BaseClient) -> _native.Client:
    return client._native.get()


class Client(BaseClient):
    """An interceptor's client. `context` takes resource, facts, session, goal, tokens, user_token and annotations."""

    def authorize(self, action: str, parameters: Arguments = None, *, wait_for: float = 0, **context: Any) -> Decision:
        """Resolve the call, wait `wait_for` seconds for a person if it needs one, and verify the verdict.

        Returns only if the tool may run: with the decision's `parameters` if it has them, else with those given.
        """
        return decision_of(wait(native(self).authorize(call_body(action, parameters, context), wait_for)))

    def resolve(
        self, action: str, parameters: Arguments = None, *, idempotency_key: str | None = None, **context: Any
    ) -> Decision:
        """Decide, charge, record and sign. A refusal is returned, and the verdict is not verified."""
        return decision_of(wait(native(self).resolve(call_body(action, parameters, context), idempotency_key)))

    def evaluate(self, action: str, parameters: Arguments = None, **context: Any) -> Decision:
        """What `resolve` would answer, with no token, charge, approval or record."""
        return decision_of(wait(native(self).evaluate(call_body(action, parameters, context))))

    def redeem(self, token: str) -> None:
        """Use up a verdict, in all processes."""
        wait(native(self).redeem(token))

    def report(
        self,
        decision_id: str,
        ok: bool,
        *,
        ms: float | None = None,
        tokens: int | None = None,
        may_have_run: bool = False,
    ) -> None:
        """Record how the call ended. With `ok=False`, say if the tool may have run all the same."""
        outcome = {"ok": ok, "ms": ms, "tokens": tokens, "may_have_run": may_have_run}
        wait(native(self).report(decision_id, encode(outcome)))

    def approval(self, approval_id: str, *, wait_for: float = 0) -> dict[str, Any]:
        """The approval, as soon as it is no longer pending or after `wait_for` seconds."""
        return dict(wait(native(self).approval(approval_id, wait_for)))


class AsyncClient(BaseClient):
    """`Client`, for asyncio."""

    async def authorize(
        self, action: str, parameters: Arguments = None, *, wait_for: float = 0, **context: Any
    ) -> Decision:
        return decision_of(await wait_async(native(self).authorize(call_body(action, parameters, context), wait_for)))

    async def resolve(
        self, action: str, parameters: Arguments = None, *, idempotency_key: str | None = None, **context: Any
    ) -> Decision:
        body = call_body(action, parameters, context)
        return decision_of(await wait_async(native(self).resolve(body, idempotency_key)))

    async def evaluate(self, action: str, parameters: Arguments = None, **context: Any) -> Decision:
        return decision_of(await wait_async(native(self).evaluate(call_body(action, parameters, context))))

    async def redeem(self, token: str) -> None:
        await wait_async(native(self).redeem(token))

    async def report(
        self,
        decision_id: str,
        ok: bool,
        *,
        ms: float | None = None,
        tokens: int | None = None,
        may_have_run: bool = False,
    ) -> None:
        outcome = {"ok": ok, "ms": ms, "tokens": tokens, "may_have_run": may_have_run}
        await wait_async(native(self).report(decision_id, encode(outcome)))

    async def approval(self, approval_id: str, *, wait_for: float = 0) -> dict[str, Any]:
        return dict(await wait_async(native(self).approval(approval_id, wait_for)))
