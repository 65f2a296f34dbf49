"""Imports the turns that Hermes's history has and the journal lacks."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.config.profile import Profile
from hermes_observability.hermes.cron_runs import Execution, executions, session_of
from hermes_observability.hermes.databases import STATE
from hermes_observability.hermes.history import History, HistoryError
from hermes_observability.importing.conversations import PastConversation, conversations, read_turns
from hermes_observability.importing.outline import AgentRun
from hermes_observability.importing.spans import SpanMaker
from hermes_observability.importing.storing import BatchStore
from hermes_observability.importing.usage import remainders, share_out
from hermes_observability.journal.database import Journal
from hermes_observability.journal.imports import Known, known_of
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.purges import record_purged
from hermes_observability.journal.retention import used_bytes
from hermes_observability.journal.search_index import index_backlog
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import trace_id
from hermes_observability.model.spans import Kind, Span
from hermes_observability.pricing.pricer import Pricer
from hermes_observability.worker.recording.failed_runs import trace_of
from hermes_observability.worker.recording.late_flags import flag_undelivered
from hermes_observability.worker.upkeep import catch_up

_SPANS_A_WRITE = 300  # a write holds the lock that a running agent's recorder also needs
_LONG_MESSAGES = 1500  # from so many on, a second process saves more time than its start takes
_RUNNING_SECONDS = 600  # a turn without an answer may still be running for this long after its last message
_SETTLE_SECONDS = 1.5  # a running agent has told the journal of a message by then
_CLOCK_SLACK = 0.5  # seconds between Hermes's time for a message and ours for its hook
_START_SLACK = 30  # seconds that Hermes may take from storing a prompt to its first hook


@dataclass(slots=True)
class Imported:
    """What an import added, or with `dry_run` would add, and the turns that it left out."""

    dry_run: bool = False
    sessions: int = 0
    turns: int = 0
    spans: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tokens: int | None = 0  # None, like the cost, if Hermes's usage cannot be read
    cost_usd: float | None = 0.0
    unpriced_calls: int = 0
    present_turns: int = 0  # imported or recorded before
    earlier_turns: int = 0  # before `since`
    removed_turns: int = 0  # they expired or were purged, and stay so
    summed_turns: int = 0  # of those, the ones that the journal never had: only their tokens and cost came in
    running_turns: int = 0  # in a session that is in use; a later import takes them
    unreadable_rows: int = 0  # on damaged pages of state.db; turns that had one are left out
    missing: list[str] = field(default_factory=list)  # the columns of usage that this Hermes lacks

    def json(self) -> dict[str, object]:
        """As `hermes trace import --json` prints it."""
        return asdict(self) | {"cost_usd": self.cost_usd and round(self.cost_usd, 12)}

    def add(self, span: Span) -> None:
        calls = (span.count(attr.CALL_COUNT) or 1) * (span.kind is Kind.MODEL)
        self.spans += 1
        self.turns += span.kind is Kind.TURN
        self.model_calls += calls
        self.tool_calls += span.kind is Kind.TOOL
        if self.tokens is not None and self.cost_usd is not None:
            self.tokens += usage.total if (usage := span.usage) else 0
            self.cost_usd += span.cost_usd or 0
        self.unpriced_calls += calls * (span.text(attr.COST_STATUS) == "unknown")


def journal_megabytes(profile: Profile) -> float:
    """The size that `retention.megabytes` is held against."""
    with Journal(profile.directory, read_only=True) as journal:
        return used_bytes(journal) / 1e6


def import_history(
    profile: Profile, *, since_ns: int = 0, dry_run: bool = False, progress: Progress = no_progress
) -> Imported:
    """Newest first, and whole turns at a time, so it can be stopped at any moment and run again."""
    result = Imported(dry_run)
    if not (profile.home / STATE).exists():
        return result
    with ExitStack() as stack:
        history = stack.enter_context(History(profile.home))
        found = conversations(history.sessions())
        if history.missing_usage:
            result.missing, result.tokens, result.cost_usd = history.missing_usage, None, None
        journal = stack.enter_context(Journal(profile.directory, read_only=dry_run, wal=profile.wal))
        if not dry_run:
            catch_up(profile, journal, cron_runs=False)  # one that has history is better made from that
            if not stack.enter_context(closing(FileLock(journal.directory / "locks" / "import"))).acquire():
                raise HistoryError("Another import into this home is running. Wait for it to end.")
        messages = sum(map(_size, found))
        long = messages >= _LONG_MESSAGES and not dry_run
        store = stack.enter_context(closing(BatchStore(journal, second_process=long)))
        importer = _Importer(profile, history, journal, since_ns / 1e9, result)
        advance, batch = stack.enter_context(progress("Importing messages", messages)), list[Span]()
        for conversation in found:
            left, before = _size(conversation), result.turns
            for spans in importer.turns_of(conversation):
                batch += [] if dry_run else spans
                for span in spans:
                    result.add(span)
                if len(batch) >= _SPANS_A_WRITE:
                    store.add(batch)
                    batch = []
                advance(min(left, len(spans)))  # a span for about each message
                left -= min(left, len(spans))
            result.sessions += result.turns > before
            advance(left)
        if batch:
            store.add(batch)
        store.finish()
        store.close()
        if result.turns and not dry_run:
            flag_undelivered(profile, journal, again=True)
            index_backlog(journal, progress)
        result.unreadable_rows = history.unreadable_rows
    return result


def _size(conversation: PastConversation) -> int:
    return sum(session.messages + 1 for session in conversation.sessions())


class _Importer:
    """One import, which chooses the turns that the journal lacks and counts the rest."""

    def __init__(self, profile: Profile, history: History, journal: Journal, since: float, result: Imported) -> None:
        self._history, self._journal, self._since, self._result = history, journal, since, result
        self._maker, self._pricer = SpanMaker(profile, history), Pricer(profile)
        failed = (run for run in executions(profile.home) if run.status != "completed")
        self._failed_runs = {session_of(profile.home, run): run for run in failed}

    def turns_of(self, conversation: PastConversation) -> Iterator[list[Span]]:
        """The spans of each turn to import. Turns that are left out still take their share of the usage."""
        first, result = conversation.line[0], self._result
        snapshot = self._history.snapshot([session.id for session in conversation.sessions()])
        if not (runs := read_turns(self._history, conversation, snapshot)):
            return
        if 0 <= time.time() - runs[-1].end < _SETTLE_SECONDS:
            time.sleep(_SETTLE_SECONDS)
        names = [self._maker.session_id(session) for session in conversation.sessions()]
        known = known_of(self._journal, names[0], names) if self._journal.path.exists() else Known()
        ids = {run: _trace_id(conversation, run) for run in runs}
        if failure := self._failed_runs.get(first.id):
            runs[0].error = failure.error if failure.status == "failed" else ""
            known = _join_failure(failure, runs[0], ids, known)
        absent = [run for run in runs if ids[run][:16] not in known.imported and not _overlaps(run, known.recorded)]
        result.present_turns += len(runs) - len(absent)
        gone = {run for run in absent if ids[run][:16] in known.forgotten_ids or _overlaps(run, known.forgotten_times)}
        absent = [run for run in absent if run not in gone]  # their usage is counted already
        result.removed_turns += len(gone)
        if known.running:  # its usage is moving in both places
            result.running_turns += len(absent)
        elif absent:
            self._maker.begin_conversation(snapshot)
            share_out(remainders(snapshot.usage or (), known.counted), absent, self._pricer)
            purged = {True: list[Span](), False: list[Span]()}  # by whether their sums are kept
            for run in reversed(absent):
                if known.removed and _overlaps(run, [known.removed]):
                    result.removed_turns += 1
                elif run.end < self._since:
                    result.earlier_turns += 1
                elif _may_be_running(run, is_last=run is runs[-1]):
                    result.running_turns += 1
                elif (keep_sums := known.purged_keeping_sums(ids[run][:16], run.start * 1e9)) is not None:
                    result.removed_turns += 1
                    result.summed_turns += keep_sums
                    purged[keep_sums] += [] if result.dry_run else self._maker.turn(first, ids[run], run)
                else:
                    yield self._maker.turn(first, ids[run], run)
            for keep_sums, spans in purged.items():
                record_purged(self._journal, spans, keep_sums=keep_sums)
        elif not (known.recorded or known.removed or known.forgotten_times or runs[-1] in gone):
            last = AgentRun(first, "", None, runs[-1].start, runs[-1].end, user=runs[-1].user)
            share_out(remainders(snapshot.usage or (), known.counted), [last], self._pricer)
            yield self._maker.later_sums(first, ids[runs[-1]], last, known.counted)


def turns_in(history: History, conversation: PastConversation) -> Iterator[tuple[str, AgentRun]]:
    """Each turn of a conversation, with the id that it gets in the journal."""
    snapshot = history.snapshot([session.id for session in conversation.sessions()])
    return ((_trace_id(conversation, run)[:16], run) for run in read_turns(history, conversation, snapshot))


def _trace_id(conversation: PastConversation, run: AgentRun) -> str:
    """It comes from the prompt, since Hermes renumbers and restamps messages when it rewrites a transcript."""
    return trace_id("imported", conversation.id, run.digest, run.repeat)


def _join_failure(failure: Execution, run: AgentRun, ids: dict[AgentRun, str], known: Known) -> Known:
    """A failed cron run may already be a turn without steps, from Hermes's cron records. Its steps then go there."""
    traced = [stretch for stretch in known.recorded if stretch[0] != failure.start_ns]
    noted = len(traced) < len(known.recorded) or trace_of(failure)[:16] in known.imported | known.forgotten_ids
    if noted and ids[run][:16] not in known.imported:
        ids[run] = trace_of(failure)
    return replace(known, recorded=traced)


def _overlaps(run: AgentRun, stretches: Sequence[tuple[int, int]]) -> bool:
    """Whether the run fell into one of these stretches of nanoseconds, which are in order.

    A prompt can bear the time when it was sent, so replies are the better guide.
    """
    start, end = (run.calls[0].end, run.end) if run.calls else (run.start, run.end + _START_SLACK)
    begun = bisect_right(stretches, (end + _CLOCK_SLACK) * 1e9, key=lambda stretch: stretch[0])
    return any(last >= (start - _CLOCK_SLACK) * 1e9 for _, last in stretches[max(0, begun - 10) : begun])


def _may_be_running(turn: AgentRun, *, is_last: bool) -> bool:
    """A subagent in the background can outlast later turns."""
    runs = list(turn.with_subagents())[0 if is_last else 1 :]
    unanswered = (run for run in runs if run.answer is None and (run.session.end or 0) < run.end)
    return any(abs(time.time() - run.end) < _RUNNING_SECONDS for run in unanswered)
