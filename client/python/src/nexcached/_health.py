import threading
from collections.abc import Callable
from dataclasses import dataclass

from ._runtime import Event, Runtime, Work

# A silent cache is probed at each interval, in seconds, until so many probes in a row have had no caller to serve.
_PROBE_INTERVAL = 0.15
_MAX_IDLE_PROBES = 32


@dataclass
class _Check:
    """One GET /healthz, which all waiting requests share."""

    done: Event
    silent: bool = False


class Health:
    """Knows whether the cache is silent, as when it is frozen.

    Only silence is worth remembering, since any other failure comes at once.
    """

    def __init__(self, runtime: Runtime, is_silent: Callable[[], Work[bool]], check_interval: float) -> None:
        self._runtime = runtime
        self._is_silent = is_silent
        self._check_interval = check_interval
        self._lock = threading.Lock()
        self._latest: _Check | None = None
        self._silence: Event | None = None  # it is set when the silence ends
        self._idle_probes = 0

    async def check_silent(self) -> bool:
        """Return the result of the check that is under way or has just passed, or else of a new one."""
        with self._lock:
            check = self._latest
            if not check:
                check = self._latest = _Check(self._runtime.event())
                self._runtime.start(self._check(check))
        await check.done.wait(None)
        return check.silent

    async def _check(self, check: _Check) -> None:
        try:
            check.silent = await self._is_silent()
        finally:
            check.done.set()
        if not check.silent:
            await self._runtime.event().wait(self._check_interval)
        with self._lock:
            self._latest = None

    def note_silence(self) -> None:
        with self._lock:
            if not self._silence:
                self._silence, self._idle_probes = self._runtime.event(), 0
                self._runtime.start(self._keep_probing(self._silence))

    def skip(self) -> bool:
        """Return whether the cache is silent, and if so keep the probes going."""
        self._idle_probes = 0
        return self._silence is not None

    async def _keep_probing(self, silence: Event) -> None:
        """The probes overlap, since one whose packets were dropped tells nothing for a whole timeout."""
        ended = False
        while not ended and self._idle_probes < _MAX_IDLE_PROBES:
            self._idle_probes += 1
            self._runtime.start(self._probe(silence))
            ended = await silence.wait(_PROBE_INTERVAL)
        self._silence = None

    async def _probe(self, silence: Event) -> None:
        if not await self._is_silent():
            silence.set()
