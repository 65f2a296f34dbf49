"""A large journal of made-up but lifelike turns, the same for the same arguments.

    fill(data_directory(home), 1_000_000)            # a month of sessions
    root_id = add_long_turn(data_directory(home))    # and one turn of 5,000 spans

Up to 10,000 spans go through the real writer. SQL then copies them forward in time, through the real triggers, with
their content. What the writer adds up in Python covers the first part only.
"""

import json
import math
import random
import time

from hermes_observability.journal.content import session_key
from hermes_observability.journal.database import Journal
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Kind, Outcome, Span, Usage
from support.spans import TOOLS, hex_id

WRITTEN = 10_000
PRICES = {"large-model": (3, 15), "medium-model": (1, 5), "small-model": (0.25, 1.25)}  # dollars a million tokens
PLATFORMS = ["cli"] * 4 + ["telegram"] * 3 + ["slack"] * 2 + ["cron"]
TOOL_SECONDS = {"terminal": 2.5, "read_file": 0.05, "search_files": 0.3, "patch": 0.1, "web_search": 1.5}
TASKS = ["Find out why", "Explain why", "Write a note on why", "Check whether", "Open an issue saying that"]
TROUBLES = [
    "the nightly backup takes twice as long",
    "the checkout test fails on CI",
    "the invoice totals are off by a cent",
    "the docs build warns about broken links",
    "the staging server ran out of disk",
    "the weekly report came out empty",
    "search returns stale results",
]
SYSTEM = {"role": "system", "content": "You are Hermes, a careful assistant. " * 40}


class _Session:
    def __init__(self, name, dice, at_ns):
        self.name, self.dice, self.now = name, dice, at_ns
        self.model, self.history, self.context = dice.choice(list(PRICES)), [SYSTEM], 0
        platform = dice.choice(PLATFORMS)
        cron = {attr.TURN_KIND: "cron", attr.CRON_JOB_NAME: dice.choice(["digest", "backup-check"])}
        self.shared = {attr.SESSION_ID: name, attr.PLATFORM: platform, attr.TURN_KIND: "user"}
        self.shared |= cron if platform == "cron" else {attr.USER_ID: hex_id(dice.randrange(12))}

    def turn(self, number, rounds):
        self.key, self.spans, start = f"{self.name}/{number}", [], self.now
        self.root, trouble = hex_id(self.key), self.dice.choice(TROUBLES)
        content = {"input": f"{self.dice.choice(TASKS)} {trouble}."}
        self.history = [*self.history, {"role": "user", "content": content["input"]}]
        for call in range(1, rounds + 1):
            self._round(call)
        if failed := self.dice.random() < 0.03:
            self._failed_call(rounds + 1)
        else:
            content["output"] = f"I looked into why {trouble}. The cause is a change from last week; a fix is ready."
            self._call(rounds + 1, {"role": "assistant", "content": content["output"]})
        ids = hex_id(self.key, 32), self.root, None, self.root
        own = self.shared | {attr.REQUEST_MODEL: self.model, attr.END_REASON: "error" if failed else "completed"}
        outcome = Outcome.ERROR if failed else Outcome.OK
        root = Span(*ids, Kind.TURN, "invoke_agent hermes", start, self.now, outcome, own, content)
        own |= summarise(root, self.spans)
        return [*self.spans, root]

    def _round(self, call):
        if self.dice.random() < 0.03:
            self._failed_call(call)
            self.now = self._add(Kind.RETRY_WAIT, "retry wait", 2, {attr.FAILURE_REASON: "rate_limit"}, {})
        names = self.dice.choices(list(TOOL_SECONDS), k=self.dice.choice([1, 1, 2, 3]))
        asked = {
            f"call-{call}-{i}": (n, {"path": f"src/part_{self.dice.randrange(99)}.py"}) for i, n in enumerate(names)
        }
        calls = [
            {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for key, (name, arguments) in asked.items()
        ]
        self._call(call, {"role": "assistant", "content": None, "tool_calls": calls})
        self.now = max(self._tool(key, name, arguments) for key, (name, arguments) in asked.items())

    def _tool(self, key, name, arguments):
        failed = self.dice.random() < {"terminal": 0.08, "web_search": 0.04, "patch": 0.03}.get(name, 0.002)
        result = json.dumps({"output": f"line {self.dice.randrange(999)}: nothing unusual\n" * 6})
        self.history = [*self.history, {"role": "tool", "content": result, "tool_call_id": key}]
        content = {"input": arguments, "output": result} | ({"error": "It did not work."} if failed else {})
        own = {attr.TOOL_NAME: name, attr.TOOL_CALL_ID: key} | ({attr.ERROR_TYPE: "tool_error"} if failed else {})
        return self._add(Kind.TOOL, f"execute_tool {name}", TOOL_SECONDS[name], own, content, failed)

    def _call(self, call, reply):
        new = self.dice.randrange(200, 1500) if self.context else 6000
        cached = self.context if self.dice.random() < 0.85 else 0
        usage = Usage(new + self.context - cached, self.dice.randrange(40, 600), cached)
        self.context, (read, write) = min(usage.total, 150_000), PRICES[self.model]
        cost = (usage.input * read + usage.cache_read * read / 10 + usage.output * write) / 1e6
        own = self._model(call) | usage.attributes() | {attr.COST: cost, attr.COST_STATUS: "estimated"}
        own |= {attr.CACHE_SAVINGS: cached * read * 0.9 / 1e6, attr.CONTEXT_LENGTH: 200_000}
        content = {"messages": self.history, "tools": TOOLS, "reply": reply}
        self.now = self._add(Kind.MODEL, f"chat {self.model}", 2.5, own, content)
        self.history = [*self.history, reply]

    def _failed_call(self, call):
        own = self._model(call) | {attr.ERROR_TYPE: "rate_limit", attr.STATUS_CODE: 429}
        content = {"messages": self.history, "tools": TOOLS, "error": "Too many requests"}
        self.now = self._add(Kind.MODEL, f"chat {self.model}", 0.3, own, content, failed=True)

    def _model(self, call):
        return {attr.PROVIDER: "custom", attr.REQUEST_MODEL: self.model, attr.CALL_NUMBER: call}

    def _add(self, kind, name, usual_seconds, own, content, failed=False):
        end = self.now + round(usual_seconds * self.dice.lognormvariate(0, 0.6) * 1e9)
        ids = hex_id(self.key, 32), hex_id((self.key, len(self.spans))), self.root, self.root
        outcome = Outcome.ERROR if failed else Outcome.OK
        self.spans.append(Span(*ids, kind, name, self.now, end, outcome, self.shared | own, content))
        return end


def fill(directory, spans, *, days=30, until_ns=None, seed=0):
    """About that many spans, and never fewer, at about ten a turn, over the `days` before `until_ns` (now)."""
    copies = math.ceil(spans / WRITTEN)
    period = round(days * 86_400e9 / copies)
    start = (until_ns or time.time_ns()) - period * copies
    with Journal(directory) as journal:
        first = _last_turn(journal)
        writer = Writer(journal)
        turns = _turns(math.ceil(spans / copies), start, period, seed)
        for at in range(0, len(turns), 100):
            writer.record([span for turn in turns[at : at + 100] for span in turn])
        last = _last_turn(journal)
        for copy in range(1, copies):
            _copy(journal, {"first": first, "last": last, "step": copy * (last - first), "ns": copy * period})


def add_long_turn(directory, spans=5000, *, start_ns=None, seed=0):
    """One turn of about that many spans, in a session of its own. Gives its id."""
    start = start_ns or time.time_ns() - spans * 3 * 10**9
    turn = _Session(f"long-{seed}", random.Random(seed), start).turn(0, math.ceil(spans / 2.75))
    with Journal(directory) as journal:
        Writer(journal).record(turn)
    return turn[-1].root_id


def _turns(spans, start, period, seed):
    dice, turns, count = random.Random(seed), [], 0
    while count < spans:
        at = start + round(dice.random() * max(period - 1800e9, period / 2))
        session = _Session(f"session-{seed}-{len(turns)}", dice, at)
        for number in range(1 if session.shared[attr.PLATFORM] == "cron" else dice.randint(1, 8)):
            turns.append(session.turn(number, dice.choice([0, 1, 2, 2, 3, 4, 9])))
            count += len(turns[-1])
            session.now += dice.randrange(5, 90) * 10**9
    return sorted(turns, key=lambda turn: turn[-1].start_ns)


def _last_turn(journal):
    with journal.read() as connection:
        return connection.execute("SELECT ifnull(max(id), 0) FROM turns").fetchone()[0]


_COPIES = (
    """INSERT INTO turns (id, root_id, trace_id, session_id, start_ns, kind, platform, user_id, cron_job, model, routes,
         shared)
       SELECT id + :step, new_id(root_id || :step, 16), new_id(root_id || :step, 32), session_id || '-' || :step,
         start_ns + :ns, kind, platform, user_id, cron_job, model, routes,
         json_set(shared, '$."session.id"', session_id || '-' || :step)
       FROM turns WHERE id > :first AND id <= :last""",
    "INSERT INTO turn_texts SELECT turn + :step, prompt, answer FROM turn_texts WHERE turn > :first AND turn <= :last",
    """INSERT INTO spans (turn, span_id, parent_id, kind, name, start_ns, end_ns, outcome, attributes, content)
       SELECT turns.id, iif(parent_id IS NULL, root_id, span_id), iif(parent_id IS NULL, NULL, root_id), spans.kind,
         name, spans.start_ns + :ns, spans.end_ns + :ns, spans.outcome, attributes, content
       FROM spans CROSS JOIN turns ON turns.id = turn + :step WHERE turn > :first AND turn <= :last""",
    """WITH sessions AS MATERIALIZED (
         SELECT DISTINCT session_key(session_id) AS old, session_key(session_id || '-' || :step) AS new
         FROM turns WHERE id > :first AND id <= :last)
       INSERT INTO content SELECT new, key, previous, body, data FROM sessions CROSS JOIN content ON session = old""",
)


def _copy(journal, values):
    with journal.write() as connection:
        connection.create_function("new_id", 2, hex_id, deterministic=True)
        connection.create_function("session_key", 1, session_key, deterministic=True)
        for statement in _COPIES:
            connection.execute(statement, values)
