"""Checks a regular expression that a user has set."""

import re

_NESTED_REPEAT = re.compile(r"\((?:\?:)?(?:\\.|\[[^\]]*\]|[^()\\\[])[+*](?:\\?.[?*])?\)[+*](?!\+)")


def check_pattern(name: str, pattern: str) -> None:
    """Raises ValueError, with a sentence that begins with `name`."""
    if "\b" in pattern:
        raise ValueError(f"{name} holds a backspace: YAML reads \\b so in double quotes. Use single quotes.")
    if _NESTED_REPEAT.search(pattern):
        raise ValueError(f"{name} repeats a repeat, as in (a+)+, which can stall Hermes. Repeat it once.")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        raise ValueError(
            f"{name} is not a regular expression. Put a backslash before any ( [ * + or ? meant as text."
        ) from None
