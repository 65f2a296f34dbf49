"""A state.db of made-up but lifelike turns, the same for the same size: chats, coding sessions and cron runs."""

import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import datetime

from benchmarks.texts import Texts
from support.hermes_history import DAY, MODEL, HermesHistory

_SESSION = """INSERT INTO sessions (id, source, model, started_at, ended_at, message_count, api_call_count,
  input_tokens, output_tokens) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_MESSAGE = """INSERT INTO messages (session_id, role, content, tool_calls, tool_call_id, finish_reason, timestamp)
  VALUES (?, ?, ?, ?, ?, ?, ?)"""
_PROMPTS = (
    "Find out why the nightly backup takes twice as long.",
    "Prüfe die Stromrechnung, es gab eine Störung.",
    "请检查昨天的备份任务为什么失败。",
    "Explain this:",
)
_JOBS = ("digest", "backup-check", "inbox", "prices", "uptime", "cleanup")
_COMMANDS = ("pytest -q tests", "git status --short", "grep -rn TODO src | head", "git commit -am wip", "make build")


def write_jobs(home):
    """Those of `write_history` and of `big_journal`."""
    due = datetime.fromtimestamp(time.time() + DAY).astimezone().isoformat()
    jobs = [{"id": name, "name": name, "next_run_at": due, "last_status": "ok"} for name in _JOBS]
    (home / "cron").mkdir(exist_ok=True)
    (home / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}))


def write_history(home, turns, days=25):
    """A turn has four tool calls and 17 kB of text on average."""
    HermesHistory(home).close()
    write_jobs(home)
    dice, texts, done = random.Random(0), Texts(), 0
    with closing(sqlite3.connect(home / "state.db")) as connection, connection:
        for (trigger,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {trigger}")  # Hermes's own search index takes minutes to fill
        while done < turns:
            source = dice.choice(["cli", "cli", "telegram", "cron"])
            count = 1 if source == "cron" else min(dice.choice([1, 2, 4, 8, 20]), turns - done)
            rows = [row for number in range(count) for row in _turn(dice, texts, done + number)]
            start = time.time() - (days * (1 - done / turns) + 0.1) * DAY
            name = f"cron_{_JOBS[done % len(_JOBS)]}" if source == "cron" else f"session{done}"
            session = f"{name}_{datetime.fromtimestamp(start):%Y%m%d_%H%M%S}"
            calls, end = sum(role == "assistant" for role, *_ in rows), start + len(rows) * 3
            usage = calls, calls * 12_000, calls * 200
            connection.execute(_SESSION, (session, source, MODEL, start, end, len(rows), *usage))
            connection.executemany(_MESSAGE, ((session, *row, start + n * 3) for n, row in enumerate(rows)))
            done += count


def _turn(dice, texts, number):
    yield "user", f"{dice.choice(_PROMPTS)} {texts.take(dice.randrange(300))}", None, None, None
    for step in range(dice.choice([0, 1, 2, 3, 4, 6, 12])):
        (name, arguments, result), id = _tool(dice, texts), f"call_{number}_{step}"
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        yield "assistant", "", json.dumps([call]), None, "tool_calls"
        yield "tool", json.dumps(result, ensure_ascii=False), None, id, None
    yield "assistant", texts.take(dice.randrange(100, 1500)), None, None, "stop"


def _tool(dice, texts):
    path, text = f"src/part_{dice.randrange(99)}.py", texts.take(dice.choice([200, 800, 2000, 5000, 14_000]))
    name = dice.choice(["terminal", "terminal", "read_file", "read_file", "write_file"])
    if name == "terminal":
        return name, {"command": dice.choice(_COMMANDS)}, {"output": text, "exit_code": int(dice.random() < 0.08)}
    if name == "read_file":
        lines = text.splitlines()
        numbered = "\n".join(f"{number}|{line}" for number, line in enumerate(lines, 1))
        return name, {"path": path}, {"content": numbered, "total_lines": len(lines)}
    return name, {"path": path, "content": text[:3000]}, {"bytes_written": len(text[:3000])}
