"""Each kind of advice is followed on real Hermes, and saves what it predicted."""

import pytest

from support.advice_proofs import PROOFS


@pytest.mark.slow
@pytest.mark.parametrize("proofs", PROOFS)
def test_the_saving_is_within_a_tenth_of_the_prediction(proofs):
    results = list(proofs())
    assert results
    for what, predicted, measured in results:
        assert measured > 0, what
        assert measured == pytest.approx(predicted, rel=0.1), what
