"""The Runtime of blocking calls, from any number of threads."""

import contextvars
import selectors
import socket
import threading
import time
from collections.abc import Callable

from ._http import Endpoint, Reply
from ._runtime import Work, run_blocking


class Threads:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._awaited: set[threading.Thread] = set()

    async def connect(self) -> "_Connection":
        endpoint = self._endpoint
        if endpoint.path:
            sock = _connect_unix(endpoint.path, endpoint.timeout)
        else:
            sock = socket.create_connection((endpoint.host, endpoint.port), endpoint.timeout)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.tls:
            sock = endpoint.tls.wrap_socket(sock, server_hostname=endpoint.host)
        sock.settimeout(endpoint.check_interval)
        return _Connection(sock, endpoint.timeout)

    async def take_turn(self) -> Callable[[], None]:
        """Each thread uses a connection of its own, so there is nothing to wait for."""
        return lambda: None

    def event(self) -> "_Event":
        return _Event()

    def start(self, work: Work[None], *, awaited: bool = False) -> None:
        def run() -> None:
            try:
                run_blocking(work)
            finally:
                self._awaited.discard(thread)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=not awaited)
        if awaited:
            self._awaited.add(thread)
        thread.start()

    async def shield(self, work: Work[None]) -> None:
        await work

    async def close(self) -> None:
        for thread in self._awaited.copy():
            if thread.is_alive():
                thread.join()


class _Event:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, timeout: float | None) -> bool:
        return self._event.wait(timeout)


class _Connection:
    _reply: Reply

    def __init__(self, sock: socket.socket, timeout: float) -> None:
        self._socket = sock
        self._timeout = timeout
        self._sent_all = True

    def send(self, data: bytes, reply: Reply) -> None:
        self._reply = reply
        unsent = memoryview(data)
        deadline = time.monotonic() + self._timeout
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except TimeoutError:
                if time.monotonic() >= deadline:
                    raise
            except OSError:
                self._sent_all = False  # there may still be a reply
                return

    async def receive(self) -> bool:
        try:
            data = self._socket.recv(65536)
        except TimeoutError:
            return False
        if not data:
            raise ConnectionError("the connection was closed")
        self._reply.feed(data)
        return True

    def sent_all(self) -> bool:
        return self._sent_all

    def is_closed(self) -> bool:
        """An idle connection has nothing to read, unless the server has closed it."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return bool(selector.select(0))

    def close(self) -> None:
        self._socket.close()


def _connect_unix(path: str, timeout: float) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.settimeout(timeout)
        sock.connect(path)
    except OSError:
        sock.close()
        raise
    return sock
