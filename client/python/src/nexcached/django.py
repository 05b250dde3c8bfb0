"""A Django cache backend: set BACKEND to "nexcached.django.NexcachedCache", and LOCATION to the cache's URL."""

import functools
import inspect
import math
import pickle
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from ._codecs import Codec
from ._errors import CacheError
from ._http import DEFAULT_URL, Endpoint
from ._load_call import get_or_load
from ._options import Options
from ._runtime import T, Work, run_blocking
from ._session import Session
from ._sessions import Sessions

P = ParamSpec("P")

# An int is stored as digits, so that the server can add to it. No pickle starts with a digit or a minus sign.
_PICKLE = Codec(
    "application/octet-stream",
    lambda value: b"%d" % value if type(value) is int else pickle.dumps(value, pickle.HIGHEST_PROTOCOL),
    lambda data: pickle.loads(data) if data.startswith(pickle.PROTO) else int(data),
)


@functools.cache
def _shared_sessions(url: str, **options: Any) -> Sessions:
    """Django makes a backend for each thread or request. They share their connections."""
    return Sessions(Endpoint(url, **options), _PICKLE)


def _plain_and_async(
    call: Callable[Concatenate["NexcachedCache", Session, P], Work[T]],
) -> tuple[Callable[Concatenate["NexcachedCache", P], T], Callable[Concatenate["NexcachedCache", P], Work[T]]]:
    """Make both of Django's methods from one. BaseCache would run the async one on a thread that all of them share."""

    def plain(self: "NexcachedCache", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(call(self, self._sessions.blocking(), *args, **kwargs))

    async def on_loop(self: "NexcachedCache", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await call(self, self._sessions.on_loop(), *args, **kwargs)

    return plain, on_loop


class NexcachedCache(BaseCache):  # type: ignore[misc]
    """Every read is consistent, as Django's sessions need, and calls no loader, to which its keys mean nothing."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        self._sessions = _shared_sessions(location or DEFAULT_URL, **params.get("OPTIONS", {}))
        self._tag = f"django:{self.key_prefix}"  # on every entry, for clear

    def _key(self, key: str, version: int | None) -> str:
        return str(self.make_and_validate_key(key, version))

    def _ttl(self, timeout: Any) -> float:
        seconds = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return math.inf if seconds is None else float(seconds)

    def _options(self, timeout: Any) -> Options:
        return Options(ttl=self._ttl(timeout), tags=[self._tag])

    async def _get(self, session: Session, key: str, default: object = None, version: int | None = None) -> Any:
        return await session.get(self._key(key, version), default, None, consistent=True, load=False)

    async def _get_many(self, session: Session, keys: Iterable[str], version: int | None = None) -> dict[str, Any]:
        caller_keys = {self._key(key, version): key for key in keys}
        values = await session.get_many(caller_keys, consistent=True, load=False)
        return {caller_keys[key]: value for key, value in values.items()}

    async def _has_key(self, session: Session, key: str, version: int | None = None) -> bool:
        return await session.has(self._key(key, version))

    async def _set(
        self, session: Session, key: str, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        await self._set_many(session, {key: value}, timeout, version)

    async def _set_many(
        self, session: Session, data: Mapping[str, object], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[str]:
        values = {self._key(key, version): value for key, value in data.items()}
        if self._ttl(timeout) <= 0:
            await session.delete(values)
        else:
            await session.set_many(values, self._options(timeout))
        return []

    async def _add(
        self, session: Session, key: str, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        if self._ttl(timeout) <= 0:
            return not await self._has_key(session, key, version)
        return await session.add(self._key(key, version), value, self._options(timeout))

    async def _touch(
        self, session: Session, key: str, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        if self._ttl(timeout) <= 0:
            return await self._delete(session, key, version)
        return await session.has(self._key(key, version), touch=self._ttl(timeout))

    async def _incr(self, session: Session, key: str, delta: int = 1, version: int | None = None) -> int:
        try:
            return await session.incr(self._key(key, version), delta, None, create=False)
        except CacheError as error:
            if error.status != 412:
                raise
            raise ValueError(f"Key '{key}' not found.") from None

    async def _delete(self, session: Session, key: str, version: int | None = None) -> bool:
        return await session.delete([self._key(key, version)]) > 0

    async def _delete_many(self, session: Session, keys: Iterable[str], version: int | None = None) -> None:
        await session.delete(self._key(key, version) for key in keys)

    async def _clear(self, session: Session) -> None:
        await session.purge(self._tag, None)

    get, aget = _plain_and_async(_get)
    get_many, aget_many = _plain_and_async(_get_many)
    has_key, ahas_key = _plain_and_async(_has_key)
    set, aset = _plain_and_async(_set)
    set_many, aset_many = _plain_and_async(_set_many)
    add, aadd = _plain_and_async(_add)
    touch, atouch = _plain_and_async(_touch)
    incr, aincr = _plain_and_async(_incr)
    delete, adelete = _plain_and_async(_delete)
    delete_many, adelete_many = _plain_and_async(_delete_many)
    clear, aclear = _plain_and_async(_clear)

    def get_or_set(self, key: str, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> Any:
        async def load() -> Any:
            return default()

        if not callable(default):
            return super().get_or_set(key, default, timeout, version)
        return run_blocking(self._get_or_load(self._sessions.blocking(), key, load, timeout, version))

    async def aget_or_set(
        self, key: str, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        """A callable may be async. A plain one runs as under sync_to_async, so that it can use the ORM."""

        async def load() -> Any:
            value = default() if inspect.iscoroutinefunction(default) else await sync_to_async(default)()
            return await value if inspect.isawaitable(value) else value

        if not callable(default):
            return await super().aget_or_set(key, default, timeout, version)
        return await self._get_or_load(self._sessions.on_loop(), key, load, timeout, version)

    async def _get_or_load(
        self, session: Session, key: str, load: Callable[[], Awaitable[Any]], timeout: Any, version: int | None
    ) -> Any:
        # As a function, a lifetime of zero or less means that the value is not stored.
        options = Options(ttl=lambda _: self._ttl(timeout), tags=[self._tag])
        return await get_or_load(session, self._key(key, version), load, options, consistent=True)
