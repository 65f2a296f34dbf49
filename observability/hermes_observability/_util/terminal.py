"""Text from traces, made harmless for a terminal, or for a report that cron delivers."""

import re
from functools import cache

# Control characters, and those that reorder or break a line.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str, *, keep: str = "") -> str:
    """Shows them as escapes, but for those in `keep`."""
    return _unsafe(keep).sub(lambda match: ascii(match[0])[1:-1], text)


@cache
def _unsafe(keep: str) -> re.Pattern[str]:
    return re.compile(f"{_UNSAFE}(?<![{re.escape(keep)}])" if keep else _UNSAFE)


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text[: 4 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def plain(text: str, width: int = 60) -> str:
    """Words alone. Cron acts on markers such as [SILENT] and MEDIA: in what a script prints, and attaches paths."""
    return " ".join(re.findall(r"[\w.-]+", text))[:width]


def sentences(text: str) -> str:
    """Our own sentences, less the markers that cron acts on, which a name in them could hold."""
    return re.sub(r"[\[\]]|(?<=MEDIA):|(?<!\S)[~/]+", "", text)
