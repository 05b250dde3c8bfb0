import asyncio
import os
from collections.abc import AsyncGenerator

from ._codecs import Codec
from ._event_loop import EventLoop
from ._http import Endpoint
from ._runtime import run_blocking
from ._session import Session
from ._threads import Threads


class Sessions:
    """A client's sessions: one for the threads of this process, and one for each event loop."""

    def __init__(self, endpoint: Endpoint, codec: Codec) -> None:
        self._endpoint = endpoint
        self._codec = codec
        self._by_pid: dict[int, Session] = {}
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[Session, AsyncGenerator[None, None]]] = {}

    def blocking(self) -> Session:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, Session(self._endpoint, self._codec, Threads(self._endpoint)))
            # After a fork, parent and child would write to one connection and read each other's replies.
            for parent in self._by_pid.keys() - {pid}:
                inherited = self._by_pid.pop(parent, None)
                if inherited:
                    inherited.transport.close_idle()
        return self._by_pid[pid]

    def on_loop(self) -> Session:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for earlier in list(self._by_loop):
                if earlier.is_closed():  # by hand, with no shutdown of its generators
                    self._by_loop.pop(earlier, None)
            session = Session(self._endpoint, self._codec, EventLoop(self._endpoint))
            closer = self._close_with_loop(loop, session)
            run_blocking(closer.asend(None))
            self._by_loop[loop] = session, closer
        return self._by_loop[loop][0]

    async def close_on_loop(self) -> None:
        loop = asyncio.get_running_loop()
        if loop in self._by_loop:
            await self._by_loop[loop][1].aclose()

    async def _close_with_loop(self, loop: asyncio.AbstractEventLoop, session: Session) -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but asyncio.run closes the generators that were started on it."""
        try:
            yield
        finally:
            if self._by_loop.pop(loop, None):
                await session.close()
