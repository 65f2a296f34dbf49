"""Each of our destinations passes the contract that we offer to other packages."""

from collections import Counter

import pytest

from hermes_observability.testing import Backend, DeliveryContract
from support.places import SERVERS, Atif, Atof, Audit, Server, expected, turns, warnings

every = pytest.mark.parametrize("kind", [*SERVERS, Audit, Atof, Atif])


class Place(Backend):
    def __init__(self, place):
        source = place.backend if isinstance(place, Server) else place
        self.settings, self.env = source.settings, getattr(source, "keys", dict)
        self.exactly_once, self.break_down, self.fix = place.confirms, place.break_down, place.fix
        self.received, self.keeps = lambda: Counter(place.copies()).elements(), lambda span: expected(place, [span])


@every
class TestOurs(DeliveryContract):
    @pytest.fixture
    def backend(self, place):
        return Place(place)


@every
def test_the_start_and_the_end_of_an_outage_are_each_logged_once(place, line, caplog):
    place.break_down()
    for number, shipper in enumerate([line.shipper, line.new_shipper()] * 2):
        line.record(turns(1, prefix=number))
        shipper.step(at_once=True)
        shipper.flush()
    place.fix()
    line.drain()
    began, ended = warnings(caplog)
    assert "do not reach test" in began and "reach test again" in ended
