"""Passing values and work to the native module."""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from ._decision import decision_of
from ._errors import CallRefused, ServiceError, VerdictVerificationError
from ._native import Task

T = TypeVar("T")


def _plain(value: object) -> object:
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if hasattr(value, "get_secret_value"):
        raise TypeError(f"a {type(value).__name__} hides its value: pass the value itself, and declare it `secret`")
    # A Pydantic model's own dump can leave out or change what the function then reads.
    if hasattr(type(value), "model_fields"):
        fields = dict(cast("Any", value))
        return fields["root"] if getattr(value, "__pydantic_root_model__", False) else fields
    if type(value).__module__.startswith(("pydantic.networks", "pydantic_core", "ipaddress")):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be judged, as it has no JSON form")


encode = json.JSONEncoder(allow_nan=False, default=_plain, separators=(",", ":")).encode


def call_body(action: str, parameters: Mapping[str, Any] | None, context: Mapping[str, Any]) -> str:
    return encode({"action_type": action, "context": {"parameters": parameters, **context}})


def wait(task: Task) -> Any:
    return _unwrap(*task.wait())


async def wait_async(task: Task) -> Any:
    loop, done, descriptor = asyncio.get_running_loop(), asyncio.Event(), task.start()
    loop.add_reader(descriptor, done.set)
    try:
        await done.wait()
    finally:
        loop.remove_reader(descriptor)
        task.cancel()
    return _unwrap(*task.answer())


def _unwrap(kind: str, text: str) -> Any:
    answer = json.loads(text)
    if kind == "ok":
        return answer
    if kind == "refused":
        raise CallRefused(decision_of(answer))
    if kind == "unverified":
        raise VerdictVerificationError(answer["code"], answer["message"])
    error = ServiceError(answer["code"], answer["message"])
    error.status = answer["status"]
    raise error


class PerProcess(Generic[T]):
    """A native object that is made anew after a fork, since its connections belong to the parent."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made = {os.getpid(): make()}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._made:
            self._made[process] = self._make()
        return self._made[process]
