"""Running totals, kept in the spans' transaction. Pruning and purging never lower them."""

from __future__ import annotations

import json
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from hermes_observability._util.guard import guarded
from hermes_observability.journal.database import dumps, insert
from hermes_observability.model.measurements import Measurement, Values, measure
from hermes_observability.model.metrics import CATALOGUE, OVERFLOW, Label, Metric
from hermes_observability.model.spans import Span

LONGEST_VALUE = 100
_KEYS_KEPT = 5000

_ADMITTED = ""  # in place of a metric: a row that admits a label's value
_LATEST = -1  # in place of a bucket: `sum` is the latest time, and `count` the longest recent gap between two
_KNOWN = f"SELECT '[' || ifnull(group_concat(labels), '') || ']' FROM totals WHERE metric = '{_ADMITTED}'"
_GAP = "max(excluded.sum - sum, 0)"
_ADD = f"""INSERT INTO totals (metric, labels, bucket, count, sum) VALUES {{}}
  ON CONFLICT (metric, labels, bucket) DO UPDATE SET
  count = CASE bucket WHEN {_LATEST} THEN max({_GAP}, count - {_GAP} / 10) ELSE count + excluded.count END,
  sum = CASE bucket WHEN {_LATEST} THEN max(sum, excluded.sum) ELSE sum + excluded.sum END"""

_Row = tuple[str, str, int, float, float]


@dataclass(slots=True)
class Total:
    """One series of a metric, with its value."""

    metric: Metric
    labels: dict[str, str]  # by their names in the catalogue
    serial: int  # higher for a series that began later
    value: float = 0  # of a histogram, the sum
    buckets: tuple[int, ...] = ()  # of a histogram, not cumulative: one for each bound, and one above
    gap: float = 0  # of a time


class Totals:
    """A label takes the first values that come, up to its limit, for the journal's life.

    It remembers what the journal has admitted, so make a new one after a rollback or for another journal.
    """

    def __init__(self) -> None:
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._keys: dict[tuple[str | None, ...], str] = {}
        self._admitted: list[_Row] | None = None  # by this transaction; None until it has read what others have

    def add(self, connection: sqlite3.Connection, finished: Sequence[Span]) -> None:
        """Each span comes here exactly once, when it has finished."""
        self.add_measurements(connection, map(measure, finished))

    def add_measurements(self, connection: sqlite3.Connection, of_spans: Iterable[Iterator[Measurement]]) -> None:
        """In one statement."""
        self._admitted, times = None, list[_Row]()
        sums: defaultdict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for of_span in of_spans:
            measured = []
            with guarded("counting a span"):
                measured = list(of_span)
            for metric, value, labels, calls in measured:
                if value is None:
                    continue
                key = metric.name, self._key(connection, metric, labels)
                if metric.type == "gauge":
                    times.append((*key, _LATEST, 0, value))
                else:
                    both = sums[*key, bisect_left(metric.bounds, value / calls)]
                    both[0] += calls
                    both[1] += value
        rows = [*(self._admitted or ()), *times, *((*key, *both) for key, both in sums.items())]
        insert(connection, _ADD, "(?,?,?,?,?)", rows)

    def _key(self, connection: sqlite3.Connection, metric: Metric, values: Values) -> str:
        given = metric.name, *map(values.get, metric.labels)
        if given not in self._keys:
            if len(self._keys) > _KEYS_KEPT:
                self._keys.clear()
            present = ((label, value) for label in metric.labels if (value := values.get(label)))
            self._keys[given] = dumps({label.name: self._admit(connection, label, value) for label, value in present})
        return self._keys[given]

    def _admit(self, connection: sqlite3.Connection, label: Label, value: str) -> str:
        known = self._values[label.name]
        if label.limit is None or value in known:
            return value
        if self._admitted is None:
            self._admitted = []
            for name, other in json.loads(connection.execute(_KNOWN).fetchall()[0][0]):
                self._values[name].add(other)
        value = "".join(char if char.isprintable() else "?" for char in value[:LONGEST_VALUE])
        if value not in known and value != OVERFLOW:
            if len(known) >= label.limit:
                return OVERFLOW
            known.add(value)
            self._admitted.append((_ADMITTED, dumps([label.name, value]), 0, 0, 0))
        return value


def unname(connection: sqlite3.Connection, is_unwanted: Callable[[str], bool]) -> None:
    """Move the counts under such values of a label to the overflow value, so that no total falls."""
    for id, metric, labels, bucket, *amounts in connection.execute("SELECT * FROM totals").fetchall():
        values = json.loads(labels) if is_unwanted(labels) else {}
        if any(map(is_unwanted, values[1:] if metric == _ADMITTED and values else values.values())):
            connection.execute("DELETE FROM totals WHERE id = ?", (id,))
            if metric != _ADMITTED and bucket != _LATEST:
                unnamed = {name: OVERFLOW if is_unwanted(value) else value for name, value in values.items()}
                insert(connection, _ADD, "(?,?,?,?,?)", [(metric, dumps(unnamed), bucket, *amounts)])


def read(connection: sqlite3.Connection) -> list[Total]:
    """Leaves out the metrics that only a newer version knows."""
    metrics = {metric.name: metric for metric in CATALOGUE}
    # JSON alone would round the sums to 15 digits.
    query = "SELECT json_group_array(json_array(id, metric, labels, bucket, count, printf('%!.17g', sum))) FROM totals"
    found: dict[tuple[str, str], Total] = {}
    for serial, name, labels, bucket, count, amount in sorted(json.loads(connection.execute(query).fetchall()[0][0])):
        if metric := metrics.get(name):
            if (name, labels) not in found:
                empty = (0,) * (len(metric.bounds) + 1) if metric.bounds else ()
                found[name, labels] = Total(metric, json.loads(labels), serial, buckets=empty)
            total = found[name, labels]
            total.value += float(amount)
            if metric.bounds:
                total.buckets = (*total.buckets[:bucket], round(count), *total.buckets[bucket + 1 :])
            elif bucket == _LATEST:
                total.gap = count
    return list(found.values())
