"""Chooses which turns to read when there are too many to read them all."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from hermes_observability.journal.prompt_use import Scope

SAMPLE = 200
_LEAST_A_SCOPE = 3


def weights(sizes: Mapping[Scope, tuple[Sequence[int], Sequence[int]]], sample: int) -> dict[int, float]:
    """By row, how many turns each chosen turn stands for. A `sample` of 0 takes all.

    It is systematic sampling in proportion to size: a scope's turns are laid end to end by their tokens, and those at
    even steps are chosen. The same journal always gives the same turns.
    """
    everything = not sample or sum(len(rows) for rows, _ in sizes.values()) <= sample
    whole, chosen = sum(sum(tokens) for _, tokens in sizes.values()), dict[int, float]()
    for rows, tokens in sizes.values():
        ends = list(accumulate(tokens))
        wanted = max(_LEAST_A_SCOPE, round(sample * ends[-1] / whole))
        if everything or wanted >= len(rows):
            chosen |= dict.fromkeys(rows, 1.0)
            continue
        step = ends[-1] / wanted
        hits = Counter(bisect_left(ends, (number + 0.5) * step) for number in range(wanted))
        chosen |= dict.fromkeys(rows[-2:], 0.0)  # the newest tell which tools are offered now; one may be a review
        chosen |= {rows[index]: count * step / tokens[index] for index, count in hits.items()}
    return chosen
