"""Makes any string a key or a tag that the server takes."""

import hashlib
import re
from urllib.parse import quote

# The server's limits, in bytes, and how much of a hashed key stays readable.
_MAX_KEY, _MAX_TAG, _MAX_READABLE = 4096, 256, 512

# It comes before a hash. A name that holds it is hashed too, so that it can't pass for another name.
_HASH_MARK = "#sha256:"

# Printable ASCII with no "#" or ".", which one quick match can pass.
_COMMON_KEY = re.compile(rf'[ !"$-\-/-~]{{1,{_MAX_KEY}}}')
# Segments that need no escape in a URL.
_URL_SAFE_KEY = re.compile(r"[\w:-]+(?:/[\w:-]+)*", re.ASCII)
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_DOT_SEGMENT = re.compile(r"(?:^|/)\.\.?(?=/|$)")
_EMPTY_OR_DOT_SEGMENT = re.compile(r"^/|//|(?:^|/)\.\.?(?:/|$)")


def stored_key(key: str) -> str:
    """Return the key as the server knows it.

    That is the key itself, unless the server would refuse it: then it is the key's readable prefix, "#sha256:" and
    its hash. Every nexcached client gives the same result.
    """
    if _COMMON_KEY.fullmatch(key) or (_is_plain(key, _MAX_KEY) and not _DOT_SEGMENT.search(_path_of(key))):
        return key
    return _readable_prefix(key) + _hash(key)


def stored_keys(keys: list[str]) -> list[str]:
    """`stored_key` of each. One match passes a usual batch."""
    if all(keys) and _COMMON_KEY.fullmatch("".join(keys)):
        return keys
    return [stored_key(key) for key in keys]


def key_target(route: str, key: str, params: str) -> str:
    """Return the path and the query of a request for one key. Each of the params starts with "&".

    A proxy may merge slashes and resolve dots in a path, even escaped ones, so a key that has such goes in the query.
    """
    if _URL_SAFE_KEY.fullmatch(key) and len(key) <= _MAX_KEY:
        return route + key.replace("/", "%2F") + params.replace("&", "?", 1)
    stored = stored_key(key)
    if _EMPTY_OR_DOT_SEGMENT.search(stored):
        return f"{route}?key={quote(stored, safe='')}{params}"
    return route + quote(stored, safe="") + params.replace("&", "?", 1)


def stored_tag(tag: str) -> str:
    if _is_plain(tag, _MAX_TAG) and "," not in tag and tag.strip() == tag:
        return tag
    return _hash(tag)


def checked_prefix(prefix: str) -> str:
    """Refuse a prefix that is more than a hashed key keeps, since a purge would miss such keys."""
    if _readable_prefix(prefix) != prefix:
        raise ValueError(f"a prefix must be at most {_MAX_READABLE} bytes of text with no dot segment; purge by tag")
    return prefix


def _is_plain(name: str, limit: int) -> bool:
    return not _NOT_TEXT.search(name) and 0 < len(name.encode()) <= limit and _HASH_MARK not in name


def _readable_prefix(key: str) -> str:
    """What a hashed key keeps: its text, as far as the dots of its first "." or ".." segment."""
    text = _NOT_TEXT.split(key, maxsplit=1)[0]
    prefix = text.encode()[:_MAX_READABLE].decode(errors="ignore")
    dots = _DOT_SEGMENT.search(_path_of(prefix))
    return prefix[: dots.end()] if dots else prefix


def _path_of(key: str) -> str:
    """Return a key up to and with its first "?". What follows has no segments."""
    path, mark, _ = key.partition("?")
    return path + mark


def _hash(name: str) -> str:
    return _HASH_MARK + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
