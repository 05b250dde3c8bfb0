import json
import time
from typing import cast

from ._batch import ACCEPT_VALUES, batch_body, batches, records
from ._http import SLOW_CALL_WAIT, Request
from ._leases import Leases
from ._names import key_target, stored_keys
from ._options import duration_param, duration_text
from ._session import Session


class Lookup:
    """The answers to reads with a lease. A key has a value, a lease, both if the value is stale, or neither."""

    def __init__(self, session: Session, leases: Leases, headers: str) -> None:
        self.bodies: dict[str, bytes] = {}
        self.pending: list[str] = []  # the misses whose lease another caller holds
        self.as_of = -1  # when `one` started, by the clock of Flights
        self._session = session
        self._leases = leases
        self._headers = headers

    async def one(self, keys: list[str]) -> None:
        """Read one key, and wait while another caller holds its lease."""
        (key,) = keys
        length = self._leases.length
        request = Request("GET", key_target("/keys/", key, duration_param("lease", length)), self._headers, wait=length)
        self.as_of = self._session.flights.now()
        start = time.monotonic()
        reply = await self._session.transport.send_unless_silent(request)
        in_vain = reply.status == 404 and b"lease" not in reply.headers
        if in_vain and time.monotonic() - start >= length and not self._leases.abandoned:
            # When a holder dies, the other waits run out just after its successor has started. Wait for that one too.
            reply = await self._session.transport.send_unless_silent(request)
        if reply.status == 200:
            self.bodies[key] = reply.body
        self._leases.take(key, reply.headers.get(b"lease", b"").decode())

    async def many(self, keys: list[str]) -> None:
        """Read keys, and never wait for another caller."""
        target = f"/batch/get?lease={duration_text(self._leases.length)}"
        for batch in batches(keys):
            request = Request("POST", target, ACCEPT_VALUES + self._headers, batch_body(batch), SLOW_CALL_WAIT)
            reply = await self._session.transport.send_unless_silent(request)
            values = records(reply.body, len(batch) + 1)
            last = json.loads(cast(bytes, values.pop()))  # it names the leases, by their stored keys
            tokens, pending = last.get("leases") or {}, set(last.get("pending") or ())
            for key, stored, value in zip(batch, stored_keys(batch), values, strict=True):
                if isinstance(value, bytes):
                    self.bodies[key] = value
                if stored in pending:
                    self.pending.append(key)
                self._leases.take(key, tokens.get(stored))
