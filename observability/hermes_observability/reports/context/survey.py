"""Reads the chosen turns, or a sample of them, into a tally for each platform and cron job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.hermes.commands import pinned_command
from hermes_observability.hermes.cron_jobs import CronJob, cron_jobs
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.job_needs import JobNeeds
from hermes_observability.hermes.offered_tools import offered_tools
from hermes_observability.hermes.toolsets import Toolsets, list_name
from hermes_observability.journal import prompt_use
from hermes_observability.journal.database import Journal
from hermes_observability.journal.prompt_use import RequestReader, Scope, ScopeSpend, ToolsUsed
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Rates
from hermes_observability.model.spans import Json, Span
from hermes_observability.reports.cache import cached_tokens, reusable_tokens
from hermes_observability.reports.context import sample
from hermes_observability.reports.context.advice import Advice, Saving
from hermes_observability.reports.context.calibration import Calibrator
from hermes_observability.reports.context.imported import RebuiltRequests
from hermes_observability.reports.context.pieces import NOT_CAPTURED
from hermes_observability.reports.context.report import CallParts
from hermes_observability.reports.context.request import Measurer
from hermes_observability.reports.context.tally import TokenTally, TurnCounter
from hermes_observability.reports.filters import home_of

if TYPE_CHECKING:
    from hermes_observability.pricing.pricer import Pricer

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
    tallies: Mapping[Scope, TokenTally]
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
        """By id, the cron jobs that run the agent, or will once they are resumed."""
        try:
            return {job.id: job for job in cron_jobs(self.home) if job.runs_agent and not job.finished}
        except Unanswered:
            return {}

    @cached_property
    def job_needs(self) -> JobNeeds:
        return JobNeeds(self.home)

    @cached_property
    def pricer(self) -> Pricer:
        return _pricer(self.profile)

    def command(self, *words: str) -> str:
        """A `hermes` command line that acts on this profile and on no other."""
        return pinned_command(self.home, *words)

    def replay(self, scopes: Sequence[Scope], *change: str) -> str | None:
        """The command that tries a change on the latest turns of the first scope that has recorded requests."""
        for scope in scopes:
            if (offer := self.tallies[scope].offer) and offer.recorded:
                turns = f"--cron-job={scope.cron_job}" if scope.cron_job else f"--platform={scope.platform}"
                return self.command("trace", "replay", turns, *change)
        return None

    def trimming(self, scope: Scope, tokens: float, usd: float) -> Saving:
        """From what some of a scope's prompt tokens came to in the survey."""
        return Saving(scope, usd * self.monthly, tokens * self.monthly, trims=tokens / self.agents[scope].usage.prompt)

    def tokens_per_call(self, advice: Sequence[Advice]) -> int:
        """What those items save on an average call of the platforms and jobs that they are about."""
        savings = [saving for each in advice for saving in each.savings]
        calls = sum(self.agents[Scope(*scope)].calls for scope in {saving.scope for saving in savings})
        return round(sum(saving.tokens for saving in savings) / self.monthly / calls)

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
    tallies, calls = defaultdict[Scope, TokenTally](TokenTally), list[CallParts]()
    lists = {list_name(scope.platform) or "cli" for scope in sizes}
    todays_tools = cache(partial(offered_tools, home_of(journal), lists, journal.directory / "tools.json"))

    pricer = cache(partial(_pricer, profile))
    known_rates: dict[tuple[str | None, ...], Rates] = {}

    def rates(call: Span) -> Rates:
        route = tuple(map(call.text, (attr.REQUEST_MODEL, attr.PROVIDER, attr.SERVER_ADDRESS)))
        if route not in known_rates:
            known_rates[route] = pricer().rates_of(call)
        return known_rates[route]

    def stand_in(scope: Scope) -> Sequence[Json]:
        if offer := tallies[scope].offer:
            return offer.definitions
        return todays_tools().get(list_name(scope.platform) or "cli", ())

    imported, calibrator = prompt_use.imported_turns(journal, list(weights)), Calibrator(journal, measurer)
    turns = sorted(prompt_use.turns_of(journal, list(weights)), key=lambda turn: turn.id in imported)
    one_in = sum(len(ids) for ids, _ in sizes.values()) / (len(turns) or 1)
    rebuilt = RebuiltRequests(journal, measurer, [turn.session_id for turn in turns if turn.id in imported], one_in)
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
        counter = TurnCounter(tallies[scope], turn, weights[turn.id], calibrator, rates, calls if by_call else None)
        requests = rebuilt.calls(turn, partial(stand_in, scope)) if turn.id in imported else recorded.calls(turn)
        previous = partial(_cached_before, journal, turn)
        counter.add(requests, previous, imported=turn.id in imported)
    rows = {scope: ids for scope, (ids, _) in sizes.items()}
    found = Survey(journal, profile, toolsets, rows, prompt_use.spend_by_scope(journal, where), tallies, calls)
    for scope, spend in found.agents.items():
        _calibrate(tallies[scope], spend)
    return found


def _pricer(profile: Profile) -> Pricer:
    from hermes_observability.pricing.pricer import Pricer  # slow to import

    return Pricer(profile)


def _cached_before(journal: Journal, turn: TurnRow, first: Span) -> Span | None:
    """The call before the turn's first, with its request, if a cache held it or should have."""
    call = prompt_use.previous_call(journal, turn)
    if call and call.usage and (cached_tokens(call.usage) or reusable_tokens(call, first)):
        return prompt_use.previous_call(journal, turn, content=True)
    return None


def _calibrate(tally: TokenTally, spend: ScopeSpend) -> None:
    if tally.prompt_tokens:
        tally.scale(spend.usage.prompt / tally.prompt_tokens, spend.cost_usd / tally.cost_usd if tally.cost_usd else 0)
    else:  # the sample met only side calls
        tally.tokens[NOT_CAPTURED] = spend.usage.prompt
