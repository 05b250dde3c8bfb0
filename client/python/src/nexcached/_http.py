"""Requests and replies as bytes. Nothing here does I/O."""

import json
import re
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit

import httptools

from ._errors import status_error

DEFAULT_URL = "http://127.0.0.1:7070"
# How often within one timeout a cache that holds requests is checked.
CHECKS_PER_TIMEOUT = 4
# How many seconds a healthy cache may take over a purge, or a read that calls its loader.
SLOW_CALL_WAIT = 15.0


@dataclass(slots=True)
class Request:
    method: str
    target: str  # a path and a query, both escaped
    headers: str = ""  # each line ends in CRLF
    body: bytes | None = None
    wait: float = 0  # how long a healthy cache may hold it
    once: bool = False  # it must not be sent twice


class Reply:
    """A reply, filled in by httptools as its bytes are fed."""

    def __init__(self, request: Request) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = b""
        self.started = self.complete = self.keep_alive = False
        self._has_body = request.method != "HEAD"
        self._chunks: list[bytes] = []
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self.started = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise OSError(f"the reply is not HTTP: {error}") from error
        if self.complete:
            del self._parser  # it refers back to the reply, and the cycle would hold the body until a collection

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.keep_alive = self._parser.should_keep_alive()
        self.complete = not self._has_body

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body)

    def on_message_complete(self) -> None:
        self.body = b"".join(self._chunks)
        self.complete = True

    def checked(self) -> "Reply":
        """Return a success or a miss, and raise any other. Only the cache's own 404 for a key has a Cache-Status."""
        if self.status < 300 or (self.status == 404 and b"cache-status" in self.headers):
            return self
        if self.headers.get(b"content-type") != b"application/problem+json":
            raise status_error(self.status, "the reply is not from nexcached")
        raise status_error(self.status, json.loads(self.body or "{}").get("detail", "the request failed"))


class Endpoint:
    """Where the cache is, and how to address it."""

    def __init__(
        self, url: str, *, token: str | None = None, tls: ssl.SSLContext | None = None, timeout: float = 1.0
    ) -> None:
        if token and not token.isprintable():
            raise ValueError("the token holds a control character, such as a line break")
        if not timeout > 0:
            raise ValueError("the timeout must be above zero")
        self.url = url
        self.timeout = timeout
        self.check_interval = timeout / CHECKS_PER_TIMEOUT
        self.path = url.removeprefix("unix:") if url.startswith("unix:") else None
        if not self.path and not re.fullmatch(r"https?://[^/?#@\s]+/?", url):
            raise ValueError("the URL must be http://host:port, https://host:port or unix:/path")
        parts = urlsplit("http://localhost" if self.path else url)
        self.tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        self.host, self.port = parts.hostname or "", parts.port or (443 if self.tls else 80)
        self.headers = f"Host: {parts.netloc}\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")

    def encode(self, request: Request) -> bytes:
        head = f"{request.method} {request.target} HTTP/1.1\r\n{self.headers}{request.headers}"
        if request.body is None:
            return f"{head}\r\n".encode()
        return f"{head}Content-Length: {len(request.body)}\r\n\r\n".encode() + request.body
