import pytest

from support.commands import Home
from support.hook_calls import Bench
from support.prices import with_catalogue


@pytest.fixture
def bench_with(tmp_path):
    benches = []

    def make(**settings):
        benches.append(Bench(with_catalogue(tmp_path / f"home-{len(benches)}"), settings))
        return benches[-1]

    yield make
    for bench in benches:
        bench.recorder.close()


@pytest.fixture
def bench(bench_with):
    return bench_with()


@pytest.fixture
def commands():
    return Home()


@pytest.fixture
def home(commands):
    return commands.path


@pytest.fixture
def trace(commands):
    """Runs a command, checks its exit code, and gives what it printed."""

    def run(*args, code=0):
        ran = commands.run(*args)
        assert ran.code == code, ran
        return ran.err if code else ran.out

    return run
