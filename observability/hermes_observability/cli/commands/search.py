"""`hermes trace search`"""

import argparse
from collections.abc import Iterator, Sequence

from hermes_observability.api import NOTHING_RECORDED
from hermes_observability.cli import arguments
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import Line, clipped, emit, emit_json, remark
from hermes_observability.reports.search import Hit, catch_up, checked_terms


def configure(parser: argparse.ArgumentParser) -> None:
    words = 'a turn must have them all; "a phrase" or a path matches in that order'
    parser.add_argument("words", nargs="+", type=arguments.typed_text, metavar="WORD", help=words)
    arguments.add_filters(parser)
    arguments.add_limit(parser, 20, "turns")
    arguments.add_all_profiles(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    query = " ".join(map(_as_typed, args.words))
    has_words = bool(checked_terms(query))
    with arguments.reader(args) as journal:
        for home in journal.homes.values() if has_words else ():
            catch_up(home, progress_bar)
        found = journal.search(query, limit=args.limit and args.limit + 1, **arguments.filters(args))
        recorded = bool(found or journal.turns(limit=1))
    hits = found[: args.limit or None]
    if args.json:
        emit_json([hit.json() for hit in hits])
    else:
        emit(_lines(hits, query, profiles=args.all_profiles))
    if not has_words:
        remark("Punctuation is not searched. Give a word or a number.")
    elif not hits:
        remark("No turn has all of these words." if recorded else NOTHING_RECORDED)
        if recorded and arguments.keeps_no_content(args):
            remark("`capture: metadata` keeps no prompts, answers or results to search.")
    elif len(found) > len(hits):
        remark(f"These are the newest {len(hits):,}. For more, raise --limit.")
    return 0


def _as_typed(word: str) -> str:
    """The shell has taken the quotes off a phrase, so put them back."""
    return f'"{word}"' if len(word.split()) > 1 and '"' not in word else word


def _lines(hits: Sequence[Hit], query: str, *, profiles: bool) -> Iterator[Line]:
    for hit in hits:
        marks = f"{hit.profile}  " * profiles + f"scored {hit.score}  " * bool(hit.score)
        place = f"{marks}{clipped(hit.step, 50)}, {hit.field}"
        yield [(hit.turn[:8], "bold"), (f"  {hit.start:%Y-%m-%d %H:%M}  {place}  (step {hit.span[:8]})", "dim")]
        yield ["  ", *((text, "bold yellow" if matches else "") for text, matches in hit.marked(query))]
