import pytest

from hermes_observability.model.amount import Amount
from hermes_observability.model.spend import Spend

UNKNOWN, ONE, AT_LEAST, AT_MOST = Amount(None), Amount(1), Amount(2, may_be_more=True), Amount(4, may_be_less=True)


@pytest.mark.parametrize(
    ("amount", "shown", "bound"),
    [
        (Amount.sum([]), "$0.00", None),
        (ONE + ONE, "$2.00", None),
        (UNKNOWN + UNKNOWN, "unknown", None),
        (UNKNOWN + ONE, "$1.00+", "at_least"),
        ((UNKNOWN + ONE) * 3 + ONE, "$4.00+", "at_least"),
        (UNKNOWN * 3, "unknown", None),
        (ONE + AT_MOST, "≤$5.00", "at_most"),
        (AT_LEAST + AT_MOST, "$6.00±", "approximate"),
        (ONE - UNKNOWN, "unknown", None),
        (UNKNOWN - ONE, "unknown", None),
        (AT_LEAST - ONE, "$1.00+", "at_least"),
        (AT_MOST - AT_LEAST, "≤$2.00", "at_most"),
        (ONE - AT_MOST, "-$3.00+", "at_least"),
        (Spend(calls=1, unpriced_calls=1).cost, "unknown", None),
        (Spend(calls=2, unpriced_calls=1, priced_calls=1, known_cost=1).cost, "$1.00+", "at_least"),
        (Spend(calls=2, failed_calls=1, included_calls=1).cost, "$0.00", None),
    ],
)
def test_what_is_not_known_survives_arithmetic(amount, shown, bound):
    assert str(amount) == shown
    assert amount.json("cost") == {"cost_usd": amount.usd, "cost_bound": bound}
    assert amount.exact == (shown != "unknown" and bound is None)
