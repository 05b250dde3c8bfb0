"""Stores entries, one or many."""

import json
from binascii import b2a_base64

from ._batch import MAX_BATCH, batches
from ._codecs import Codec
from ._errors import CacheError
from ._http import Request
from ._names import key_target, stored_key
from ._options import Options, duration_param, duration_text
from ._transport import Transport

# Why an entry whose lease has ended was left out.
SUPERSEDED = CacheError("the lease has ended")


class Entry:
    """A value on its way to the cache."""

    def __init__(self, codec: Codec, key: str, value: object, options: Options) -> None:
        self.key = key
        self.body = codec.encode(value)
        self.content_type = codec.content_type
        self.ttl = options.ttl_of(value)
        self.tags = options.stored_tags_of(value)
        self.stale_seconds = options.stale_seconds
        self.lease: str | None = None

    def put_request(self) -> Request:
        headers = f"Content-Type: {self.content_type}\r\n"
        if self.tags:
            headers += f"Cache-Tag: {','.join(self.tags)}\r\n"
        if self.stale_seconds:
            headers += f"Cache-Control: stale-while-revalidate={self.stale_seconds}\r\n"
        if self.lease:
            headers += f"Lease: {self.lease}\r\n"
        return Request("PUT", key_target("/keys/", self.key, duration_param("ttl", self.ttl)), headers, self.body)

    def batch_fields(self) -> dict[str, str | list[str]]:
        fields: dict[str, str | list[str]] = {
            "key": stored_key(self.key),
            "value_base64": b2a_base64(self.body, newline=False).decode(),
            "content_type": self.content_type,
        }
        if self.ttl is not None:
            fields["ttl"] = duration_text(self.ttl)
        if self.tags:
            fields["tags"] = self.tags
        if self.stale_seconds:
            fields["stale_while_revalidate"] = str(self.stale_seconds)
        if self.lease:
            fields["lease"] = self.lease
        return fields


async def put_all(transport: Transport, entries: list[Entry], batch_size: int = MAX_BATCH) -> dict[str, CacheError]:
    """Store entries, and return why some were left out, by their stored keys.

    That is SUPERSEDED, or the refusal of a value that is too large. A batch that is too long for the server, or for a
    proxy, is halved.
    """
    left_out: dict[str, CacheError] = {}
    for batch in batches(entries, batch_size):
        try:
            left_out |= dict.fromkeys(await put(transport, batch), SUPERSEDED)
        except CacheError as error:
            if error.status != 413:
                raise
            if len(batch) == 1:
                left_out[stored_key(batch[0].key)] = error
            else:
                left_out |= await put_all(transport, batch, (len(batch) + 1) // 2)
    return left_out


async def put(transport: Transport, batch: list[Entry]) -> list[str]:
    """Store entries in one request, and return the stored keys of those whose lease had ended.

    That is a PUT for a single entry, unless its key and tags are too long for one.
    """
    if len(batch) == 1:
        request = batch[0].put_request()
        if transport.head_fits(request):
            return [] if await put_if(transport, request) else [stored_key(batch[0].key)]
    body = json.dumps({"entries": [entry.batch_fields() for entry in batch]}).encode()
    reply = await transport.send(Request("POST", "/batch/put", body=body))
    return json.loads(reply.body).get("superseded") or []


async def put_if(transport: Transport, request: Request) -> bool:
    """Send a write, and return whether its condition or lease held."""
    try:
        await transport.send(request)
    except CacheError as error:
        if error.status != 412:
            raise
        return False
    return True
