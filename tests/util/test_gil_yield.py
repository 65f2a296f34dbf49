"""When our threads hand over the GIL, on a clock that the test moves."""

import pytest

from hermes_observability._util import gil_yield


class Clock:
    now, nap, naps = 1.0, 0.0001, 0

    def perf_counter(self):
        return self.now

    def sleep(self, _):
        self.now, self.naps = self.now + self.nap, self.naps + 1

    def work(self, milliseconds):
        self.naps = 0
        for _ in range(milliseconds):
            self.now += 0.001
            gil_yield.pause()
        return self.naps


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(gil_yield, "time", Clock())
    monkeypatch.setattr(gil_yield, "_turn", gil_yield._Turn())
    monkeypatch.setattr(gil_yield, "_crowd", gil_yield._Crowd())
    return gil_yield.time


def test_a_command_never_naps_nor_does_a_thread_that_exit_waits_for(clock):
    assert clock.work(20) == 0
    gil_yield.give_way()
    assert clock.work(20) == 20
    gil_yield.press_on()
    assert clock.work(20) == 0


@pytest.mark.parametrize("urgent, naps", [(False, 20), (True, 1)])
def test_only_the_writer_stops_giving_way_to_an_agent_that_never_does(clock, urgent, naps):
    gil_yield.give_way(urgent=urgent)
    clock.nap = 0.005
    assert (clock.work(20), gil_yield.crowded()) == (naps, urgent)
    clock.nap, clock.now = 0.0001, clock.now + 1
    assert (clock.work(20), gil_yield.crowded()) == (20, False)
