"""What the calls of one client share, in one process or on one event loop, and the calls that take no lease."""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from ._batch import ACCEPT_VALUES, batch_body, batches, key_list, records
from ._codecs import Codec
from ._errors import CacheError, UnavailableError, status_error
from ._flights import Flights
from ._http import SLOW_CALL_WAIT, Endpoint, Request
from ._names import checked_prefix, key_target, stored_tag
from ._options import Duration, Options, duration_param
from ._runtime import Runtime
from ._transport import Transport
from ._write import Entry, put, put_all, put_if

logger = logging.getLogger("nexcached")

NO_CACHE = "Cache-Control: no-cache\r\n"


class Session:
    """Client documents the calls."""

    def __init__(self, endpoint: Endpoint, codec: Codec, runtime: Runtime) -> None:
        self.codec = codec
        self.runtime = runtime
        self.transport = Transport(endpoint, runtime)
        self.flights = Flights(runtime, endpoint.url)
        self.outage_reported = False

    async def close(self) -> None:
        await self.runtime.close()
        self.transport.close_idle()

    def report(self, error: CacheError) -> None:
        """Log an error that get_or_load works around. An outage is logged once, not on each call."""
        if isinstance(error, UnavailableError):
            if self.outage_reported:
                return
            self.outage_reported = True
        logger.warning("%s", error)

    async def get(self, key: str, default: object, touch: Duration | None, *, consistent: bool, load: bool) -> Any:
        target = key_target("/keys/", key, duration_param("touch", touch) + ("" if load else "&load=never"))
        request = Request("GET", target, NO_CACHE if consistent else "", wait=SLOW_CALL_WAIT if load else 0)
        reply = await self.transport.send(request)
        return default if reply.status == 404 else self.codec.decode(reply.body)

    async def get_many(self, keys: Iterable[str], *, consistent: bool, load: bool) -> dict[str, Any]:
        target = "/batch/get" if load else "/batch/get?load=never"
        headers = ACCEPT_VALUES + NO_CACHE if consistent else ACCEPT_VALUES
        values, decode = {}, self.codec.decode
        for batch in batches(key_list(keys)):
            reply = await self.transport.send(Request("POST", target, headers, batch_body(batch), SLOW_CALL_WAIT))
            for key, record in zip(batch, records(reply.body, len(batch)), strict=True):
                if isinstance(record, bytes):
                    values[key] = decode(record)
                elif record != 404:
                    raise status_error(record, "the load of a key failed")
        return values

    async def has(self, key: str, touch: Duration | None = None) -> bool:
        """Return whether a key is present, by a consistent read with no body that calls no loader."""
        target = key_target("/keys/", key, duration_param("touch", touch) + "&load=never")
        return (await self.transport.send(Request("HEAD", target, NO_CACHE))).status != 404

    async def set(self, key: str, value: object, options: Options) -> None:
        await put(self.transport, [Entry(self.codec, key, value, options)])

    async def set_many(self, values: Mapping[str, object], options: Options) -> None:
        entries = [Entry(self.codec, key, value, options) for key, value in values.items()]
        for refusal in (await put_all(self.transport, entries)).values():
            raise refusal

    async def add(self, key: str, value: object, options: Options) -> bool:
        request = Entry(self.codec, key, value, options).put_request()
        request.headers += "If-None-Match: *\r\n"
        request.once = True
        return await put_if(self.transport, request)

    async def delete(self, keys: Iterable[str]) -> int:
        deleted = 0
        for batch in batches(key_list(keys)):
            reply = await self.transport.send(Request("POST", "/batch/delete", body=batch_body(batch)))
            deleted += json.loads(reply.body)["deleted"]
        return deleted

    async def purge(self, tag: str | None, prefix: str | None) -> int:
        params = []
        if tag is not None:
            params.append("tag=" + quote(stored_tag(tag), safe=""))
        if prefix is not None:
            params.append("prefix=" + quote(checked_prefix(prefix), safe=""))
        if not params:
            raise TypeError("purge needs a tag, a prefix or both")
        reply = await self.transport.send(Request("DELETE", "/keys?" + "&".join(params), wait=SLOW_CALL_WAIT))
        return int(json.loads(reply.body)["deleted"])

    async def incr(self, key: str, by: int, ttl: Duration | None, *, create: bool = True) -> int:
        """Unless `create` is set, an absent key is a CacheError with the status 412."""
        target = key_target("/incr/", key, f"&by={by:d}{duration_param('ttl', ttl)}")
        reply = await self.transport.send(Request("POST", target, "" if create else "If-Match: *\r\n", b"", once=True))
        return int(reply.body)
