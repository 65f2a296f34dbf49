"""`hermes trace import`"""

import argparse
from collections.abc import Iterator

from hermes_observability._util.units import counted, money
from hermes_observability.cli import arguments
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import emit, emit_json, remark
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.hermes.history import HistoryError
from hermes_observability.importing.importer import Imported, import_history, journal_megabytes


def configure(parser: argparse.ArgumentParser) -> None:
    since = "only turns from this time on, such as 30d or 2026-11-01"
    parser.add_argument("--since", type=arguments.moment, metavar="TIME", help=since)
    parser.add_argument("--dry-run", action="store_true", help="say what would be imported, and store nothing")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    profile = load_profile(args.home)
    try:
        result = import_history(profile, since_ns=args.since or 0, dry_run=args.dry_run, progress=progress_bar)
    except HistoryError as error:
        remark(str(error))
        return 1
    except KeyboardInterrupt:
        remark("Stopped. Run it again to go on: nothing is imported twice.")
        raise
    if args.json:
        emit_json(result.json())
    else:
        emit([line] for line in _report(result, profile))
    if result.turns and not result.dry_run:
        _warn_of_size(profile)
    for fault in (faults := list(_faults(result))):
        remark(fault)
    return 1 if faults else 0


def _faults(result: Imported) -> Iterator[str]:
    if result.unreadable_rows:
        yield (
            f"state.db is damaged: {counted(result.unreadable_rows, 'row')} could not be read, and turns that had one "
            "were left out. If you can restore the file, import again."
        )
    if result.missing:
        yield (
            f"Tokens and cost are unknown, since state.db lacks {', '.join(result.missing)}. Update this plugin, and "
            "import again: that adds each session's totals to its last turn."
        )


def _report(result: Imported, profile: Profile) -> Iterator[str]:
    left_out = {
        "already in the journal": result.present_turns,
        "before --since": result.earlier_turns,
        "purged or expired earlier": result.removed_turns,
        "in a session that is still at work; import again later": result.running_turns,
    }
    if result.spans:
        what = f"{counted(result.turns, 'turn')} of {counted(result.sessions, 'session')}"
        usage = ["tokens unknown"] if result.tokens is None else [counted(result.tokens, "token"), *_money(result)]
        sums = [counted(result.model_calls, "model call"), *usage]
        yield f"{'Would import' if result.dry_run else 'Imported'} {what}: {', '.join(sums)}."
    elif any(left_out.values()) or result.unreadable_rows:
        yield "Nothing new to import."
    else:
        yield f"Hermes has no history in {profile.home / 'state.db'}."
    yield from (f"Left out {counted(turns, 'turn')} {why}." for why, turns in left_out.items() if turns)
    if result.summed_turns:
        yield f"Of {counted(result.summed_turns, 'purged turn')}, only the tokens and cost come into `costs`."
    if result.turns and not result.dry_run:
        if not result.missing:
            yield "Each session's totals are Hermes's own. Times, and the tokens of one turn or call, are approximate."
        yield f"The turns stay for {profile.settings.retention.days:g} days, and are sent nowhere unless you ship them."
        yield "Next: `hermes trace costs`, `hermes trace context` or `hermes trace list --sort cost`."


def _money(result: Imported) -> Iterator[str]:
    if result.cost_usd:
        yield money(result.cost_usd)
    if result.unpriced_calls:
        yield f"{counted(result.unpriced_calls, 'call')} without a price"


def _warn_of_size(profile: Profile) -> None:
    megabytes, limit = journal_megabytes(profile), profile.settings.retention.megabytes
    if megabytes > limit:
        size = f"The journal now has {megabytes:,.0f} MB, past its limit of {limit:,g}"
        remark(f"{size}, so its oldest turns will be dropped. To keep them, raise the setting retention.megabytes.")
