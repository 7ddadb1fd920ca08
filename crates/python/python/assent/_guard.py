from __future__ import annotations

import atexit
import contextlib
import functools
import inspect
import json
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar, cast

from . import _native
from ._bridge import call_body, encode, wait, wait_async
from ._client import BaseClient, Client, native
from ._decision import decision_of
from ._errors import AssentError, VerdictVerificationError
from ._failure import describe
from ._placement import check_placement

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("assent")
# How many seconds a process that ends waits for outcomes which the service has not taken yet.
_LAST_OUTCOMES = 10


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
        check_placement(function)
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
            try:
                bound = call.start(wait(call.authorize(wait_for)))
                call.result = function(*bound.args, **bound.kwargs)
                return call.result
            except BaseException as error:
                call.error = error
                raise
            finally:
                with call.ending() as report:
                    if report:
                        wait(report)

        @functools.wraps(function)
        async def guarded_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            call = begin(*args, **kwargs)
            try:
                bound = call.start(await wait_async(call.authorize(wait_for)))
                call.result = await cast("Any", function)(*bound.args, **bound.kwargs)
                return call.result
            except BaseException as error:
                call.error = error
                raise
            finally:
                with call.ending() as report:
                    if report:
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
        self.clearance = _native.Clearance()
        self.is_cleared = self.has_started = False
        self.process = os.getpid()

    def authorize(self, wait_for: float) -> _native.Task:
        self.sent = self._body()
        return self.clearance.obtain(self.client, self.sent, wait_for)

    def start(self, answer: dict[str, Any]) -> inspect.BoundArguments:
        """The arguments that the verified verdict is bound to. From here on, the tool may have run."""
        self.is_cleared = True
        decision = decision_of(answer)
        if self._body() != self.sent:
            raise VerdictVerificationError("binding_mismatch", "the arguments changed while the call was being judged")
        if decision.parameters is not None:
            self._rewrite(json.loads(self.sent)["context"]["parameters"], decision.parameters)
        self.clearance.start()
        self.has_started = True
        return self.bound

    @contextlib.contextmanager
    def ending(self) -> Iterator[_native.Task | None]:
        """Sends the outcome, and gives a task that waits for its delivery if the caller should wait for that."""
        # A process that the tool forked leaves the outcome to its parent.
        if self.process != os.getpid():
            yield None
            return
        if self.has_started:
            report = self.clearance.end(None if self.error is None else describe(self.error), _size(self.result))
        else:
            report = self.clearance.release()
        if self.error is not None and not isinstance(self.error, Exception):
            _deliver_before_exit(self.client, self.process)
            yield None
            return
        try:
            yield report if self.is_cleared else None
        except AssentError as error:
            # The caller needs the tool's result more than word of its outcome.
            _log.warning("the outcome of a call is not recorded yet: %s", error)
            _deliver_before_exit(self.client, self.process)

    def _body(self) -> str:
        arguments = self.bound.arguments
        parameters = {name: value for name, value in arguments.items() if name not in self.left_out}
        extras = arguments[self.extras] if self.extras and self.judges_extras else {}
        if twice := parameters.keys() & extras.keys():
            raise TypeError(f"the argument {min(twice)} is given twice")
        resource = {"resource": arguments[self.resource]} if self.resource else {}
        try:
            return call_body(self.action, {**parameters, **extras}, {**self.context, **resource})
        except TypeError as error:
            if (name := next((name for name, value in parameters.items() if not _has_json(value)), None)) is None:
                raise
            fix = f'If the argument {name} is no part of the call, give @guard `ignore=["{name}"]`.'
            raise TypeError(f"{error}. {fix}") from error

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


def _has_json(value: object) -> bool:
    try:
        encode(value)
    except TypeError:
        return False
    return True


def _size(result: object) -> int:
    """In bytes. A result that has no JSON form counts for nothing."""
    try:
        text = "" if result is None else result if isinstance(result, str | bytes) else encode(result)
    except (TypeError, ValueError, RecursionError):
        return 0
    return len(text.encode(errors="replace") if isinstance(text, str) else text)


@functools.cache
def _deliver_before_exit(client: _native.Client, process: int) -> None:
    @atexit.register
    def deliver() -> None:
        if os.getpid() == process:
            wait(client.flush(_LAST_OUTCOMES))


@functools.cache
def _default_client() -> Client:
    return Client()
