import pytest

from support.live_plugin import Plugin


@pytest.fixture
def plugin():
    plugin = Plugin()
    yield plugin
    plugin.exit()
