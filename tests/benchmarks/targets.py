"""The commands that have a target: beside an earlier version, and beside a plugin's command that does nothing."""

import json
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.history import write_history
from benchmarks.homes import in_turns, new_home, run, timed
from benchmarks.report import require, table

_EXPORTED = 200
_TIMES_FASTER = {
    "`import`": 2,
    "the first `search`": 10,
    "the first `context`": 4,
    "the next `context`": 4,
    "`export --format atof`, 200 turns": 5,
}


def _long_commands(box, turns):
    """Each is run once, as it would be in a new home."""
    write_history(box.home, turns)
    yield timed(partial(run, box, "import"))
    yield timed(lambda: require("Störung" in run(box, "search Störung"), "the search found nothing"))
    yield timed(partial(run, box, "context"))
    yield timed(partial(run, box, "context"))
    listed = json.loads(run(box, "list --json --limit 0"))
    require(len(listed) == turns, f"{len(listed)} turns were imported")
    since = listed[:_EXPORTED][-1]["start"]
    yield timed(partial(run, box, f"export --format atof --since {since} --output turns.jsonl"))


def targets(options):
    with ExitStack() as stack:
        venvs = [None, options.beside] if options.beside else [None]
        boxes = [stack.enter_context(new_home(venv=venv)) for venv in venvs]
        rows, times = [], zip(*(_long_commands(box, options.history) for box in boxes), strict=True)
        for (name, target), (ours, *beside) in zip(_TIMES_FASTER.items(), times, strict=True):
            faster = [f"{theirs.wall / ours.wall:.1f} ({theirs.cpu / ours.cpu:.1f})" for theirs in beside]
            rows.append([name, ours, *(beside + faster or ["–", "–"]), target])
        head = ["", "this version", "--beside", "times faster", "target"]
        table(f"On {options.history:,} imported turns, ms (CPU)", head, rows)

        idle = stack.enter_context(new_home(observed=False, enable=["idle"]))
        idle.copy_plugin(Path(__file__).with_name("idle_plugin"), "idle")
        idle.env["BENCH_HOOKS"] = ""
        commands = {f"trace {name}": boxes[0] for name in ("list", "show", "costs", "status")} | {"idle": idle}
        actions = {words: partial(run, box, words, "hermes") for words, box in commands.items()}
        times = in_turns(actions, options.rounds * 5)
    bare = times["idle"]
    rows = [
        [f"`hermes {words}`", t, f"{t.wall / bare.wall:.2f} ({t.cpu / bare.cpu:.2f})"] for words, t in times.items()
    ]
    table("Through Hermes, ms (CPU)", ["", "time", "times a do-nothing plugin's command; the target is 1.2"], rows)
