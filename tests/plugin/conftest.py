import pytest

from support.live_plugin import Plugin, our_threads
from support.sandbox import wait_until


@pytest.fixture
def plugin():
    plugin = Plugin()
    yield plugin
    plugin.live.shut_down()
    wait_until(lambda: not our_threads(), "our threads to end")
