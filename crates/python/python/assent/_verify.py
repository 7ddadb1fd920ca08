from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from . import _native
from ._bridge import PerProcess, encode, wait, wait_async
from ._client import BaseClient, native
from ._errors import InvalidBindingsError, VerdictVerificationError


def verify_verdict(
    token: str,
    jwks_url: str,
    expected_bindings: Mapping[str, Any],
    *,
    client: BaseClient | None = None,
    leeway: int = 30,
) -> dict[str, Any]:
    """Return the verdict's claims if it lets exactly this call through; else raise `VerdictVerificationError`.

    The bindings are `action`, `resource`, and `parameters` or each `parameters.NAME`. `actor` and `facts.NAME` are
    checked if given. A verdict passes once in this process, or with a `client`, once in all of them. `leeway` is how
    many seconds the service's clock may be ahead.
    """
    return dict(wait(_task(token, jwks_url, expected_bindings, client, leeway)))


async def verify_verdict_async(
    token: str,
    jwks_url: str,
    expected_bindings: Mapping[str, Any],
    *,
    client: BaseClient | None = None,
    leeway: int = 30,
) -> dict[str, Any]:
    """`verify_verdict`, without blocking the event loop while keys are fetched or the verdict is redeemed."""
    return dict(await wait_async(_task(token, jwks_url, expected_bindings, client, leeway)))


def _task(token: object, jwks_url: str, bindings: object, client: BaseClient | None, leeway: int) -> _native.Task:
    if not isinstance(token, str) or not token.isascii():
        raise VerdictVerificationError("malformed_token", "the token is not a compact JWS")
    try:
        verifier = _verifier(str(jwks_url)).get()
    except ValueError as error:
        raise VerdictVerificationError("jwks_fetch_failed", str(error)) from None
    try:
        return verifier.verify(token, encode(bindings), leeway, native(client) if client else None)
    except (TypeError, ValueError) as error:
        raise InvalidBindingsError("binding_mismatch", str(error)) from None


@functools.lru_cache(maxsize=4096)
def _verifier(jwks_url: str) -> PerProcess[_native.Verifier]:
    return PerProcess(lambda: _native.Verifier(jwks_url))
