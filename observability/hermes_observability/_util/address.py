"""The parts of a URL that tell one server from another."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit


class UrlParts(NamedTuple):
    """A URL's host, port and path."""

    host: str = ""
    port: int | None = None  # only if the URL has one
    path: str = ""  # without a final slash


@lru_cache(maxsize=64)
def address(url: str) -> UrlParts:
    """Empty for a URL that cannot be read."""
    try:
        parts = urlsplit(url.strip())
        return UrlParts(parts.hostname or "", parts.port, parts.path.rstrip("/"))
    except ValueError:
        return UrlParts()
