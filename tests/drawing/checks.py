"""What makes a drawn dashboard wrong. Each check yields its faults as sentences."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from math import isclose
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from hermes_observability.grafana.wording import WORDS

# By dashboard: each graph or table, and the tile that it must add up to.
TOTALS = {
    "overview": {"Cost over time": "Cost", "Flags": "Flags raised"},
    "jobs": {"Cost over time": "Cost", "Runs by job": "Cost"},
    "cost": {"Tokens over time": "Tokens"}
    | dict.fromkeys(["Cost over time", "Models", "By platform", "By kind of work", "By host"], "Cost"),
}
# By dashboard: the graphs that must equal `hermes trace costs`, and what they are split by.
COSTS = {
    "overview": {"Cost over time": "model", "Cost by day": "model"},
    "jobs": {"Cost over time": "cron-job"},
    "cost": {"Cost over time": "model"},
}


def of_panels(panels):
    for title, panel in panels.items():
        yield from (f"{title}: {error}" for error in panel["errors"])
        if panel["cut"]:
            yield f"{title}: cut off: {', '.join(panel['cut'])}"
        if panel.get("count", 1) != 1:
            yield f"{title}: it has {panel['count']} results and shows one"
        if not panel.keys() & {"empty", "text", "series", "columns"}:
            yield f"{title}: it was not drawn"
        if "No data" in (panel.get("empty"), panel.get("text")):
            yield f"{title}: it does not say why it is empty"


def of_totals(board, panels):
    for title, tile in TOTALS.get(board, {}).items():
        parts = [*_sums(panels[title]).values(), *panels[title].get("columns", {}).get("Cost", ())]
        total, expected = sum(filter(None, parts)), panels[tile]["number"] or 0
        if not isclose(total, expected, abs_tol=1e-6):
            yield f"{title} adds up to {total}, but the tile {tile} says {expected}"


def of_costs(board, panels, homes, since):
    for title, by in COSTS.get(board, {}).items():
        drawn = _sums(panels[title])
        recorded = _costs(homes, by, panels[title].get("from", since * 1000) / 1000)
        if any(not isclose(drawn.get(name, 0), recorded.get(name, 0), abs_tol=1e-4) for name in drawn | recorded):
            yield f"{title} has {drawn}, but `hermes trace costs` has {recorded}"


def of_colours(panels, seen):
    """`seen` gathers each series' colour, from dashboard to dashboard."""
    for title, panel in panels.items():
        for name, series in panel.get("series", {}).items():
            if seen.setdefault(name, series["colour"]) != series["colour"]:
                yield f"{title}: {name} has another colour elsewhere"


def linked_queries(panels):
    """The TraceQL that the rows' links open."""
    links = [link for panel in panels.values() for link in panel.get("links", ())]
    return [json.loads(parse_qs(urlsplit(link).query)["panes"][0])["a"]["queries"][0]["query"] for link in links]


def of_links(panels):
    shown = {f"`{word.text}`" for words in WORDS.values() for word in words.values()}
    for query in linked_queries(panels):
        if "${" in query or any(text in query for text in shown):
            yield f"a link does not search for the recorded value: {query}"


def _sums(panel):
    return {name: series["sum"] for name, series in panel.get("series", {}).items()}


def _costs(homes, by, since):
    command = [Path(sys.executable).with_name("hermes-trace"), "costs", "--json", "--by", by]
    command += ["--since", datetime.fromtimestamp(since, UTC).isoformat(timespec="seconds")]
    found = {}
    for home in homes:
        done = subprocess.run(command, env=os.environ | {"HERMES_HOME": str(home)}, capture_output=True, check=True)
        for row in json.loads(done.stdout)["rows"]:
            if name := row[by.replace("-", "_")]:
                found[name] = found.get(name, 0) + (row["cost_usd"] or 0)
    return found
