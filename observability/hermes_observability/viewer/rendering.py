"""Templates, and the filters through which a trace's text stays text."""

import html
import json
import re
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from hermes_observability._util import units
from hermes_observability._util.terminal import one_line, printable
from hermes_observability.model import attributes
from hermes_observability.model.spans import Json

_NOTES = re.compile(r"\[masked:\w+\]|\[cut from \d+ (?:characters|items)\]")


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def address(path: str, /, **query: object) -> str:
    """A page's address within the viewer. Links put `#` before it."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def marked(text: str) -> Markup:
    """Escaped, with our own notes of what was masked or cut standing out."""
    safe = html.escape(printable(text.replace("\r\n", "\n"), keep="\n\t"))
    return Markup(_NOTES.sub(r"<mark>\g<0></mark>", safe))


def parsed(value: Json) -> Json:
    """Tools' arguments and results are mostly JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def as_text(value: Json) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply]"


def local(ns: int) -> datetime:
    return datetime.fromtimestamp(ns / 1e9).astimezone()


def when(ns: int) -> str:
    moment = local(ns)
    return f"{moment:%b} {moment.day}, {moment:%H:%M:%S}"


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
    ours = marked, parsed, as_text, local, when, compact, percent, one_line
    shared = units.duration, units.money, units.number, units.counted
    environment.filters.update({function.__name__: function for function in (*ours, *shared)})
    environment.globals.update(address=address, attr=attributes)
    return environment
