"""`hermes-trace import` on a long history, start-up included."""

import json
import os
import sqlite3
import time
from contextlib import closing

from benchmarks.report import number, require, table
from benchmarks.texts import Texts
from hermes_observability.demo.model import ScriptedModel
from support.hermes_history import DAY, MODEL, PRICES, HermesHistory
from support.sandbox import Sandbox

_CASES = ((10_000, 40), (100_000, 40), (100_000, 4), (100_000, 100_000))  # messages, and how many a session
_SESSION = """INSERT INTO sessions (id, source, model, started_at, ended_at, message_count, api_call_count,
  input_tokens, output_tokens) VALUES (?, 'cli', ?, ?, ?, ?, ?, ?, ?)"""
_MESSAGE = """INSERT INTO messages (session_id, role, content, tool_calls, tool_call_id, finish_reason, timestamp)
  VALUES (?, ?, ?, ?, ?, ?, ?)"""


def _turn(texts, number):
    function = {"name": "terminal", "arguments": json.dumps({"command": texts.take(80)})}
    yield "user", texts.take(200), None, None, None
    yield "assistant", "", json.dumps([{"id": f"call_{number}", "function": function}]), None, "tool_calls"
    yield "tool", json.dumps({"output": texts.take(3000), "exit_code": 0}), None, f"call_{number}", None
    yield "assistant", texts.take(700), None, None, "stop"


def _fill(home, messages, each):
    HermesHistory(home).close()
    texts, start = Texts(), time.time() - 90 * DAY
    with closing(sqlite3.connect(home / "state.db")) as connection, connection:
        for (trigger,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {trigger}")  # Hermes's own search index takes minutes to fill
        for first in range(0, messages, each):
            session, at = f"session-{first}", start + first * 60
            connection.execute(_SESSION, (session, MODEL, at, at + each * 60, each, each // 2, each * 500, each * 50))
            rows = (row for turn in range(first, first + each, 4) for row in _turn(texts, turn))
            connection.executemany(_MESSAGE, ((session, *row, at + n * 60) for n, row in enumerate(rows)))


def importing(options):
    rows = []
    for messages, each in _CASES:
        with ScriptedModel({}) as model, Sandbox(model, listener=None, settings={"prices": PRICES}) as box:
            _fill(box.home, messages, each)
            began = time.perf_counter()
            _, status, used = os.wait4(box.start("import", program="hermes-trace").pid, 0)
            seconds = time.perf_counter() - began
            require(status == 0 and f"{messages * 550:,} tokens" in box.text(), box.text())
            figures = seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000
            rows.append([f"{messages:,}", f"{messages // each:,}", *map(number, figures)])
    table("Importing messages of 1 KB on average", ["messages", "sessions", "s", "CPU s", "peak MB"], rows)
