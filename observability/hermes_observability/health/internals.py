"""Whether Hermes still has the private tables and names that we lean on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from hermes_observability._util.units import counted
from hermes_observability._util.version import VERSION
from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.health.packages import release
from hermes_observability.hermes.home import PLUGIN_NAME
from hermes_observability.hermes.inspection import hermes_version
from hermes_observability.hermes.internals import CODE, TABLES
from hermes_observability.hermes.probes import missing_from

TABLES_CHECK, CODE_CHECK = "hermes tables", "hermes names"
_NEWEST = "9999"


def check_tables(home: Path) -> Iterator[Check]:
    """Nothing for a database that Hermes has not made yet."""
    checks, files = list[Check](), sorted({each.file for each in TABLES if _has_data(home / each.file)})
    for file in files:
        try:
            gone = missing_from(home / file, [each for each in TABLES if each.file == file])
        except ValueError as error:
            checks.append(unknown(TABLES_CHECK, str(error), "Run `hermes doctor`."))
        else:
            checks += [_changed(TABLES_CHECK, f"Hermes's {file}", missing, loss) for missing, loss in gone if missing]
    if files:
        yield from checks or [ok(TABLES_CHECK, f"Every column that we read is in {' and '.join(files)}.")]


def check_code() -> Iterator[Check]:
    """Nothing where Hermes is not installed beside us, which another check reports."""
    version, spec = hermes_version(), find_spec("hermes_cli")
    if version is None or spec is None or spec.origin is None:
        return
    # Hermes's package manager gives version 0.0.0, and only new Hermes has one.
    here = release(version if any(release(version)) else _NEWEST)[:2]
    due = [each for each in CODE if release(each.since) <= here <= release(each.until or _NEWEST)]
    try:
        gone = [(each.missing(Path(spec.origin).parents[1]), each.loss) for each in due]
    except (OSError, SyntaxError) as error:
        yield unknown(CODE_CHECK, f"Hermes's source cannot be read: {error}.")
        return
    checks = [_changed(CODE_CHECK, f"Hermes {version}", missing, loss) for missing, loss in gone if missing]
    yield from checks or [ok(CODE_CHECK, f"Hermes {version} passes all {counted(len(due), 'probe')} of private names.")]


def _has_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _changed(name: str, place: str, missing: Sequence[str], loss: str) -> Check:
    what = ", ".join(missing)
    fix = f"Update {PLUGIN_NAME}, which is at {VERSION}. If that is the newest, report this line to its maintainers."
    return failed(name, f"{place} lacks {what}, so {loss}.", fix, what)
