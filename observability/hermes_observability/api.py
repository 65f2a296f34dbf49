"""Read your traces from Python. The names in `__all__` and `hermes_observability.testing` are public.

    from hermes_observability.api import open_journal

    with open_journal() as journal:
        for turn in journal.turns(outcome="failed", since="7d"):
            spans = journal.trace(turn.id).spans

Nothing here holds up a running agent, and only `import_history`, `pull_scores` and `run_replay` add to the journal.
Like every report, opening one first gives their cost to unpriced calls whose price has become known.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.hermes.home import Unanswered, command_home, profile_homes
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.journal.database import FILE_NAME as FILE_NAME
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.folder import wait_for_workers
from hermes_observability.journal.periods import recent_names
from hermes_observability.journal.queries import NOTHING_RECORDED as NOTHING_RECORDED
from hermes_observability.journal.queries import SORTS as SORTS
from hermes_observability.journal.queries import (
    NoSuchTurn,
    TurnFilter,
    TurnRow,
    find_turn,
    fitting_turns,
    list_turns,
    only_turn,
)
from hermes_observability.journal.shared_turns import hide_shared_turns
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.destination import DELIVERED, Result, Unavailable, Verdict
from hermes_observability.model.spans import Span
from hermes_observability.pricing.new_prices import apply_new_prices
from hermes_observability.reports.costs import Costs, Spend, costs, merged, parse_group, unpriced_models, with_replays
from hermes_observability.reports.filters import (
    BadFilter,
    Filters,
    one_of,
    parse_filters,
    parse_text,
    resolve,
    with_default_period,
)
from hermes_observability.reports.traces import Trace, read_trace
from hermes_observability.reports.turns import Turn, read_turns
from hermes_observability.worker.recording.failed_runs import record_failed_runs_of
from hermes_observability.worker.recording.late_flags import raise_late_flags_of

if TYPE_CHECKING:
    from hermes_observability.agent.span_processor import HermesSpanProcessor
    from hermes_observability.config.custom_types import CustomDestination
    from hermes_observability.config.profile import Profile
    from hermes_observability.config.settings import DestinationOptions
    from hermes_observability.health.checks import Check
    from hermes_observability.health.summary import Health
    from hermes_observability.importing.importer import Imported
    from hermes_observability.replaying.plan import ReplayPlan, ReplayRefused
    from hermes_observability.reports.attention import Attention
    from hermes_observability.reports.budget import BudgetReport, LimitUse
    from hermes_observability.reports.changes import Change, Changes
    from hermes_observability.reports.compare import Comparison
    from hermes_observability.reports.context.report import Context
    from hermes_observability.reports.details import Details
    from hermes_observability.reports.diff import Diff
    from hermes_observability.reports.errors import ErrorGroup
    from hermes_observability.reports.explain import Explanation
    from hermes_observability.reports.jobs import Job
    from hermes_observability.reports.pulled_scores import PulledScores
    from hermes_observability.reports.replays import Replay
    from hermes_observability.reports.scores import Scored
    from hermes_observability.reports.search import Hit
    from hermes_observability.reports.sessions import Session
    from hermes_observability.reports.tail import Step

__all__ = [
    "DELIVERED",
    "BadFilter",
    "Change",
    "Changes",
    "Comparison",
    "Costs",
    "CustomDestination",
    "DestinationOptions",
    "Filters",
    "HermesSpanProcessor",
    "Hit",
    "Job",
    "JournalError",
    "JournalReader",
    "NoSuchTurn",
    "Replay",
    "ReplayPlan",
    "ReplayRefused",
    "Result",
    "Session",
    "Span",
    "Spend",
    "Trace",
    "Turn",
    "Unanswered",
    "Unavailable",
    "Verdict",
    "import_history",
    "open_journal",
    "plan_replay",
    "pull_scores",
    "run_replay",
]

_T = TypeVar("_T")
#: Imported on first use: they bring pydantic, the OpenTelemetry SDK or rules that most reading does not need.
_LAZY = {
    "Change": "reports.changes",
    "Changes": "reports.changes",
    "Comparison": "reports.compare",
    "CustomDestination": "config.custom_types",
    "DestinationOptions": "config.settings",
    "HermesSpanProcessor": "agent.span_processor",
    "Hit": "reports.search",
    "Job": "reports.jobs",
    "Session": "reports.sessions",
    "Replay": "reports.replays",
    "ReplayPlan": "replaying.plan",
    "ReplayRefused": "replaying.plan",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"hermes_observability.{_LAZY[name]}"), name)


def open_journal(home: str | os.PathLike[str] | None = None, *, all_profiles: bool = False) -> JournalReader:
    """The journal of a Hermes home: by default, the one that `hermes` would use.

    With `all_profiles`, it also reads the journals of that installation's other profiles.
    """
    return JournalReader(_home(home), all_profiles=all_profiles)


def _home(home: str | os.PathLike[str] | None) -> Path:
    if home is None:
        return command_home()
    if not (folder := Path(home).expanduser()).is_dir():
        raise FileNotFoundError(f"{folder} is not a folder. Give a Hermes home, such as ~/.hermes.")
    return folder


def import_history(
    home: str | os.PathLike[str] | None = None, *, since: str | datetime | None = None, dry_run: bool = False
) -> Imported:
    """Add the turns that Hermes's own history has and the journal lacks, as `hermes trace import` does."""
    from hermes_observability.config.profile import load_profile
    from hermes_observability.importing import importer

    folder = _home(home)
    wait_for_recording(folder)
    since_ns = parse_filters({"since": since} if since else {}, folder).since_ns
    return importer.import_history(load_profile(folder), since_ns=since_ns or 0, dry_run=dry_run)


def pull_scores(
    home: str | os.PathLike[str] | None = None, *, since: str | datetime | None = None
) -> list[PulledScores]:
    """Add the scores that were given in each Langfuse destination, as `hermes trace score --pull` does."""
    from hermes_observability.config.profile import load_profile
    from hermes_observability.reports import pulled_scores

    with open_journal(home) as journal:
        journal.turn()  # raises NoSuchTurn while nothing has been recorded
        profile, since_ns = load_profile(journal.home), parse_filters({"since": since}, journal.home).since_ns
    return [pulled_scores.pull_scores(profile, s, since_ns) for s in profile.destinations if s.type == "langfuse"]


def plan_replay(
    turn: str | None = None,
    *,
    model: str | None = None,
    provider: str | None = None,
    without: str | Sequence[str] = (),
    system: str | os.PathLike[str] | None = None,
    baseline: bool = False,
    max_usd: float | None = None,
    filters: Filters | None = None,
    limit: int | None = None,
    home: str | os.PathLike[str] | None = None,
) -> ReplayPlan:
    """What `hermes trace replay` would send with those options. It sends nothing, and raises ReplayRefused.

    Hermes reads its providers' keys from the environment, so this loads the home's `.env` into the process.
    """
    from hermes_observability.config.profile import load_profile
    from hermes_observability.model.replay import Trial
    from hermes_observability.replaying import plan

    left_out = (without,) if isinstance(without, str) else tuple(without)
    trial = Trial(model, provider, left_out, None if system is None else os.fspath(system))
    with open_journal(home) as journal:
        journal.turn(turn or "last")  # raises NoSuchTurn while nothing has been recorded
        profile = load_profile(journal.home)
    return plan.plan_replay(
        profile, trial, turn=turn, filters=filters or {}, limit=limit, baseline=baseline, max_usd=max_usd
    )


def run_replay(plan: ReplayPlan, *, progress: Progress = no_progress) -> Replay:
    """Send the plan's requests, which costs money, and keep the replies in the journal."""
    from hermes_observability.replaying.sending import ReplaySender

    return ReplaySender(plan).run(progress)


def wait_for_recording(home: Path) -> bool:
    """Wait until the turns of agents that have ended are in the journal. False if that takes too long."""
    return wait_for_workers(data_directory(home))


def score_turn(profile: Profile, id: str, verdict: str, comment: str) -> Scored:
    """Mark a turn as good or bad, as `hermes trace score` and `/trace` do."""
    from hermes_observability.reports.scores import record_score

    with Journal(profile.directory) as journal:
        if not journal.path.exists():
            raise NoSuchTurn("No turn has been recorded yet. Enable the plugin and talk to Hermes.")
        cleaner = profile.cleaner() if profile.settings.capture == "full" else None
        return record_score(journal, find_turn(journal, id), verdict, comment, cleaner)


class JournalReader:
    """A read-only view of a journal, for one thread. Each call sees what has been recorded by then.

    Methods raise BadFilter for a value that is not understood, NoSuchTurn for an id that fits no turn or several,
    and JournalError where the file cannot be read. A home that has no journal yet reads as an empty one.
    """

    def __init__(
        self, home: Path, *, all_profiles: bool = False, catch_up: bool = True, progress: Progress = no_progress
    ) -> None:
        """Without `catch_up` it waits for no worker and writes nothing, which suits the agent's own process."""
        self.home = home
        #: The homes that are read, by the name of their profile.
        self.homes = profile_homes(home, every=all_profiles)
        self._journals = {name: Journal(data_directory(each), read_only=True) for name, each in self.homes.items()}
        self._progress = progress
        for each in self.homes.values() if catch_up else ():
            wait_for_recording(each)
            record_failed_runs_of(each)
            raise_late_flags_of(each)
            apply_new_prices(each, progress=progress)
        hide_shared_turns(self._journals)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for journal in self._journals.values():
            journal.close()

    def turns(self, *, sort: str = "newest", limit: int = 0, offset: int = 0, **filters: Unpack[Filters]) -> list[Turn]:
        """The turns that pass the filters, sorted by newest, oldest, cost, time or tokens. A limit of 0 gives all."""
        order = one_of(*SORTS)(sort)
        if limit < 0 or offset < 0:
            raise BadFilter("A limit or an offset cannot be negative.")
        # With several journals, any of them may hold all the turns before the page.
        skipped = offset if len(self._journals) == 1 else 0
        wanted = limit + offset - skipped if limit else -1

        def read(journal: Journal, where: TurnFilter) -> list[Turn]:
            return read_turns(journal, list_turns(journal, where, sort=order, limit=wanted, offset=skipped))

        return _sorted(self.each(read, filters).values(), order)[offset - skipped :][: limit or None]

    def search(self, query: str, *, limit: int = 0, **filters: Unpack[Filters]) -> list[Hit]:
        """The turns that have every word of the query, newest first. Words in double quotes are a phrase."""
        from hermes_observability.reports.search import checked_terms, search

        checked_terms(query)
        if limit < 0:
            raise BadFilter("A limit cannot be negative.")

        def read(journal: Journal, where: TurnFilter) -> list[Hit]:
            with closing(search(journal, query, where)) as hits:
                return list(islice(hits, limit or None))

        found = [hit for hits in self.each(read, filters).values() for hit in hits]
        return sorted(found, key=lambda hit: hit.start.timestamp(), reverse=True)[: limit or None]

    def tail(self, **filters: Unpack[Filters]) -> Iterator[Step]:
        """The steps of the turns that pass the filters, as they happen from now on, or from `since`. It never ends."""
        from hermes_observability.reports.tail import Tail, follow

        where = parse_filters(filters, self.home)
        return follow([Tail(journal, where) for journal in self._journals.values()])

    def turn(self, id: str = "last") -> Turn:
        """By `last`, or by the start of the turn's id or of its trace's."""
        with self._locate(id) as (journal, row):
            return read_turns(journal, [row])[0]

    def trace(self, id: str = "last", *, content: bool = True) -> Trace:
        """A turn with its spans. Without `content` it is quicker, and leaves out requests, replies and tool results."""
        with self._locate(id) as (journal, row):
            return read_trace(journal, row.root_id, content=content)

    def span(self, turn: str, id: str) -> Span:
        """One span of a turn with all its content, by the start of its id."""
        prefix = parse_text(id).lower()
        with self._locate(turn) as (journal, row):
            reader = SpanReader(journal)
            fitting = [span.id for span in reader.of_turn(row.root_id) if span.id.startswith(prefix)]
            if len(fitting) > 1:
                raise NoSuchTurn(f"{prefix} fits several spans: {', '.join(fitting[:5])}. Give one of them.")
            if fitting and (span := reader.one(row.root_id, fitting[0])):
                return span
        raise NoSuchTurn(
            f"No span's id starts with {prefix} in this turn. `hermes trace show {row.root_id}` lists them."
        )

    def session(self, id: str, *, limit: int = 0, offset: int = 0) -> Session:
        """By any id that the session has had. `limit` and `offset` choose a page of its turns."""
        from hermes_observability.reports.sessions import read_session

        if not (first := self.turns(session=id, limit=1)):
            raise NoSuchTurn(f"The journal has no turn of the session {id}.")
        return read_session(self._journals[first[0].profile], first[0].session_id, limit=limit, offset=offset)

    def costs(self, by: str = "day", **filters: Unpack[Filters]) -> Costs:
        """Tokens and money, grouped as by `hermes trace costs --by`. The times and `model` choose calls, not turns."""
        group = parse_group(by)
        inner = "provider" if group == "profile" else group

        def read(journal: Journal, where: TurnFilter) -> Costs:
            return with_replays(costs(journal, inner, where), journal, inner, where)

        return merged(self.each(read, filters), group)

    def compare(self, **filters: Unpack[Filters]) -> Comparison:
        """A period's cost against that of the equally long one before, and why it differs. By default, 7 days."""
        from hermes_observability.reports.compare import compare

        return compare(self.each, filters, self.home)

    def explain(self, id: str = "last", *, quoting: bool = True) -> Explanation:
        """Why a turn was slow, costly or wrong. Without `quoting`, it has none of the turn's content."""
        from hermes_observability.reports.explain import explain_turn

        with self._locate(id) as (journal, row):
            return explain_turn(journal, row, quoting=quoting)

    def context(
        self,
        turn: str | None = None,
        *,
        read_all: bool = False,
        progress: Callable[[int, int], None] | None = None,
        **filters: Unpack[Filters],
    ) -> Context:
        """Where the prompt tokens of a turn, or of the filtered turns, went, and what to change.

        Without a time or a session it covers the last 7 days. Of many turns it reads a sample, unless `read_all`.
        `progress` is called with the turns read so far and the number to read.
        """
        from hermes_observability.reports.context import reading, report

        if turn is not None:
            if any(value is not None for value in filters.values()):
                raise BadFilter("Give either a turn's id or filters.")
            with self._locate(turn) as (journal, row):
                return reading.turn_context(journal, row)
        read = partial(reading.period_context, read_all=read_all, progress=progress)
        period = with_default_period(filters, self.home)
        where, calendar = parse_filters(period, self.home), home_calendar(self.home)
        since, until = (None if ns is None else calendar.at(ns) for ns in (where.since_ns, where.until_ns))
        return replace(report.merged(list(self.each(read, period).values())), since=since, until=until)

    def errors(self, **filters: Unpack[Filters]) -> list[ErrorGroup]:
        """Failures grouped by kind, the most frequent first. Without a time or a session it covers the last 7 days."""
        from hermes_observability.reports.errors import error_groups, read_failures

        period = with_default_period(filters, self.home)
        found = self.each(read_failures, period).values()
        return error_groups(found, parse_filters(period, self.home), home_calendar(self.home))

    def diff(self, a: str, b: str | None = None) -> Diff:
        """How turn `b` differs from turn `a`. With one id, how that cron run differs from its job's last good run."""
        from hermes_observability.reports.diff import Side, compare, last_good_run

        with self._locate(a) as (journal, row):
            first = Side(journal, row)
            if b is None:
                return compare(Side(journal, last_good_run(journal, row)), first)
        with self._locate(b) as (journal, row):
            return compare(first, Side(journal, row))

    def changes(
        self,
        turn: str | None = None,
        *,
        target: str | None = None,
        limit: int = 0,
        progress: Progress = no_progress,
        **filters: Unpack[Filters],
    ) -> Changes:
        """What the agent changed in a turn, or in the filtered turns. `target` is a part of a path, name or command.

        Without a time, a session or a target it covers the last day. A limit keeps the agent's changes to itself,
        and then the newest.
        """
        from hermes_observability.reports import changes

        if limit < 0:
            raise BadFilter("A limit cannot be negative.")
        if turn is not None and any(value is not None for value in filters.values()):
            raise BadFilter("Give either a turn's id or filters.")
        wanted = None if target is None else parse_text(target)
        chosen = filters if turn is None else {"id": self.turn(turn).id}
        period = chosen if wanted else with_default_period(chosen, self.home, days=1)
        for home in self.homes.values():
            changes.judge_stored_calls_of(home, parse_filters(period, self.home), progress)
        found = self.each(partial(changes.read_changes, target=wanted, limit=limit), period)
        for name in (name for name, report in found.items() if "skill" in report.counts):
            raise_late_flags_of(self.homes[name], period=TurnFilter(), progress=progress)
            found[name] = changes.with_comparisons(self._journals[name], found[name])
        return changes.merged_changes(found.values(), limit)

    def replay(self, id: str = "last") -> Replay:
        """What `hermes trace replay` found, by `last` or by the start of the replay's id."""
        from hermes_observability.reports.replays import read_replay

        typed = parse_text(id)
        if found := list(filter(None, self.each(lambda journal, _: read_replay(journal, typed), {}).values())):
            return max(found, key=lambda replay: replay.start_ns)
        raise NoSuchTurn("Nothing has been replayed." if typed == "last" else f"No replay's id starts with {typed}.")

    def jobs(self) -> list[Job]:
        """Each cron job and how it is doing, those that need attention first.

        Raises Unanswered if Hermes's list of jobs cannot be read.
        """
        from hermes_observability.reports.jobs import job_order, read_jobs

        found = (job for name, home in self.homes.items() for job in read_jobs(home, self._journals[name]))
        return sorted(found, key=job_order)

    def budget(self) -> BudgetReport:
        """This home's limits, what is spent of each, and where the month is heading."""
        from hermes_observability.config.profile import load_profile
        from hermes_observability.reports.budget import read_budget

        return read_budget(load_profile(self.home), self._own_journal())

    def health(self) -> Health:
        """Whether recording and delivery work in this home, as `hermes trace status` says."""
        from hermes_observability.config.profile import load_profile
        from hermes_observability.health.summary import read_health

        return read_health(load_profile(self.home))

    # What follows is for this package's own commands, and is not part of the public API.

    def attention(self, since: str | datetime) -> Attention:
        """The jobs that are failing or overdue, and the latest other turns since then that failed or have a flag."""
        from hermes_observability.reports.attention import needing_attention

        return needing_attention(self.jobs, partial(self.turns, since=since))

    def limits(self) -> list[tuple[str, LimitUse]]:
        """The limits for a day or month, each with the name of its profile."""
        from hermes_observability.reports.budget import standing_limits

        return [(name, use) for name, journal in self._journals.items() for use in standing_limits(journal)]

    def budget_checks(self) -> list[Check]:
        """Whether this home's limits can be held."""
        from hermes_observability.config.profile import load_profile
        from hermes_observability.health.spending import check_holding

        return list(check_holding(load_profile(self.home), self._own_journal(), thorough=True))

    def allow_more(self, amount: float, limit: str | None = None) -> None:
        """Let so much more be spent today. Raises ValueError for a wrong limit, and OSError if it cannot be noted."""
        from hermes_observability.config.profile import load_profile
        from hermes_observability.reports.budget import allow_more

        allow_more(load_profile(self.home), self._own_journal(), amount, limit)

    def unpriced_models(self, **filters: Unpack[Filters]) -> list[str]:
        """The models whose usage is known and whose price is not."""
        return sorted({model for models in self.each(unpriced_models, filters).values() for model in models})

    def recorded_homes(self) -> dict[str, Path]:
        """Those of `homes` that have a journal."""
        return {name: home for name, home in self.homes.items() if self._journals[name].path.exists()}

    def recent_names(self, filter: str) -> set[str]:
        """The values that recent turns have for `platform`, `model`, `tool` or `cron_job`."""
        return set[str]().union(*self.each(lambda journal, _: recent_names(journal, filter), {}).values())

    def turns_of(self, hits: Sequence[Hit], sort: str) -> list[Turn]:
        """The turns that a search has found, in that order."""

        def read(journal: Journal, _: TurnFilter) -> list[Turn]:
            return read_turns(journal, [row for hit in hits for row in fitting_turns(journal, hit.turn)])

        return _sorted(self.each(read, {}).values(), sort)

    def finished_spans(
        self, turns: Iterable[Turn], content: Collection[str], unreadable: list[int]
    ) -> Iterator[list[Span]]:
        """Of each turn, with content for the profiles in `content`. At its end, `unreadable` has the rows left out."""
        readers = {name: SpanReader(journal) for name, journal in self._journals.items()}
        for turn in turns:
            spans = readers[turn.profile].of_turn(turn.id, content=turn.profile in content)
            yield [span for span in spans if span.end_ns is not None]
        unreadable += [row for reader in readers.values() for row in reader.unreadable]

    @contextmanager
    def details(self, id: str) -> Iterator[Details]:
        """The journal that holds a turn, for reading in full. Meanwhile this reader sees it as of one moment."""
        from hermes_observability.reports.details import Details

        with self._locate(id) as (journal, _):
            yield Details(journal)

    def each(self, read: Callable[[Journal, TurnFilter], _T], filters: Mapping[str, object]) -> dict[str, _T]:
        """Run one of the functions of `reports` on a snapshot of each journal that exists, keyed by profile."""
        where, results = parse_filters(filters, self.home), {}
        for home in self.homes.values() if where.flagged is not None or where.flag else ():
            raise_late_flags_of(home, period=TurnFilter(where.since_ns, where.until_ns), progress=self._progress)
        for name, journal in self._journals.items():
            try:
                with journal.read():
                    results[name] = read(journal, resolve(journal, where))
            except JournalError as error:
                if error.reason != "missing":
                    raise
        return results

    def of_turn(self, id: str, read: Callable[[Journal, str], _T]) -> _T:
        """Run one of the functions of `reports` on the journal that holds a turn, with the turn's whole id."""
        with self._locate(id) as (journal, row):
            return read(journal, row.root_id)

    @contextmanager
    def _locate(self, id: str) -> Iterator[tuple[Journal, TurnRow]]:
        """A snapshot of the journal that holds a turn, and the turn's row."""
        journal = self._journals[self._profile_of(id)]
        with journal.read():
            yield journal, find_turn(journal, id)

    def _own_journal(self) -> Journal:
        (name,) = profile_homes(self.home, every=False)
        return self._journals[name]

    def _profile_of(self, id: str) -> str:
        fitting = self.each(lambda journal, _: fitting_turns(journal, id), {})
        row = only_turn(id, [row for rows in fitting.values() for row in rows])
        return next(name for name, rows in fitting.items() if row in rows)


def _sorted(of_each_journal: Iterable[list[Turn]], sort: str) -> list[Turn]:
    return sorted((turn for turns in of_each_journal for turn in turns), key=lambda turn: SORTS[sort].key(turn.row))
