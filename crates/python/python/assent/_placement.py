"""Finding a `@guard` that stands above a decorator which has registered the function, and so guards nothing."""

from __future__ import annotations

import dis
import gc
import inspect
import itertools
import types
from collections.abc import Iterator

# How far from a wrapper the function that it wraps may be kept, as in its closure or in an attribute of a helper.
_WRAPPER_DEPTH = 7
_NOT_OWNED = (types.ModuleType, type, types.FrameType)


def check_placement(decorated: object) -> None:
    """Raise if something other than `decorated` itself holds the function, which it could call without the guard."""
    if not callable(decorated):
        raise _misplaced(decorated)
    if (site := _site_of_stacked_decorators()) is None:
        return
    layers = tuple(_layers(decorated))
    if not all(map(callable, layers)):
        raise _misplaced(decorated)
    named = {id(value) for names in (site.f_globals, site.f_locals) for value in names.values()}
    if _is_held_elsewhere(layers, named):
        # The holder may be an object that only waits to be collected.
        gc.collect()
        if _is_held_elsewhere(layers, named):
            raise _misplaced(decorated)


def _misplaced(decorated: object) -> TypeError:
    name = getattr(decorated, "__qualname__", None) or getattr(decorated, "name", repr(decorated))
    return TypeError(
        f"a decorator below @guard has kept or replaced {name}, which could then run unguarded. "
        "Move @guard below the other decorators, directly above the `def`."
    )


def _site_of_stacked_decorators() -> types.FrameType | None:
    """The caller that has just made a function, and passed it through more than one call."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        # Each instruction has two bytes, and the first says what it does.
        done = (dis.opname[code] for code in reversed(frame.f_code.co_code[: frame.f_lasti + 1 : 2]))
        steps = (name for name in done if name not in ("CACHE", "PRECALL"))
        for calls, name in enumerate(steps):
            if not name.startswith("CALL"):
                if calls > 1 and name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
                    return frame
                break
    return None


def _is_held_elsewhere(layers: tuple[object, ...], named: set[int]) -> bool:
    own = _owned_by(layers[:-1], named) | {id(layers)}
    return any(id(holder) not in own and not _is_local_variable(holder) for holder in gc.get_referrers(*layers))


def _is_local_variable(holder: object) -> bool:
    """Whether it belongs to a call that is under way, as a cell does until a closure takes it into its tuple."""
    if isinstance(holder, types.CellType):
        return not any(isinstance(one, tuple) for one in gc.get_referrers(holder))
    return isinstance(holder, types.FrameType)


def _layers(decorated: object) -> Iterator[object]:
    """The outermost wrapper, each that it wraps, and last the function itself."""
    for _ in range(100):
        yield decorated
        if (decorated := getattr(decorated, "__wrapped__", None)) is None:
            return


def _owned_by(wrappers: tuple[object, ...], named: set[int]) -> set[int]:
    """The ids of the wrappers and their parts. An object with a name of its own, such as an app, is no part."""
    owned: set[int] = set()
    level = list(wrappers)
    for _ in range(_WRAPPER_DEPTH):
        owned.update(map(id, level))
        parts = itertools.chain.from_iterable(map(_parts, level))
        level = list({id(part): part for part in parts if id(part) not in owned and id(part) not in named}.values())
    return owned


def _parts(whole: object) -> list[object]:
    """What an object refers to, without the module that a function was defined in."""
    if isinstance(whole, types.FunctionType):
        return [whole.__closure__, whole.__dict__, whole.__defaults__, whole.__kwdefaults__]
    return [] if isinstance(whole, _NOT_OWNED) else gc.get_referents(whole)
