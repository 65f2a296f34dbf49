from contextlib import closing

import pytest

from support.hermes_history import PRICES, HermesHistory


@pytest.fixture
def history(home):
    home.configure(prices=PRICES)
    with closing(HermesHistory(home.path)) as history:
        history.start("chat")
        yield history
