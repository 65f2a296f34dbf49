"""PromQL that gives exact totals on Prometheus and VictoriaMetrics alike.

`increase()` cannot: it extrapolates, misses a series' first value, and has no answer for a single sample. Our
counters never reset, so their growth is the last value in the window less the last one before it, if there is one.
The exception is an old journal that reports for the first time: what it brings was not spent in the window.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from hermes_observability.model import metrics as m
from hermes_observability.model.metrics import Label, Metric
from hermes_observability.model.spans import Outcome

FAILED = 'outcome=~"{}"'.format("|".join(outcome for outcome in Outcome if outcome.failed))
RUN = 'turn_kind="cron"'
OF_JOBS = 'cron_job!=""'
PROMPT = 'type=~"input|cache_read|cache_write"'
LOOKBACK = "30d"
DAY = 86_400
STALLED_SECONDS = 900
CRON_GRACE_SECONDS = 1800
FROM, TO = "${__from}e-3", "${__to}e-3"  # Grafana gives milliseconds
_NAMES = "host, profile"
_UNSAFE = r'"\\`'  # in a link, as a class of characters
# Asked of the store, because VictoriaMetrics moves the points of a long graph once more.
_LAST_POINT = "vector(time()) >= max_over_time(vector(time())[2s:1s] @ end())"


@dataclass(frozen=True)
class Window:
    """A stretch of time, and the queries about it."""

    length: str
    seconds: int | str  # the same length, as a number
    lookback: str = "$lookback"  # how far before the window to look for a series' last value
    scope: str = 'host=~"$host", profile=~"$profile"'
    end: str = ""  # in Unix seconds; without it, the window ends when the query is evaluated

    def total(self, metric: Metric, *by: Label, where: str = "", part: str = "") -> str:
        """How much a counter grew, or a `part` of a histogram."""
        bucket = ["le"] if part == "_bucket" else []
        # One series for each journal, even if it is both pushed and scraped, or its host or pod was renamed.
        own = ", ".join([_names(m.JOURNAL, *metric.labels), *bucket])
        groups = ", ".join([*(label.prometheus for label in by), *bucket])
        return f"sum{f' by ({groups})' if groups else ''} ({self._growth(metric.prometheus + part, where, own)})"

    def _growth(self, name: str, where: str, own: str) -> str:
        final = self._final(name, where, own)
        return f"clamp_min({final} - ({self._initial(name, where, own)}), 0) or {final}"

    def _final(self, name: str, where: str, own: str) -> str:
        return f"max by ({own}) (last_over_time({self._inside(name, where)}))"

    def _initial(self, name: str, where: str, own: str) -> str:
        """Each series as the window began. One that began within the window is absent."""
        inside = self._inside(name, where)
        # No series ever ends, so one with as many samples as there were reports was in the first of them.
        in_first = f"max by ({own}) (count_over_time({inside})) >= on (journal) group_left () ({self._newcomers()})"
        history = f"min by ({own}) (min_over_time({inside})) and {in_first}"
        return f"max by ({own}) (last_over_time({self._before(name, where)})) or {history}"

    def _newcomers(self) -> str:
        """How often each journal reported that is older than the window, yet had not reported before it."""
        inside = self._inside(m.JOURNAL_START.prometheus)
        old = f"last_over_time({inside}) < {self._young_since}"
        known = f"last_over_time({self._before(m.JOURNAL_START.prometheus)})"
        return f"max by (journal) (count_over_time({inside})) and on (journal) {old} unless on (journal) {known}"

    def _inside(self, name: str, where: str = "") -> str:
        return f"{_select(name, self.scope, where)}[{self.length}]{self._at}"

    def _before(self, name: str, where: str = "") -> str:
        return f"{_select(name, where)}[{self.lookback}]{self._at} offset {self.length}"

    @property
    def _at(self) -> str:
        return f" @ {self.end}" if self.end else ""

    @property
    def _young_since(self) -> str:
        return f"{self.end or 'time()'} - {self.seconds} - {m.YOUNG_SECONDS}"

    def cost(self, *by: Label, where: str = "") -> str:
        """Dollars, less what repricing took off within the window. Like a credit on a bill, that can be negative."""
        spent, lowered = (self.total(metric, *by, where=where) for metric in (m.COST, m.COST_LOWERED))
        both = f'{spent} or label_replace(-{lowered}, "credit", "1", "", "")'
        return f"sum{f' by ({_names(*by)})' if by else ''} ({both})"

    def days_reported(self) -> str:
        """How many of the window's days came after the first report."""
        began = f"{self.last(m.JOURNAL_START)} >= {self._young_since}"
        reported = f"min_over_time({_select(m.READ_AT.prometheus, self.scope)}[{LOOKBACK}]{self._at})"
        return f"clamp_max({self.end or 'time()'} - min({began} or on (journal) {reported}), {self.seconds}) / {DAY}"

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

    def last(self, metric: Metric, where: str = "") -> str:
        return f"last_over_time({self._inside(metric.prometheus, where)})"

    def peak(self, metric: Metric, *by: Label) -> str:
        return f"max by ({_names(*by)}) (max_over_time({self._inside(metric.prometheus)}))"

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

    def jobs(self, states: str = ".+") -> str:
        """The cron jobs that each journal's last report had in these states. That leaves out removed jobs."""
        seen = self.last(m.CRON_STATE, f'{m.JOB_STATE.name}=~"{states}"')
        return f"max by (journal, cron_job) ({seen} >= on (journal) group_left () {self.peak(m.READ_AT, m.JOURNAL)})"

    def standing_limits(self) -> str:
        """The budgets' limits whose day or month has not ended since they were reported."""
        return f"({self.latest(m.BUDGET_RESET)} > time())"

    def missed_runs(self) -> str:
        """Seconds since a job was due, if its host has been silent since: a stopped gateway cannot say `overdue`."""
        due, ran = (self.peak(metric, m.JOURNAL, m.CRON_JOB) for metric in (m.CRON_NEXT_RUN, m.CRON_LAST_RUN))
        unheard = f"{due} + {CRON_GRACE_SECONDS} > on (journal) group_left () {self.peak(m.READ_AT, m.JOURNAL)}"
        return f"(time() - {due} > {CRON_GRACE_SECONDS} and {unheard} and {self.jobs('ok|new')} unless {ran} >= {due})"

    def overdue_jobs(self) -> str:
        return f"({self.jobs('overdue')} or {self.missed_runs()})"

    def gone_silent(self) -> str:
        """Seconds since the last report of a host that was always on. One that runs now and then is only idle."""
        present = f"count by (journal) ({replace(self, length='10m').last(m.READ_AT)})"
        steady = f"max_over_time(count_over_time({present}[6h:10m])[{self.length}:10m]) >= 36"
        return f"time() - {self.reporters()} > {STALLED_SECONDS} and on (journal) {steady}"


@dataclass(frozen=True)
class Steps(Window):
    """The steps of a graph. They add up to the total of its time range, whatever the step.

    Grafana rounds both ends of the range down to the step. So each point stands for the step that follows it, the first
    starts from the values at the range's true start, and the last stops at those of its true end.
    """

    def _growth(self, name: str, where: str, own: str) -> str:
        whole = replace(RANGE, end=TO)
        initial, final = whole._initial(name, where, own), whole._final(name, where, own)
        so_far = f"last_over_time({_select(name, self.scope, where)}[{whole.length}])"
        start = f"max by ({own}) ({so_far} or {initial} or 0 * {final})"
        stop = f"({final} and on () {_LAST_POINT} or {self._final(name, where, own)} and {final})"
        return f"clamp_min({stop} - {start}, 0)"

    @property
    def _at(self) -> str:
        return f" offset -{self.length}"


RANGE = Window("$__range", "$__range_s")
STEP = Steps("$__interval", "$__interval_ms / 1000")
LAST_DAY = Window("1d", DAY)
EVER = Window("$lookback", 0)  # for gauges only


def labelled(query: str, name: str, text: str, source: str = "", pattern: str = "(.*)") -> str:
    """Sets a label to `text` where the label `source` matches `pattern`. `$1` in the text is what matched."""
    return f"label_replace({query}, {', '.join(map(json.dumps, (name, text, source, pattern)))})"


def linkable(query: str, name: str) -> str:
    """Makes a label that ends in the TraceQL test "= `value`" fit for a link, whatever the value.

    A link holds TraceQL inside JSON, and Grafana escapes for neither. Nor can PromQL replace every match in a text.
    So a value with quotes, backslashes or backticks is looked for by a pattern of its first four plain stretches.
    """
    plain, unsafe = f"([^{_UNSAFE}]*)", f"[{_UNSAFE}]"
    value = f"{plain}{unsafe}+{plain}{unsafe}*{plain}{unsafe}*{plain}.*"
    pattern = r"\Q$2\E\W+\Q$3\E\W*\Q$4\E\W*\Q$5\E(\W.*)?".replace("\\", "\\\\")
    return labelled(query, name, f"$1=~ `{pattern}`", name, f"([^`]*)= `{value}`")


def filled(query: str, label: Label, text: str = "unknown") -> str:
    """Names the group that lacks the label."""
    return labelled(query, label.prometheus, text, label.prometheus, "")


def placed(query: str) -> str:
    """Adds the label `place`: the host, and the profile unless it is the default."""
    return labelled(f'label_join({query}, "place", " / ", "host", "profile")', "place", "$1", "place", "(.*) / default")


def _names(*labels: Label) -> str:
    return ", ".join(label.prometheus for label in labels)


def _select(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join(filter(None, matchers))}}}" if any(matchers) else name
