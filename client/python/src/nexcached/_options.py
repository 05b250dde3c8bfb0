import math
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeAlias, TypedDict

from ._names import stored_tag

Duration: TypeAlias = float | timedelta
Ttl: TypeAlias = Duration | Callable[[Any], Duration | None] | None
Tags: TypeAlias = Iterable[str] | Callable[[Any], Iterable[str]]

# The longest lifetime that the server counts, in seconds: ten years. A longer one is sent as "never".
_MAX_LIFETIME = 3653 * 24 * 3600


class EntryOptions(TypedDict, total=False):
    """How a value is stored. `ttl` and `tags` may be functions of the value."""

    ttl: Ttl
    """The lifetime, or math.inf. By default the server's TTL setting."""
    tags: Tags
    """They let `purge` remove the entry."""
    stale_while_revalidate: Duration
    """How long after its lifetime `get_or_load` returns the value while refreshing it. Rounded up to whole seconds."""


class LoadOptions(EntryOptions, total=False):
    """A loaded value is not stored if a `ttl` function gives it zero or less."""

    lease: Duration
    """How soon another caller takes over if this process dies during a load: by default 10 s, and at most 5 minutes.
    A caller waits for another's load for twice as long."""


class Options:
    """LoadOptions, checked and with their defaults."""

    def __init__(
        self, *, ttl: Ttl = None, tags: Tags = (), stale_while_revalidate: Duration = 0, lease: Duration = 10
    ) -> None:
        self.ttl = ttl
        self._tags = tags if callable(tags) else _stored_tags(tags)
        self.stale_seconds = math.ceil(min(seconds(stale_while_revalidate), _MAX_LIFETIME))
        self.lease = seconds(lease)

    def ttl_of(self, value: object) -> float | None:
        ttl = self.ttl(value) if callable(self.ttl) else self.ttl
        return None if ttl is None else seconds(ttl)

    def stored_tags_of(self, value: object) -> list[str]:
        return _stored_tags(self._tags(value)) if callable(self._tags) else self._tags


def _stored_tags(tags: Iterable[str]) -> list[str]:
    if isinstance(tags, str):
        raise TypeError("tags must be a list of strings, not one string")
    return [stored_tag(tag) for tag in tags]


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def duration_text(duration: Duration) -> str:
    """Spell a duration as the server reads it."""
    length = seconds(duration)
    return "never" if length > _MAX_LIFETIME else f"{math.ceil(length * 1000)}ms"


def duration_param(name: str, duration: Duration | None) -> str:
    return "" if duration is None else f"&{name}={duration_text(duration)}"
