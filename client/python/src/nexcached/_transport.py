import time
from collections import deque
from contextlib import suppress

from ._errors import UnavailableError
from ._health import Health
from ._http import CHECKS_PER_TIMEOUT, Endpoint, Reply, Request
from ._runtime import MAX_IDLE_CONNECTIONS, Connection, Runtime

# In seconds. It is less than the time after which load balancers drop an idle connection, often without a word.
_MAX_IDLE_TIME = 30.0
# The server takes 16 KiB of request line and headers. This leaves room for their fixed text, and for what a proxy adds.
_MAX_HEAD = 15 * 1024
_HEALTH_REQUEST = Request("GET", "/healthz")


class Transport:
    """Exchanges requests for replies, over connections that it keeps."""

    def __init__(self, endpoint: Endpoint, runtime: Runtime) -> None:
        self._endpoint = endpoint
        self._runtime = runtime
        self._health = Health(runtime, self._is_silent, endpoint.check_interval)
        self._idle: deque[tuple[Connection, float]] = deque()  # with the time of its last use; the latest is last

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def head_fits(self, request: Request) -> bool:
        """Return whether the server takes a request's line and headers."""
        return len(request.target) + len((self._endpoint.headers + request.headers).encode()) <= _MAX_HEAD

    async def send(self, request: Request) -> Reply:
        """Return a successful reply or a miss. Any other is an error."""
        end_turn = await self._runtime.take_turn()
        try:
            return (await self._round_trip(request)).checked()
        except OSError as error:
            if isinstance(error, TimeoutError):
                self.close_idle()  # whatever dropped this connection has dropped the others too
                self._health.note_silence()
            raise UnavailableError(f"the cache is unavailable: {error!r}") from error
        finally:
            end_turn()

    async def send_unless_silent(self, request: Request) -> Reply:
        """`send` for a request that is not worth waiting out a timeout."""
        if self._health.skip():
            raise UnavailableError("the cache is unavailable: it does not answer")
        return await self.send(request)

    async def _is_silent(self) -> bool:
        try:
            await self._round_trip(_HEALTH_REQUEST)
        except OSError as error:
            return isinstance(error, TimeoutError)
        return False

    async def _round_trip(self, request: Request) -> Reply:
        kept = self._take(request)
        if kept:
            reply = Reply(request)
            try:
                return await self._exchange(kept, request, reply)
            except OSError as error:
                # The server may close an idle connection just as a request sets out on it.
                if isinstance(error, TimeoutError) or reply.started or request.once:
                    raise
                self.close_idle()  # the others have been idle for longer
        return await self._exchange(await self._runtime.connect(), request, Reply(request))

    def _take(self, request: Request) -> Connection | None:
        try:
            connection, last_used = self._idle.pop()
        except IndexError:
            return None
        if time.monotonic() - last_used > _MAX_IDLE_TIME or (request.once and connection.is_closed()):
            connection.close()
            self.close_idle()
            return None
        return connection

    async def _exchange(self, connection: Connection, request: Request, reply: Reply) -> Reply:
        """A cache that holds a request for a lease or a loader is as silent as a frozen one.

        So such a wait goes on only while the cache answers health checks. It is counted in intervals and not by a
        clock, so that time in which this process was too busy to look for a reply is not held against the cache.
        """
        reusable = False
        try:
            connection.send(self._endpoint.encode(request), reply)
            silent_intervals = 0
            while not reply.complete:
                if await connection.receive():
                    silent_intervals = 0
                    continue
                silent_intervals += 1
                if silent_intervals >= CHECKS_PER_TIMEOUT + request.wait / self._endpoint.check_interval:
                    raise TimeoutError("no reply in time")
                if request.wait and await self._health.check_silent() and not reply.complete:
                    raise TimeoutError("no reply to a health check")
            reusable = reply.keep_alive and connection.sent_all()
            return reply
        finally:
            if reusable and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()
