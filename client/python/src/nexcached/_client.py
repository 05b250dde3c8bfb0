import ssl
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, Unpack

from ._codecs import JSON, Codec
from ._http import DEFAULT_URL, Endpoint
from ._load_call import get_or_load, get_or_load_many
from ._memoize import Memoizer
from ._options import Duration, EntryOptions, LoadOptions, Options
from ._runtime import T, run_blocking
from ._sessions import Sessions


class BaseClient:
    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: float = 1.0,
        codec: Codec = JSON,
    ) -> None:
        """`url` is http://host:port, https://host:port or unix:/path. It does not connect until it is used.

        `timeout` is how many seconds the cache may take to answer a write or a health check.
        """
        self._sessions = Sessions(Endpoint(url, token=token, tls=tls, timeout=timeout), codec)

    def memoize(self, *, key: Callable[..., object] | None = None, **options: Unpack[LoadOptions]) -> Memoizer:
        """Return a decorator that puts a plain or async function behind `get_or_load`.

        A call's key is "memoize/", the function's module and name, and its arguments. These may be numbers, strings,
        dates and the like, and collections of those. For any other, give `key`: a function of the same arguments that
        returns such a value. The decorated function's `invalidate` drops one call's entry.
        """
        return Memoizer(self._sessions, key, Options(**options))


class Client(BaseClient):
    """A client of one cache, safe to share among threads and across a fork.

    Any string is a key. A duration is a number of seconds or a timedelta.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for background refreshes, and close the connections."""
        run_blocking(self._sessions.blocking().close())

    def get(
        self,
        key: str,
        default: object = None,
        *,
        touch: Duration | None = None,
        consistent: bool = False,
        load: bool = True,
    ) -> Any:
        """Return a key's value, or the default. `touch` gives the entry a new lifetime.

        In a fleet, a `consistent` read asks Valkey, and so sees every write that any instance has acknowledged.
        Without `load`, a miss does not call the server's loader.
        """
        return run_blocking(self._sessions.blocking().get(key, default, touch, consistent=consistent, load=load))

    def get_many(self, keys: Iterable[str], *, consistent: bool = False, load: bool = True) -> dict[str, Any]:
        """Return the values of those keys that have one, in one request for each 1,000 keys."""
        return run_blocking(self._sessions.blocking().get_many(keys, consistent=consistent, load=load))

    def set(self, key: str, value: object, **options: Unpack[EntryOptions]) -> None:
        """Store a value."""
        run_blocking(self._sessions.blocking().set(key, value, Options(**options)))

    def set_many(self, values: Mapping[str, object], **options: Unpack[EntryOptions]) -> None:
        """Store values, in one request for each 1,000. After an error some of them may have been stored."""
        run_blocking(self._sessions.blocking().set_many(values, Options(**options)))

    def add(self, key: str, value: object, **options: Unpack[EntryOptions]) -> bool:
        """Store a value if the key is absent, and return whether it was."""
        return run_blocking(self._sessions.blocking().add(key, value, Options(**options)))

    def delete(self, *keys: str) -> int:
        """Remove keys, and return how many were present."""
        return run_blocking(self._sessions.blocking().delete(keys))

    def purge(self, *, tag: str | None = None, prefix: str | None = None) -> int:
        """Remove every entry that has the tag, or whose key starts with the prefix, and return how many there were.

        Given both, it removes only the entries that match both.
        """
        return run_blocking(self._sessions.blocking().purge(tag, prefix))

    def incr(self, key: str, by: int = 1, *, ttl: Duration | None = None) -> int:
        """Add to a counter, and return the sum. An absent key starts from zero, and only then does `ttl` apply."""
        return run_blocking(self._sessions.blocking().incr(key, by, ttl))

    def get_or_load(self, key: str, load: Callable[[], T], **options: Unpack[LoadOptions]) -> T:
        """Return a key's value. If there is none that decodes, one caller among all processes runs `load`.

        It stores the result, and the others wait for that. A write, delete or purge during `load` wins: the result is
        then returned but not stored. If `load` raises, so do the callers in this process.

        If the cache is unavailable, this runs `load` and stores nothing. Within `stale_while_revalidate` it returns
        the old value, and `load` runs on a new thread.
        """

        async def run_load() -> T:
            return load()

        return run_blocking(get_or_load(self._sessions.blocking(), key, run_load, Options(**options)))

    def get_or_load_many(
        self, keys: Iterable[str], load_missing: Callable[[list[str]], Mapping[str, T]], **options: Unpack[LoadOptions]
    ) -> dict[str, T]:
        """`get_or_load` for many keys, with one read, one call of `load_missing` and one write.

        Only then does it wait for the keys that other callers are loading; if they fail, `load_missing` is called
        again. A key that `load_missing` leaves out is not stored, and is not in the result.
        """

        async def run_load(missing: list[str]) -> Mapping[str, T]:
            return load_missing(missing)

        return run_blocking(get_or_load_many(self._sessions.blocking(), keys, run_load, Options(**options)))
