"""The one HTML document, into which its script puts the pages. It holds no trace unless pages are embedded."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from markupsafe import Markup

from hermes_observability.viewer.rendering import render

#: Where the script gets pages: from `hermes trace view`, through `hermes dashboard`, or from the document itself.
Host = Literal["server", "tab", "file"]


def document(host: Host, *, pages: Mapping[str, str] | None = None, profiles: bool = False) -> str:
    """`pages` are by address, and the first is the one that opens. With `profiles` it asks for a menu of them."""
    embedded = {path: Markup(page) for path, page in (pages or {}).items()}
    code = {"style": Markup(_style()), "script": Markup(_script())}
    return render("document", host=host, policy=policy(host), pages=embedded, profiles=profiles, **code)


def policy(host: Host) -> str:
    """Only our own script and style sheet run, and only the server's document may connect, to itself."""
    connect = "; connect-src 'self'" if host == "server" else ""
    return (
        f"default-src 'none'; script-src {_hash(_script())}; style-src {_hash(_style())}; img-src data:; "
        f"base-uri 'none'; form-action 'none'{connect}"
    )


@cache
def _style() -> str:
    return _assets("base.css", "text.css", "lists.css", "trace.css", "reports.css")


@cache
def _script() -> str:
    return _assets("hosts.js", "morph.js", "blocks.js", "charts.js", "waterfall.js", "trace.js", "app.js")


def _assets(*names: str) -> str:
    return "\n".join((Path(__file__).parent / "assets" / name).read_text(encoding="utf-8") for name in names)


def _hash(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
