"""The options of `hermes trace costs` that work on prices: --reprice, --coverage and --update-prices."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import UNKNOWN, counted, number, signed_money
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import emit, emit_json, remark
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.health.prices import check_prices
from hermes_observability.hermes.home import profile_homes
from hermes_observability.pricing.catalogue import UpdateFailed, catalogue
from hermes_observability.pricing.repricing import Repriced, reprice_profiles
from hermes_observability.reports.cost_text import aligned, price
from hermes_observability.reports.filters import parse_filters

_KEPT = "Destinations keep the costs that they were sent. A charge that a provider stated never changes."


def run(args: argparse.Namespace, action: str, filters: Mapping[str, object]) -> int:
    if unused := [name for name in filters if action != "--reprice" or name not in ("since", "until")]:
        raise UsageError(f"--{unused[0].replace('_', '-')} does not go with {action}.")
    profiles = [load_profile(home) for home in profile_homes(args.home, every=args.all_profiles).values()]
    if action == "--reprice":
        return _reprice(args, profiles, filters)
    return _update(args, profiles) if action == "--update-prices" else _coverage(args, load_profile(args.home))


def _reprice(args: argparse.Namespace, profiles: list[Profile], filters: Mapping[str, object]) -> int:
    repriced = partial(reprice_profiles, profiles, parse_filters(filters, args.home), progress=progress_bar)
    # A price with a mistake is left out of the settings, and its calls would lose their cost.
    for problem in (problem for profile in profiles for problem in profile.problems):
        if problem.subject.split(".")[0] in ("prices", "config.yaml") and not problem.notice:
            raise UsageError(f"Nothing was repriced. {problem}")
    result = repriced(dry_run=not args.yes or args.dry_run)
    if result.models and not (args.yes or args.dry_run):
        if not sys.stdin.isatty():
            raise UsageError(f"This would reprice {_change(result)}. Add --yes to do so.")
        print(f"Reprice {_change(result)}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            remark("Nothing was repriced.")
            return 1
        result = repriced(dry_run=False)
    if args.json:
        models = [
            {"model": model, "calls": after.calls, "before_usd": before.cost_usd, "after_usd": after.cost_usd}
            for model, (before, after) in result.models.items()
        ]
        sums = {"calls": result.after.calls, "before_usd": result.before.cost_usd, "after_usd": result.after.cost_usd}
        emit_json({"dry_run": args.dry_run, **sums, "models": models})
    else:
        _say(_reprice_lines(result, args.dry_run))
    return 0


def _change(result: Repriced) -> str:
    return f"{counted(result.after.calls, 'call')}, from {price(result.before)} to {price(result.after)}"


def _reprice_lines(result: Repriced, dry_run: bool) -> Iterator[str]:
    if not result.models:
        yield "No cost changes."
        return
    rows = [
        [
            one_line(model, 44),
            number(new.calls),
            price(old),
            price(new),
            signed_money(change.usd) if (change := new.cost - old.cost).exact and change.usd is not None else UNKNOWN,
            "",
        ]
        for model, (old, new) in sorted(result.models.items())
    ]
    yield from aligned([["Model", "Calls", "Before", "After", "Change", ""], *rows])
    yield from ("", f"{'Would reprice' if dry_run else 'Repriced'} {_change(result)}.", _KEPT)


def _update(args: argparse.Namespace, profiles: list[Profile]) -> int:
    for profile in profiles:
        try:
            catalogue(profile.directory).update(args.update_prices)
        except UpdateFailed as error:
            remark(f"The prices were not updated, and the earlier ones stay in use. {error}")
            return 1
    check = check_prices(profiles[0])
    if args.json:
        emit_json(check.json())
    else:
        _say([check.detail, "Calls without a price get one by themselves. `--reprice` also changes earlier estimates."])
    return 0


def _coverage(args: argparse.Namespace, profile: Profile) -> int:
    from hermes_observability.pricing.coverage import CannotMeasure, measure_coverage

    try:
        coverage = measure_coverage(profile)
    except CannotMeasure as error:
        remark(str(error))
        return 1
    if args.json:
        emit_json(coverage.json())
    else:
        _say(coverage.lines())
    return 0


def _say(lines: Iterable[str]) -> None:
    emit([line] for line in lines)
