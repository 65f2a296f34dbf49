"""Serves the metrics for Prometheus to scrape."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hermes_observability.journal.errors import JournalError
from hermes_observability.metrics.text import CONTENT_TYPE


class MetricsServer(ThreadingHTTPServer):
    """An HTTP server for `/metrics`."""

    def __init__(self, host: str, port: int, render: Callable[[], bytes]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.render = render
        super().__init__((host, port), _MetricsHandler)


class _MetricsHandler(BaseHTTPRequestHandler):
    """One scrape."""

    server: MetricsServer
    timeout = 30

    def do_GET(self) -> None:
        status, body = self._answer()
        with suppress(ConnectionError):  # the scraper gave up
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def _answer(self) -> tuple[HTTPStatus, bytes]:
        if self.path.partition("?")[0] not in ("/", "/metrics"):
            return HTTPStatus.NOT_FOUND, b"The metrics are at /metrics.\n"
        try:
            return HTTPStatus.OK, self.server.render()
        except JournalError as error:  # so that `up` is 0
            return HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode(errors="replace")

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would be noise."""
