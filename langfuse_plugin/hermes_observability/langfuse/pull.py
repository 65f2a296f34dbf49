"""Lists the scores that people and evaluators gave in Langfuse."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import httpx

from hermes_observability.langfuse.api import NotFound, with_http
from hermes_observability.langfuse.mapping import timestamp
from hermes_observability.langfuse.project import not_langfuse
from hermes_observability.langfuse.scores import OWN_ID
from hermes_observability.langfuse.target import OLDER_SCORES, SCORES
from hermes_observability.model.destination import DestinationSpec, Result
from hermes_observability.model.scores import RemoteScore
from hermes_observability.model.spans import Json


def list_scores(spec: DestinationSpec, since_ns: int, take: Callable[[Sequence[RemoteScore]], None]) -> Result | None:
    """Calls `take` with each page, without the scores that we sent. Gives the failure, if any."""
    query = {"limit": "100", "fromTimestamp": timestamp(since_ns)}

    def read(http: httpx.Client, pages: Callable[[httpx.Client, dict[str, str]], Iterator[list[Json]]]) -> None:
        for rows in pages(http, query):
            take([_score(row) for row in rows if not OWN_ID.fullmatch(row["id"])])

    def ask(http: httpx.Client) -> None:
        try:
            read(http, _pages)
        except NotFound:
            read(http, _older_pages)

    try:
        return with_http(spec, ask, patient=True)
    except NotFound:
        return not_langfuse(spec.address)


def _pages(http: httpx.Client, query: dict[str, str]) -> Iterator[list[Json]]:
    query = query | {"fields": "details,subject"}
    while True:
        page = http.get(SCORES, params=query).json()
        yield page["data"]
        if "cursor" not in page["meta"] or page["meta"]["cursor"] in (None, query.get("cursor")):
            return
        query["cursor"] = page["meta"]["cursor"]


def _older_pages(http: httpx.Client, query: dict[str, str]) -> Iterator[list[Json]]:
    """Those of Langfuse 3, in the shape of today's."""
    number, last = 0, 1
    while (number := number + 1) <= last:
        page = http.get(OLDER_SCORES, params=query | {"page": str(number)}).json()
        yield list(map(_in_new_shape, page["data"]))
        last = page["meta"]["totalPages"]


def _in_new_shape(row: Json) -> Json:
    subject = {"kind": "observation", "id": row.get("observationId"), "traceId": row.get("traceId")}
    value = row["value"] if row["dataType"] in ("NUMERIC", "BOOLEAN") else row["stringValue"]
    return {**row, "subject": subject, "value": value}


def _score(row: Json) -> RemoteScore:
    subject, given, comment = row["subject"], row["value"], str(row.get("comment") or "")
    places = {"trace": (subject["id"], None), "observation": (subject.get("traceId"), subject["id"])}
    value, label = None, None
    match row["dataType"]:
        case "NUMERIC":
            value = float(given)
        case "BOOLEAN":
            value, label = float(bool(given)), "true" if given else "false"
        case "CATEGORICAL":
            label = str(given)
        case _:  # free text, or a corrected answer: content, like a comment
            comment = f"{given}\n\n{comment}".strip()
    changed_ns = round(datetime.fromisoformat(row["updatedAt"]).timestamp() * 1e6) * 1000
    trace_id, span_id = places.get(subject["kind"], (None, None))
    source = str(row["source"]).lower()
    return RemoteScore(row["id"], trace_id, span_id, str(row["name"]), value, label, comment, source, changed_ns)
