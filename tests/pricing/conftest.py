import pytest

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
