"""Writes the database of `export --format sqlite`. Its tables are public, unlike the journal's own."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

Row = Mapping[str, object]

# SQLite keeps the comments, so `.schema` and Datasette show them.
_TABLES = """
CREATE TABLE turns ( -- One prompt and all that the agent did for it. NULL is unknown or absent, never zero.
  id TEXT NOT NULL,        -- as `hermes trace show` takes it
  profile TEXT NOT NULL,
  trace_id TEXT NOT NULL,
  session_id TEXT NOT NULL,
  start_time TEXT NOT NULL, -- ISO 8601, in UTC
  end_time TEXT NOT NULL,
  seconds REAL,            -- NULL where imported history does not tell
  outcome TEXT NOT NULL,   -- ok, error, timeout, blocked, cancelled or incomplete
  kind TEXT,               -- user, cron, delegation_result or background_review
  platform TEXT,
  user_id TEXT,
  cron_job TEXT,
  conversation TEXT,
  model TEXT,
  model_calls INTEGER NOT NULL,
  tool_calls INTEGER NOT NULL,
  failures INTEGER NOT NULL,       -- model attempts and tool calls that failed
  tokens INTEGER,                  -- with subagents and side calls, as is the cost
  cost_usd REAL,                   -- of the calls that have a price
  unpriced_calls INTEGER NOT NULL, -- above 0, cost_usd is a lower bound
  lower_bound_calls INTEGER NOT NULL, -- calls for which the provider may have charged more
  upper_bound_calls INTEGER NOT NULL, -- or less
  included_calls INTEGER NOT NULL, -- covered by a subscription
  imported INTEGER NOT NULL,       -- 1: from Hermes's history, so its and its spans' figures are approximate
  score TEXT,              -- the latest: good or bad
  prompt TEXT,
  answer TEXT,
  PRIMARY KEY (id, profile)
);
CREATE TABLE spans ( -- The steps of the turns. Each turn is also a span, with the turn's id.
  id TEXT NOT NULL,
  turn_id TEXT NOT NULL,   -- turns.id
  profile TEXT NOT NULL,
  parent_id TEXT,          -- spans.id
  kind TEXT NOT NULL,      -- turn, model, tool, subagent, approval, retry_wait, score or custom
  name TEXT NOT NULL,
  start_time TEXT NOT NULL,
  end_time TEXT NOT NULL,
  seconds REAL,            -- NULL where imported history does not tell
  outcome TEXT NOT NULL,
  tool TEXT,
  model TEXT,              -- this and the next eight: on model calls only, so they can be summed
  provider TEXT,
  side_task TEXT,          -- set on Hermes's own calls, such as titles and compression
  tokens INTEGER,
  prompt_tokens INTEGER,   -- cached ones included
  output_tokens INTEGER,
  cache_read_tokens INTEGER,
  cost_usd REAL,
  cost_status TEXT,        -- billed, estimated, lower_bound, upper_bound, included or unknown
  error_type TEXT,
  error TEXT,
  input TEXT,              -- a prompt, a goal, or a tool's arguments as JSON; model requests are left out
  output TEXT,             -- an answer, a model's reply or a tool's result
  attributes TEXT NOT NULL -- JSON
);
"""


def write_tables(path: Path, turns: Iterable[tuple[Row, Sequence[Row]]]) -> None:
    """Fill an empty file from each turn's row and its spans' rows. A row may have more keys than there are columns."""
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(f"PRAGMA journal_mode = OFF; {_TABLES}")
            add_turn, add_span = _insert(database, "turns"), _insert(database, "spans")
            for turn, spans in turns:
                database.execute(add_turn, turn)
                database.executemany(add_span, spans)
            database.execute("CREATE INDEX spans_by_turn ON spans (turn_id)")
            database.commit()
    except sqlite3.OperationalError as error:
        raise OSError(0, str(error)) from error


def _insert(database: sqlite3.Connection, table: str) -> str:
    columns = database.execute("SELECT name FROM pragma_table_info(?)", (table,))
    return f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for (name,) in columns)})"
