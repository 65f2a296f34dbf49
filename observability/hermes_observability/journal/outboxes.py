"""Creates outboxes, moves spans into them, and reports how many spans each has delivered."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from hermes_observability._util.times import LATEST_NS
from hermes_observability.journal.copies import note_location
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import OTHER_KEYS, Outbox
from hermes_observability.journal.processes import alive
from hermes_observability.journal.routes import identity, outbox_of, route
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DestinationSpec

_UNANSWERED_NS = 60 * 10**9  # an attempt older than this is taken to have failed
#: Whether a row of `spans` is a score that came from a backend. None is ever sent.
PULLED = f"""(spans.kind = 'score' AND instr(spans.attributes, '"{attr.SCORE_SOURCE}"'))"""
_REROUTE = """UPDATE turns SET routes = json_remove(json_set(routes, :new,
    ifnull(nullif(json_extract(routes, :new), 0), min(json_extract(routes, :old), 1 + :content))), :old)
  WHERE json_extract(routes, :old) > 0"""


@dataclass(frozen=True, slots=True)
class DeliveryStats:
    """One outbox's counts: recorded = delivered + waiting + sampled_out + the sum of lost."""

    id: int
    name: str
    type: str
    address: str
    project: str
    recorded: int
    delivered: int
    sampled_out: int
    delivered_ns: int | None  # the last delivery
    attempt_ns: int | None  # the start of an attempt that is not answered, or not yet
    failing_since_ns: int | None  # None once an attempt has succeeded
    error_ns: int | None  # the last error, which may be fixed
    error_verdict: str | None
    error_cause: str | None
    error_fix: str | None
    flush_failed: bool  # Relay takes spans at once and writes them later, so it can fail with none waiting
    waiting: int
    in_doubt: int  # a part of `waiting`
    oldest_ns: int | None  # the end of the span that is first in line
    lost: Mapping[str, int]
    suspects: int = 0  # a part of `waiting`: set aside, because the backend fails on them
    unlisted: int = 0  # a part of `delivered`: the backend should long have listed them, and has not
    missed: int = 0  # how often a span that it had accepted was not there, and so no longer counted as delivered
    missed_ns: int | None = None
    read_back_cause: str | None = None  # why the last read-back had no answer

    @property
    def accepted(self) -> int:
        """Unlike `delivered`, it never falls."""
        return self.delivered + self.missed

    def timed_out(self, unanswered: bool) -> bool:
        """Whether spans wait after an attempt that got no answer. `unanswered` is what `is_unanswered` says."""
        overdue = self.attempt_ns is not None and time.time_ns() - self.attempt_ns > _UNANSWERED_NS
        return bool(self.waiting) and (unanswered or overdue)

    def failing(self, unanswered: bool) -> bool:
        """Whether the last attempt to send spans failed or timed out, and left some undelivered."""
        refused = self.failing_since_ns is not None and bool(self.waiting or self.flush_failed)
        return refused or self.timed_out(unanswered)

    def belongs_to(self, spec: DestinationSpec) -> bool:
        return (self.type, self.address, self.project) == identity(spec)


_STATS = """SELECT id, name, type, address, project, recorded, delivered, sampled_out, delivered_ns, attempt_ns,
  failing_since_ns, error_ns, error_verdict, error_cause, error_fix, unflushed = 2,
  (SELECT count(*) FROM waiting WHERE outbox = outboxes.id),
  (SELECT count(*) FROM waiting WHERE outbox = outboxes.id AND sent_ns IS NOT NULL),
  (SELECT end_ns FROM spans WHERE id = (SELECT min(span) FROM waiting WHERE outbox = outboxes.id)),
  (SELECT count(*) FROM suspects CROSS JOIN waiting USING (outbox, span) WHERE outbox = outboxes.id),
  (SELECT count(*) FROM unverified WHERE outbox = outboxes.id AND overdue), ifnull(missed, 0), missed_ns, cause
  FROM outboxes LEFT JOIN read_backs ON read_backs.outbox = outboxes.id ORDER BY id"""


def delivery_stats(journal: Journal) -> list[DeliveryStats]:
    """Of every outbox there has been. One with spans waiting that belongs to no current destination is stranded."""
    with journal.read() as connection:
        lost = "SELECT reason, count FROM losses WHERE outbox = ?"
        rows = [
            row[:-5] + (dict(connection.execute(lost, row[:1])), *row[-5:])
            for row in connection.execute(_STATS).fetchall()
        ]
    return [DeliveryStats(*row) for row in rows]


def is_unanswered(journal: Journal, stats: DeliveryStats) -> bool:
    """Whether the last attempt's process is gone, and with it the outbox's lock. Call it outside a snapshot."""
    if stats.attempt_ns is None:
        return False
    outbox = Outbox(journal, stats.id)
    with closing(outbox.lock), outbox.claimed() as ours:
        return ours and outbox.state().attempt_ns is not None


def bind(journal: Journal, specs: Sequence[DestinationSpec], process: str | None = None) -> dict[int, DestinationSpec]:
    """Each destination's outbox, made if need be.

    An outbox that never delivered follows its name, as when a typing error is corrected, unless another process
    still uses it.
    """
    note_location(journal)  # also with no destination: a copy must know which turns it came with
    if not specs:
        return {}
    with journal.write() as connection:
        bound = {outbox_of(connection, spec, process): spec for spec in specs}
        query = "SELECT id, process FROM outboxes WHERE name = ? AND type = ? AND delivered = 0 AND recorded > 0"
        for outbox, spec in bound.items():
            for old, user in connection.execute(query, (spec.name, spec.type)).fetchall():
                if old not in bound and (user in (None, process) or not alive(journal.directory, user)):
                    move(journal, old, outbox, content=spec.view.capture == "full")
    return bound


def move(journal: Journal, source: int, target: int, *, content: bool = True) -> int:
    """Hand the waiting spans to another outbox, but for the turns that it has had already. How many left `source`.

    Spans that were queued without content stay so, and those in doubt stay in doubt.
    """
    if source == target:
        return 0
    names = {"source": source, "target": target, "old": f'$."{source}"', "new": f'$."{target}"', "content": content}
    with journal.write() as connection:
        moved = connection.execute(
            """INSERT INTO waiting SELECT :target, span, with_content AND :content, sent_ns FROM waiting
               JOIN spans ON spans.id = span JOIN turns ON turns.id = turn
               WHERE outbox = :source AND ifnull(json_extract(routes, :new), 0) = 0 ON CONFLICT DO NOTHING""",
            names,
        ).rowcount
        connection.execute(
            """UPDATE turns SET routes = json_remove(json_set(routes, :new,
                 ifnull(nullif(json_extract(routes, :new), 0), min(json_extract(routes, :old), 1 + :content))), :old)
               WHERE json_extract(routes, :old) > 0 AND id IN (
                 SELECT turn FROM waiting JOIN spans ON spans.id = span WHERE outbox = :source
                 UNION SELECT turn FROM spans WHERE owner IS NOT NULL)""",
            names,
        )
        left = connection.execute("DELETE FROM waiting WHERE outbox = :source", names).rowcount
        connection.execute("UPDATE outboxes SET recorded = recorded - ? WHERE id = ?", (left, source))
        connection.execute("UPDATE outboxes SET recorded = recorded + ? WHERE id = ?", (moved, target))
    return left


@dataclass(frozen=True, slots=True)
class OutboxHistory:
    """The turns of a time range as one outbox sees them, by row id."""

    new: Mapping[int, int]  # never queued for it; with their routes
    had: Mapping[int, int]  # queued before, so sending them again would double them


def history(
    journal: Journal, outbox: int, spec: DestinationSpec, since_ns: int, until_ns: int = LATEST_NS
) -> OutboxHistory:
    """Turns that the destination's sampling leaves out are in neither part."""
    query = """SELECT id, trace_id, json_extract(routes, ?) FROM turns WHERE start_ns >= ? AND start_ns < ?
               ORDER BY start_ns"""
    new, had = dict[int, int](), dict[int, int]()
    with journal.read() as connection:
        for turn, trace_id, before in connection.execute(query, (f'$."{outbox}"', since_ns, until_ns)):
            if mode := route(spec, trace_id):
                (had if before else new)[turn] = mode
    return OutboxHistory(new, had)


def enqueue(journal: Journal, outbox: int, turns: Mapping[int, int]) -> int:
    """Queue a part of a History. How many spans that adds.

    A turn that went to the same address with other keys may be there already, so its spans are in doubt at first.
    """
    query = f"""INSERT OR IGNORE INTO waiting SELECT :outbox, id, :content, (
        SELECT 1 FROM turns, json_each(routes) AS route JOIN outboxes AS other ON other.id = CAST(route.key AS INTEGER)
        WHERE turns.id = :turn AND route.value > 0 AND other.id != :outbox
        AND (other.type, other.address) = (SELECT type, address FROM outboxes WHERE id = :outbox))
      FROM spans WHERE turn = :turn AND end_ns IS NOT NULL AND NOT {PULLED}"""
    added, path, items = 0, f'$."{outbox}"', list(turns.items())
    for start in range(0, len(items), 100):  # short transactions, so that recording goes on
        with journal.write() as connection:
            count = 0
            for turn, mode in items[start : start + 100]:
                connection.execute("UPDATE turns SET routes = json_set(routes, ?, ?) WHERE id = ?", (path, mode, turn))
                count += connection.execute(query, {"outbox": outbox, "content": mode == 2, "turn": turn}).rowcount
            connection.execute("UPDATE outboxes SET recorded = recorded + ? WHERE id = ?", (count, outbox))
        added += count
    return added


def take_over(outbox: Outbox, *, content: bool) -> None:
    """What waited for the old keys now waits here, and what was sent with them counts as sent here."""
    journal = outbox.journal
    query = f"SELECT other.id FROM outboxes, {OTHER_KEYS} AND outboxes.id = ? AND other.link = outboxes.link"
    with journal.read() as connection:
        others = [other for (other,) in connection.execute(query, (outbox.id,))]
    for other in others:
        with closing(Outbox(journal, other).lock) as lock:
            if not lock.acquire(0):
                continue  # a process with the old keys is sending
            with outbox.write() as connection:
                move(journal, other, outbox.id, content=content)
                connection.execute(_REROUTE, {"old": f'$."{other}"', "new": f'$."{outbox.id}"', "content": content})
                connection.execute("UPDATE OR REPLACE unverified SET outbox = ? WHERE outbox = ?", (outbox.id, other))
