"""The committed dashboards' panels, and their queries as Grafana's server would send them."""

import json
import re

from hermes_observability.grafana.files import stack_directory

BOARDS = {
    path.stem.removeprefix("hermes-"): json.loads(path.read_text())
    for path in sorted((stack_directory() / "dashboards").glob("*.json"))
}
PANELS = {
    (name, panel["title"]): panel
    for name, board in BOARDS.items()
    for outer in board["panels"]
    for panel in outer.get("panels", [outer])
}
METRIC_PANELS = {key: panel for key, panel in PANELS.items() if panel["datasource"]["type"] == "prometheus"}

# Grafana takes the nearest of these steps, but keeps to 12 hours until a day is reached, and to a day until a week.
_STEPS = [60 * minutes for minutes in (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720)]
_LONG_STEPS = [86_400 * days for days in (1, 7)]


def step_of(panel, seconds):
    """The step that Grafana chooses for a graph over that many seconds."""
    wanted = seconds / panel["maxDataPoints"]
    nearest = min(_STEPS, key=lambda step: abs(step - wanted))
    least = {"1m": 60, "1d": 86_400}[panel["interval"]]
    return max(least, nearest, *(step for step in _LONG_STEPS if step <= wanted))


def interpolated(query, *, start=10**9, end=10**9 + 86_400, step=3600, host=".*", profile=".*", lookback="30d"):
    seconds = round(end - start)
    values = {"__range_s": seconds, "__range": f"{seconds}s", "__interval_ms": step * 1000, "__interval": f"{step}s"}
    values |= {"{__from}": round(start * 1000), "{__to}": round(end * 1000)}
    values |= {"lookback": lookback, "host": host, "profile": profile}
    return re.sub(r"\$(\{\w+\}|[a-z_]+)", lambda found: str(values[found[1]]), query)


def ask(store, target, start, end, step, utc_offset=0, **variables):
    """A query's series, as (labels, [(time, value)]). A graph's range is rounded down to its step, at both ends."""
    query = interpolated(target["expr"], start=start, end=end, step=step, **variables)
    if target["instant"]:
        path, times = "query", {"time": end}
    else:
        first, last = (moment - (moment + utc_offset) % step for moment in (start, end))
        path, times = "query_range", {"start": round(first), "end": round(last), "step": step}
    return [
        (each["metric"], [(at, float(value)) for at, value in each.get("values") or [each["value"]]])
        for each in store.ask(path, query=query, **times)
    ]


def shown(store, key, at, *, seconds=86_400, **options):
    """For each of the panel's queries, a value for each series by its labels. Over time, it is the legend's."""
    panel, results = METRIC_PANELS[key], []
    graph = panel["type"] == "timeseries"
    step = step_of(panel, seconds) if graph else 60
    reduce = max if graph and panel["options"]["legend"]["calcs"] == ["max"] else sum
    for target in panel["targets"]:
        series = ask(store, target, at - seconds, at, step, **options)
        results.append({_name(labels): reduce(value for _, value in points) for labels, points in series})
        assert len(results[-1]) == len(series), f"{key} shows two series under one name"
    return results


def _name(labels):
    unseen = ("journal", "outbox", "host", "profile", "spans")
    return " ".join(value for name, value in sorted(labels.items()) if name not in unseen and not name.endswith("_is"))
