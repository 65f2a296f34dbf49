"""Pushes the running totals over OTLP. Any process may call it; one at a time sends to each destination."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import asdict, replace

from hermes_observability._util.guard import report
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import activity_mark
from hermes_observability.journal.errors import JournalError, explained
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.pushes import PATIENCE_SECONDS, PushStatus, push_key, push_status
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.model.destination import DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.model.metrics import YOUNG_SECONDS
from hermes_observability.net.connection import missing_package
from hermes_observability.otlp.transport import Resolved, Transport

_BUSY_SECONDS = 10  # between pushes while spans are being recorded
_QUIET_SECONDS = 60  # otherwise; well within the five minutes after which Prometheus calls a series stale
_LONGEST_HOLD_SECONDS = 600


def push_metrics(journal: Journal, spec: DestinationSpec, profile_name: str, *, force: bool = False) -> Result | None:
    """One attempt, or None if none is due. Raises nothing but JournalError."""
    if not (force or _due(journal, spec)):
        return None
    with closing(FileLock(journal.directory / "locks" / push_key(spec))) as lock:
        if not _acquire(journal, lock, PATIENCE_SECONDS if force else 0):
            return Result(Verdict.RETRY, "Another push of metrics is under way.", "Try again.") if force else None
        if not (force or _due(journal, spec)):
            return None
        try:
            return _push(journal, spec, profile_name)
        except JournalError:
            raise
        except Unavailable as error:
            result = error.result
        except Exception as error:
            report("pushing metrics")
            cause = f"The metrics could not be sent ({type(error).__name__})."
            result = Result(Verdict.BLOCKED, cause, "Please report this, with the error in Hermes's log.")
        _save(journal, spec, _answered(replace(push_status(journal, spec), attempt_ns=time.time_ns()), result))
        return result


def _push(journal: Journal, spec: DestinationSpec, profile: str) -> Result:
    if not isinstance(spec.options, Resolved):
        raise Unavailable("Only an OTLP destination takes metrics.", "Remove `metrics` from its `signals`.")
    try:
        from hermes_observability.metrics.encoding import encode
    except ImportError as error:
        raise missing_package(error) from error
    transport = Transport(spec.options, ["metrics"])
    with closing(transport):
        before, activity, snapshot = push_status(journal, spec), activity_mark(journal), take_snapshot(journal, profile)
        newest = max(total.serial for total in snapshot.totals)
        history = not before.announced and snapshot.at_ns - snapshot.start_ns > YOUNG_SECONDS * 1e9
        payload = encode(snapshot, spec.options.resource, newest if history else before.announced)
        # Noted first: after a push that did arrive, a second zero would look like a reset.
        status = replace(before, attempt_ns=time.time_ns(), verdict=None, announced=newest, activity=activity)
        _save(journal, spec, status)
        result = transport.send("metrics", payload)
    if result.verdict in (Verdict.RETRY, Verdict.BLOCKED, Verdict.TOO_LARGE):
        status = replace(status, announced=before.announced)
    if result.verdict is Verdict.TOO_LARGE:
        result = replace(result, fix="Raise the backend's limit on a request's size, or scrape `hermes trace metrics`.")
    _save(journal, spec, _answered(status, result))
    return result


def _answered(status: PushStatus, result: Result) -> PushStatus:
    return replace(
        status,
        delivered_ns=time.time_ns() if result.verdict is Verdict.DELIVERED else status.delivered_ns,
        verdict=result.verdict.value,
        cause=result.cause,
        fix=result.fix,
        hold_seconds=min(result.retry_after or 0, _LONGEST_HOLD_SECONDS),
    )


def _due(journal: Journal, spec: DestinationSpec) -> bool:
    status = push_status(journal, spec)
    age = (time.time_ns() - (status.attempt_ns or 0)) / 1e9
    if 0 <= age < max(_BUSY_SECONDS, status.hold_seconds):
        return False
    return (
        not 0 <= age < _QUIET_SECONDS
        or status.verdict != Verdict.DELIVERED
        or status.activity != activity_mark(journal)
    )


def _acquire(journal: Journal, lock: FileLock, patience: float) -> bool:
    journal.opening()  # makes the folder
    try:
        return lock.acquire(patience)
    except OSError as error:
        raise explained(error, lock.path) or error from error


def _save(journal: Journal, spec: DestinationSpec, status: PushStatus) -> None:
    journal.set_state(push_key(spec), asdict(status))
