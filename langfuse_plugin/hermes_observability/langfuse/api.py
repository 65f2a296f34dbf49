"""What commands ask of Langfuse, over the connection that ships spans."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeVar

import httpx

from hermes_observability.langfuse.project import Project, ask_project, not_langfuse
from hermes_observability.langfuse.target import NO_SUCH_ROUTE, OBSERVATIONS, Target
from hermes_observability.model.destination import DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.net.connection import missing_package
from hermes_observability.net.http import HttpClient
from hermes_observability.net.replies import failure

T = TypeVar("T")
_PATIENT_ATTEMPTS = 5
_ANYWHERE = "http://langfuse.invalid"  # the transport supplies the address and the keys


@dataclass(frozen=True, slots=True)
class Observation:
    """A span as Langfuse has it."""

    id: str
    parent_id: str | None
    type: str
    name: str
    total_tokens: int | None
    cost_usd: float | None


def check_keys(spec: DestinationSpec) -> Project | Result:
    """The project that the secret key opens, or why it opens none. Langfuse ignores the public key."""
    try:
        client = HttpClient(target_of(spec).usable_connection())
    except Unavailable as error:
        return error.result
    with closing(client):
        project = ask_project(client, spec.address)
    return _without_doubt(project) if isinstance(project, Result) else project


def read_trace(spec: DestinationSpec, trace_id: str) -> list[Observation] | Result | None:
    """What Langfuse has of a trace so far, duplicates included. None if the server is too old to say."""
    try:
        from langfuse.api import LangfuseAPI
        from langfuse.api.core import ApiError
    except ImportError as error:
        return missing_package(error).result

    def ask(http: httpx.Client) -> list[Observation]:
        api = LangfuseAPI(base_url=_ANYWHERE, httpx_client=http)
        found, cursor = list[Observation](), None
        while True:
            page = api.observations.get_many(
                trace_id=trace_id,
                fields="core,basic,usage",
                limit=1000,
                cursor=cursor,
                request_options={"max_retries": 0},
            )
            for row in page.data:
                tokens, cost = (row.usage_details or {}).get("total"), (row.cost_details or {}).get("total")
                found.append(Observation(row.id, row.parent_observation_id, row.type, row.name or "", tokens, cost))
            if page.meta.cursor in (None, cursor):
                return found
            cursor = page.meta.cursor

    try:
        return with_http(spec, ask)
    except NotFound:
        return None
    except ApiError:
        return not_langfuse(spec.address)


class NotFound(Exception):
    """The server has no such thing, or no such route."""


class _Failed(Exception):
    """An exception that carries a failure out of the client that made the request."""

    def __init__(self, result: Result) -> None:
        self.result = result


class _OwnTransport(httpx.BaseTransport):
    """A transport over the connection that ships spans, so that a check passes only if shipping can."""

    def __init__(self, target: Target, attempts: int) -> None:
        self._attempts = attempts
        self._client = HttpClient(target.usable_connection())
        self._url = target.connection.url

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        path, body = request.url.raw_path.decode().partition("?")[0], request.read() or None
        headers = {"content-type": "application/json"} if body else None
        left = self._attempts
        while True:
            reply = self._client.exchange(
                request.method, path, query=dict(request.url.params), body=body, headers=headers
            )
            if isinstance(reply, Result):
                raise _Failed(reply)
            if request.method == "GET" and reply.status in (NO_SUCH_ROUTE if path == OBSERVATIONS else [404]):
                raise NotFound
            if not (failed := failure(reply, self._url + path)):
                return httpx.Response(reply.status, content=reply.body)
            if reply.status != 429 or not (left := left - 1):
                raise _Failed(failed)
            time.sleep(min(failed.retry_after or 10, 60))

    def close(self) -> None:
        self._client.close()


def target_of(spec: DestinationSpec) -> Target:
    if not isinstance(spec.options, Target):
        raise TypeError(f"{spec.name} is not a Langfuse destination")
    return spec.options


def _without_doubt(result: Result) -> Result:
    """These requests can all be repeated safely."""
    return replace(result, verdict=Verdict.RETRY) if result.verdict is Verdict.IN_DOUBT else result


def with_http(spec: DestinationSpec, ask: Callable[[httpx.Client], T], *, patient: bool = False) -> T | Result:
    """What `ask` gives, or why it failed. A `patient` client waits out the rate limit. May raise NotFound."""
    try:
        transport = _OwnTransport(target_of(spec), _PATIENT_ATTEMPTS if patient else 1)
    except Unavailable as error:
        return error.result
    with closing(httpx.Client(base_url=_ANYWHERE, transport=transport, trust_env=False)) as client:
        try:
            return ask(client)
        except _Failed as error:
            return _without_doubt(error.result)
        except (ValueError, LookupError, TypeError):
            return not_langfuse(spec.address)
