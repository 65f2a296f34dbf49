"""Langfuse's public routes as its 4.16 source describes them, on 127.0.0.1. See backends.py for faults.

Like the real one, it keeps a span that is sent twice as two rows, and adds up both.
"""

import base64
import json
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from support.backends import HttpBackend, Response, json_response

TRACES = "/api/public/otel/v1/traces"
OBSERVATIONS = "/api/public/v2/observations"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_O = "langfuse.observation."


class LangfuseStandIn(HttpBackend):
    def __init__(self, *, project="Sample project", ingestion_delay=0.0, can_read=True, version=(4, 16), **options):
        super().__init__(**options)
        self.project, self.version = project, version
        self.public_key, self.secret_key = "-".join(["pk", "lf", "standin"]), "-".join(["sk", "lf", "standin", "0" * 8])
        self.ingestion_delay = ingestion_delay  # seconds before a stored span can be read
        self.can_read = can_read  # False: a server before v4, whose observations route is 404
        self.can_filter = self.takes_scores = True
        self.page_size = 1000
        self.datasets, self.items = {}, {}  # by name, and by id
        self.scores = {}  # events by score id, day and name: Langfuse's own key

    def settings(self, **more):
        """Needs `keys()` or `env()` in the environment."""
        return {"type": "langfuse", "base_url": self.url, **more}

    def keys(self):
        return {"HERMES_LANGFUSE_PUBLIC_KEY": self.public_key, "HERMES_LANGFUSE_SECRET_KEY": self.secret_key}

    def env(self):
        return {**self.keys(), "HERMES_LANGFUSE_BASE_URL": self.url}

    def link(self, trace_id):
        return f"{self.url}/project/project-1/traces/{trace_id}"

    def traces(self):
        """The ids of the traces that it lists: those with a root, or with a span that is marked to count as one."""
        mark = "langfuse.internal." + ("is_app_root" if self.version >= (4,) else "as_root")
        return {span.trace_id for span in self.spans if not span.parent_id or span.attributes.get(mark)}

    def total_tokens(self):
        return sum(_total(span.json(_O + "usage_details") or {}) for span in self.spans)

    def total_cost(self):
        return sum((span.json(_O + "cost_details") or {}).get("total", 0) for span in self.spans)

    def answer(self, request, fault):
        route = {
            ("POST", TRACES): self._traces,
            ("POST", "/api/public/ingestion"): self.takes_scores and self._ingestion,
            ("GET", OBSERVATIONS): self.can_read and self._observations,
            ("GET", "/api/public/projects"): self._projects,
            ("POST", "/api/public/v2/datasets"): self._add_dataset,
            ("POST", "/api/public/dataset-items"): self._add_item,
        }.get((request.method, request.path))
        if request.method == "GET" and re.fullmatch("/api/public/(v2/datasets|dataset-items)/[^/]+", request.path):
            route = self._dataset_or_item
        if page := re.fullmatch("/project/project-1/traces/([0-9a-f]{32})", request.path):
            return Response(200 if page[1] in self.traces() else 404, b"<!DOCTYPE html>", {"content-type": "text/html"})
        if not route:
            return Response(404, b"<!DOCTYPE html><h1>404</h1>", {"content-type": "text/html"})
        login = base64.b64encode(f"{self.public_key}:{self.secret_key}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {login}":
            return json_response(401, {"message": "Invalid credentials"})
        try:
            return route(request)
        except (ValueError, KeyError, DecodeError) as error:
            return json_response(400, {"error": repr(error)})

    def _traces(self, request):
        """Stricter than Langfuse on the version header, without which data shows minutes late. Never partial."""
        if request.headers["x-langfuse-ingestion-version"] != "4":
            raise ValueError("ingestion version")
        if request.headers["content-type"] != "application/x-protobuf":
            raise ValueError("content type")
        if request.headers.get("content-encoding", "gzip") != "gzip":
            raise ValueError("content encoding")
        status = self._take_spans(request.body, None)
        return json_response(status, {"error": "refused"}) if status else json_response(200, {})

    def _ingestion(self, request):
        result = {"successes": [], "errors": []}
        for event in json.loads(request.body)["batch"]:
            body = event["body"]
            if event["type"] == "score-create" and body.get("name") and isinstance(body.get("value"), int | float):
                with self._changed:
                    self.scores[body["id"], datetime.fromisoformat(event["timestamp"]).date(), body["name"]] = event
                    self._changed.notify_all()
                result["successes"].append({"id": event["id"], "status": 201})
            else:
                result["errors"].append({"id": event["id"], "status": 400, "message": "Invalid request data"})
        return json_response(207, result)

    def _add_dataset(self, request):
        name = json.loads(request.body)["name"]
        return json_response(200, self.datasets.setdefault(name, {"id": f"dataset-{len(self.datasets)}", "name": name}))

    def _add_item(self, request):
        """It replaces an item with the same id, which must be in the same dataset."""
        item = json.loads(request.body)
        if item["datasetName"] not in self.datasets:
            return json_response(404, {"message": "Dataset not found"})
        if self.items.get(item["id"], item)["datasetName"] != item["datasetName"]:
            return json_response(409, {"message": "The id is in another dataset"})
        self.items[item["id"]] = item
        return json_response(200, item)

    def _dataset_or_item(self, request):
        route, _, key = request.path.rpartition("/")
        found = (self.items if route.endswith("items") else self.datasets).get(unquote(key))
        return json_response(200, found) if found else json_response(404, {"message": "Not found"})

    def _projects(self, request):
        newer = {"organization": {"id": "o", "name": "O"}} if self.version >= (4,) else {}
        return json_response(200, {"data": [{"id": "project-1", "name": self.project, "metadata": {}, **newer}]})

    def _observations(self, request):
        if self.version < (4,):
            return json_response(501 if (3, 143) <= self.version <= (3, 158) else 404, {"message": "Not available"})
        query, settled = request.query, time.monotonic() - self.ingestion_delay
        if int(query.get("limit", 50)) > 1000 or ("filter" in query and not self.can_filter):
            raise ValueError("query")
        traces = {query["traceId"]} if "traceId" in query else None
        for condition in json.loads(query.get("filter", "[]")):
            if (condition["type"], condition["column"], condition["operator"]) != (
                "stringOptions",
                "traceId",
                "any of",
            ):
                raise ValueError("filter")
            traces = set(condition["value"])
        since = datetime.fromisoformat(query.get("fromStartTime", "2020-01-01T00:00:00Z"))
        until = datetime.fromisoformat(query.get("toStartTime", "9999-01-01T00:00:00Z"))
        spans = [
            span
            for span in list(self.spans)
            if (traces is None or span.trace_id in traces) and span.at <= settled
            if since <= _moment(span.start_ns) < until
        ]
        start = int(query.get("cursor", 0))
        end = start + min(int(query.get("limit", 50)), self.page_size)
        rows = [_row(span, query.get("fields", "core,basic")) for span in spans[start:end]]
        return json_response(200, {"data": rows, "meta": {"cursor": str(end)} if end < len(spans) else {}})


def _moment(ns):
    return _EPOCH + timedelta(milliseconds=ns // 1_000_000)


def _total(usage):
    return usage.get("total", sum(usage.values()))


def _row(span, fields):
    row = {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id,
        "projectId": "project-1",
        "startTime": _moment(span.start_ns).isoformat(),
        "endTime": _moment(span.end_ns).isoformat(),
        "type": span.attributes.get(_O + "type", "span").upper(),
    }
    if "basic" in fields:
        row |= {"name": span.name, "level": span.attributes.get(_O + "level", "DEFAULT")}
    if "usage" in fields:
        usage = span.json(_O + "usage_details")
        row["usageDetails"] = {**usage, "total": _total(usage)} if usage else {}
        row["costDetails"] = span.json(_O + "cost_details") or {}
    return row
