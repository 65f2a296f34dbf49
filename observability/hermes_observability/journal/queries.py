"""Finding, listing and counting turns."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from hermes_observability._util.times import LATEST_NS
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.flags import gravest_first
from hermes_observability.model.scores import score_condition
from hermes_observability.model.spans import SCORE_NAME, SCORES, Outcome


@dataclass(frozen=True, slots=True)
class TurnRow:
    """A row of `turns`, with the sums of all its finished spans. Reports show it through `reports.turns.Turn`."""

    id: int  # its row; users see `root_id`
    root_id: str
    trace_id: str
    session_id: str
    start_ns: int
    end_ns: int | None
    outcome: str | None  # None while it runs
    kind: str | None
    platform: str | None
    user_id: str | None
    cron_job: str | None
    conversation: str | None
    model: str | None
    model_calls: int
    tool_calls: int
    failures: int
    unpriced_calls: int
    tokens: int | None
    cost_usd: float | None
    prompt: str | None  # its start
    answer: str | None
    score: float | None = None  # the latest verdict
    imported: bool = False
    scores: str | None = None  # those that are neither verdicts nor flags, as a JSON list of [time, row, name, value]
    flags: str | None = None  # their names, with spaces between

    @property
    def flag_names(self) -> list[str]:
        return gravest_first((self.flags or "").split())


@dataclass(frozen=True, slots=True)
class TurnFilter:
    """Conditions on turns. `reports.filters` makes one from what a user typed."""

    since_ns: int | None = None
    until_ns: int | None = None
    session: str | None = None
    conversation: str | None = None
    outcome: str | None = None  # an Outcome, or a key of _OUTCOMES
    kind: str | None = None
    platform: str | None = None
    user: str | None = None
    cron_job: str | None = None
    model: str | None = None
    tool: str | None = None
    skill: str | None = None
    text: str | None = None  # in the start of the prompt or the answer, in any case
    active_since_ns: int | None = None  # had not ended by then, or made a model call after it
    min_cost: float | None = None
    min_time_ns: int | None = None
    score: str | None = None  # a key of SCORES, "none", or the text of a ScoreCondition
    flagged: bool | None = None
    flag: str | None = None
    id: str | None = None  # the start of a turn's id or of its trace's, or a session's id
    abandoned: Sequence[str] | None = None  # the ids of the turns whose process has died, from `filters.resolve`

    @property
    def period(self) -> tuple[int, int]:
        """`since_ns` and `until_ns`, with the ends of time for one that is not set."""
        return self.since_ns or 0, LATEST_NS if self.until_ns is None else self.until_ns

    def sql(self) -> tuple[str, dict[str, object]]:
        """A condition on `turns`, and its parameters."""
        given = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
        known = _CONDITIONS | ({"outcome": _OUTCOMES[self.outcome]} if self.outcome in _OUTCOMES else {})
        if self.text is not None and _like_finds(self.text):
            known["text"], given["text"] = _LIKE, "%" + re.sub("[%_^]", r"^\g<0>", self.text) + "%"
        elif self.text is not None:
            given["text"] = self.text.casefold()
        if self.outcome == "failed_step" and self.tool is not None:
            known["tool"] = _FAILED_TOOL
        if self.flagged is False:
            known["flagged"] = f"NOT {known['flagged']}"
        if test := score_condition(self.score or ""):
            label = f"casefold(ifnull({_SCORE_LABEL}, ''))"
            left, right = (label, test.value.casefold()) if isinstance(test.value, str) else (_SCORE_VALUE, test.value)
            known["score"] = _SCORE_MEETS.format(f"{left} {test.operator}")
            given |= {"score": right, "score_name": test.name.casefold()}
        elif self.score is not None:
            known["score"], given["score"] = _SCORED if self.score in SCORES else _UNSCORED, SCORES.get(self.score)
        condition = " AND ".join(known[name] for name in given if name in known) or "1"
        if ":abandoned" in condition:
            given["abandoned"] = dumps(self.abandoned or ())
        return condition, given


def _like_finds(text: str) -> bool:
    """LIKE copies no text, which makes it many times faster than folding each. It knows ASCII's cases alone."""
    return len(text) <= 500 and text.isprintable() and all(c.isascii() or c.lower() == c.upper() for c in text)


_ID_STARTS = """(turns.root_id >= lower(:id) AND turns.root_id < lower(:id) || 'g')
  OR (turns.trace_id >= lower(:id) AND turns.trace_id < lower(:id) || 'g')"""
#: A turn whose process died stays open until the next one closes it as incomplete. It has failed all the same.
_ABANDONED = "(turns.outcome IS NULL AND turns.root_id IN (SELECT value FROM json_each(:abandoned)))"
#: The condition for a failed turn. Its parameter `abandoned` is a JSON list of the ids from `abandoned_turns`.
FAILED_TURN = f"(turns.outcome IN {tuple(outcome.value for outcome in Outcome if outcome.failed)} OR {_ABANDONED})"
_LAST_STEP = "(SELECT max(ifnull(spans.end_ns, spans.start_ns)) FROM spans WHERE turn = turns.id)"
_CONDITIONS = {
    "since_ns": "turns.start_ns >= :since_ns",
    "until_ns": "turns.start_ns < :until_ns",
    "session": "turns.session_id = :session",
    "conversation": "turns.conversation = :conversation",
    "outcome": "turns.outcome = :outcome",
    "kind": "turns.kind = :kind",
    "platform": "turns.platform = :platform",
    "user": "turns.user_id = :user",
    "cron_job": "turns.cron_job = :cron_job",
    "model": "EXISTS (SELECT 1 FROM spend WHERE turn = turns.id AND model = :model)",
    "tool": "EXISTS (SELECT 1 FROM tool_use WHERE turn = turns.id AND tool = :tool)",
    "skill": "turns.id IN (SELECT turn FROM skill_use WHERE skill = :skill)",
    "text": """EXISTS (SELECT 1 FROM turn_texts WHERE turn = turns.id
               AND (instr(casefold(prompt), :text) OR instr(casefold(answer), :text)))""",
    # A subagent in the background goes on spending after its turn has ended.
    "active_since_ns": f"""(ifnull(turns.end_ns, iif({_ABANDONED}, {_LAST_STEP}, :active_since_ns)) >= :active_since_ns
      OR (turns.end_ns >= :active_since_ns - 86400000000000
        AND EXISTS (SELECT 1 FROM spend WHERE turn = turns.id AND start_s * 1000000000 >= :active_since_ns)))""",
    "flagged": "turns.id IN (SELECT turn FROM flags)",
    "flag": "turns.id IN (SELECT turn FROM flags WHERE flag = :flag)",
    "min_cost": "round(turns.cost_usd, 9) >= :min_cost",
    "min_time_ns": "turns.end_ns - turns.start_ns >= :min_time_ns",
    "id": f"({_ID_STARTS} OR turns.session_id = :id)",
}
_FAILED_TOOL = "EXISTS (SELECT 1 FROM tool_use WHERE turn = turns.id AND tool = :tool AND tool_use.failures > 0)"
_SCORE_NAME, _SCORE_VALUE, _SCORE_LABEL, _SCORE_FLAG = (
    f"""json_extract(attributes, '$."{name}"')"""
    for name in (attr.SCORE_NAME, attr.SCORE_VALUE, attr.SCORE_LABEL, attr.SCORE_FLAG)
)
_ITS_SCORES = "FROM spans WHERE turn = turns.id AND spans.kind = 'score' AND json_valid(attributes)"
_LATEST = "ORDER BY spans.start_ns DESC, spans.id DESC LIMIT 1"
# A number under any other name is no verdict: 1 is good for `correctness`, and bad for `toxicity`.
_IS_VERDICT = f"(lower({_SCORE_NAME}) = '{SCORE_NAME}' OR lower({_SCORE_LABEL}) IN {tuple(SCORES)})"
_SCORE = f"(SELECT {_SCORE_VALUE} {_ITS_SCORES} AND {_IS_VERDICT} {_LATEST})"
_SCORES = f"""(SELECT nullif(json_group_array(json_array(spans.start_ns, spans.id, {_SCORE_NAME},
    ifnull({_SCORE_LABEL}, {_SCORE_VALUE}))), '[]')
  {_ITS_SCORES} AND {_SCORE_FLAG} IS NULL AND {_IS_VERDICT} IS NOT 1)"""
_SCORE_MEETS = f"""turns.id IN (SELECT turn FROM spans WHERE kind = 'score') AND
  (SELECT {{}} :score {_ITS_SCORES} AND casefold(ifnull({_SCORE_NAME}, '')) = :score_name {_LATEST})"""
_SCORED = f"turns.id IN (SELECT turn FROM spans WHERE kind = 'score') AND {_SCORE} = :score"
_UNSCORED = f"{_SCORE} IS NULL"
_LIKE = """EXISTS (SELECT 1 FROM turn_texts WHERE turn = turns.id
  AND (prompt LIKE :text ESCAPE '^' OR answer LIKE :text ESCAPE '^'))"""
_OUTCOMES = {
    "running": f"turns.outcome IS NULL AND NOT {_ABANDONED}",
    "abandoned": _ABANDONED,
    "failed": FAILED_TURN,
    "failed_step": "turns.failures > 0",
}
_FLAGS = "(SELECT group_concat(flag, ' ') FROM flags WHERE flags.turn = turns.id)"
_COMPUTED = {"flags": _FLAGS, "score": _SCORE, "scores": _SCORES, "imported": "turns.id IN (SELECT turn FROM imported)"}
_COLUMNS = ", ".join(_COMPUTED.get(field.name, field.name) for field in fields(TurnRow))
SELECT_TURNS = f"SELECT {_COLUMNS} FROM turns LEFT JOIN turn_texts ON turn = turns.id"
# A caller's session is among the newest spans, and Hermes's own database knows the older ones.
_RENAMED = f"""SELECT session_id FROM spans CROSS JOIN turns ON turns.id = turn
  WHERE spans.id > (SELECT max(id) - 20000 FROM spans) AND instr(attributes, :id) AND json_valid(attributes)
  AND json_extract(attributes, '$."{attr.RAW_SESSION_ID}"') = :id ORDER BY spans.id DESC LIMIT 1"""


NOTHING_RECORDED = (
    "No turn has been recorded yet. `hermes trace import` brings in what Hermes has done so far. "
    "For new turns, enable the plugin and talk to Hermes; `hermes trace doctor` checks the set-up."
)


class NoSuchTurn(LookupError):
    """An id that fits no turn, or several. The message says what to do."""


class Sort(NamedTuple):
    """One order of turns, in SQL and as a key for merging the turns of several journals."""

    sql: str
    key: Callable[[TurnRow], tuple[float, ...]]


def _largest(column: str, value: Callable[[TurnRow], float | None]) -> Sort:
    return Sort(f"{column} DESC, start_ns DESC", lambda row: (value(row) is None, -(value(row) or 0), -row.start_ns))


SORTS = {
    "newest": Sort("start_ns DESC", lambda row: (-row.start_ns,)),
    "oldest": Sort("start_ns", lambda row: (row.start_ns,)),
    "cost": _largest("cost_usd", lambda row: row.cost_usd),
    "time": _largest("end_ns - start_ns", lambda row: row.end_ns and row.end_ns - row.start_ns),
    "tokens": _largest("tokens", lambda row: row.tokens),
}


class TurnCounts(NamedTuple):
    """How many turns there are, how many tools they called, and when the first began."""

    turns: int
    tool_calls: int
    start_ns: int | None


def list_turns(
    journal: Journal,
    where: TurnFilter | None = None,
    *,
    limit: int = -1,
    offset: int = 0,
    sort: str = "newest",
) -> list[TurnRow]:
    """`sort` is a key of SORTS."""
    condition, parameters = (where or TurnFilter()).sql()
    order = f"ORDER BY {SORTS[sort].sql}"
    # Sorting ids alone keeps the texts of the turns that are not shown from being read.
    chosen = f"SELECT id FROM turns WHERE {condition} {order} LIMIT :limit OFFSET :offset"
    with journal.read() as connection:
        page = {"limit": limit, "offset": offset}
        rows = connection.execute(f"{SELECT_TURNS} WHERE id IN ({chosen}) {order}", parameters | page)
        return [TurnRow(*row) for row in rows]


def turns_at(journal: Journal, rows: Collection[int]) -> list[TurnRow]:
    query = f"{SELECT_TURNS} WHERE id IN (SELECT value FROM json_each(?))"
    with journal.read() as connection:
        return [TurnRow(*row) for row in connection.execute(query, (dumps(list(rows)),))]


def count_turns(journal: Journal, where: TurnFilter) -> TurnCounts:
    condition, parameters = where.sql()
    query = f"SELECT count(*), ifnull(sum(tool_calls), 0), min(start_ns) FROM turns WHERE {condition}"
    with journal.read() as connection:
        return TurnCounts(*connection.execute(query, parameters).fetchone())


def neighbours(journal: Journal, turn: TurnRow) -> tuple[str | None, str | None]:
    """The ids of the turns before and after it in its session."""
    query = """SELECT
      (SELECT root_id FROM turns WHERE session_id = :id AND start_ns < :at ORDER BY start_ns DESC LIMIT 1),
      (SELECT root_id FROM turns WHERE session_id = :id AND start_ns > :at ORDER BY start_ns LIMIT 1)"""
    with journal.read() as connection:
        earlier, later = connection.execute(query, {"id": turn.session_id, "at": turn.start_ns}).fetchone()
    return earlier, later


def turn_costs(journal: Journal, session_id: str) -> dict[str, Amount]:
    """The cost of each turn of a session, by its id, the oldest first."""
    query = "SELECT root_id, cost_usd, unpriced_calls > 0 FROM turns WHERE session_id = ? ORDER BY start_ns"
    with journal.read() as connection:
        return {root_id: Amount(usd, bool(more)) for root_id, usd, more in connection.execute(query, (session_id,))}


def find_turn(journal: Journal, typed: str) -> TurnRow:
    """By `last`, or by the start of the turn's id or of its trace's."""
    return only_turn(typed, fitting_turns(journal, typed))


def fitting_turns(journal: Journal, typed: str) -> list[TurnRow]:
    """The first few turns that `typed` may mean."""
    prefix = typed.strip().lower()
    if prefix == "last":
        # Hermes's hidden review follows the user's turn, and is not what they mean.
        clause = "WHERE kind IS NOT 'background_review' ORDER BY start_ns DESC LIMIT 1"
    elif prefix and set(prefix) <= set("0123456789abcdef"):
        clause = f"WHERE {_ID_STARTS} LIMIT 5"
    else:
        raise NoSuchTurn(f"{typed!r} is not a turn's id. Give `last`, or an id from `hermes trace list`.")
    with journal.read() as connection:
        return [TurnRow(*row) for row in connection.execute(f"{SELECT_TURNS} {clause}", {"id": prefix})]


def only_turn(typed: str, found: Sequence[TurnRow]) -> TurnRow:
    """Choose among the `fitting_turns` of one or more journals, or raise NoSuchTurn."""
    prefix = typed.strip().lower()
    if not found and prefix == "last":
        raise NoSuchTurn(NOTHING_RECORDED)
    if not found:
        raise NoSuchTurn(f"No turn's id starts with {prefix}. `hermes trace list` shows what the journal holds.")
    if len(ids := dict.fromkeys(turn.root_id for turn in found)) > 1 and prefix != "last":
        raise NoSuchTurn(f"{prefix} fits several turns: {', '.join(ids)}. Give one of them.")
    return max(found, key=lambda turn: turn.start_ns)


def session_of(journal: Journal, *ids: str) -> str | None:
    """The first of these ids that turns are kept under, or else the session in which a span had the first."""
    with journal.read() as connection:
        for id in ids:
            if connection.execute("SELECT 1 FROM turns WHERE session_id = ? LIMIT 1", (id,)).fetchall():
                return id
        return next((str(name) for (name,) in connection.execute(_RENAMED, {"id": ids[0]})), None)


def trace_links(journal: Journal, turn: TurnRow) -> dict[str, str]:
    """Where the turn can be seen, by the names of the destinations that it was queued for."""
    query = """SELECT name, link FROM turns, json_each(routes) AS route JOIN outboxes ON outboxes.id = route.key
               WHERE turns.id = ? AND route.value > 0 AND link != ''"""
    with journal.read() as connection:
        return {name: link.replace("{trace_id}", turn.trace_id) for name, link in connection.execute(query, (turn.id,))}


def queued_for(journal: Journal, turn: TurnRow) -> list[str]:
    """The names of the destinations that get the turn's spans."""
    query = """SELECT name FROM turns, json_each(routes) AS route JOIN outboxes ON outboxes.id = route.key
               WHERE turns.id = ? AND route.value > 0 ORDER BY name"""
    with journal.read() as connection:
        return [name for (name,) in connection.execute(query, (turn.id,))]
