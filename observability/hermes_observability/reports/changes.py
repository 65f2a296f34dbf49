"""What the agent changed, in itself and in the world. It is all read from the journal, never from the user's files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from itertools import chain
from pathlib import Path

from hermes_observability._util.guard import guarded, log
from hermes_observability._util.progress import Progress, no_progress
from hermes_observability.hermes.effects import change_kinds, effects
from hermes_observability.hermes.home import profile_name
from hermes_observability.hermes.timezone import home_calendar
from hermes_observability.hermes.tool_results import ToolVerdict
from hermes_observability.journal import effects as stored
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.effects import ChangeCount, StoredCall
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import TurnFilter, TurnRow, turns_at
from hermes_observability.model import attributes as attr
from hermes_observability.model.changes import KINDS, NONE, OWN_KINDS, Effect, count_text
from hermes_observability.model.cron_prompt import job_prompt
from hermes_observability.model.spans import Outcome
from hermes_observability.reports.filters import home_of
from hermes_observability.reports.skill_use import SkillComparison, compare_skill

FROM_TEXT = "A command's effects are judged from its text. What the programs that it starts do is not seen."
WITHOUT_CONTENT = "Where the journal holds no content, as under `capture: metadata`, only kinds and counts are known."

#: How many changes a turn's summary chooses its highlights from.
SUMMARISED = 100

_HIGHLIGHTS = 5
_BATCH = 200  # turns that are judged, or calls that are read, in one go


@dataclass(frozen=True, slots=True, kw_only=True)
class Change(Effect):
    """One change, with the call and the turn that made it. Without stored content it has a kind and no target."""

    turn: str
    span: str
    time: datetime
    tool: str
    partial: bool  # the call failed or was stopped part-way, so the change may not have been made
    cut: bool  # the journal holds only a part of the text, so the counts of lines are lower bounds
    subagent: bool
    prompt: str | None
    turn_kind: str | None
    platform: str | None
    user_id: str | None
    cron_job: str | None
    session_id: str
    profile: str
    comparison: SkillComparison | None = field(default=None, hash=False)  # on the latest change of a skill

    @property
    def summary(self) -> str:
        """What was done, such as "patched +2 −1"."""
        signed = (("+", self.lines_added), ("−", self.lines_removed))
        lines = " ".join(f"{sign}{count:,}" for sign, count in signed if count is not None)
        said = " ".join(filter(None, [self.action, "at least" * (self.cut and bool(lines)), lines]))
        return ", ".join(filter(None, [said, self.detail, "failed or stopped part-way" * self.partial]))

    @property
    def source(self) -> str:
        """Who set it off, such as "telegram, user 3fa2, subagent"."""
        kind = None if self.turn_kind in (None, "user") else self.turn_kind.replace("_", " ")
        user = self.user_id and f"user {self.user_id}"
        names = kind or self.platform, self.cron_job, user, "subagent" * self.subagent
        return ", ".join(filter(None, names))

    @property
    def asked(self) -> str | None:
        """The prompt, unless it is Hermes's own, which is the same for every background review."""
        return None if self.turn_kind == "background_review" else self.prompt

    def json(self) -> dict[str, object]:
        """As `hermes trace changes --json` prints it."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "time": self.time.isoformat(),
            "lines_added": self.lines_added,
            "lines_removed": self.lines_removed,
            "comparison": self.comparison and self.comparison.json(),
        }


class Changes(list[Change]):
    """Changes by kind, the agent's own first, then by target, the latest changed first, and then in order of time.

    `counts` has the number of each kind, with those that a limit left out.
    """

    def __init__(self, changes: Iterable[Change] = (), counts: Mapping[str, int] | None = None) -> None:
        in_time = sorted(changes, key=lambda change: change.time.timestamp())
        latest = {(change.kind, change.target): place for place, change in enumerate(in_time)}
        order = {kind: place for place, kind in enumerate(KINDS)}
        super().__init__(sorted(in_time, key=lambda change: (order[change.kind], -latest[change.kind, change.target])))
        self.counts = {kind: counts[kind] for kind in KINDS if counts and counts.get(kind)}

    @property
    def summary(self) -> str:
        return count_text(self.counts)

    @property
    def left_out(self) -> int:
        return max(0, sum(self.counts.values()) - len(self))

    @property
    def notes(self) -> list[str]:
        """What a reader must know of how they were found."""
        bare = any(change.target is None for change in self)
        return [FROM_TEXT] * ("command" in self.counts) + [WITHOUT_CONTENT] * bare

    def by_target(self) -> dict[str, dict[str | None, list[Change]]]:
        """By kind, and then by target."""
        groups: dict[str, dict[str | None, list[Change]]] = {}
        for change in self:
            groups.setdefault(change.kind, {}).setdefault(change.target, []).append(change)
        return groups

    @property
    def highlights(self) -> list[Change]:
        """A few for a short summary: the agent's changes to itself, then marked commands, then the rest."""
        named = [change for change in self if change.target]
        return sorted(named, key=lambda change: (change.kind not in OWN_KINDS, not change.marks))[:_HIGHLIGHTS]


def read_changes(journal: Journal, where: TurnFilter, *, target: str | None = None, limit: int = 0) -> Changes:
    """A limit keeps the agent's changes to itself, and then the newest. It spares reading the content of the rest."""
    with journal.read():
        unknown = stored.turns_with_unknown_changes(journal, where)
        judged = reversed(list(_judged(journal, unknown)))
        counted = list(dict.fromkeys(chain(stored.counted_changes(journal, where), judged)))
        counted = sorted((each for each in counted if each.kind in KINDS), key=lambda each: each.kind not in OWN_KINDS)
        wanted = counted if target else counted[: limit or None]
        batches = (wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH))
        found = [pair for batch in batches for pair in _effects(journal, batch) if _fits(pair[1], target)]
        changes = _changes(journal, found[: limit or None])
    counts = Counter(effect.kind for _, effect in found) if target else Counter[str]()
    for each in () if target else counted:
        counts[each.kind] += each.changes
    return Changes(changes, counts)


def merged_changes(reports: Collection[Changes], limit: int) -> Changes:
    """One report from those of several profiles."""
    changes = sorted(chain(*reports), key=lambda change: (change.kind in OWN_KINDS, change.time.timestamp()))
    return Changes(changes[-limit:], sum((Counter(report.counts) for report in reports), Counter[str]()))


def with_comparisons(journal: Journal, changes: Changes) -> Changes:
    """Sets the turns that used each changed skill before its latest change against those after."""
    latest = {change.target: change for change in changes if change.kind == "skill"}

    def compared(change: Change) -> Change:
        if not change.target or latest.get(change.target) is not change or change.action == "deleted":
            return change
        at_ns = round(change.time.timestamp() * 1e9)
        return replace(change, comparison=compare_skill(journal, change.target, at_ns, change.turn))

    return Changes(map(compared, changes), changes.counts)


def judge_stored_calls(journal: Journal, where: TurnFilter, limit: int = -1, progress: Progress = no_progress) -> None:
    """Note what the calls changed that were recorded without that. Until then, each report has to work it out."""
    turns = stored.turns_with_unknown_changes(journal, where, limit)
    with progress("Finding the changes of earlier turns", len(turns)) as advance:
        for batch in (turns[start : start + _BATCH] for start in range(0, len(turns), _BATCH)):
            stored.store_changes(journal, batch, list(_judged(journal, batch)))
            advance(len(batch))


def judge_stored_calls_of(home: Path, where: TurnFilter, progress: Progress = no_progress) -> None:
    """For readers. It never fails, and writes only where that saves them time."""
    period = TurnFilter(where.since_ns, where.until_ns, session=where.session, id=where.id)
    try:
        with Journal(data_directory(home), read_only=True) as journal:
            many = len(stored.turns_with_unknown_changes(journal, period, _BATCH)) == _BATCH
        if many:
            with Journal(data_directory(home), patience=2) as journal:
                judge_stored_calls(journal, period, progress=progress)
    except (JournalError, OSError) as error:
        log.debug("The changes of earlier turns were not stored: %s", error)


def _judged(journal: Journal, turns: Collection[int]) -> Iterator[ChangeCount]:
    for call in stored.unjudged_calls(journal, turns):
        own, kinds = call.attributes, [NONE]
        code = own.get(attr.EXIT_CODE)
        verdict = ToolVerdict(call.outcome, str(own.get(attr.ERROR_TYPE)), "", code if isinstance(code, int) else None)
        if not call.unapproved:
            with guarded("finding what a stored call changed"):
                kinds = change_kinds(_tool(call), call.content.get("input"), call.content.get("output"), verdict)
        yield from (
            ChangeCount(call.turn, call.row, kind, kinds.count(kind)) for kind in dict.fromkeys(kinds) if kind != NONE
        )


def _effects(journal: Journal, counted: Sequence[ChangeCount]) -> Iterator[tuple[StoredCall, Effect]]:
    """As many as were counted from the raw call, even where masking or cutting has left less to tell them by."""
    calls = {call.row: call for call in stored.stored_calls(journal, [each.span for each in counted])}
    for each in counted:
        if call := calls.get(each.span):
            given = call.content.get("input")
            read = effects(_tool(call), given, call.content.get("output")) if given is not None else []
            known = [effect for effect in read if effect.kind == each.kind][: each.changes]
            command = given.get("command", given.get("code")) if isinstance(given, dict) else None
            unknown = Effect(kind=each.kind, target=command if isinstance(command, str) else None)
            yield from ((call, effect) for effect in [*known, *[unknown] * (each.changes - len(known))])


def _fits(effect: Effect, wanted: str | None) -> bool:
    """A memory has no name of its own, so it is also found by its words."""
    if not wanted:
        return True
    wanted, target = wanted.casefold().removeprefix("./"), (effect.target or "").casefold()
    words = (effect.text, effect.old_text, effect.diff) if effect.kind == "memory" else ()
    relative = effect.kind == "file" and bool(target) and wanted.endswith(f"/{target.removeprefix('./')}")
    return relative or any(text and wanted in text.casefold() for text in (target, effect.detail, *words))


def _changes(journal: Journal, found: Sequence[tuple[StoredCall, Effect]]) -> list[Change]:
    turns = {turn.id: turn for turn in turns_at(journal, {call.turn for call, _ in found})}
    home = home_of(journal)
    calendar, profile, names = home_calendar(home), profile_name(home), [each.name for each in fields(Effect)]
    return [
        Change(
            **{name: getattr(effect, name) for name in names},
            turn=(turn := turns[call.turn]).root_id,
            span=call.span_id,
            time=calendar.at(call.start_ns),
            tool=_tool(call),
            partial=call.outcome is not Outcome.OK,
            cut=any("[cut from " in (text or "") for text in (effect.diff, effect.text, effect.target)),
            subagent=attr.SUBAGENT_ID in call.attributes,
            prompt=_prompt(turn),
            turn_kind=turn.kind,
            platform=turn.platform,
            user_id=turn.user_id,
            cron_job=turn.cron_job,
            session_id=turn.session_id,
            profile=profile,
        )
        for call, effect in sorted(found, key=lambda pair: pair[0].row)
    ]


def _prompt(turn: TurnRow) -> str | None:
    return job_prompt(turn.prompt) if turn.prompt and turn.kind == "cron" else turn.prompt


def _tool(call: StoredCall) -> str:
    return str(call.attributes.get(attr.TOOL_NAME, ""))
