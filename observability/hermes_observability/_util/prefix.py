"""Each model call repeats the history, so most work is needed only for what comes after the common prefix."""

from collections.abc import Sequence
from contextlib import suppress

_STRIDE = 16


def common_prefix(old: Sequence[object], new: Sequence[object]) -> int:
    """How many leading items are equal. Whole strides are compared in C."""
    count, most = 0, min(len(old), len(new))
    with suppress(Exception):  # an object's own comparison can raise anything, and a cycle has no end
        while count + _STRIDE <= most and old[count : count + _STRIDE] == new[count : count + _STRIDE]:
            count += _STRIDE
        while count < most and (old[count] is new[count] or old[count] == new[count]):
            count += 1
    return count
