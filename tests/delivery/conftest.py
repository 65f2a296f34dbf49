from contextlib import ExitStack, closing

import pytest

from support.delivery import FAST, Line


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def place(kind, stack, tmp_path):
    return kind(stack, tmp_path)


@pytest.fixture
def backend(place):
    return place.backend


@pytest.fixture
def open_line(stack, tmp_path):
    return lambda spec, timing=FAST: stack.enter_context(closing(Line(tmp_path / "data", spec, timing)))


@pytest.fixture
def line(place, open_line):
    return open_line(place.spec())
