import datetime
import decimal
import enum
import functools
import inspect
import uuid
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from ._load_call import get_or_load
from ._options import Options
from ._runtime import run_blocking
from ._sessions import Sessions

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

# The types whose repr tells their values apart, and is the same in every process.
_SIMPLE = (
    *(type(None), int, float, str, bytes, enum.Enum, decimal.Decimal, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


class Memoized(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Drop the entry of the call with these arguments. For an async function, await it."""


class Memoizer:
    """The decorator that `memoize` returns."""

    def __init__(self, sessions: Sessions, key: Callable[..., object] | None, options: Options) -> None:
        self._sessions = sessions
        self._key = key
        self._options = options

    def __call__(self, function: Callable[P, R]) -> Memoized[P, R]:
        key_of = self._key_function(function)
        wrap = self._wrap_async if inspect.iscoroutinefunction(function) else self._wrap_plain
        call, invalidate = wrap(function, key_of)
        functools.update_wrapper(call, function)
        vars(call)["invalidate"] = invalidate
        return cast(Memoized[P, R], call)

    def _key_function(self, function: Callable[..., object]) -> Callable[..., str]:
        if function.__name__ == "<lambda>":
            raise TypeError("memoize needs a function with a name, which it uses in the keys")
        prefix, signature = f"memoize/{function.__module__}.{function.__qualname__}/", inspect.signature(function)

        def key_of(*args: object, **kwargs: object) -> str:
            if self._key:
                return prefix + _spell(self._key(*args, **kwargs))
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return prefix + ",".join(map(_spell, bound.arguments.values()))

        return key_of

    def _wrap_plain(
        self, function: Callable[..., Any], key_of: Callable[..., str]
    ) -> tuple[Callable[..., object], Callable[..., object]]:
        def call(*args: object, **kwargs: object) -> object:
            async def load() -> object:
                return function(*args, **kwargs)

            return run_blocking(get_or_load(self._sessions.blocking(), key_of(*args, **kwargs), load, self._options))

        def invalidate(*args: object, **kwargs: object) -> None:
            run_blocking(self._sessions.blocking().delete([key_of(*args, **kwargs)]))

        return call, invalidate

    def _wrap_async(
        self, function: Callable[..., Any], key_of: Callable[..., str]
    ) -> tuple[Callable[..., object], Callable[..., object]]:
        async def call(*args: object, **kwargs: object) -> object:
            load = functools.partial(function, *args, **kwargs)
            return await get_or_load(self._sessions.on_loop(), key_of(*args, **kwargs), load, self._options)

        async def invalidate(*args: object, **kwargs: object) -> None:
            await self._sessions.on_loop().delete([key_of(*args, **kwargs)])

        return call, invalidate


def _spell(value: object) -> str:
    """Spell an argument so that only equal ones are spelt alike. Another object's repr may leave out what matters."""
    if isinstance(value, _SIMPLE):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({','.join(map(_spell, value))})"
    if isinstance(value, set | frozenset):
        return f"set({','.join(sorted(map(_spell, value)))})"
    if isinstance(value, dict):
        return f"dict({','.join(sorted(f'{_spell(name)}:{_spell(item)}' for name, item in value.items()))})"
    raise TypeError(f"memoize can't make a key of a {type(value).__name__}; give it key=, a function of the arguments")
