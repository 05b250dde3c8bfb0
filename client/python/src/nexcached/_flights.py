"""A flight is one caller's read of a key, and its load if that misses. The other callers of the key wait for it."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ._runtime import Event, Runtime

# The loads that the current code runs inside: for each, the cache's URL and the keys.
_loading: ContextVar[tuple[tuple[str, set[str]], ...]] = ContextVar("nexcached_loading", default=())


@dataclass(slots=True)
class Outcome:
    """How a flight ended. The default outcome, of a caller that left, serves nobody."""

    body: bytes | None = None  # the value, if there is one
    cached: bool = False  # the cache has it
    # A time at which no purge had outdated the value. Say that a load reads a row, the row is changed and purged, and
    # then a caller joins. That caller must not get the old row. It arrived after as_of, and so asks again.
    as_of: int = -1
    error: Exception | None = None


class Flight:
    outcome: Outcome
    done: Event | None = None  # the first caller to join makes it


class Flights:
    def __init__(self, runtime: Runtime, url: str) -> None:
        self._runtime = runtime
        self._url = url
        self._clock = itertools.count()
        self._lock = threading.Lock()
        self._by_key: dict[str, Flight] = {}

    def now(self) -> int:
        """Return a time that is later than any that it has returned before."""
        return next(self._clock)

    def join(self, key: str) -> tuple[Flight, Event | None]:
        """Return a key's flight, and the event of its end. With no event, the caller leads it and must finish it."""
        with self._lock:
            flight = self._by_key.get(key)
            if flight:
                flight.done = flight.done or self._runtime.event()
            else:
                flight = self._by_key[key] = Flight()
            return flight, flight.done

    def forget(self, key: str, flight: Flight) -> None:
        """Keep later callers from joining a flight."""
        with self._lock:
            if self._by_key.get(key) is flight:
                del self._by_key[key]

    def finish(self, key: str, flight: Flight, outcome: Outcome) -> None:
        self.forget(key, flight)
        flight.outcome = outcome
        if flight.done:
            flight.done.set()

    @contextmanager
    def loading(self, keys: list[str]) -> Iterator[None]:
        """Mark a load, so that a call from inside it does not wait for it."""
        marked = set(keys)
        before = _loading.set((*_loading.get(), (self._url, marked)))
        try:
            yield
        finally:
            marked.clear()  # for the tasks that it has started
            _loading.reset(before)

    def is_loading(self, key: str) -> bool:
        return any(url == self._url and key in keys for url, keys in _loading.get())
