"""Reads the HTTP replies that an OpenTelemetry exporter gets, since it takes a sign-in page for a success."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping

import requests  # type: ignore[import-untyped]

from hermes_observability.model.destination import DELIVERED, Result
from hermes_observability.net.replies import HttpReply, export_result, failure

_OWN_SESSION = "OTEL_PYTHON_EXPORTER_OTLP_HTTP_"  # how the variables begin that name a session with credentials


class ReplyWatcher:
    """A `requests` session to lend to an exporter, and the verdict on the last reply that came through it."""

    def __init__(self, server: str) -> None:
        self._server = server  # in place of its address, which may be a secret
        self._last: Result = DELIVERED

    def arguments(self, exporter: type) -> Mapping[str, object]:
        """What to add to its constructor's arguments. Nothing, unless it takes such a session."""
        parameter = inspect.signature(exporter).parameters.get("session")
        if parameter is None or "requests" not in str(parameter.annotation):
            return {}
        if any(name.startswith(_OWN_SESSION) for name in os.environ):
            return {}
        session = requests.Session()
        session.hooks["response"].append(self._judge)
        return {"session": session}

    def take(self) -> Result:
        """What the last reply since the last call means. DELIVERED if none was seen."""
        last, self._last = self._last, DELIVERED
        return last

    def _judge(self, response: requests.Response, **_: object) -> None:
        request = response.request
        if request.method == "GET":  # a redirect was followed without the spans, so it stays the answer
            return
        headers = {name.lower(): value for name, value in response.headers.items()}
        reply = HttpReply(response.status_code, headers, response.content)
        if request.path_url.partition("?")[0].endswith("/v1/traces"):
            self._last = export_result(reply, self._server)
        else:
            self._last = failure(reply, self._server) or DELIVERED
