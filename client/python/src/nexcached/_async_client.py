from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self, Unpack

from ._client import BaseClient
from ._load_call import LoadMissing, get_or_load, get_or_load_many
from ._options import Duration, EntryOptions, LoadOptions, Options
from ._runtime import T


class AsyncClient(BaseClient):
    """Client for asyncio, with the same arguments and promises. It serves any number of event loops."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Wait for this event loop's background refreshes, and close its connections."""
        await self._sessions.close_on_loop()
        self._sessions.blocking().transport.close_idle()  # those of memoized plain functions

    async def get(
        self,
        key: str,
        default: object = None,
        *,
        touch: Duration | None = None,
        consistent: bool = False,
        load: bool = True,
    ) -> Any:
        """See Client.get."""
        return await self._sessions.on_loop().get(key, default, touch, consistent=consistent, load=load)

    async def get_many(self, keys: Iterable[str], *, consistent: bool = False, load: bool = True) -> dict[str, Any]:
        """See Client.get_many."""
        return await self._sessions.on_loop().get_many(keys, consistent=consistent, load=load)

    async def set(self, key: str, value: object, **options: Unpack[EntryOptions]) -> None:
        """See Client.set."""
        await self._sessions.on_loop().set(key, value, Options(**options))

    async def set_many(self, values: Mapping[str, object], **options: Unpack[EntryOptions]) -> None:
        """See Client.set_many."""
        await self._sessions.on_loop().set_many(values, Options(**options))

    async def add(self, key: str, value: object, **options: Unpack[EntryOptions]) -> bool:
        """See Client.add."""
        return await self._sessions.on_loop().add(key, value, Options(**options))

    async def delete(self, *keys: str) -> int:
        """See Client.delete."""
        return await self._sessions.on_loop().delete(keys)

    async def purge(self, *, tag: str | None = None, prefix: str | None = None) -> int:
        """See Client.purge."""
        return await self._sessions.on_loop().purge(tag, prefix)

    async def incr(self, key: str, by: int = 1, *, ttl: Duration | None = None) -> int:
        """See Client.incr."""
        return await self._sessions.on_loop().incr(key, by, ttl)

    async def get_or_load(self, key: str, load: Callable[[], Awaitable[T]], **options: Unpack[LoadOptions]) -> T:
        """See Client.get_or_load. A refresh runs as a task. A cancelled caller leaves its lease to the next one."""
        return await get_or_load(self._sessions.on_loop(), key, load, Options(**options))

    async def get_or_load_many(
        self, keys: Iterable[str], load_missing: LoadMissing[T], **options: Unpack[LoadOptions]
    ) -> dict[str, T]:
        """See Client.get_or_load_many."""
        return await get_or_load_many(self._sessions.on_loop(), keys, load_missing, Options(**options))
