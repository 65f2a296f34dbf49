"""Measure what hermes-observability costs, beside other plugins. docs/performance.md has the method."""

import argparse
import platform
import sqlite3
import sys
from pathlib import Path

from benchmarks import backlog, importing, oneshot, reading, recording, redaction, summary, targets, turns
from benchmarks.contenders import OURS, PEERS, VARIABLES, from_folder
from support.environments import TOOLS

_PARTS = (
    summary.summary,
    *(turns.turn, turns.lifelike, turns.history, turns.hung, turns.slow, turns.lateness, oneshot.oneshot),
    *(recording.window, recording.burst, backlog.backlog, recording.disk, recording.memory, recording.worker),
    *(targets.targets, reading.growth, reading.reading, importing.importing, redaction.redaction),
)
PARTS = {part.__name__: part for part in _PARTS}


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: summary. Any of {', '.join(PARTS)}")
    parser.add_argument("--plugin", type=Path, action="append", default=[], metavar="FOLDER", help="compare it too")
    parser.add_argument("--sends", choices=VARIABLES, default="otlp", help="the variables that those plugins get")
    parser.add_argument("--hermes", type=Path, metavar="VENV", help="a second host; make bench HERMES= prepares it")
    parser.add_argument("--no-peers", action="store_true", help="leave them out, and run in this environment")
    parser.add_argument("--rounds", type=int, default=3, help="each with new processes (default: 3)")
    parser.add_argument("--turns", type=int, default=28, help="in each round (default: 28)")
    parser.add_argument("--beside", type=Path, metavar="VENV", help="for targets: an earlier version's environment")
    parser.add_argument("--history", type=int, default=2000, metavar="TURNS", help="to import (default: 2000)")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if options.beside and not (options.beside / "bin" / "hermes-trace").is_file():
        parser.error(f"{options.beside.absolute()} has no bin/hermes-trace")
    for folder in options.plugin:
        if not (folder / "plugin.yaml").is_file():
            parser.error(f"{folder.absolute()} has no plugin.yaml")
    options.venv = Path(sys.prefix) if options.no_peers else TOOLS / "peers"
    guests = [from_folder(folder.absolute(), options.sends) for folder in options.plugin]
    if any(guest.plugin == OURS.plugin for guest in guests):
        parser.error("Hermes would load this checkout in place of that copy; run the benchmark there")
    options.others = [*(() if options.no_peers else PEERS), *guests]
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {platform.machine()}\n")
    for name in options.parts or ["summary"]:
        PARTS[name](options)


if __name__ == "__main__":
    main()
