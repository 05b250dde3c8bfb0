"""What threads and asyncio each provide, so that all else is written once, as coroutines.

With threads these methods block and never suspend, so one step runs such a coroutine to its end. See run_blocking.
"""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeAlias, TypeVar, cast

from ._http import Reply

T = TypeVar("T")
Work: TypeAlias = Coroutine[Any, Any, T]

MAX_IDLE_CONNECTIONS = 64


class Event(Protocol):
    def set(self) -> None: ...

    async def wait(self, timeout: float | None) -> bool:
        """Return whether it has been set."""


class Connection(Protocol):
    """Carries one request at a time."""

    def send(self, data: bytes, reply: Reply) -> None:
        """Start an exchange, whose bytes are fed to the reply."""

    async def receive(self) -> bool:
        """Wait one check interval for more of the reply, and return whether any came. Raise OSError if none can."""

    def sent_all(self) -> bool:
        """The server refuses a body that is too long without reading it, and the rest must not pass for a request."""

    def is_closed(self) -> bool:
        """Return whether the server has closed it while it was idle."""

    def close(self) -> None: ...


class Runtime(Protocol):
    async def connect(self) -> Connection: ...

    async def take_turn(self) -> Callable[[], None]:
        """Wait until a request may be sent, and return the function that ends its turn."""

    def event(self) -> Event: ...

    def start(self, work: Work[None], *, awaited: bool = False) -> None:
        """Run work in the background. `close` waits for it if it is `awaited`."""

    async def shield(self, work: Work[None]) -> None:
        """Run work to its end, even if the caller is cancelled."""

    async def close(self) -> None: ...


def run_blocking(work: Work[T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("a blocking call was suspended")
