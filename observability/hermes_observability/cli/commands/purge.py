"""`hermes trace purge`"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from hermes_observability._util.units import counted
from hermes_observability.cli.arguments import add_json, moment, typed_text
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import emit, emit_json, local_time, remark
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.journal.retention import purge
from hermes_observability.journal.spend import forget
from hermes_observability.reports.costs import Spend, removed_spend
from hermes_observability.reports.filters import recorded_session


@dataclass(frozen=True)
class _Report:
    dry_run: bool
    turns: int = 0
    wiped: bool | None = None
    unsent_spans: int | None = None
    continuing_sessions: Sequence[str] = ()  # their later turns repeat the earlier ones in their requests
    destinations_with_copies: Sequence[str] = ()
    set_aside_files: Sequence[str] = ()
    sums_kept: bool = True  # of tokens and cost, by time, model and provider


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", type=typed_text, metavar="ID", help="the turns of this session")
    parser.add_argument(
        "--older-than", type=moment, metavar="TIME", help="the turns that began before this: 30d, 2026-12-24"
    )
    parser.add_argument("--sums", action="store_true", help="also remove their tokens and cost from `costs`")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.session is None and args.older_than is None:
        raise UsageError("Say what to remove: --session ID, --older-than TIME, or both.")
    report = _Report(args.dry_run, sums_kept=not args.sums)
    with Journal(data_directory(args.home), read_only=args.dry_run) as journal:
        if journal.path.exists():
            session = args.session and recorded_session(journal, args.session)
            where = TurnFilter(session=session, until_ns=args.older_than)
            turns = list_turns(journal, where, oldest_first=True)
            earlier = removed_spend(journal, where) if args.sums else Spend()
            if (turns or earlier.calls) and not (args.yes or args.dry_run or _confirmed(turns, earlier)):
                remark("Nothing was removed.")
                return 1
            if args.sums and not args.dry_run:
                forget(journal, where)
            report = replace(_purge(journal, where, turns, args.dry_run), sums_kept=not args.sums)
    if args.json:
        emit_json(asdict(report))
    else:
        emit([sentence] for sentence in _sentences(report))
    return 1 if report.wiped is False else 0


def _confirmed(turns: Sequence[TurnRow], earlier: Spend) -> bool:
    parts = []
    if turns:
        sessions = counted(len({turn.session_id for turn in turns}), "session")
        dates = f"{local_time(turns[0].start_ns)} to {local_time(turns[-1].start_ns)}"
        parts.append(f"{counted(len(turns), 'turn')} of {sessions}, from {dates}")
    if earlier.calls:
        parts.append(f"the sums of {counted(earlier.calls, 'call')} whose turns are already gone")
    what = ", and ".join(parts)
    if not sys.stdin.isatty():
        raise UsageError(f"This would remove {what}. Add --yes to do so.")
    print(f"Remove {what}? This cannot be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _purge(journal: Journal, where: TurnFilter, turns: Sequence[TurnRow], dry_run: bool) -> _Report:
    before = delivery_stats(journal)
    continuing = [
        session
        for session in sorted({turn.session_id for turn in turns} if where.until_ns is not None else ())
        if list_turns(journal, TurnFilter(session=session, since_ns=where.until_ns), limit=1)
    ]
    copies = sorted({entry.name for entry in before if entry.delivered or entry.in_doubt})
    kept = continuing, copies, [str(path) for path in journal.set_aside_files()]
    if dry_run:
        return _Report(True, len(turns), None, None, *kept)
    purged = purge(journal, where)  # also when no turn fits, which finishes an earlier wipe
    unsent = sum(e.lost.get("purged", 0) for e in delivery_stats(journal)) - sum(
        e.lost.get("purged", 0) for e in before
    )
    return _Report(False, purged.turns, purged.wiped, unsent, *kept)


def _sentences(report: _Report) -> Iterator[str]:
    did = "Would remove" if report.dry_run else "Removed"
    yield f"{did} {counted(report.turns, 'turn')}." if report.turns else "No turn fits."
    if report.unsent_spans:
        yield f"{counted(report.unsent_spans, 'span')} still waited to be sent, and will not be."
    if report.wiped is False:
        yield "Old pages could not be wiped yet, as another program is reading the journal. Run this again."
    if sessions := report.continuing_sessions:
        some = ", ".join(sessions[:5]) + (" and more" if len(sessions) > 5 else "")
        yield f"Later turns repeat the earlier messages in their requests. To remove those too, use --session: {some}."
    if not report.sums_kept:
        yield f"{did} their sums of tokens and cost. The metrics keep their running totals."
    elif report.turns:
        yield "Their tokens and cost stay in `costs`, by time, model and provider alone. `--sums` removes those too."
    if report.turns:
        if report.destinations_with_copies:
            yield f"What was sent stays where it went: {', '.join(report.destinations_with_copies)}."
        yield "Hermes's own session history is not touched."
    for path in report.set_aside_files:
        yield f"A corrupt journal that was set aside keeps its copies until you delete it: {path}"
