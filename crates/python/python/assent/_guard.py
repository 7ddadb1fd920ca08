from __future__ import annotations

import contextlib
import functools
import inspect
import json
import logging
import re
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar, cast

from ._bridge import call_body, encode, wait, wait_async
from ._client import BaseClient, Client, native
from ._decision import decision_of
from ._errors import AssentError, VerdictVerificationError
from ._native import Task

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("assent")

_LOST_ANSWER = re.compile(
    "timeout|timedout|deadline|cancel|connection|disconnect|transport|incomplete|(?-i:SSL|EOF)|badstatus|decod",
    re.IGNORECASE,
)


def guard(
    action: str,
    *,
    resource: str | None = None,
    client: BaseClient | None = None,
    wait_for: float = 0,
    context: Callable[..., Mapping[str, Any]] | None = None,
    ignore: Collection[str] = (),
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run a function, sync or async, only with a verified verdict for its very arguments, and report its outcome.

    `resource` names the argument that is the call's resource, and `ignore` those that are no part of the call, as
    `self` and `cls` are not. All others are its parameters. `context` is given the same arguments as the function, and
    returns the call's facts, session, goal or user_token. A call that needs a person waits `wait_for` seconds for one.
    """
    if not isinstance(action, str):
        raise TypeError('guard takes the action: write @guard("refund.execute")')

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__qualname__} is a generator, which would run after its outcome was reported")
        signature = inspect.signature(function)
        if unknown := {*ignore, *filter(None, [resource])} - signature.parameters.keys():
            raise TypeError(f"{function.__qualname__} has no argument {', '.join(sorted(unknown))}")
        receiver = [name for name in list(signature.parameters)[:1] if name in ("self", "cls")]
        ignored = {*ignore, *receiver}

        def begin(*args: Any, **kwargs: Any) -> _Call:
            call = _Call(client or _default_client(), action, signature.bind(*args, **kwargs), resource, ignored)
            call.context = dict(context(*args, **kwargs)) if context else {}
            return call

        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            call = begin(*args, **kwargs)
            bound = call.permit(wait(call.authorize(wait_for)))
            try:
                call.result = function(*bound.args, **bound.kwargs)
                return call.result
            except BaseException as error:
                call.error = error
                raise
            finally:
                with _logged():
                    for report in call.report():
                        wait(report)

        @functools.wraps(function)
        async def guarded_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            call = begin(*args, **kwargs)
            bound = call.permit(await wait_async(call.authorize(wait_for)))
            try:
                call.result = await cast("Any", function)(*bound.args, **bound.kwargs)
                return call.result
            except BaseException as error:
                call.error = error
                raise
            finally:
                with _logged():
                    for report in call.report():
                        await wait_async(report)

        return cast("Callable[P, R]", guarded_async) if inspect.iscoroutinefunction(function) else guarded

    return decorate


class _Call:
    """One call of a guarded function."""

    def __init__(
        self, client: BaseClient, action: str, bound: inspect.BoundArguments, resource: str | None, ignored: set[str]
    ) -> None:
        self.client, self.action, self.bound, self.resource = native(client), action, bound, resource
        parameters = bound.signature.parameters
        self.extras = next((name for name, one in parameters.items() if one.kind is one.VAR_KEYWORD), None)
        # Defaults are what runs, so they are judged. One of None, or no *args, is an argument that is absent.
        absent = {name for name, one in parameters.items() if one.default is None or one.kind is one.VAR_POSITIONAL}
        self.left_out = {*ignored, resource, self.extras, *(absent - bound.arguments.keys())}
        self.judges_extras = self.extras is not None and self.extras not in ignored
        bound.apply_defaults()
        self.context: dict[str, Any] = {}
        self.result: object = None
        self.error: BaseException | None = None

    def authorize(self, wait_for: float) -> Task:
        self.sent = self._body()
        return self.client.authorize(self.sent, wait_for)

    def permit(self, answer: dict[str, Any]) -> inspect.BoundArguments:
        """The arguments that the verified verdict is bound to."""
        decision = decision_of(answer)
        if self._body() != self.sent:
            raise VerdictVerificationError("binding_mismatch", "the arguments changed while the call was being judged")
        if decision.parameters is not None:
            self._rewrite(json.loads(self.sent)["context"]["parameters"], decision.parameters)
        self.decision_id, self.started = str(decision.decision_id), time.perf_counter()
        return self.bound

    def report(self) -> list[Task]:
        """Nothing if the tool may have done its work all the same, since its charge has to stay."""
        error = self.error
        if error is not None and any(map(_leaves_doubt, _with_causes(error))):
            return []
        outcome = {"ok": error is None, "ms": round((time.perf_counter() - self.started) * 1000, 3)}
        return [self.client.report(self.decision_id, encode({**outcome, "tokens": _tokens(self.result)}))]

    def _body(self) -> str:
        arguments = self.bound.arguments
        parameters = {name: value for name, value in arguments.items() if name not in self.left_out}
        extras = arguments[self.extras] if self.extras and self.judges_extras else {}
        if twice := parameters.keys() & extras.keys():
            raise TypeError(f"the argument {min(twice)} is given twice")
        resource = {"resource": arguments[self.resource]} if self.resource else {}
        return call_body(self.action, {**parameters, **extras}, {**self.context, **resource})

    def _rewrite(self, sent: dict[str, Any], new: dict[str, Any]) -> None:
        """Arguments that did not change stay the objects that they were. A removed one is None, and not its default."""
        arguments = self.bound.arguments
        for name in sent.keys() | new.keys():
            if name in sent and name in new and encode(sent[name]) == encode(new[name]):
                continue
            if name in arguments and name not in (self.resource, self.extras):
                arguments[name] = new.get(name)
            elif self.extras is None or name in arguments:
                raise VerdictVerificationError("binding_mismatch", f"the function cannot take the rewritten {name}")
            elif name in new:
                arguments[self.extras][name] = new[name]
            else:
                del arguments[self.extras][name]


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


def _leaves_doubt(error: BaseException) -> bool:
    """An interruption, a lost answer or a server's error. Each library has classes of its own, so names have to do."""
    signalled = isinstance(error, subprocess.CalledProcessError) and error.returncode < 0
    return (
        not isinstance(error, Exception)
        or signalled
        or any(_LOST_ANSWER.search(kind.__name__) for kind in type(error).__mro__)
        or any(isinstance(status, int) and (status >= 500 or status in (408, 499)) for status in _statuses(error))
    )


def _statuses(error: BaseException) -> Iterator[object]:
    """Where HTTP libraries keep the status of an answer."""
    response = getattr(error, "response", None)
    for holder in error, response:
        yield from (getattr(holder, name, None) for name in ("status_code", "status", "http_status"))
    if isinstance(response, dict) and isinstance(metadata := response.get("ResponseMetadata"), dict):
        yield metadata.get("HTTPStatusCode")


def _tokens(result: object) -> int | None:
    """A quarter of the result's bytes."""
    try:
        text = "" if result is None else result if isinstance(result, str | bytes) else encode(result)
    except (TypeError, ValueError):
        return None
    return -(-len(text.encode(errors="replace") if isinstance(text, str) else text) // 4)


@contextlib.contextmanager
def _logged() -> Iterator[None]:
    """The tool has run, and its caller needs its result more than word of a lost outcome."""
    try:
        yield
    except AssentError as error:
        _log.warning("the outcome of a call was not recorded: %s", error)


@functools.cache
def _default_client() -> Client:
    return Client()
