"""The files that we copy into a Hermes home, where an upgrade of the package does not reach them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hermes_observability.hermes.home import PLUGIN_NAME

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = _PACKAGE / "viewer" / "dashboard"
TAB_SOURCE = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "dashboard"
TAB_FILES = "tab.js", "plugin_api.py", "manifest.json"
WATCH_SOURCE = _PACKAGE / "plugin" / "watch_script.py"
_WATCH_START = b'"""Runs hermes-observability\'s watch'


def tab_folder(home: Path) -> Path:
    """Not named as the plugin, which would stand in the way of a later `hermes plugins install`."""
    return home / "plugins" / f"{PLUGIN_NAME}-tab"


def refresh(home: Path) -> None:
    """Bring up to date those that are there. One that cannot be written is left, and reports its own failure."""
    for installed, source in _installed(home):
        with suppress(OSError):
            old, new = installed.read_bytes(), source.read_bytes()
            if old != new and (source != WATCH_SOURCE or old.startswith(_WATCH_START)):
                from hermes_observability.config.files import Refused, replace_file

                with suppress(Refused):
                    replace_file(installed, new)


def _installed(home: Path) -> Iterator[tuple[Path, Path]]:
    yield from ((tab_folder(home) / "dashboard" / name, TAB_SOURCE / name) for name in TAB_FILES)
    for job in "watch", "daily", "weekly":
        yield home / "scripts" / f"hermes_observability_{job}.py", WATCH_SOURCE
