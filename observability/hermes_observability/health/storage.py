"""The health of the journal's file, and what had to be dropped."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_observability._util.units import counted
from hermes_observability.health.checks import Check, age, ago, failed, from_problem, ok, unknown
from hermes_observability.journal.copies import inherited_spans
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import database_bytes, is_intact, stored_losses, turn_count
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import REASONS, noted_losses
from hermes_observability.model.problems import Problem

JOURNAL, LOSSES, COPY = "journal", "losses", "copy"
_LEAST_FREE = 20_000_000
_RECENT = 86_400  # seconds for which a loss counts as a failure


def check_journal(journal: Journal, *, thorough: bool) -> Check:
    """`thorough` reads every page."""
    if obstacle := _obstacle(journal):
        return obstacle
    try:
        with journal.read():
            if thorough and not is_intact(journal):
                fix = "Stop Hermes and move the file away. A new one is started."
                return failed(JOURNAL, f"{journal.path} is damaged.", fix, "corrupt")
            turns, size = turn_count(journal), database_bytes(journal)
    except JournalError as error:
        if error.reason == "missing":
            return unknown(JOURNAL, error.problem.cause, "It is made at Hermes's first turn.")
        return from_problem(JOURNAL, error.problem)
    for kept in journal.set_aside_files():
        if age(kept.stat().st_ctime_ns) < _RECENT:
            cause = f"A corrupt journal was set aside as {kept}. What waited in it was not sent."
            return failed(JOURNAL, cause, "Check the disk, then delete that file.", kept.name)
    return ok(JOURNAL, f"{journal.path} holds {counted(turns, 'turn')} in {size / 1e6:,.1f} MB.")


def check_losses(journal: Journal) -> Sequence[Check]:
    rows = [(loss.destination or "the journal", *loss[2:]) for loss in stored_losses(journal)]
    rows += [("the journal", *noted, time.time_ns()) for noted in noted_losses(journal.directory).items()]
    recent = [
        failed(
            LOSSES,
            f"Dropped for {place}, last {ago(last_ns)}: {REASONS.get(reason, reason)}, {count:,} in all.",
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
    if not folder.is_dir() or not all(map(_writable, (folder, journal.path))):
        fix = "Give the user who runs Hermes write access to it and its folder."
        return failed(JOURNAL, f"{journal.path} cannot be written.", fix, "read_only")
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE:
        return failed(JOURNAL, f"The disk of {folder} has {free / 1e6:.0f} MB left.", "Free some space.", "disk_full")
    if os.name != "nt" and journal.path.exists() and _open_to_others(journal):
        return failed(JOURNAL, f"Other users can read {journal.path}.", "Give its folder the mode 700.", "shared")
    return None


def _writable(path: Path) -> bool:
    return os.access(path, os.R_OK | os.W_OK) or not os.access(path, os.F_OK)


def _open_to_others(journal: Journal) -> bool:
    return bool(journal.directory.stat().st_mode & 0o011 and journal.path.stat().st_mode & 0o044)
