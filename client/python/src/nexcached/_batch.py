"""The format of requests for many keys, and of their replies."""

import json
import struct
from collections.abc import Iterable, Iterator
from typing import TypeVar

from ._errors import UnavailableError
from ._names import stored_keys

T = TypeVar("T")

# The most keys that the server takes in one request.
MAX_BATCH = 1000
# Asks for a batch reply that has, for each key in order, a big-endian int32 and then that many bytes.
# A negative number is minus the status of a key that has no value.
ACCEPT_VALUES = "Accept: application/vnd.nexcached.values\r\n"
_SIZE = struct.Struct(">i")


def key_list(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str):
        raise TypeError("keys must be a list of strings, not one string")
    return list(keys)


def batches(items: list[T], size: int = MAX_BATCH) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def batch_body(keys: list[str]) -> bytes:
    return json.dumps({"keys": stored_keys(keys)}).encode()


def records(body: bytes, count: int) -> list[bytes | int]:
    """Split a reply to ACCEPT_VALUES into values and statuses."""
    found: list[bytes | int] = []
    offset, last_start, unpack = 0, len(body) - 4, _SIZE.unpack_from
    while offset <= last_start:
        (size,) = unpack(body, offset)
        offset += 4
        if size < 0:
            found.append(-size)
        else:
            found.append(body[offset : offset + size])
            offset += size
    if offset != len(body) or len(found) != count:
        raise UnavailableError("the reply is not a whole batch of values")
    return found
