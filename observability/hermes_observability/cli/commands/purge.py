"""`hermes trace purge`"""

import argparse
import getpass
import sys
from collections.abc import Iterator
from dataclasses import asdict

from hermes_observability._util.units import counted
from hermes_observability.cli.arguments import add_json, moment, typed_text
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import emit, emit_json, local_time, remark
from hermes_observability.config.profile import load_profile
from hermes_observability.purging import PurgeChoice, PurgePlan, PurgeRefused, PurgeReport, purge_turns

_SHORTEST_TEXT = 4  # a shorter one is in nearly every turn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With several conditions, a turn must meet them all."
    parser.add_argument("--session", type=typed_text, metavar="ID", help="the turns of this session")
    parser.add_argument(
        "--older-than", type=moment, metavar="TIME", help="the turns that began before this: 30d, 2026-12-24"
    )
    containing = "the turns that hold this text anywhere, in any case; - reads it from standard input"
    parser.add_argument("--containing", metavar="TEXT", help=containing)
    parser.add_argument("--user", type=typed_text, metavar="ID", help="this person's turns, by the plain or hashed id")
    parser.add_argument("--sums", action="store_true", help="also remove their tokens and cost from `costs`")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if all(given is None for given in (args.session, args.older_than, args.containing, args.user)):
        raise UsageError("Say what to remove: --session ID, --older-than TIME, --containing TEXT or --user ID.")
    text = None if args.containing is None else _text(args.containing)
    choice = PurgeChoice(args.session, args.older_than, text, args.user, args.sums)
    try:
        report = purge_turns(
            load_profile(args.home), choice, dry_run=args.dry_run, agrees=lambda plan: args.yes or _confirmed(plan)
        )
    except PurgeRefused as refusal:
        remark(str(refusal))
        return 1
    if args.json:
        emit_json(asdict(report))
    else:
        emit([sentence] for sentence in _sentences(report, choice))
    return 0 if report.complete else 1


def _text(typed: str) -> str:
    """No message repeats it."""
    if typed == "-":
        try:
            typed = getpass.getpass("Text: ") if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig")
        except (UnicodeError, EOFError):
            raise UsageError("--containing needs text in UTF-8 on standard input.") from None
    if len(text := typed.replace("\r\n", "\n").strip()) < _SHORTEST_TEXT:
        raise UsageError(f"--containing needs at least {_SHORTEST_TEXT} characters.")
    return text


def _confirmed(plan: PurgePlan) -> bool:
    parts = []
    if turns := plan.turns:
        sessions = counted(len({turn.session_id for turn in turns}), "session")
        dates = f"{local_time(turns[0].start_ns)} to {local_time(turns[-1].start_ns)}"
        parts.append(f"{counted(len(turns), 'turn')} of {sessions}, from {dates}")
    if plan.earlier.calls:
        parts.append(f"the sums of {counted(plan.earlier.calls, 'call')} whose turns are already gone")
    if plan.files:
        parts.append("the corrupt journals that were set aside")
    if plan.bars_history and not turns:
        parts.append("the turns that fit from any later import")
    if not (what := ", and ".join(parts)):
        return True
    if not sys.stdin.isatty():
        raise UsageError(f"This would remove {what}. Add --yes to do so.")
    print(f"Remove {what}? This cannot be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _sentences(report: PurgeReport, choice: PurgeChoice) -> Iterator[str]:
    did = "Would remove" if report.dry_run else "Removed"
    yield f"{did} {counted(report.turns, 'turn')}." if report.turns else "No turn fits."
    yield from (f"{did} {path}, as a corrupt journal cannot be searched." for path in report.deleted_files)
    if report.unsent_spans:
        yield f"{counted(report.unsent_spans, 'span')} still waited to be sent, and will not be."
    if report.wiped is False:
        yield "Old pages could not be wiped yet, as another program is reading the journal. Run this again."
    if report.history_error:
        yield f"{report.history_error} Run this again before you import, or other turns that fit may come in."
    yield from (f"The text is also in {place}, which a purge does not change." for place in report.text_remains_in)
    if sessions := report.continuing_sessions:
        some = ", ".join(sessions[:5]) + (" and more" if len(sessions) > 5 else "")
        yield f"Later turns repeat the earlier messages in their requests. To remove those too, use --session: {some}."
    if not report.sums_kept:
        yield f"{did} their sums of tokens and cost. The metrics keep their running totals."
    elif report.turns:
        yield "Their tokens and cost stay in `costs`, by time, model and provider alone. `--sums` removes those too."
    if report.turns:
        went = ", ".join(report.destinations_with_copies)
        yield f"What was sent stays where it went: {went}." if went else "No destination got them."
        yield "Hermes's own session history is not touched, but `import` leaves these turns out."
        if choice.containing or choice.user:
            yield "A conversation that goes on repeats its messages, which are then recorded again. /new ends it."
    for path in report.set_aside_files:
        yield f"A corrupt journal that was set aside keeps its copies until you delete it: {path}"
