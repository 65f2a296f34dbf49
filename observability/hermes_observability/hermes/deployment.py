"""How a Hermes home is deployed: on a mount that rules out SQLite's write-ahead log, or by a package manager."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hermes_observability.hermes.home import dig

#: How Docker Desktop and its kin show a folder of the host. The log's shared memory does not work across them.
_HOST_FOLDERS = ("virtiofs", "fuse.virtiofs", "9p")
_NOT_MANAGED = ("false", "0", "no", "off", "brew", "homebrew")


def wal_wanted(home: Path, config: object) -> bool | None:
    """As Hermes decides for its own databases: by the mount, then by `database.journal_mode`. None without either."""
    if _is_host_folder(home):
        return False
    return {"wal": True, "delete": False}.get(str(dig(config, "database", "journal_mode")).strip().lower())


def is_managed_home(home: Path, env: Mapping[str, str]) -> bool:
    """Whether a package manager such as Nix owns config.yaml, so that Hermes itself refuses to change it."""
    said, marker = env.get("HERMES_MANAGED", "").strip(), home / ".managed"
    if not said and marker.exists():
        said = "true"
        with suppress(OSError):
            said = marker.read_text(encoding="utf-8", errors="replace").strip() or said
    return bool(said) and said.lower() not in _NOT_MANAGED


def _is_host_folder(path: Path) -> bool:
    if sys.platform != "linux" or not path.exists() or os.major(path.stat().st_dev):  # a real disk has a major number
        return False
    import psutil  # slow to import

    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = path.resolve()
    return next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "") in _HOST_FOLDERS
