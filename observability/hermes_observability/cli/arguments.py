"""Options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hermes_observability.reports.filters import FILTERS, BadFilter, Filters, parse_text, parse_time

if TYPE_CHECKING:
    from hermes_observability.api import JournalReader

_T = TypeVar("_T")


def argument_type(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """Make argparse print a parser's own message."""

    def parse_argument(typed: str) -> _T:
        try:
            return parse(typed)
        except BadFilter as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_argument


moment = argument_type(parse_time)
typed_text = argument_type(parse_text)


def add_filters(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the flags of these filters, or of all that `list` has. Read them with `filters`."""
    group = parser.add_argument_group("filters")
    for name in names or [name for name, each in FILTERS.items() if each.help]:
        _, parse, metavar, text = FILTERS[name]
        flag = f"--{name.replace('_', '-')}"
        if metavar:
            group.add_argument(flag, dest=f"filter_{name}", type=_checked(parse), metavar=metavar, help=text)
        else:
            group.add_argument(flag, dest=f"filter_{name}", action="store_true", default=None, help=text)


def filters(args: argparse.Namespace) -> Filters:
    """The filters that were given, as keyword arguments for the API."""
    given = {name: getattr(args, f"filter_{name}", None) for name in FILTERS}
    return cast(Filters, {name: value for name, value in given.items() if value is not None})


def add_limit(parser: argparse.ArgumentParser, default: int, things: str) -> None:
    """In every command, a limit of 0 means all."""
    text = f"at most N {things} ({default}); 0 for all"
    parser.add_argument("-n", "--limit", type=_count, default=default, metavar="N", help=text)


def add_turn(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", nargs="?", default="last", metavar="ID", help="the start of a turn's id, or last")


def add_all_profiles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-profiles", action="store_true", help="read the journals of all Hermes profiles")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def reader(args: argparse.Namespace) -> JournalReader:
    """The journals that a command was asked to read."""
    # Imported here, as a command that reads no turns may have to run without rich.
    from hermes_observability.api import JournalReader
    from hermes_observability.cli.progress import progress_bar

    return JournalReader(args.home, all_profiles=getattr(args, "all_profiles", False), progress=progress_bar)


def _checked(parse: Callable[[Any], object]) -> Callable[[str], str]:
    """The API parses the text again, so the flag keeps it as typed."""

    def check(typed: str) -> str:
        argument_type(parse)(typed)
        return typed

    return check


def _count(typed: str) -> int:
    if not typed.strip().isdecimal() or len(typed) > 12:
        raise argparse.ArgumentTypeError(f"{typed!r} is not a count. Give a whole number, or 0 for all.")
    return int(typed)


def keeps_no_content(args: argparse.Namespace) -> bool:
    """Whether the command's home is set to `capture: metadata`."""
    from hermes_observability.config.profile import load_profile  # slow to import

    return load_profile(args.home).settings.capture == "metadata"
