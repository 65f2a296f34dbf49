"""A state.db written by Hermes's own SessionDB, at times of the test's choosing."""

import json
import sqlite3
import time
from contextlib import closing

from hermes_state import SessionDB

MODEL = "house-model"
PRICES = {MODEL: {"input": 2, "output": 10, "cache_read": 0.5}, "small-model": {"input": 1, "output": 1}}
DAY = 86_400


class HermesHistory:
    """`now` is its clock: each message moves it on by a second."""

    def __init__(self, home, days_ago=3):
        self.path, self.now = home / "state.db", time.time() - days_ago * DAY
        self.db, self._calls = SessionDB(self.path), 0

    def close(self):
        self.db.close()

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def start(self, session, source="cli", **columns):
        self.db.create_session(session, source, model=MODEL, **columns)
        self.sql("UPDATE sessions SET started_at = ? WHERE id = ?", self.now, session)

    def end(self, session, reason):
        self.db.end_session(session, reason)
        self.sql("UPDATE sessions SET ended_at = ? WHERE id = ?", self.now, session)

    def say(self, session, role, content=None, **columns):
        self.now += 1
        self.db.append_message(session, role, content, timestamp=self.now, **columns)

    def reply(self, session, content=None, *, tool=None, arguments=None, model=MODEL, **usage):
        """One model call, of 1,000 tokens and $0.0016 unless told otherwise. Gives its tool call's id."""
        self._calls += 1
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": f"call_{self._calls}", "type": "function", "function": function}] if tool else None
        self.say(session, "assistant", content, tool_calls=calls, finish_reason="tool_calls" if tool else "stop")
        tokens = {"input_tokens": 100, "output_tokens": 100, "cache_read_tokens": 800} | usage
        self.db.update_token_counts(session, model=model, billing_provider="custom", api_call_count=1, **tokens)
        self._stamp()
        return f"call_{self._calls}"

    def side_call(self, session, task):
        self.db.record_auxiliary_usage(session, task, model="small-model", input_tokens=90, output_tokens=10)
        self._stamp()

    def turn(self, session, prompt, result='{"output": "fine", "exit_code": 0, "error": null}', **usage):
        """Two model calls with a command between them."""
        self.say(session, "user", prompt)
        call = self.reply(session, tool="terminal", arguments={"command": "make check"}, **usage)
        self.say(session, "tool", result, tool_call_id=call, tool_name="terminal")
        self.reply(session, "Done.", **usage)

    def tokens(self):
        """By Hermes's own ledger."""
        columns = "input_tokens + output_tokens + cache_read_tokens + cache_write_tokens"
        return self.sql(f"SELECT sum({columns}) FROM session_model_usage")[0][0]

    def _stamp(self):
        just_now = time.time() - 60
        for column in ("first_seen", "last_seen"):
            self.sql(f"UPDATE session_model_usage SET {column} = ? WHERE {column} > ?", self.now, just_now)
