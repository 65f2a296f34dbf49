"""The model calls of a turn or a session, with a few figures each. Reading them as spans takes far longer."""

import json
from typing import NamedTuple

from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr

_FIGURES = attr.SIDE_TASK, attr.INPUT_TOKENS, attr.CACHE_READ_TOKENS, attr.MESSAGE_COUNT, attr.RAW_SESSION_ID
_CALLS = f"""SELECT root_id, span_id, parent_id, spans.outcome,
  json_extract(attributes, {", ".join(f"'$.{json.dumps(name)}'" for name in _FIGURES)})
  FROM turns CROSS JOIN spans ON turn = turns.id WHERE spans.kind = 'model' AND json_valid(attributes)"""
# Hermes's review is another agent with other tools, though in the same session.
_IN_CONVERSATION = "turns.kind IS NOT 'background_review'"
_TURN_BEFORE = f"""SELECT turns.id FROM turns AS this JOIN turns USING (session_id)
  WHERE this.root_id = ? AND turns.start_ns < this.start_ns AND turns.model_calls > 0 AND {_IN_CONVERSATION}
  ORDER BY turns.start_ns DESC LIMIT 1"""


class Call(NamedTuple):
    """One attempt at a model call. What was not recorded is None."""

    root_id: str
    span_id: str
    parent_id: str | None
    outcome: str | None
    side_task: str | None
    prompt_tokens: int | None
    cached_tokens: int | None
    messages: int | None
    hermes_session: str | None  # the session's id at the time, once compression has changed it


def calls_of_turn(journal: Journal, root_id: str) -> list[Call]:
    return _calls(journal, "root_id = ?", root_id)


def calls_of_turn_before(journal: Journal, root_id: str) -> list[Call]:
    """The main agent's calls in the latest earlier turn of the same session that made any."""
    return _calls(journal, f"parent_id = root_id AND turns.id = ({_TURN_BEFORE})", root_id)


def calls_of_session(journal: Journal, session_id: str) -> list[Call]:
    """The main agent's calls, and Hermes's side calls."""
    return _calls(journal, f"session_id = ? AND parent_id = root_id AND {_IN_CONVERSATION}", session_id)


def _calls(journal: Journal, condition: str, parameter: str) -> list[Call]:
    with journal.read() as connection:
        rows = connection.execute(f"{_CALLS} AND {condition} ORDER BY spans.start_ns, spans.id", (parameter,))
        return [Call(*row[:-1], *json.loads(row[-1])) for row in rows]
