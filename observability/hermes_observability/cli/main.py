"""The parser behind `hermes trace` and `hermes-trace`.

A command is the module of its name in `cli.commands`, with `configure(parser)` and `run(args) -> int`. It is
imported only when it is asked for, because Hermes builds this parser at its own start.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from hermes_observability._util.version import VERSION

SUMMARY = "Traces, costs and metrics of your agent"
#: Each command with its line of help, under what the user is doing.
GROUPS = {
    "Get started": {
        "demo": "trace a turn of real Hermes against a scripted model",
        "import": "bring in the turns that Hermes had before this plugin",
        "setup": "connect a destination",
        "doctor": "check that everything works, and say how to fix what does not",
    },
    "See what happened": {
        "list": "list recent turns",
        "jobs": "say whether each cron job gets its work done",
        "changes": "list what the agent changed, in itself and in the world",
        "search": "find turns by any words in them",
        "show": "show one turn as a waterfall",
        "tail": "print steps as they happen",
        "view": "open the traces in a browser",
        "score": "mark a turn as good or bad, or pull scores from Langfuse",
    },
    "Find out why, and what to change": {
        "explain": "say why a turn was slow, costly or wrong",
        "errors": "group failures by kind, the most frequent first",
        "diff": "show where two turns part",
        "costs": "add up tokens and cost",
        "budget": "show spending against your limits, propose some, or allow more",
        "context": "show where prompt tokens went, and what to change",
        "replay": "try another model, fewer tools or another prompt on recorded turns",
        "tune": "set a cron job's toolsets or model",
    },
    "Send and monitor": {
        "status": "show what each destination has had, and what still waits",
        "ship": "send what is waiting",
        "watch": "report changes in health and spending, for Hermes's cron",
        "metrics": "print or serve Prometheus metrics",
        "dashboards": "write the Grafana dashboards and alert rules",
    },
    "Manage the data": {
        "export": "write turns to Markdown, SQLite, ATIF, ATOF or OTLP JSON",
        "secrets": "list what was masked",
        "purge": "remove turns from the journal",
    },
}
COMMANDS = {name: text for group in GROUPS.values() for name, text in group.items()}


class UsageError(Exception):
    """A wrong use of a command. Its text is printed, and the exit code is 2."""


class _CommandParser(argparse.ArgumentParser):
    """A command's parser, which imports the command only when it is used."""

    def __init__(self, *, command: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._command = command

    def load(self) -> None:
        if self._command:
            module = import_module(f"hermes_observability.cli.commands.{self._command}")
            module.configure(self)
            self._command = None
            self.set_defaults(trace_run=module.run)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        try:
            self.load()
        except Exception as error:
            # Hermes hides stderr while it parses. Only after an exit does it bring it back, and parse again.
            self.exit(1, _failure(error))
        return super().parse_known_args(args, namespace)


def _failure(error: Exception) -> str:
    """What to print for an error that no command expected: how to install a missing package, or else the traceback."""
    from traceback import format_exception

    from hermes_observability._util.install import install_command

    if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("hermes_observability"):
        return f"This needs the module {error.name}, which is not installed. Run: {install_command()}\n"
    return "".join(format_exception(error))


def configure(parser: argparse.ArgumentParser) -> dict[str, _CommandParser]:
    """Under `hermes trace`, options share a namespace with Hermes's: keep clear of `func`, `command` and `version`."""

    def front_page(args: argparse.Namespace) -> int:
        from hermes_observability.cli.front_page import run

        return run(args)

    parser.add_argument("--version", action="version", version=f"hermes-observability {VERSION}", dest="trace_version")
    parser.set_defaults(trace_run=front_page)
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, _grouped_help()
    commands = parser.add_subparsers(metavar="COMMAND", help="one of those below", parser_class=_CommandParser)
    return {
        name: commands.add_parser(name, command=name, description=f"{text[0].upper()}{text[1:]}.")
        for name, text in COMMANDS.items()
    }


def _grouped_help() -> str:
    width = max(map(len, COMMANDS))
    groups = [
        "\n".join([f"{title}:", *(f"  {name:{width}}  {text}" for name, text in group.items())])
        for title, group in GROUPS.items()
    ]
    return "\n\n".join(
        [*groups, "With no command, it shows what needs attention. COMMAND --help has each one's options."]
    )


def run(args: argparse.Namespace) -> int:
    """The exit code: 0 fine; 1 a check failed, or spans still wait; 2 wrong use. Commands get `args.home`."""
    from hermes_observability._util.terminal import printable
    from hermes_observability.api import BadFilter, JournalError, NoSuchTurn, wait_for_recording
    from hermes_observability.hermes.home import command_home

    atexit.register(gc.freeze)  # or Python spends a tenth of a command's time on collecting its modules as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows is cp1252, which has few symbols
        sys.stdout.reconfigure(errors="replace")
    args.home = Path(command_home())
    try:
        if not wait_for_recording(args.home):
            print("The last turn may be missing: its worker has not finished recording it.", file=sys.stderr)
        code = int(args.trace_run(args))
        sys.stdout.flush()
    except (UsageError, BadFilter, NoSuchTurn, JournalError) as error:
        print(printable(str(error), keep="\n"), file=sys.stderr)
        return 1 if isinstance(error, JournalError) else 2
    except ModuleNotFoundError as error:
        sys.stderr.write(_failure(error))
        return 1
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return code


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="hermes-trace", description=SUMMARY)
    configure(parser)
    return run(parser.parse_args(argv))


if __name__ == "__main__":
    # Run with -m, this file is a second copy of its module, whose `UsageError` is not the one that commands raise.
    sys.exit(import_module("hermes_observability.cli.main").main())
