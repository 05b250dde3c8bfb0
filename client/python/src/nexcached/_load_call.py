"""The steps of get_or_load and get_or_load_many."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Generic, TypeAlias, cast

from ._batch import key_list
from ._errors import UnavailableError
from ._flights import Outcome
from ._leases import Leases
from ._lookup import Lookup
from ._options import Options
from ._runtime import T, Work
from ._session import NO_CACHE, Session, logger
from ._write import Entry

LoadMissing: TypeAlias = Callable[[list[str]], Awaitable[Mapping[str, T]]]
_LookUp: TypeAlias = Callable[[Lookup, list[str]], Work[None]]


async def get_or_load(
    session: Session, key: str, load: Callable[[], Awaitable[T]], options: Options, *, consistent: bool = False
) -> T:
    async def load_one(_: list[str]) -> dict[str, T]:
        return {key: await load()}

    call = _LoadCall(session, load_one, options, NO_CACHE if consistent else "")
    while key not in call.values:  # a flight of get_or_load_many may leave a key out
        await call.share(key)
    return call.values[key]


async def get_or_load_many(
    session: Session, keys: Iterable[str], load_missing: LoadMissing[T], options: Options
) -> dict[str, T]:
    wanted = list(dict.fromkeys(key_list(keys)))
    call = _LoadCall(session, load_missing, options, "")
    call.pending = wanted
    await call.load_pending(may_wait=True)
    while call.pending:
        # No lease is held during this wait, so callers can't wait for each other in a circle.
        least = min(call.pending)
        call.pending.remove(least)
        outcome = await call.share(least)
        # After a load that stored nothing, waiting for the next key could be a queue.
        await call.load_pending(may_wait=outcome.cached)
    return {key: call.values[key] for key in wanted if key in call.values}


class _LoadCall(Generic[T]):
    """One call of get_or_load or get_or_load_many, or one refresh."""

    def __init__(self, session: Session, load: LoadMissing[T], options: Options, read_headers: str) -> None:
        self.values: dict[str, T] = {}  # the result so far
        self.pending: list[str] = []  # the keys that are still to be read
        self._session = session
        self._load = load
        self._options = options
        self._read_headers = read_headers

    async def share(self, key: str) -> Outcome:
        """Get one key by joining its flight, or by leading one."""
        flights = self._session.flights
        if flights.is_loading(key):
            return await self._lead(key, lambda _: None, ask=False)
        arrived, ask = flights.now(), True
        while True:
            flight, done = flights.join(key)
            if not done:
                return await self._lead(key, partial(flights.finish, key, flight), ask=ask)
            if not await done.wait(2 * self._options.lease):
                flights.forget(key, flight)
                ask = False
            elif flight.outcome.error:
                raise flight.outcome.error
            elif flight.outcome.as_of > arrived:
                if flight.outcome.body is not None:
                    self.values[key] = self._decode(flight.outcome.body)
                return flight.outcome

    async def _lead(self, key: str, finish: Callable[[Outcome], None], *, ask: bool) -> Outcome:
        """Get one key, from the cache if `ask` is set and else by a load, and pass the outcome to `finish`."""
        held, outcome = Leases(self._session, self._options.lease), Outcome()
        try:
            outcome = await self._read_or_load(key, held, ask=ask)
            return outcome
        except Exception as error:  # a caller's cancellation is none, and is no failure of the others
            outcome.error = error
            raise
        finally:
            await held.release(partial(finish, outcome))

    async def _read_or_load(self, key: str, held: Leases, *, ask: bool) -> Outcome:
        if ask:
            lookup = await self._read([key], held, Lookup.one)
            if key in lookup.bodies:
                return Outcome(lookup.bodies[key], cached=True, as_of=lookup.as_of)
        # Whoever failed to load this key may have had the other pending ones too. One load serves them all.
        others, self.pending = self.pending, []
        await self._read(others, held, Lookup.many)
        missing = [other for other in others if other not in self.values]
        return (await self._load_and_store([key, *missing], held))[key]

    async def load_pending(self, *, may_wait: bool) -> None:
        """Read the pending keys, and load the misses. If `may_wait` is set, those that others hold stay pending."""
        held = Leases(self._session, self._options.lease)
        try:
            keys = self.pending
            lookup = await self._read(keys, held, Lookup.many)
            self.pending = lookup.pending if may_wait else []
            settled = self.values.keys() | self.pending
            missing = [key for key in keys if key not in settled]
            if missing:
                await self._load_and_store(missing, held)
        finally:
            await held.release()

    async def _read(self, keys: list[str], held: Leases, look_up: _LookUp) -> Lookup:
        """Add the cached values to the result, and start to refresh the stale ones.

        An entry that does not decode is deleted and read again, for its lease. During an outage every key is a miss.
        """
        lookup = Lookup(self._session, held, self._read_headers)
        if not keys:
            return lookup
        try:
            await held.acquire(look_up(lookup, keys))
            unusable = self._accept(lookup, held)
            if unusable:
                await self._session.delete(unusable)
                await held.acquire(look_up(lookup, unusable))
                self._accept(lookup, held)
            self._session.outage_reported = False
        except UnavailableError as error:
            self._session.report(error)
        return lookup

    def _accept(self, lookup: Lookup, held: Leases) -> list[str]:
        """Decode what is new in a lookup. Take out the entries that don't decode, and return their keys."""
        stale, unusable = [], []
        for key in [key for key in lookup.bodies if key not in self.values]:
            try:
                self.values[key] = self._decode(lookup.bodies[key])
            except Exception:
                unusable.append(key)
                del lookup.bodies[key]
                continue
            if key in held:
                stale.append(key)
        if stale:
            refresh = _LoadCall(self._session, self._load, self._options, self._read_headers)
            self._session.runtime.start(refresh._refresh(stale, held.split(stale)), awaited=True)
        return unusable

    async def _refresh(self, keys: list[str], held: Leases) -> None:
        try:
            await self._load_and_store(keys, held)
        except Exception:
            logger.exception("a refresh failed")
        finally:
            await held.release()

    async def _load_and_store(self, keys: list[str], held: Leases) -> dict[str, Outcome]:
        """Add the loaded values to the result, and store those that it has a lease for."""
        flights = self._session.flights
        load_start = flights.now()
        with held.kept(), flights.loading(keys):
            loaded = await self._load(keys.copy())
        if not isinstance(loaded, Mapping):
            raise TypeError("load_missing must return a dict of values by their keys")

        outcomes = {key: Outcome(as_of=load_start) for key in keys}
        entries = [Entry(self._session.codec, key, loaded[key], self._options) for key in keys if key in loaded]
        for entry in entries:
            self.values[entry.key] = self._decode(entry.body)  # so that a miss returns just what a hit will
            outcomes[entry.key].body = entry.body
        if callable(self._options.ttl):
            entries = [entry for entry in entries if entry.ttl is None or entry.ttl > 0]

        write_start = flights.now()
        for key in await held.store(entries):
            outcomes[key] = Outcome(outcomes[key].body, cached=True, as_of=write_start)
        return outcomes

    def _decode(self, body: bytes) -> T:
        return cast(T, self._session.codec.decode(body))
