"""The viewer on loopback.

The token travels in the link's fragment, which browsers send nowhere, and then in a header. The script keeps it in
the storage of this origin, port included. A cookie would go to every other server on 127.0.0.1.
"""

import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from hermes_observability.viewer.document import Host, document, policy
from hermes_observability.viewer.rendering import render

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)  # any port, for `ssh -L`
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def routes(home: Path, host: Host, *, all_profiles: bool = False) -> APIRouter:
    """The empty document, and the pages that go into it. Whoever mounts them must guard `/page`.

    With `all_profiles`, the pages offer the other profiles too.
    """
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def shell() -> Response:
        return _html(document(host, profiles=all_profiles), policy(host))

    @router.get("/page")
    def page(address: str = "/") -> Response:
        from hermes_observability.viewer.pages import page_at  # not at the start of a dashboard that never shows it

        status, html = page_at(home, address, all_profiles=all_profiles)
        return _html(html, "default-src 'none'; sandbox", status)

    return router


def application(home: Path, token: str, *, all_profiles: bool = False) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(routes(home, "server", all_profiles=all_profiles))

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
            return PlainTextResponse("The viewer answers only at 127.0.0.1 or localhost.", 421, _HEADERS)
        given = request.headers.get("authorization", "").encode()
        if request.scope["path"] != "/" and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            text = "Open the link that `hermes trace view` printed. It changes each time the viewer starts."
            return _html(render("problem", title="This page needs its link", text=text), "default-src 'none'", 401)
        return await proceed(request)

    return app


class Viewer:
    """The viewer's server. It listens from the moment it is made. Raises OSError if the port cannot be had."""

    def __init__(self, home: Path, port: int = 0, *, all_profiles: bool = False) -> None:
        self._socket = socket.create_server(("127.0.0.1", port))
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/"
        app = application(home, self._token, all_profiles=all_profiles)
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        self._server = uvicorn.Server(config)

    def link(self, address: str = "/") -> str:
        return f"{self.url}#token={self._token}{address}"

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _html(html: str, rules: str, status: int = 200) -> Response:
    return HTMLResponse(html, status, {**_HEADERS, "Content-Security-Policy": f"{rules}; frame-ancestors 'none'"})
