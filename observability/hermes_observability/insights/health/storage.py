"""The journal, what waits in it, and what it had to drop."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_observability._util.units import counted
from hermes_observability.config.profile import Profile
from hermes_observability.insights.health.checks import Check, age, ago, failed, from_problem, ok, unknown
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import REASONS, noted_losses
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats
from hermes_observability.journal.pushes import failing, push_status
from hermes_observability.model.destination import Verdict

JOURNAL, BACKLOG, LOSSES = "journal", "backlog", "losses"
_LEAST_FREE = 20_000_000
_RECENT = 86_400  # seconds for which a loss counts as a failure
_SHIP = "Run `hermes trace ship`."
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_LOSSES = """SELECT ifnull(name, 'the journal'), reason, count, last_ns FROM losses
  LEFT JOIN outboxes ON outboxes.id = outbox ORDER BY outbox, reason"""


def check_journal(journal: Journal, *, thorough: bool) -> Check:
    """`thorough` reads every page."""
    if obstacle := _obstacle(journal):
        return obstacle
    try:
        with journal.read() as connection:
            if thorough and connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                fix = "Stop Hermes and move the file away. A new one is started."
                return failed(JOURNAL, f"{journal.path} is damaged.", fix, "corrupt")
            (turns,) = connection.execute("SELECT count(*) FROM turns").fetchone()
            (size,) = connection.execute(_SIZE).fetchone()
    except JournalError as error:
        if error.reason == "missing":
            return unknown(JOURNAL, error.problem.cause, "It is made at Hermes's first turn.")
        return from_problem(JOURNAL, error.problem)
    for kept in journal.set_aside_files():
        if age(kept.stat().st_ctime_ns) < _RECENT:
            cause = f"A corrupt journal was set aside as {kept}. What waited in it was not sent."
            return failed(JOURNAL, cause, "Check the disk, then delete that file.", kept.name)
    return ok(JOURNAL, f"{journal.path} holds {counted(turns, 'turn')} in {size / 1e6:,.1f} MB.")


def check_backlog(profile: Profile, journal: Journal) -> Iterator[Check]:
    for outbox in outboxes_in_use(journal):
        if any(outbox.belongs_to(spec) for spec in profile.taking("traces")):
            yield check_outbox(outbox, grace=0, patience=600)
        elif outbox.waiting:
            cause = f"{counted(outbox.waiting, 'span')} for {outbox.address} cannot go: it is no longer a destination."
            yield failed(f"{BACKLOG} {outbox.name}", cause, "`hermes trace status` shows how to move them.")


def outboxes_in_use(journal: Journal) -> list[DeliveryStats]:
    """Without the empty ones that a corrected address or key has left behind."""
    every = delivery_stats(journal)
    latest = {each.name: each for each in sorted(every, key=lambda e: max(e.delivered_ns or 0, e.error_ns or 0))}
    return [each for each in every if each.waiting or latest[each.name] is each]


def check_outbox(outbox: DeliveryStats, *, grace: float, patience: float) -> Check:
    """A failure that may pass by itself counts after `grace` seconds, and spans that nobody sends after `patience`."""
    name, waiting = f"{BACKLOG} {outbox.name}", f"Waiting: {counted(outbox.waiting, 'span')}."
    if outbox.failing_since_ns is not None:
        cause = f"Sending began to fail {ago(outbox.failing_since_ns)}. {outbox.error_cause} {waiting}"
        lasting = outbox.error_verdict == Verdict.BLOCKED or age(outbox.failing_since_ns) >= grace
        if lasting and (outbox.waiting or outbox.flush_failed):
            return failed(name, cause, f"{outbox.error_fix} Then run `hermes trace ship`.".lstrip())
        return unknown(name, cause, "The next attempt will show whether it is fixed.")
    if outbox.oldest_ns is not None and age(max(outbox.oldest_ns, outbox.delivered_ns or 0)) > patience:
        return failed(name, f"{waiting} The oldest ended {ago(outbox.oldest_ns)}, and nothing is sending.", _SHIP)
    if outbox.delivered_ns is None:
        return unknown(name, f"Nothing has been accepted yet. {waiting}", _SHIP if outbox.waiting else "")
    return ok(name, f"The last export was accepted {ago(outbox.delivered_ns)}. {waiting}")


def check_pushes(profile: Profile, journal: Journal, *, grace: float) -> Iterator[Check]:
    """A failure that may pass by itself counts once no push has been accepted for `grace` seconds."""
    for spec in profile.taking("metrics"):
        name, last = f"metrics {spec.name}", push_status(journal, spec)
        if failing(journal, spec):
            cause = f"The last push failed. {last.cause or 'It got no answer.'}"
            passing = last.verdict in (None, Verdict.RETRY, Verdict.IN_DOUBT)
            if passing and age(last.delivered_ns or 0) < grace:
                yield unknown(name, cause, "The next attempt will show whether it is fixed.")
            else:
                yield failed(name, cause, f"{last.fix} Then run `hermes trace ship`.".lstrip())
        elif last.delivered_ns is None:
            yield unknown(name, "No push has been accepted yet.", _SHIP)
        elif last.cause:
            yield unknown(name, f"The last push was accepted in part. {last.cause}", last.fix)
        else:
            yield ok(name, f"The last push was accepted {ago(last.delivered_ns)}.")


def check_losses(journal: Journal) -> Sequence[Check]:
    with journal.read() as connection:
        rows = connection.execute(_LOSSES).fetchall()
    rows += [("the journal", *noted, time.time_ns()) for noted in noted_losses(journal.directory).items()]
    recent = [
        failed(
            LOSSES,
            f"Dropped for {place}, last {ago(last_ns)}: {REASONS.get(reason, reason)}, {count:,} in all.",
            "See `hermes trace status`. This check passes after a day without another.",
            f"{place} {reason}",
        )
        for place, reason, count, last_ns in rows
        if reason != "purged" and age(last_ns) < _RECENT
    ]
    return recent or [ok(LOSSES, "Nothing was dropped in the last day.")]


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
