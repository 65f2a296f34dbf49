"""Reads the chosen turns, or a sample of them, into a tally for each platform and cron job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.hermes.cron_jobs import CronJob, cron_jobs
from hermes_observability.hermes.inspection import Unanswered
from hermes_observability.hermes.past_requests import offered_tools
from hermes_observability.hermes.toolsets import Toolsets, list_name
from hermes_observability.journal import prompt_use
from hermes_observability.journal.database import Journal
from hermes_observability.journal.prompt_use import RequestReader, Scope, ScopeSpend, ToolsUsed
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.model.spans import Json, Span
from hermes_observability.reports.cache import cached_tokens
from hermes_observability.reports.context import sample
from hermes_observability.reports.context.calibration import Calibrator
from hermes_observability.reports.context.imported import RebuiltRequests
from hermes_observability.reports.context.pieces import NOT_CAPTURED
from hermes_observability.reports.context.report import CallParts
from hermes_observability.reports.context.request import Measurer
from hermes_observability.reports.context.tally import Tally, TurnCounter
from hermes_observability.reports.filters import home_of

_TURNS_BEFORE = 20

#: Called with the turns read so far and the number to read.
Progress = Callable[[int, int], None]


@dataclass
class Survey:
    """All that the parts and the advice are made from."""

    journal: Journal
    profile: Profile
    toolsets: Toolsets
    #: The rows of each scope's turns, oldest first.
    rows: Mapping[Scope, Sequence[int]]
    spends: Sequence[ScopeSpend]
    tallies: Mapping[Scope, Tally]
    by_call: Sequence[CallParts]
    #: How many times the surveyed calls fit into a month, at the present rate.
    monthly: float = 1.0

    @property
    def home(self) -> Path:
        return home_of(self.journal)

    @cached_property
    def used(self) -> Mapping[Scope, ToolsUsed]:
        return prompt_use.tools_used(self.journal)

    @cached_property
    def jobs(self) -> Mapping[str, CronJob]:
        """By id, the cron jobs that are still scheduled to run the agent."""
        try:
            return {job.id: job for job in cron_jobs(self.home) if job.active and job.runs_agent}
        except Unanswered:
            return {}

    @cached_property
    def agents(self) -> Mapping[Scope, ScopeSpend]:
        """What the agents' own calls used, without side tasks."""
        return {spend.scope: spend for spend in self.spends if not spend.side_task}


def survey(journal: Journal, where: TurnFilter, size: int, progress: Progress | None, *, by_call: bool) -> Survey:
    """`size` is that of the sample, or 0 to read every turn."""
    profile = load_profile(home_of(journal))
    toolsets, sizes = Toolsets(profile.config), prompt_use.turn_sizes(journal, where)
    weights, measurer = sample.weights(sizes, size), Measurer(toolsets)
    recorded = RequestReader(journal)
    tallies, calls = defaultdict[Scope, Tally](Tally), list[CallParts]()
    lists = {list_name(scope.platform) or "cli" for scope in sizes}
    todays_tools = cache(partial(offered_tools, home_of(journal), lists, journal.directory / "tools.json"))

    def stand_in(scope: Scope) -> Sequence[Json]:
        if offer := tallies[scope].offer:
            return offer.definitions
        return todays_tools().get(list_name(scope.platform) or "cli", ())

    imported, calibrator = prompt_use.imported_turns(journal, list(weights)), Calibrator(journal, measurer)
    turns = sorted(prompt_use.turns_of(journal, list(weights)), key=lambda turn: turn.id in imported)
    rebuilt = RebuiltRequests(journal, measurer, [turn.session_id for turn in turns if turn.id in imported])
    if len(turns) == 1:  # the calls before it tell the sizes of the messages that it inherits
        before = TurnFilter(session=turns[0].session_id, until_ns=turns[0].start_ns)
        for call in (
            call for turn in list_turns(journal, before, limit=_TURNS_BEFORE)[::-1] for call in recorded.calls(turn)
        ):
            if call.content.get("messages"):
                calibrator.history(call, exact=True)
    for done, turn in enumerate(turns):
        if progress:
            progress(done, len(turns))
        scope = Scope(turn.platform or "", turn.cron_job or "")
        counter = TurnCounter(tallies[scope], turn, weights[turn.id], calibrator, calls if by_call else None)
        requests = rebuilt.calls(turn, partial(stand_in, scope)) if turn.id in imported else recorded.calls(turn)
        previous = partial(_cached_before, journal, turn)
        counter.add(requests, previous, imported=turn.id in imported)
    rows = {scope: ids for scope, (ids, _) in sizes.items()}
    found = Survey(journal, profile, toolsets, rows, prompt_use.spend_by_scope(journal, where), tallies, calls)
    for scope, spend in found.agents.items():
        _calibrate(tallies[scope], spend)
    return found


def _cached_before(journal: Journal, turn: TurnRow) -> Span | None:
    """The call before the turn's first, with its request, if it left something in the cache."""
    call = prompt_use.previous_call(journal, turn)
    return (
        prompt_use.previous_call(journal, turn, content=True)
        if call and call.usage and cached_tokens(call.usage)
        else None
    )


def _calibrate(tally: Tally, spend: ScopeSpend) -> None:
    if tally.prompt_tokens:
        tally.scale(spend.usage.prompt / tally.prompt_tokens, spend.cost_usd / tally.cost_usd if tally.cost_usd else 0)
    else:  # the sample met only side calls
        tally.tokens[NOT_CAPTURED] = spend.usage.prompt
