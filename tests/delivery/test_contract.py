"""One delivery contract, for every kind of destination, through the real shipper. Each line checks its books."""

import threading
import time

import pytest

from hermes_observability.delivery.shipper import Step
from support.delivery import Killed
from support.places import SERVERS, Atif, Atof, Audit, expected, turns, warnings

every = pytest.mark.parametrize("kind", [*SERVERS, Audit, Atof, Atif])


def kill_in_send(shipper, *, after):
    destination = shipper.connect()
    send = destination.send

    def dying(spans):
        if after:
            send(spans)
        raise Killed

    destination.send = dying
    with pytest.raises(Killed):
        shipper.step()
    shipper.close()


@every
def test_all_arrives_once(place, line, caplog):
    spans = line.record(turns())
    books = line.drain()
    assert place.copies() == expected(place, spans)
    assert (books.delivered, line.shipper.settled, books.error_cause, warnings(caplog)) == (6, 6, None, [])
    assert line.shipper.step() is Step.IDLE


@every
def test_an_outage_loses_nothing_and_its_start_and_end_are_each_logged_once(place, line, caplog):
    place.break_down()
    spans, other = [], line.new_shipper()
    for number, shipper in enumerate([line.shipper, other] * 2):
        spans += line.record(turns(1, prefix=number))
        shipper.step(at_once=True)
        shipper.flush()
        assert line.books.failing_since_ns and line.books.error_cause and line.books.error_fix
    place.fix()
    books = line.drain()
    other.flush()
    assert place.copies() == expected(place, spans)
    assert (books.lost, books.failing_since_ns) == ({}, None)
    began, ended = warnings(caplog)
    assert "do not reach test" in began and "reach test again" in ended


@every
def test_a_kill_before_the_request_leaves_loses_nothing(place, line):
    spans = line.record(turns())
    kill_in_send(line.shipper, after=False)
    assert line.books.in_doubt == 6
    assert line.drain(line.new_shipper()).failing_since_ns is None
    assert place.copies() == expected(place, spans)


@every
def test_a_kill_between_send_and_strike_off_doubles_only_where_nobody_can_be_asked(place, line):
    spans = line.record(turns())
    kill_in_send(line.shipper, after=True)
    assert line.drain(line.new_shipper()).delivered == 6
    assert place.copies() == expected(place, spans, 1 if place.confirms else 2)


@every
def test_what_a_killed_process_put_off_is_finished_by_the_next_with_nothing_waiting(place, line):
    spans = line.record(turns())
    line.run_until(lambda: not line.books.waiting)
    line.new_shipper().flush()
    assert place.copies() == expected(place, spans)


@every
def test_two_shippers_on_one_outbox_send_each_span_once(place, line):
    done, spans = threading.Event(), []
    threads = [
        threading.Thread(target=line.run_until, args=(done.is_set, shipper))
        for shipper in (line.new_shipper(), line.new_shipper())
    ]
    for thread in threads:
        thread.start()
    for number in range(12):
        spans += line.record(turns(1, prefix=number))
        time.sleep(0.003)
    while line.books.waiting and all(thread.is_alive() for thread in threads):
        time.sleep(0.01)
    done.set()
    for thread in threads:
        thread.join()
    line.shipper.flush()
    assert place.copies() == expected(place, spans)
