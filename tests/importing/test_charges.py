"""Charges that a provider stated, as Hermes's ledger keeps them."""

import pytest

from hermes_observability.api import import_history, open_journal


def test_of_a_partly_recorded_session_only_the_rest_of_the_charge_is_added(home, history):
    for prompt in "One", "Two":
        history.turn("chat", prompt, model="billed-model", actual_cost_usd=0.25)
        assert import_history(home.path).cost_usd == pytest.approx(0.5)
    with open_journal(home.path) as journal:
        assert journal.costs().total.cost_usd == pytest.approx(1)
