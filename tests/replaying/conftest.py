import pytest

from support.replaying import Rig, StepModel


@pytest.fixture
def rig(home):
    with StepModel() as model:
        yield Rig(home, model)
