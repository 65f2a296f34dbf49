"""Renders templates, and gives them their filters."""

from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hermes_observability._util import units
from hermes_observability._util.terminal import one_line
from hermes_observability.model import attributes
from hermes_observability.model.flags import FLAGS, is_good_run
from hermes_observability.model.spans import score_word
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.cost_text import cache_effect, price
from hermes_observability.reports.turns import APPROXIMATE
from hermes_observability.viewer.markdown import prose, unmarked
from hermes_observability.viewer.text import as_text, code, excerpt, fields, marked, plain, raw, words


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def address(path: str, /, **query: object) -> str:
    """A page's address within the viewer. Links put `#` before it."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def moment(at: datetime, clock: str = "%H:%M:%S") -> str:
    """A date and a time, with the year unless it is this one."""
    year = "" if at.year == datetime.now(at.tzinfo).year else f" {at.year}"
    return f"{at:%b} {at.day}{year}, {at:{clock}}"


def compact(count: float | None) -> str:
    if count is None:
        return units.UNKNOWN
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.3g}"


def percent(share: float | None) -> str:
    if share is None:
        return units.UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}".replace(".0%", "%")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    ours = marked, words, excerpt, plain, prose, unmarked, code, fields, raw, as_text, moment, compact, percent
    shared = one_line, price, score_word, units.duration, units.money, units.signed_money, units.number, units.counted
    environment.filters.update({function.__name__: function for function in (*ours, *shared, cache_effect)})
    environment.globals.update(address=address, attr=attributes, FLAGS=FLAGS, APPROXIMATE=APPROXIMATE)
    environment.globals.update(is_good_run=is_good_run, spend_of=spend_of)
    return environment
