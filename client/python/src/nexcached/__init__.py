"""A client for the nexcached server: Client for threads, and AsyncClient for asyncio."""

from ._async_client import AsyncClient
from ._client import Client
from ._codecs import BYTES, JSON, Codec
from ._errors import CacheError, UnavailableError
from ._memoize import Memoized
from ._names import stored_key
from ._options import EntryOptions, LoadOptions

__all__ = [
    "BYTES",
    "JSON",
    "AsyncClient",
    "CacheError",
    "Client",
    "Codec",
    "EntryOptions",
    "LoadOptions",
    "Memoized",
    "UnavailableError",
    "stored_key",
]
