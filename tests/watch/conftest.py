import pytest

from support.health_fixtures import _no_second_process, snapshot, versions  # noqa: F401


@pytest.fixture(autouse=True)
def _on_one_day(midday):
    """Budgets and digests read the calendar."""
