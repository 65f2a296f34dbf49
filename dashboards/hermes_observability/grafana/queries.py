"""PromQL that gives exact totals on Prometheus and VictoriaMetrics alike.

`increase()` cannot: it extrapolates, misses a series' first value, and has no answer for a single sample. Our
counters never reset, so their growth is the last value in the window less the last one before it, if there is one.
The exception is an old journal that reports for the first time: what it brings was not spent in the window.
"""

from __future__ import annotations

from dataclasses import dataclass

from hermes_observability.model import metrics as m
from hermes_observability.model.metrics import Label, Metric
from hermes_observability.model.spans import Outcome

FAILED = 'outcome=~"{}"'.format("|".join(outcome for outcome in Outcome if outcome.failed))
FAILED_RUN = f'turn_kind="cron", {FAILED}'
PROMPT = 'type=~"input|cache_read|cache_write"'
LOOKBACK = "30d"
_NAMES = "host, profile"


@dataclass(frozen=True)
class Window:
    length: str
    seconds: int | str  # the same length, as a number
    lookback: str = "$lookback"  # how far before the window to look for a series' last value
    scope: str = 'host=~"$host", profile=~"$profile"'

    def total(self, metric: Metric, *by: Label, where: str = "", part: str = "") -> str:
        """How much a counter grew, or a `part` of a histogram."""
        # One series for each journal, even if it is both pushed and scraped, or its host or pod was renamed.
        own = _names(m.JOURNAL, *metric.labels) + (", le" if part == "_bucket" else "")
        name = metric.prometheus + part
        inside = f"{_select(name, self.scope, where)}[{self.length}]"
        now = f"max by ({own}) (last_over_time({inside}))"
        before = f"max by ({own}) (last_over_time({_select(name, where)}[{self.lookback}] offset {self.length}))"
        # No series ever ends, so one with as many samples as there were reports was in the first of them.
        in_first = f"max by ({own}) (count_over_time({inside})) >= on (journal) group_left () ({self._newcomers()})"
        history = f"min by ({own}) (min_over_time({inside})) and {in_first}"
        groups = ", ".join(filter(None, [_names(*by), "le" if part == "_bucket" else ""]))
        return f"sum{f' by ({groups})' if groups else ''} (clamp_min({now} - ({before} or {history}), 0) or {now})"

    def cost(self, *by: Label, where: str = "") -> str:
        """Dollars, less what repricing took off within the window. Like a credit on a bill, that can be negative."""
        spent, lowered = (self.total(metric, *by, where=where) for metric in (m.COST, m.COST_LOWERED))
        both = f'{spent} or label_replace(-{lowered}, "credit", "1", "", "")'
        return f"sum{f' by ({_names(*by)})' if by else ''} ({both})"

    def _newcomers(self) -> str:
        """How often each journal reported that is older than the window, yet had not reported before it."""
        start = m.JOURNAL_START.prometheus
        inside = f"{_select(start, self.scope)}[{self.length}]"
        old = f"last_over_time({inside}) < time() - {self.seconds} - {m.YOUNG_SECONDS}"
        known = f"last_over_time({start}[{self.lookback}] offset {self.length})"
        return f"max by (journal) (count_over_time({inside})) and on (journal) {old} unless on (journal) {known}"

    def count(self, metric: Metric, where: str = "") -> str:
        """As `total`, but 0 rather than nothing, as long as some journal reports."""
        return f"{self.total(metric, where=where)} or 0 * max({self.last(m.READ_AT)})"

    def share(self, metric: Metric, *by: Label, where: str, of: str = "") -> str:
        whole = self.total(metric, *by, where=of)
        return f"({self.total(metric, *by, where=where)} or 0 * {whole}) / ({whole} > 0)"

    def quantile(self, rank: float, metric: Metric, *by: Label, where: str = "") -> str:
        return f"histogram_quantile({rank}, {self.total(metric, *by, where=where, part='_bucket')}) >= 0"

    def mean(self, metric: Metric, *by: Label, where: str = "") -> str:
        amount, count = (self.total(metric, *by, where=where, part=part) for part in ("_sum", "_count"))
        return f"{amount} / ({count} > 0)"

    def last(self, metric: Metric) -> str:
        return f"last_over_time({_select(metric.prometheus, self.scope)}[{self.length}])"

    def peak(self, metric: Metric, *by: Label) -> str:
        return f"max by ({_names(*by)}) (max_over_time({_select(metric.prometheus, self.scope)}[{self.length}]))"

    def reporters(self) -> str:
        """When each journal last reported, under the host and profile that it had then."""
        return f"topk by (journal) (1, max by (journal, {_NAMES}) ({self.last(m.READ_AT)}))"

    def latest(self, metric: Metric) -> str:
        """A gauge as each journal last reported it."""
        each = f"max by ({_names(*m.IDENTITY, *metric.labels)}) ({self.last(metric)})"
        return f"({each} and on (journal, {_NAMES}) {self.reporters()})"

    def named(self, by_journal: str) -> str:
        """Adds the host and the profile."""
        return f"({by_journal}) * on (journal) group_left ({_NAMES}) ({self.reporters()} * 0 + 1)"


RANGE = Window("$__range", "$__range_s")
STEP = Window("$__interval", "$__interval_ms / 1000")
EVER = Window("$lookback", 0)  # for gauges only


def filled(query: str, label: Label, text: str = "unknown") -> str:
    """Names the group that lacks the label."""
    return f'label_replace({query}, "{label.prometheus}", "{text}", "{label.prometheus}", "")'


def top(query: str) -> str:
    return f"sort_desc(topk(10, ({query}) > 0))"


def _names(*labels: Label) -> str:
    return ", ".join(label.prometheus for label in labels)


def _select(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join(filter(None, matchers))}}}" if any(matchers) else name
