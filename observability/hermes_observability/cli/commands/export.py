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
from hermes_observability._util.units import counted
from hermes_observability.api import FILE_NAME, JournalError, JournalReader, Turn
from hermes_observability.cli import arguments, dataset_export
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.markdown_page import markdown_page
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import remark
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.model.destination import Unavailable
from hermes_observability.model.spans import Span
from hermes_observability.relay.atif import publish
from hermes_observability.relay.convertible import convertible_calls
from hermes_observability.relay.files import replacing, writing_to
from hermes_observability.relay.json_lines import json_line
from hermes_observability.relay.runner import Failed, Relay
from hermes_observability.relay.steps import convert
from hermes_observability.relay.targets import AtifTarget
from hermes_observability.relay.trajectory import Trajectory, TrajectoryPart
from hermes_observability.reports.tables import write_database
from hermes_observability.worker.upkeep import catch_up_on

# Each replay starts a process, and its result waits in a temporary file, in which every request stands whole.
_SPANS_AT_ONCE, _MESSAGES_AT_ONCE = 3000, 10_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", help="only this turn: `last`, or the start of its id")
    parser.add_argument(
        "--format",
        required=True,
        type=str.lower,
        choices=("markdown", "sqlite", "atif", "atof", "otlp-json", dataset_export.FORMAT),
    )
    parser.add_argument("--dataset", metavar="NAME", help="for langfuse-dataset: the dataset, made if need be")
    parser.add_argument("--to", metavar="NAME", help="for langfuse-dataset: the destination, if there are several")
    parser.add_argument("-o", "--output", metavar="PATH", help="a file; for atif, a folder or a .json file")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.add_argument("--capture", choices=("full", "metadata"), help="`metadata` leaves out all content")
    arguments.add_filters(parser)
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)
    parser.epilog = (
        "`--session last` is the last turn's session. markdown is a page for a bug report, by default of the last "
        "turn. sqlite needs --output. Without it the others print JSON, "
        "a line for each session (atif), event (atof) or turn (otlp-json). "
        "langfuse-dataset takes failed and badly scored turns, unless a turn, --outcome or --score is given."
    )


def run(args: argparse.Namespace) -> int:
    langfuse = dataset_export.destination(args)
    output, files, unreadable = _output(args), list[Path](), list[int]()
    with arguments.reader(args) as journal:
        profiles = {name: load_profile(home) for name, home in journal.homes.items()}
        for profile in profiles.values():
            _catch_up(profile)
        turns = _chosen(journal, args)
        if langfuse:
            return dataset_export.export(args, langfuse, journal, turns)
        with_content = [
            name for name, each in profiles.items() if "metadata" not in (args.capture, each.settings.capture)
        ]
        spans = journal.finished_spans(turns, with_content, unreadable)
        try:
            if turns and output and args.format == "sqlite":
                files = [_sqlite(turns, spans, output)]
            elif turns and args.format == "markdown":
                pages = (markdown_page(journal, t, content=t.profile in with_content) for t in turns)
                files = _written((page.encode() for page in pages), output)
            elif turns:
                files = _export(args.format, spans, output, _atif_target(load_profile(args.home)))
        except (Failed, Unavailable) as failure:
            remark(f"{failure.result.cause} {failure.result.fix}")
            return 1
    if unreadable:
        remark(f"Left out, since the journal's row cannot be read: {counted(len(unreadable), 'span')}.")
    if args.json:
        print(json.dumps({"format": args.format, "turns": len(turns), "files": [str(file) for file in files]}))
    elif files:
        where = files[0] if len(files) == 1 else f"{len(files)} files in {output}"
        print(printable(f"Wrote {counted(len(turns), 'turn')} to {where}"))
    if not turns:
        remark("No finished turn matches, so nothing was written. See `hermes trace list`.")
    return 0 if turns else 1


def _catch_up(profile: Profile) -> None:
    """A killed run's turn is still open. A journal that cannot be written can be exported all the same."""
    try:
        catch_up_on(profile)
    except JournalError as error:
        remark(f"Turns of killed runs may be missing. {error}")


def _output(args: argparse.Namespace) -> Path | None:
    if args.turn and arguments.filters(args):
        raise UsageError("Give either a turn, or filters such as --session and --since.")
    if args.output in (None, "-"):
        if args.format == "sqlite":
            raise UsageError("A database cannot be printed. Name its file with --output.")
        if args.json and args.format != dataset_export.FORMAT:
            raise UsageError("--json reports what --output wrote. Without --output, the export itself is printed.")
        return None
    path = Path(args.output).expanduser()
    if _is_folder(args.format, path):
        if path.is_file():
            raise UsageError(f"{path} is a file. For atif, name a folder, or a file that ends in .json or .jsonl.")
        return path
    if args.output.endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
        raise UsageError(f"{path} is not a file. Name one, or leave out --output to print the export.")
    if path.exists() and path.resolve().name in (FILE_NAME, "state.db") and _is_in_a_home(path.resolve()):
        raise UsageError(f"{path} is one of Hermes's own files. Name another.")
    if path.exists() and not args.force:
        raise UsageError(f"{path} exists. Add --force to replace it.")
    return path


def _is_in_a_home(path: Path) -> bool:
    return any((folder / "config.yaml").exists() for folder in path.parents[:3])


def _is_folder(format: str, output: Path) -> bool:
    return format == "atif" and (output.is_dir() or output.suffix.lower() not in (".json", ".jsonl"))


def _chosen(journal: JournalReader, args: argparse.Namespace) -> list[Turn]:
    """A session's turns stand together, so that only one session need be in memory."""
    filters = arguments.filters(args)
    if filters.get("session") == "last":
        filters["session"] = journal.turn("last").session_id
    one = args.turn or ("last" if args.format == "markdown" and not filters else None)
    turns = [journal.turn(one)] if one else journal.turns(sort="oldest", **filters)
    if running := sum(turn.end is None for turn in turns):
        remark(f"Left out, since still running: {counted(running, 'turn')}.")
    sessions: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        if turn.end is not None:
            sessions[turn.session_id if args.format == "atif" else ""].append(turn)
    return [turn for session_turns in sessions.values() for turn in session_turns]


def _sqlite(turns: Sequence[Turn], spans: Iterable[Sequence[Span]], output: Path) -> Path:
    with writing_to(output), replacing(output) as file:
        write_database(Path(file.name), turns, spans, progress_bar)
        for suffix in ("-wal", "-shm", "-journal"):  # SQLite would apply those of the replaced file to the new one
            Path(f"{output}{suffix}").unlink(missing_ok=True)
    return output


def _atif_target(profile: Profile) -> AtifTarget:
    """Names follow an ATIF destination, if there is one, so that exporting into its folder completes its files."""
    targets = (spec.options for spec in profile.destinations if isinstance(spec.options, AtifTarget))
    return next(targets, AtifTarget(Path()))


def _export(format: str, turns: Iterable[Sequence[Span]], output: Path | None, target: AtifTarget) -> list[Path]:
    finished = filter(None, turns)
    if output and _is_folder(format, output):
        target = replace(target, directory=output)
        return [file for session, parts in _sessions(finished) for file in publish(target, output, session, parts)]
    if format == "atif":
        pieces = _atif(finished, target, only_one=output is not None and output.suffix.lower() == ".json")
    else:
        pieces = _atof(finished) if format == "atof" else _otlp(finished)
    return _written(pieces, output)


def _written(pieces: Iterable[bytes], output: Path | None) -> list[Path]:
    if output is None:
        sys.stdout.buffer.writelines(pieces)
        return []
    with writing_to(output), replacing(output) as file:
        file.writelines(pieces)
    return [output]


def _batches(turns: Iterable[Sequence[Span]]) -> Iterator[list[Span]]:
    batch, messages = list[Span](), 0
    for turn in turns:
        batch += turn
        messages += sum(len(span.content.get("messages", ())) for span in turn)
        if len(batch) >= _SPANS_AT_ONCE or messages >= _MESSAGES_AT_ONCE:
            yield batch
            batch, messages = [], 0
    if batch:
        yield batch


def _sessions(turns: Iterable[Sequence[Span]]) -> Iterator[tuple[str, list[TrajectoryPart]]]:
    relay = Relay()
    sessions: dict[str, list[TrajectoryPart]] = defaultdict(list)
    for batch in _batches(turns):
        for turn in convert(relay, batch):
            sessions[turn.spans[0].session_id] += turn.parts
        yield from [(session, sessions.pop(session)) for session in list(sessions) if session != batch[-1].session_id]
    yield from sessions.items()


def _atif(turns: Iterable[Sequence[Span]], target: AtifTarget, *, only_one: bool) -> Iterator[bytes]:
    for number, (session_id, parts) in enumerate(_sessions(turns)):
        if number and only_one:
            raise UsageError("A .json file holds one session. Give --session, or a folder as --output.")
        session = Trajectory(session_id, target)
        for part in parts:
            session.add(part)
        yield from json_line(session.document())


def _atof(turns: Iterable[Sequence[Span]]) -> Iterator[bytes]:
    relay = Relay()
    for batch in _batches(turns):
        with relay.spooled({"format": "atof"}, convertible_calls(batch)) as lines:
            yield from lines


def _otlp(turns: Iterable[Sequence[Span]]) -> Iterator[bytes]:
    try:
        from hermes_observability.otlp.encoding import otlp_json
    except ImportError as error:
        raise Unavailable(f"The module {error.name} is not installed.", f"Run: {install_command()}") from None
    for turn in turns:
        yield from otlp_json(turn)
