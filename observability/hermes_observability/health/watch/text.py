"""Names made safe for a report that cron delivers."""

import re


def plain(text: str, width: int = 60) -> str:
    """Words alone. Cron acts on markers such as [SILENT] and MEDIA: in what a script prints, and attaches paths."""
    return " ".join(re.findall(r"[\w.-]+", text))[:width]


def sentences(text: str) -> str:
    """Our own sentences, less the markers that cron acts on, which a name in them could hold."""
    return re.sub(r"[\[\]]|(?<=MEDIA):|(?<!\S)[~/]+", "", text)
