"""Made-up lives of Hermes, recorded in real journals. Each story takes a folder for its homes, and yields reports.

Turns fall in the first twenty minutes of an hour, and are reported at twenty past. So a range that begins on the hour
or at twenty to has the same turns whether it goes by when they ran or by when they were reported.
"""

from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.outboxes import bind
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.backfill import began, report, with_jobs, with_limits
from support.spans import make_span, model_span

HOUR, DAY = 3600, 86_400
NOW = int(datetime(2026, 10, 14, 9, 40, tzinfo=UTC).timestamp())
SONNET, OPUS, MINI = "anthropic/claude-sonnet-4.5", "anthropic/claude-opus-4.5", "openai/gpt-5-mini"
FLASH, LOCAL = "google/gemini-2.5-flash", "qwen3-coder-30b-a3b-instruct"
PRICES = {SONNET: (3, 15), OPUS: (5, 25), MINI: (0.25, 2), FLASH: (0.3, 2.5)}  # dollars for a million tokens
TOOL_SECONDS = {
    "terminal": 4,
    "read_file": 0.05,
    "patch": 0.1,
    "web_search": 2,
    "web_extract": 5,
    "browser_navigate": 8,
}


class Job(NamedTuple):
    """A cron job, and how it stands in the last six days."""

    hours: range | list  # of the day, in UTC
    model: str
    calls: int
    state: str = "ok"
    flag: str = ""


JOBS = {
    "nightly-backup": Job([2], SONNET, 3, "failing", "unresolved_failure"),
    "Morning briefing": Job([5], SONNET, 8),
    "inbox-triage": Job(range(6, 20, 2), MINI, 5),
    'R&D "paper" digest': Job([16], OPUS, 4),
    "price-watch": Job([12], FLASH, 3, "overdue"),
    "weekly-review": Job([], SONNET, 5, "paused"),
}
# What is allowed, what is spent, and until when.
LIMITS = {
    "daily_usd": (2, 0.61, NOW + 12 * HOUR),
    "monthly_usd": (20, 17.3, NOW + 17 * DAY),
    "jobs.inbox-triage.daily_tokens": (200_000, 204_500, NOW + 12 * HOUR),
}


class Turn:
    """The spans of one turn, added step by step."""

    def __init__(self, dice, start, platform, job=None):
        self.dice, self.spans, self.seconds = dice, [], 0.0
        self.where = {"turn": dice.random(), "start_ns": start * 10**9}
        self.shared = {attr.PLATFORM: platform} | ({attr.TURN_KIND: "cron", attr.CRON_JOB_NAME: job} if job else {})
        self.phases = dict.fromkeys([attr.TIME_MODEL, attr.TIME_TOOLS, attr.TIME_RETRY_WAIT, attr.TIME_APPROVAL], 0)

    def step(self, kind, phase, seconds, attributes, **fields):
        fields |= {"at": self.seconds, "seconds": seconds, "attributes": self.shared | attributes, **self.where}
        key = len(self.spans)
        self.spans.append(model_span(key, **fields) if kind is Kind.MODEL else make_span(key, kind, **fields))
        if phase:
            self.phases[phase] += seconds
            self.seconds += seconds

    def call(self, model, size=1.0, more=None):
        fresh, cached, written, reply = (
            round(size * n * self.dice.uniform(0.5, 1.5)) for n in (2500, 16_000, 1500, 500)
        )
        known = {attr.REQUEST_MODEL: model, attr.COST_STATUS: "unknown", attr.FIXED_TOKENS: round(7800 * size)}
        if model in PRICES:
            prompt, output = (price / 1e6 for price in PRICES[model])
            known[attr.COST] = round(prompt * (fresh + cached / 10 + written * 1.25) + output * reply, 6)
            known[attr.CACHE_SAVINGS] = prompt * cached * 0.9
            known[attr.COST_STATUS] = "estimated" if model == FLASH else "billed"
        seconds = self.dice.lognormvariate({OPUS: 2, SONNET: 1.5}.get(model, 0.8), 0.4)
        usage = Usage(input=fresh, output=reply, cache_read=cached, cache_write=written, reasoning=reply // 4)
        self.step(
            Kind.MODEL, attr.TIME_MODEL, seconds, known | {attr.FIRST_CHUNK: seconds / 4} | (more or {}), usage=usage
        )

    def refusal(self, model, reason):
        why = {attr.REQUEST_MODEL: model, attr.FAILURE_REASON: reason}
        self.step(Kind.MODEL, attr.TIME_MODEL, 0.4, why, outcome=Outcome.ERROR)
        self.step(Kind.RETRY_WAIT, attr.TIME_RETRY_WAIT, self.dice.uniform(2, 15), why)

    def tool(self, name, outcome=Outcome.OK, more=None):
        seconds = TOOL_SECONDS[name] * self.dice.uniform(0.3, 1.7)
        self.step(Kind.TOOL, attr.TIME_TOOLS, seconds, {attr.TOOL_NAME: name} | (more or {}), outcome=outcome)

    def work(self, model, calls):
        for _ in range(calls - 1):
            if self.dice.random() < 0.03:
                self.refusal(model, self.dice.choice(["rate_limit", "rate_limit", "overloaded", "timeout"]))
            self.call(model)
            name = self.dice.choice(list(TOOL_SECONDS))
            fails = self.dice.random() < {"browser_navigate": 0.3, "terminal": 0.1}.get(name, 0.02)
            self.tool(name, Outcome.ERROR if fails else Outcome.OK)
        self.call(model)

    def flag(self, name):
        self.step(Kind.SCORE, None, 0, {attr.SCORE_FLAG: name, attr.SCORE_NAME: name, attr.SCORE_VALUE: 1})

    def end(self, outcome=Outcome.OK):
        flags = [span.attributes[attr.SCORE_FLAG] for span in self.spans if span.kind is Kind.SCORE]
        known = self.shared | self.phases | {attr.TIME_OTHER: 1.5, attr.FLAGS: flags}
        root = make_span(kind=Kind.TURN, seconds=self.seconds + 1.5, attributes=known, outcome=outcome, **self.where)
        return [*self.spans, root]


def conversation(dice, start, platform, model, calls):
    turn = Turn(dice, start, platform)
    turn.work(model, calls)
    if dice.random() < 0.3:
        turn.call(FLASH, 0.1, {attr.SIDE_TASK: "title_generation"})
    if calls > 8:
        turn.call(FLASH, 4, {attr.SIDE_TASK: "compression"})
        turn.call(SONNET, 3, {attr.SUBAGENT_ROLE: "leaf"})
        turn.step(Kind.SUBAGENT, None, dice.uniform(15, 60), {attr.SUBAGENT_ROLE: "leaf"})
    if dice.random() < 0.12:
        answer = dice.choice(["once", "once", "session", "deny"])
        turn.step(Kind.APPROVAL, attr.TIME_APPROVAL, dice.uniform(3, 40), {attr.APPROVAL_CHOICE: answer})
    if dice.random() < 0.01:
        turn.tool("read_file", more={attr.MASKED: ["github_token@output"]})
    if dice.random() < 0.05:
        turn.flag(dice.choice(["fallback", "loop", "undelivered"]))
    return turn.end(dice.choices([Outcome.OK, Outcome.ERROR, Outcome.CANCELLED], [92, 4, 4])[0])


def at_the_desk(dice, hour):
    """Coding on working days. Yesterday it ran away on the dearest model, and a local one was tried."""
    moment, yesterday = datetime.fromtimestamp(hour, UTC), NOW - hour < DAY
    if moment.weekday() < 5 and 7 <= moment.hour < 17:
        for _ in range(dice.randrange(4) + yesterday):
            model = dice.choices([SONNET, OPUS, LOCAL], [2, 7, 1] if yesterday else [8, 1, 0])[0]
            yield from conversation(
                dice, hour + dice.randrange(600), "cli", model, dice.randrange(2, 12 + 8 * yesterday)
            )


def on_the_server(dice, hour):
    """A gateway that chats by day and runs the jobs."""
    of_day, lately = hour % DAY // HOUR, NOW - hour < 6 * DAY
    for _ in range(dice.randrange(3) if 5 <= of_day < 21 else 0):
        platform, model = dice.choice([("telegram", SONNET), ("telegram", SONNET), ("discord", MINI)])
        yield from conversation(dice, hour + dice.randrange(600), platform, model, dice.randrange(1, 5))
    for name, job in JOBS.items():
        if of_day in job.hours and not (lately and job.state == "overdue"):
            turn = Turn(dice, hour, "cron", name)
            turn.work(job.model, job.calls)
            if lately and job.flag:
                turn.tool("terminal", Outcome.ERROR)
                turn.flag(job.flag)
            elif name == "inbox-triage" and dice.random() < 0.06:
                turn.flag(dice.choice(["undelivered", "expectation_missed"]))
            yield from turn.end(Outcome.TIMEOUT if name == "inbox-triage" and dice.random() < 0.04 else Outcome.OK)


def schedule(hour):
    """Each job's state and next run."""
    found = {}
    for name, job in JOBS.items():
        after = hour - 6 * DAY if job.state == "overdue" else hour
        due = [later for later in range(after + HOUR, after + DAY + HOUR, HOUR) if later % DAY // HOUR in job.hours]
        found[name] = job.state, min(due, default=None)
    return found


def month(folder):
    """A laptop that reports when it is used, and a server that is always on. The server's Langfuse is down."""
    dice, hours = Random(7), range((NOW - 31 * DAY) // HOUR * HOUR, NOW, HOUR)
    with Journal(data_directory(folder / "laptop")) as laptop, Journal(data_directory(folder / "server")) as server:
        began(laptop, hours[0])
        began(server, hours[0])
        outboxes = bind(
            server, [DestinationSpec(name, "otlp", name, "", connect=None) for name in ("tempo", "langfuse")]
        )
        for hour in hours:
            if spans := list(at_the_desk(dice, hour)):
                yield report(laptop, "work-laptop", "default", hour + 1200, spans)
            spans = list(on_the_server(dice, hour))
            if spans or hour == hours[-1]:
                yield _server_report(server, hour, spans, outboxes)
        for at in range(NOW - 600, NOW, 180):
            yield _server_report(server, hours[-1], [], outboxes, at)


def _server_report(server, hour, spans, outboxes, at=None):
    down = NOW - hour < 5 * HOUR
    with server.write() as connection:
        connection.execute(
            "UPDATE outboxes SET delivered = delivered + ? WHERE name = 'tempo' OR NOT ?", (len(spans), down)
        )
        connection.execute("UPDATE outboxes SET failing_since_ns = 1 WHERE name = 'langfuse' AND ?", (down,))
        if spans and NOW - hour < 2 * HOUR:
            count_loss(connection, JOURNAL, "content_pressure", 2)
    waiting = {id: spec for id, spec in outboxes.items() if down and spec.name == "langfuse"}
    taken = report(server, "home-server", "default", at or hour + 1200, spans, waiting)
    return with_limits(with_jobs(taken, schedule(hour)), LIMITS if at else {})


def lone_turn(folder):
    """The first turn after installing, which cost less than a cent."""
    with Journal(data_directory(folder / "laptop")) as journal:
        began(journal, NOW - 1500)
        turn = Turn(Random(1), NOW - 1400, "cli")
        turn.call(SONNET, 0.15)
        yield report(journal, "work-laptop", "default", NOW - 1200, turn.end())


STORIES = {"month": month, "lone-turn": lone_turn, "nothing": lambda folder: []}
