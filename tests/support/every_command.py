"""Runs every command through Hermes's own `main`, in one process, and writes down what each did.

Start it with the Python of a Hermes that has the plugin, in a scratch folder. Its argument is the file to write.
The commands, and the choices of each argument that they require, come from the parser. The last run is of a
command that has been broken.
"""

import argparse
import io
import json
import signal
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from itertools import product
from pathlib import Path

RESULTS = Path(sys.argv.pop())
#: Words that a command needs to get to its work, beyond what the parser requires.
MORE = {
    "export": ["--output", "out", "--force"],
    "export --format atif": [],
    "export --format langfuse-dataset": ["--dataset", "cases", "--outcome", "ok"],
    "view": ["--no-open"],
    "purge": ["--older-than", "1s", "--yes"],
    "diff last": ["last"],
    "replay": ["--model", "other", "--yes"],
}
#: It starts a second Hermes, and has a test of its own.
HELP_ONLY = ["demo"]


class Screen(io.TextIOWrapper):
    """Presses Ctrl-C when a command says that it waits for that."""

    def __init__(self):
        super().__init__(io.BytesIO(), encoding="utf-8", write_through=True)

    def write(self, text):
        count = super().write(text)
        if "Ctrl-C stops" in text and "--help" not in sys.argv:
            raise KeyboardInterrupt
        return count


def uses(name, parser):
    """The command lines to try. `last` serves as a turn, a text or a path."""
    parser.load()
    groups = [group._group_actions[0] for group in parser._mutually_exclusive_groups if group.required]
    required = [action for action in parser._actions if action.required and action.nargs != "*"] + groups
    words = [[[*action.option_strings[-1:], value] for value in action.choices or ["last"]] for action in required]
    for chosen in product(*words):
        line = [name, *(word for each in chosen for word in each)]
        yield [*line, *MORE.get(" ".join(line), MORE.get(name, []))]


def run(words):
    sys.argv[1:], screen, code = ["trace", *words], Screen(), 0
    signal.alarm(120)
    with redirect_stdout(screen), redirect_stderr(screen):
        try:
            from hermes_cli.main import main

            main()
        except SystemExit as ending:
            code = ending.code or 0
        except Exception:
            code = 1
            traceback.print_exc(file=screen)
    return {"line": " ".join(words), "code": code, "said": screen.buffer.getvalue().decode(errors="replace")}


results = [run(["--help"]), run([])]  # Hermes loads the plugin here
cli = sys.modules["hermes_observability.cli.main"]
for name, parser in cli.configure(argparse.ArgumentParser()).items():
    results.append(run([name, "--help"]))
    if not results[-1]["code"] and name not in HELP_ONLY:
        results += map(run, uses(name, parser))
sys.modules["hermes_observability.cli.commands.list"] = None  # so it cannot be imported
RESULTS.write_text(json.dumps([*results, run(["list"])]))
