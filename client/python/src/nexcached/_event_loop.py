"""The Runtime of the calls on one asyncio event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from ._http import CHECKS_PER_TIMEOUT, Endpoint, Reply
from ._runtime import MAX_IDLE_CONNECTIONS, Work

# A slow request's turn ends after this many seconds, so that waiters for a lease don't hold up hits, or the PUT that
# they wait for.
_MAX_TURN = 0.05


class EventLoop:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._loop = asyncio.get_running_loop()
        self._turns = asyncio.Semaphore(MAX_IDLE_CONNECTIONS)
        # The tasks that close waits for, those that it gives one timeout, and those that it cancels.
        self._awaited: set[asyncio.Task[None]] = set()
        self._shielded: set[asyncio.Task[None]] = set()
        self._others: set[asyncio.Task[None]] = set()

    async def connect(self) -> "_Connection":
        """The timeout is counted in intervals, so that a loop that was busy for long has used up only one of them."""
        endpoint = self._endpoint
        connection = _Connection(self._loop, endpoint.check_interval)
        if endpoint.path:
            connecting = self._loop.create_unix_connection(lambda: connection, endpoint.path)
        else:
            connecting = self._loop.create_connection(
                lambda: connection, endpoint.host, endpoint.port, ssl=endpoint.tls
            )
        task = self._loop.create_task(connecting)
        try:
            for _ in range(CHECKS_PER_TIMEOUT):
                await asyncio.wait([task], timeout=endpoint.check_interval)
                if task.done():
                    return task.result()[1]
            raise TimeoutError("no connection in time")
        except BaseException:
            task.cancel()
            connection.close()
            raise

    async def take_turn(self) -> Callable[[], None]:
        """Requests take turns, so that a burst shares the kept connections rather than open one each."""
        await self._turns.acquire()

        def end_turn() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._turns.release()

        timer = self._loop.call_later(_MAX_TURN, end_turn)
        return end_turn

    def event(self) -> "_Event":
        return _Event()

    def start(self, work: Work[None], *, awaited: bool = False) -> None:
        self._track(work, self._awaited if awaited else self._others)

    async def shield(self, work: Work[None]) -> None:
        await asyncio.shield(self._track(work, self._shielded))

    def _track(self, work: Work[None], tasks: set[asyncio.Task[None]]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        return task

    async def close(self) -> None:
        await asyncio.gather(*self._awaited, return_exceptions=True)
        if self._shielded:
            await asyncio.wait(self._shielded, timeout=self._endpoint.timeout)
        rest = self._shielded | self._others
        for task in rest:
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)


class _Event:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, timeout: float | None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        return self._event.is_set()


class _Connection(asyncio.Protocol):
    def __init__(self, loop: asyncio.AbstractEventLoop, check_interval: float) -> None:
        self._loop = loop
        self._check_interval = check_interval
        self._transport: asyncio.Transport | None = None
        self._reply: Reply | None = None
        self._error: OSError | None = None
        self._received = False  # since the last call of receive
        self._waiter: asyncio.Future[None] | None = None

    def send(self, data: bytes, reply: Reply) -> None:
        self._reply = reply
        if self._transport:
            self._transport.write(data)

    async def receive(self) -> bool:
        if not self._error:
            self._waiter = self._loop.create_future()
            timer = self._loop.call_later(self._check_interval, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        received, self._received = self._received, False
        if self._error and not received:
            raise self._error
        return received

    def sent_all(self) -> bool:
        return self._transport is not None and self._transport.get_write_buffer_size() == 0

    def is_closed(self) -> bool:
        return self._transport is None

    def close(self) -> None:
        if self._transport:
            self._transport.abort()
        self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            if not self._reply or self._reply.complete:
                raise OSError("nothing was asked")
            self._reply.feed(data)
            self._received = True
        except OSError as error:
            self._error = error
            self.close()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self._error = self._error or ConnectionError("the connection was closed")
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
