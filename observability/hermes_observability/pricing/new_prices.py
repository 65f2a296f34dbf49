"""Notices that a price has become known, and applies it to earlier calls. Every report asks first, so it is cheap."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hermes_observability._util.file_permissions import make_file, make_folder
from hermes_observability._util.guard import log
from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.hermes.home import config_source
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.repricing import unpriced_routes
from hermes_observability.model.ids import span_id
from hermes_observability.model.route import Route
from hermes_observability.pricing.catalogue import catalogue, package_stamp
from hermes_observability.pricing.names import is_own_server


def apply_new_prices(
    home: Path,
    env: Mapping[str, str] | None = None,
    *,
    progress: Progress = no_progress,
    stopping: Callable[[], bool] = lambda: False,
) -> None:
    """It never fails: where the journal cannot be written, the calls stay marked as unpriced."""
    directory = data_directory(home)
    tried = directory / "prices" / "tried"
    try:
        with Journal(directory, read_only=True) as journal:
            if not (routes := unpriced_routes(journal)):
                return
            # Reading the settings is slow beside a report. The agent's process, which gives `env`, always looks.
            own_servers = all(is_own_server(Route(model, provider)) for model, provider in routes)
            if env is None and own_servers and b"prices" not in config_source(home).lower():
                return
            with suppress(OSError):
                if tried.read_bytes() == _state(home, routes):
                    return
            # These are slow to import.
            from hermes_observability.config.profile import load_profile
            from hermes_observability.pricing.repricing import price_unpriced

            config = _stamp(home / "config.yaml")
            with Journal(directory) as writer:
                price_unpriced(load_profile(home, env), journal, writer, progress, stopping)
            if not stopping() and config == _stamp(home / "config.yaml"):
                make_folder(tried.parent)
                make_file(tried)
                tried.write_bytes(_state(home, unpriced_routes(journal)))
    except (JournalError, OSError, ValueError) as error:
        log.debug("New prices were not applied: %s", error)


def _state(home: Path, routes: list[tuple[str, str]]) -> bytes:
    """Changes with the unpriced models and with each source of prices."""
    files = home / "config.yaml", catalogue(data_directory(home)).path
    return span_id(routes, package_stamp(), *map(_stamp, files)).encode()


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_mtime_ns, status.st_size
    return None
