"""`hermes trace export`: recorded turns as files for other tools, with no destination set up."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hermes_observability._util.install import install_command
from hermes_observability._util.terminal import printable
from hermes_observability.cli.arguments import add_json, add_time_range
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.turns import recorded_session
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import SpanReader, Turn, TurnFilter, find_turn, list_turns
from hermes_observability.model.destination import Unavailable
from hermes_observability.model.spans import Span
from hermes_observability.recording.catch_up import catch_up
from hermes_observability.relay.atif import publish
from hermes_observability.relay.events import calls
from hermes_observability.relay.files import replacing, writing_to
from hermes_observability.relay.json_lines import json_line
from hermes_observability.relay.runner import Failed, Relay
from hermes_observability.relay.steps import convert
from hermes_observability.relay.targets import AtifTarget
from hermes_observability.relay.trajectory import Part, Session

_SPANS_AT_ONCE = 300  # each replay starts a process, and holds its requests in memory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", help="only this turn: `last`, or the start of its id")
    parser.add_argument("--format", required=True, type=str.lower, choices=("atif", "atof", "otlp-json"))
    parser.add_argument("--session", metavar="ID", help="only this session, or `last`")
    add_time_range(parser)
    parser.add_argument("-o", "--output", metavar="PATH", help="a file; for atif, a folder or a .json file")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.add_argument("--capture", choices=("full", "metadata"), help="`metadata` leaves out all content")
    add_json(parser)
    parser.epilog = "Without --output it prints JSON, a line for each session (atif), event (atof) or turn (otlp-json)."


def run(args: argparse.Namespace) -> int:
    output = _output(args)
    profile = load_profile(args.home)
    _catch_up(profile)
    with Journal(profile.directory, read_only=True) as journal:
        turns = _chosen(journal, args)
        content = "metadata" not in (args.capture, profile.settings.capture)
        reader = SpanReader(journal)
        spans = (reader.of_turn(turn.root_id, content=content) for turn in turns)
        try:
            files = _export(args.format, spans, output, _atif_target(profile)) if turns else []
        except (Failed, Unavailable) as failure:
            print(printable(f"{failure.result.cause} {failure.result.fix}"), file=sys.stderr)
            return 1
    if args.json:
        print(json.dumps({"format": args.format, "turns": len(turns), "files": [str(file) for file in files]}))
    elif files:
        where = files[0] if len(files) == 1 else f"{len(files)} files in {output}"
        print(printable(f"Wrote {len(turns)} turn{'s' * (len(turns) != 1)} to {where}"))
    if not turns:
        print("No finished turn matches, so nothing was written. See `hermes trace list`.", file=sys.stderr)
    return 0 if turns else 1


def _catch_up(profile: Profile) -> None:
    """A killed run's turn is still open. A journal that cannot be written can be exported all the same."""
    try:
        with Journal(profile.directory, patience=2) as journal:
            if journal.path.exists():
                catch_up(profile, journal)
    except JournalError as error:
        print(printable(f"Turns of killed runs may be missing. {error}"), file=sys.stderr)


def _output(args: argparse.Namespace) -> Path | None:
    if args.since is not None and args.until is not None and args.since >= args.until:
        raise UsageError("--since must be earlier than --until.")
    if args.turn and (args.session or args.since is not None or args.until is not None):
        raise UsageError("Give either a turn, or --session, --since and --until.")
    if args.output in (None, "-"):
        if args.json:
            raise UsageError("--json reports what --output wrote. Without --output, the export itself is printed.")
        return None
    path = Path(args.output).expanduser()
    if _is_folder(args.format, path):
        if path.is_file():
            raise UsageError(f"{path} is a file. For atif, name a folder, or a file that ends in .json or .jsonl.")
        return path
    if args.output.endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
        raise UsageError(f"{path} is not a file. Name one, or leave out --output to print the export.")
    if path.exists() and not args.force:
        raise UsageError(f"{path} exists. Add --force to replace it.")
    return path


def _is_folder(format: str, output: Path) -> bool:
    return format == "atif" and (output.is_dir() or output.suffix.lower() not in (".json", ".jsonl"))


def _chosen(journal: Journal, args: argparse.Namespace) -> list[Turn]:
    """A session's turns stand together, so that only one session need be in memory."""
    if not journal.path.exists():
        return []
    if args.turn:
        turns = [find_turn(journal, args.turn)]
    else:
        session = find_turn(journal, "last").session_id if args.session == "last" else args.session
        session = recorded_session(journal, args.home, session)
        turns = list_turns(journal, TurnFilter(args.since, args.until, session), oldest_first=True)
    if running := sum(turn.end_ns is None for turn in turns):
        print(f"Left out, since still running: {running} turn{'s' * (running != 1)}.", file=sys.stderr)
    sessions: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        if turn.end_ns is not None:
            sessions[turn.session_id if args.format == "atif" else ""].append(turn)
    return [turn for session_turns in sessions.values() for turn in session_turns]


def _atif_target(profile: Profile) -> AtifTarget:
    """Names follow an ATIF destination, if there is one, so that exporting into its folder completes its files."""
    targets = (spec.options for spec in profile.destinations if isinstance(spec.options, AtifTarget))
    return next(targets, AtifTarget(Path()))


def _export(format: str, turns: Iterable[Sequence[Span]], output: Path | None, target: AtifTarget) -> list[Path]:
    finished = ([span for span in turn if span.end_ns is not None] for turn in turns)
    if output and _is_folder(format, output):
        target = replace(target, directory=output)
        return [file for session, parts in _sessions(finished) for file in publish(target, output, session, parts)]
    if format == "atif":
        pieces = _atif(finished, target, only_one=output is not None and output.suffix.lower() == ".json")
    else:
        pieces = _atof(finished) if format == "atof" else _otlp(finished)
    if output is None:
        sys.stdout.buffer.writelines(pieces)
        return []
    with writing_to(output), replacing(output) as file:
        file.writelines(pieces)
    return [output]


def _batches(turns: Iterable[Sequence[Span]]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    for turn in turns:
        batch += turn
        if len(batch) >= _SPANS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def _sessions(turns: Iterable[Sequence[Span]]) -> Iterator[tuple[str, list[Part]]]:
    relay = Relay()
    sessions: dict[str, list[Part]] = defaultdict(list)
    for batch in _batches(turns):
        for turn in convert(relay, batch):
            sessions[turn.spans[0].session_id] += turn.parts
        yield from [(session, sessions.pop(session)) for session in list(sessions) if session != batch[-1].session_id]
    yield from sessions.items()


def _atif(turns: Iterable[Sequence[Span]], target: AtifTarget, *, only_one: bool) -> Iterator[bytes]:
    for number, (session_id, parts) in enumerate(_sessions(turns)):
        if number and only_one:
            raise UsageError("A .json file holds one session. Give --session, or a folder as --output.")
        session = Session(session_id, target)
        for part in parts:
            session.add(part)
        yield from json_line(session.document())


def _atof(turns: Iterable[Sequence[Span]]) -> Iterator[bytes]:
    relay = Relay()
    for batch in _batches(turns):
        yield from (line + b"\n" for line in relay.replay({"format": "atof"}, calls(batch)))


def _otlp(turns: Iterable[Sequence[Span]]) -> Iterator[bytes]:
    try:
        from hermes_observability.otlp.encoding import otlp_json
    except ImportError as error:
        raise Unavailable(f"The module {error.name} is not installed.", f"Run: {install_command()}") from None
    for turn in turns:
        yield from json_line(otlp_json(turn))
