"""What the released docs show is still there: commands, flags, settings, attributes, metrics and Python names.

`released_names.txt` has the names in their reference pages. Add to it at each release.
"""

import inspect
import re
import runpy
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from hermes_observability import api
from support.environments import ROOT

MODULES = {
    "api": "open_journal import_history Turn Trace Span Session Hit Costs Result BadFilter NoSuchTurn JournalError "
    "CustomDestination DestinationOptions HermesSpanProcessor DELIVERED Unavailable Verdict",
    "testing": "Backend DeliveryContract",
}
PARAMETERS = {
    api.open_journal: "home all_profiles",
    api.import_history: "home since dry_run",
    api.JournalReader.turns: "sort limit offset filters",
    api.JournalReader.turn: "id",
    api.JournalReader.trace: "id content",
    api.JournalReader.span: "turn id",
    api.JournalReader.session: "id",
    api.JournalReader.search: "query limit filters",
    api.JournalReader.tail: "filters",
    api.JournalReader.costs: "by filters",
    api.JournalReader.compare: "filters",
    api.JournalReader.explain: "id",
    api.JournalReader.context: "turn filters",
    api.JournalReader.errors: "filters",
    api.JournalReader.diff: "a b",
    api.JournalReader.health: "",
}


def documented(pages):
    """The names and flags in the reference, with their choices, by command, type of destination or page."""
    found = {}
    for page, text in pages.items():
        for section in text.split("\n## "):
            place = section.split("\n")[0] if page == "commands.md" else page
            if page == "settings.md" and (kind := re.match(r"`type: (\w+)`", section)):
                place = f"type:{kind[1]}"
            for row in re.findall(r"^\| (`.*) \|$", section, re.MULTILINE):
                cells = " ".join(row.split(" | ")[:-1] if page == "metrics.md" else row.split(" | ")[:1])
                names = re.findall(r"[\w.*<>-]+", " ".join(re.findall("`(.*?)`", cells)))
                found.setdefault(place, set()).update(n for n in names if page != "commands.md" or not n.isupper())
    return found


def test_every_documented_name_and_flag_is_still_there():
    today = documented(runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]())
    lines = Path(__file__).with_name("released_names.txt").read_text().splitlines()
    gone = [(place, name) for place, *names in map(str.split, lines) for name in names if name not in today[place]]
    for module, names in MODULES.items():
        found = import_module(f"hermes_observability.{module}")
        gone += [(module, name) for name in names.split() if not hasattr(found, name)]
    for function, names in PARAMETERS.items():
        gone += [(function, name) for name in names.split() if name not in inspect.signature(function).parameters]
    assert gone == []
    assert find_spec("hermes_observability.grafana.build")
    assert callable(entry_points(group="hermes_agent.plugins")["hermes-observability"].load().register)
    assert callable(entry_points(group="console_scripts")["hermes-trace"].load())
