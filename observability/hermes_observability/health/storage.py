"""The health of the journal's file, and what had to be dropped."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from hermes_observability._util.file_permissions import is_shared
from hermes_observability._util.times import age
from hermes_observability._util.units import counted
from hermes_observability.health.checks import Check, ago, failed, from_problem, ok, unknown
from hermes_observability.journal.copies import inherited_spans
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import (
    UNREADABLE_TABLES,
    database_bytes,
    stored_losses,
    turn_count,
    uses_wal,
)
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import noted_losses
from hermes_observability.model.problems import LOSS_REASONS, Problem

JOURNAL, LOSSES, COPY = "journal", "losses", "copy"
_LEAST_FREE = 20_000_000
_RECENT = 86_400  # seconds for which a loss counts as a failure


def check_journal(journal: Journal, *, thorough: bool, wal: bool | None = None) -> Check:
    """`thorough` reads every page. `wal` is the mode that the home calls for."""
    if obstacle := _obstacle(journal):
        return obstacle
    try:
        with journal.read():
            if thorough:
                journal.verify()
            turns, size, torn = turn_count(journal), database_bytes(journal), journal.get_state(UNREADABLE_TABLES)
            unsafe = wal is False and uses_wal(journal)
    except JournalError as error:
        if error.reason == "missing":
            return unknown(JOURNAL, error.problem.cause, "It is made at Hermes's first turn.")
        return from_problem(JOURNAL, error.problem)
    for kept in journal.set_aside_files():
        if age(kept.stat().st_ctime_ns) < _RECENT:
            cause = f"A corrupt journal was set aside as {kept}. {_carried_over(torn)}"
            return failed(JOURNAL, cause, "Check the disk, then delete that file.", kept.name)
    if unsafe:
        cause = f"{journal.path} is in WAL mode, which `database.journal_mode` or this kind of mount rules out."
        return failed(JOURNAL, cause, "Stop every Hermes process and viewer, then start Hermes: it switches.", "wal")
    return ok(JOURNAL, f"{journal.path} holds {counted(turns, 'turn')} in {size / 1e6:,.1f} MB.")


def _carried_over(torn: Sequence[str] | None) -> str:
    if torn is None:
        return "Nothing was carried over, so what waited there was not sent."
    return f"It was carried over, but for parts of: {', '.join(torn)}." if torn else "It was carried over whole."


def check_losses(journal: Journal) -> Sequence[Check]:
    rows = [(loss.destination or "the journal", *loss[2:]) for loss in stored_losses(journal)]
    rows += [("the journal", *noted, time.time_ns()) for noted in noted_losses(journal.directory).items()]
    recent = [
        failed(
            LOSSES,
            f"Dropped for {place}, last {ago(last_ns)}: {LOSS_REASONS.get(reason, reason)}, {count:,} in all.",
            "`hermes trace status` lists all losses. This check passes after a day without another.",
            f"{place} {reason}",
        )
        for place, reason, count, last_ns in rows
        if reason != "purged" and age(last_ns) < _RECENT
    ]
    return recent or [ok(LOSSES, "Nothing was dropped in the last day.")]


def check_copy(journal: Journal) -> Iterator[Check]:
    """Nothing, unless this journal is a copy whose original still has a backlog."""
    for folder, count in inherited_spans(journal).items():
        cause = (
            f"This journal is a copy of the one in {folder}, which is to send {counted(count, 'span')} that both have."
        )
        fix = "Run `hermes trace ship` there. If that journal is deleted, this one sends them."
        yield from_problem(COPY, Problem(COPY, cause, fix, notice=True))


def _obstacle(journal: Journal) -> Check | None:
    folder = next(path for path in journal.path.absolute().parents if os.path.exists(path))  # noqa: PTH110 (never raises)
    if os.name != "nt" and (barred := _barred(journal)):
        return barred
    if not folder.is_dir() or not all(map(_writable, (folder, journal.path))):
        fix = "Give the user who runs Hermes write access to it and its folder."
        return failed(JOURNAL, f"{journal.path} cannot be written.", fix, "read_only")
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE:
        return failed(JOURNAL, f"The disk of {folder} has {free / 1e6:.0f} MB left.", "Free some space.", "disk_full")
    if os.name != "nt" and journal.path.exists() and _open_to_others(journal):
        return failed(JOURNAL, f"Other users can read {journal.path}.", "Give its folder the mode 700.", "shared")
    return None


def _barred(journal: Journal) -> Check | None:
    """Whether the users of the home are kept out of our folder, whoever it is that asks."""
    folder, home = journal.directory, journal.directory.parent.parent
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        return None
    needed = (path for pattern in ("journal.db*", "*.key", "locks", "locks/*") for path in folder.glob(pattern))
    ours, theirs, place = chain([folder], needed), home.stat(), shlex.quote(str(folder))
    with suppress(OSError):  # a lock file may go at any moment
        if is_shared(home) and any(~path.lstat().st_mode & 0o060 for path in ours):
            cause = f"The home is shared with a group, whose other members cannot record into {folder}."
            return failed(JOURNAL, cause, f"Run: chmod -R g+rwX {place}")
        if theirs.st_uid and not is_shared(home) and any(path.lstat().st_uid == 0 for path in ours):
            cause = f"Root owns files in {folder}, so user {theirs.st_uid}, whose home it is, cannot record."
            return failed(JOURNAL, cause, f"Run as root: chown -R {theirs.st_uid}:{theirs.st_gid} {place}", "owner")
    return None


def _writable(path: Path) -> bool:
    return os.access(path, os.R_OK | os.W_OK) or not os.access(path, os.F_OK)


def _open_to_others(journal: Journal) -> bool:
    others = 0o007 if is_shared(journal.directory.parent.parent) else 0o077
    return bool(journal.directory.stat().st_mode & others & 0o011 and journal.path.stat().st_mode & others & 0o044)
