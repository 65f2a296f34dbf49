"""Charges that a provider stated, as Hermes's ledger keeps them."""

import pytest

from hermes_observability.api import import_history, open_journal
from hermes_observability.model import attributes as attr


def test_of_a_partly_recorded_session_only_the_rest_of_the_charge_is_added(home, history):
    for prompt in "One", "Two":
        history.turn("chat", prompt, model="billed-model", actual_cost_usd=0.25)
        assert import_history(home.path).cost_usd == pytest.approx(0.5)
    with open_journal(home.path) as journal:
        assert journal.costs().total.cost_usd == pytest.approx(1)


def test_a_fee_for_each_request_is_charged_for_each_call(home, history):
    home.configure(prices={"fee-model": {"input": 0, "output": 0, "cache_read": 0, "per_request": 0.01}})
    for prompt in "One", "Two":
        history.turn("chat", prompt, model="fee-model")
    assert import_history(home.path).cost_usd == pytest.approx(0.04)


def test_calls_share_the_prompt_tokens_by_the_history_that_each_was_sent(home, history):
    for prompt in ("x" * 30_000, "y" * 30_000, "[CONTEXT COMPACTION] In short.", "Go on"):
        history.say("chat", "user", prompt)
        if not prompt.startswith("["):
            history.reply("chat", "Done.", input_tokens=6000, output_tokens=0, cache_read_tokens=0)
    import_history(home.path)
    with open_journal(home.path) as journal:  # each was also sent about 30,000 characters of tools
        assert [turn.tokens for turn in journal.turns(sort="oldest")] == pytest.approx([6000, 9000, 3000], abs=5)


def test_the_calls_savings_add_up_to_those_of_the_session(home, history):
    history.turn("chat", "One")
    import_history(home.path)
    with open_journal(home.path) as journal:
        savings = [span.number(attr.CACHE_SAVINGS) or 0 for span in journal.trace("last").spans]
    assert sum(savings) == pytest.approx(1600 * (2 - 0.5) / 1e6)
