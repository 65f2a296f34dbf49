"""Files that only their owner can read."""

import os
from pathlib import Path


def open_private(path: Path | str, flags: int) -> int:
    """An `opener` for `open`. A file that exists keeps its mode."""
    return os.open(path, flags, 0o600)
