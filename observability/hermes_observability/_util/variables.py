"""Environment variables as people set them."""

from collections.abc import Mapping


def variable(env: Mapping[str, str], *names: str) -> str | None:
    """The first of these that is set, without the spaces, quotes and line ends that `.env` files leave on it."""
    for name in names:
        value = (env.get(name) or "").strip()
        if len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1].strip()
        if value:
            return value
    return None


def truthy(value: str | None) -> bool:
    return (value or "").strip().strip("\"'").lower() in ("1", "true", "yes", "on")
