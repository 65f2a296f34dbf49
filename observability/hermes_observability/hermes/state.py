"""What Hermes keeps on disk and tells no hook: side calls, renamed sessions, earlier texts and cron jobs' names.

All of it is read-only, and may be missing or in another form; then the answer is empty.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from hermes_observability._util.guard import log
from hermes_observability.hermes.cron_jobs import cron_jobs
from hermes_observability.hermes.databases import STATE, query
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.internals import LEDGER_CALLS
from hermes_observability.hermes.probes import missing_from
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Usage

_CRON_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_LEDGER = """SELECT session_id, task, model, billing_provider, billing_base_url, billing_mode, last_seen,
  api_call_count, {} FROM session_model_usage WHERE task != '' AND {}"""
_AMOUNTS = """estimated_cost_usd, actual_cost_usd,
  input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens"""
_NO_AMOUNTS = "0, 0, 0, 0, 0, 0, 0"
_MAIN_ROUTES = """SELECT model, billing_provider, billing_base_url FROM session_model_usage
  WHERE session_id = ? AND task = '' ORDER BY last_seen DESC"""
_ANCESTOR = """WITH RECURSIVE line (id, depth) AS (
    SELECT ?, 0 UNION ALL SELECT parent.id, depth + 1 FROM line JOIN sessions AS child USING (id)
    JOIN sessions AS parent ON parent.id = child.parent_session_id
    WHERE parent.end_reason = 'compression' AND child.source != 'subagent' AND depth < 1000
  ) SELECT id FROM line ORDER BY depth DESC LIMIT 1"""
_TEXTS = """WITH RECURSIVE family (id) AS (
    SELECT ? UNION SELECT sessions.id FROM sessions JOIN family ON parent_session_id = family.id
  ) SELECT CAST(content AS BLOB), CAST(tool_calls AS BLOB), CAST(reasoning AS BLOB) FROM messages
  WHERE id IN (SELECT id FROM messages WHERE session_id IN family ORDER BY id DESC LIMIT 5000)"""
_CHOSEN = "id IN (SELECT value FROM json_each(?))"
#: Each gives the ids and system prompts of the sessions in a JSON list, on a Hermes that has its tables.
SYSTEM_PROMPTS = (
    f"SELECT id, prompt FROM sessions JOIN system_prompts ON hash = system_prompt_hash WHERE {_CHOSEN}",  # newer Hermes
    f"SELECT id, system_prompt FROM sessions WHERE {_CHOSEN} AND system_prompt IS NOT NULL",
)


@dataclass(frozen=True, slots=True)
class LedgerRow:
    """Running totals of one side task of one session."""

    session: str
    task: str
    route: Route
    billing_mode: str
    last_seen: float | None
    calls: int
    estimated_usd: float
    billed_usd: float
    usage: Usage


def ledger_rows(home: Path, sessions: Collection[str] | None = None, since: float = 0) -> list[LedgerRow] | None:
    """Of those sessions, or of all that have changed since. None if it cannot be read just now.

    Where Hermes has renamed an amount, the rows have only their calls, whose usage is then unknown.
    """
    where = "last_seen >= ?" if sessions is None else "session_id IN (SELECT value FROM json_each(?))"
    value = since if sessions is None else json.dumps([*sessions])
    rows = query(home, _LEDGER.format(_AMOUNTS, where), [value], otherwise=_LEDGER.format(_NO_AMOUNTS, where))
    if rows is None:
        return None
    return [
        LedgerRow(session, task, Route(model, provider, url), mode, seen, calls, estimated, billed, Usage(*tokens))
        for session, task, model, provider, url, mode, seen, calls, estimated, billed, *tokens in rows
    ]


def hides_side_calls(home: Path) -> bool:
    """Whether Hermes has changed its ledger so far that `ledger_rows` finds nothing in it."""
    try:
        return (home / STATE).stat().st_size > 0 and any(gone for gone, _ in missing_from(home / STATE, [LEDGER_CALLS]))
    except (OSError, ValueError):
        return False


def main_routes(home: Path, session: str) -> list[Route]:
    """Where the session's own calls went, the latest first."""
    return [Route(*row) for row in query(home, _MAIN_ROUTES, [session]) or ()]


def first_session(home: Path, session: str) -> str:
    """The id that a session had before compression renamed it."""
    rows = query(home, _ANCESTOR, [session]) if session.isascii() else None
    return str(rows[0][0]) if rows else session


def conversation_texts(home: Path, first: str) -> Iterator[str] | None:
    """The unmasked texts of a conversation's newest 5,000 messages, also those of subagents and before a compression.

    None if they cannot be read just now.
    """
    rows = query(home, _TEXTS, [first]) if first.isascii() else []
    return None if rows is None else (text.decode(errors="replace") for row in rows for text in row if text)


def system_prompts(home: Path, sessions: Collection[str]) -> dict[str, str]:
    """By session, as Hermes last stored them. They are not masked, so they may be examined but never shown or kept."""
    chosen = [json.dumps(list(sessions))]
    rows = (row for select in SYSTEM_PROMPTS for row in query(home, select, chosen) or ())
    return dict.fromkeys(sessions, "") | {session: str(prompt) for session, prompt in rows}


def cron_job(home: Path, session: str) -> tuple[str, str]:
    """The id and name of the job that a session belongs to."""
    if not (match := _CRON_SESSION.fullmatch(session)):
        return "", ""
    try:
        return match[1], next((job.name for job in cron_jobs(home) if job.id == match[1] and job.named), "")
    except Unanswered as error:
        log.debug("The name of cron job %s could not be read: %s", match[1], error)
        return match[1], ""


def cron_changed_ns(home: Path) -> int:
    """When a cron job last ran or was changed."""
    try:
        return (home / "cron" / "jobs.json").stat().st_mtime_ns
    except OSError:
        return 0
