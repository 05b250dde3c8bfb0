import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ._errors import CacheError, UnavailableError
from ._http import Request
from ._names import key_target, stored_key
from ._options import duration_param
from ._runtime import Event, Work
from ._session import Session
from ._write import SUPERSEDED, Entry, put_all

# How many seconds a lease lasts in all, however often it is extended.
_MAX_LEASE = 300
# Leaves time for a second try.
_EXTENSIONS_PER_LEASE = 3


class Leases:
    """The leases that one load holds. Each is used or given up, whatever becomes of the caller."""

    def __init__(self, session: Session, length: float) -> None:
        self.length = length
        self._session = session
        self._tokens: dict[str, str] = {}
        self._granted = self._extended = 0.0
        self._reading = False
        self._keeping = False
        self._after_read: Callable[[], None] | None = None  # it is set if the caller has left during a read

    def __contains__(self, key: str) -> bool:
        return key in self._tokens

    @property
    def abandoned(self) -> bool:
        return self._after_read is not None

    async def acquire(self, read: Work[None]) -> None:
        """Run a read that may bring leases. If the caller is cancelled it goes on, and they are then given up."""
        self._reading = True
        await self._session.runtime.shield(self._read(read))

    async def _read(self, read: Work[None]) -> None:
        try:
            await read
        except CacheError:
            if not self.abandoned:
                raise
        finally:
            self._reading = False
            if self._after_read:
                await self._give_up(self._after_read)

    def take(self, key: str, token: str | None) -> None:
        if not token:
            return
        if not self._tokens:
            self._granted = self._extended = time.monotonic()
        self._tokens[key] = token

    def split(self, keys: list[str]) -> "Leases":
        """Move the leases of some keys to a holder of their own."""
        other = Leases(self._session, self.length)
        for key in keys:
            other.take(key, self._tokens.pop(key))
        return other

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Extend the leases meanwhile."""
        stop = self._session.runtime.event()
        self._keeping = True
        if self._tokens:
            self._session.runtime.start(self._keep(stop))
        try:
            yield
        finally:
            self._keeping = False
            stop.set()

    async def _keep(self, stop: Event) -> None:
        while self._tokens and not await stop.wait(self.length / _EXTENSIONS_PER_LEASE):
            start = time.monotonic()
            with suppress(CacheError):  # the next round tries again, and the write reports an outage
                for key, token in self._least_last():
                    if self._keeping:
                        await self._extend(key, token)
                if self._keeping:  # a round that the load's end cut short proves nothing
                    self._extended = start

    async def _extend(self, key: str, token: str) -> None:
        try:
            await self._send("GET", key, token, duration_param("lease", self.length))
        except CacheError as error:
            if error.status != 412:
                raise
            if self._keeping:
                self._lose(key)

    def _lose(self, key: str) -> None:
        """Forget a lease that turns out to have ended. Losing it to a write is no cause for a warning."""
        self._tokens.pop(key, None)
        now = time.monotonic()
        if now - self._extended > self.length or now - self._granted > _MAX_LEASE:
            self._granted = self._extended = now  # once is enough for all the keys
            self._session.report(CacheError("a value was not stored, as its load outlasted the lease"))

    async def store(self, entries: list[Entry]) -> list[str]:
        """Write those entries that have a lease, and return the keys that were stored.

        Raise only for a mistake of the caller's, such as a bad lifetime.
        """
        for entry in entries:
            entry.lease = self._tokens.get(entry.key)
        leased = [entry for entry in entries if entry.lease]
        try:
            left_out = await put_all(self._session.transport, leased)
        except UnavailableError as error:
            self._session.report(error)
            return []
        stored = []
        for entry in leased:
            reason = left_out.get(stored_key(entry.key))
            if not reason:
                stored.append(entry.key)
                self._tokens.pop(entry.key, None)
            elif reason is SUPERSEDED:
                self._lose(entry.key)
            else:
                self._session.report(reason)
        return stored

    async def release(self, done: Callable[[], None] = lambda: None) -> None:
        """Give up the leases that are left, and then call `done`. This does not wait for an abandoned read."""
        if self._reading:
            self._after_read = done
        elif self._tokens:
            await self._session.runtime.shield(self._give_up(done))
        else:
            done()

    async def _give_up(self, done: Callable[[], None]) -> None:
        try:
            with suppress(CacheError):  # they run out anyway
                for key, token in self._least_last():
                    await self._send("DELETE", key, token, "")
        finally:
            done()

    def _least_last(self) -> list[tuple[str, str]]:
        """A caller who wants several keys waits for the least, and so finds the others free when that one is."""
        return sorted(self._tokens.copy().items(), reverse=True)

    async def _send(self, method: str, key: str, token: str, params: str) -> None:
        request = Request(method, key_target("/keys/", key, params), f"Lease: {token}\r\n")
        await self._session.transport.send_unless_silent(request)
