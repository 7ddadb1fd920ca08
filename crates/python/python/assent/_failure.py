"""What an exception tells about a tool's failure. The native module decides whether the tool may have run."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Collection, Iterator

from ._bridge import encode


def describe(error: BaseException) -> str:
    """The error and its causes, as the JSON of the native `ToolError`."""
    errors = _with_causes(error)
    codes = (code for one in errors for code in _codes(one))
    return encode(
        {
            "kinds": [kind.__name__ for one in errors for kind in type(one).__mro__],
            "codes": [code for code in codes if isinstance(code, int) and 100 <= abs(code) < 100_000],
            "message": "\n".join(map(_message, errors)),
            "was_interrupted": any(map(_is_interruption, errors)),
        }
    )


def _with_causes(error: BaseException) -> Collection[BaseException]:
    """Libraries wrap errors in their own, and task groups gather them."""
    found: dict[int, BaseException] = {}
    waiting: list[object] = [error]
    while waiting:
        one = waiting.pop()
        if isinstance(one, BaseException) and id(one) not in found:
            found[id(one)] = one
            members = getattr(one, "exceptions", None)
            waiting += [one.__cause__, one.__context__, *(members if isinstance(members, tuple | list) else ())]
    return found.values()


def _codes(error: BaseException) -> Iterator[object]:
    """Where HTTP and MCP libraries keep the status or the code of an answer."""
    response = getattr(error, "response", None)
    for holder in error, response, getattr(error, "error", None):
        yield from (getattr(holder, name, None) for name in ("status_code", "status", "http_status", "code"))
    if isinstance(response, dict) and isinstance(metadata := response.get("ResponseMetadata"), dict):
        yield metadata.get("HTTPStatusCode")


def _message(error: BaseException) -> str:
    with contextlib.suppress(Exception):
        return str(error).encode(errors="replace").decode()
    return ""


def _is_interruption(error: BaseException) -> bool:
    was_signalled = isinstance(error, subprocess.CalledProcessError) and error.returncode < 0
    return was_signalled or not isinstance(error, Exception)
