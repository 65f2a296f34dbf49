"""Langfuse's public routes as version 4.16 serves them, on 127.0.0.1. See backends.py for faults of the network.

    langfuse.drops = True       # its database is down: it answers 200, and its worker throws the batch away
    with langfuse.stalled(): ...  # its worker is stopped: batches stay in the queue until the block ends
    langfuse.merge()            # until then, a span that was sent twice is two rows, and counts twice
    langfuse.rotate_keys()      # the project stays, and the old keys stop working

It is stricter than the server in one way: spans must come as protobuf, with the header of ingestion version 4.
tests/langfuse/test_server.py holds it and a real server to the same facts.
"""

import base64
import json
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from support.backends import HttpBackend, Response, json_response

TRACES = "/api/public/otel/v1/traces"
OBSERVATIONS = "/api/public/v2/observations"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_O = "langfuse.observation."
_PRICES = {"gpt-4o": {"input": 2.5e-6, "output": 1e-5}}  # one of the many models that it knows
_NOT_FOUND = json_response(404, {"message": "Not found"})


class LangfuseStandIn(HttpBackend):
    def __init__(self, *, project="Sample project", ingestion_delay=0.0, can_read=True, version=(4, 16), **options):
        super().__init__(**options)
        self.project, self.project_id, self.version = project, "project-1", version
        self.public_key, self.secret_key = "-".join(["pk", "lf", "standin"]), "-".join(["sk", "lf", "standin", "0" * 8])
        self.ingestion_delay = ingestion_delay  # seconds before a stored span or score can be read
        self.can_read = can_read  # False: a server before v4, whose observations route is 404
        self.can_filter = self.takes_scores = True
        self.drops = False
        self.page_size = 1000
        self.datasets, self.items = {}, {}  # by name, and by id
        self.run_items = []
        self.scores = {}  # by id: the latest event, with the fields of earlier ones that it leaves out
        self._queue = None  # the batches that wait, while it is stalled

    def settings(self, **more):
        """Needs `keys()` or `env()` in the environment."""
        return {"type": "langfuse", "base_url": self.url, **more}

    def keys(self):
        return {"HERMES_LANGFUSE_PUBLIC_KEY": self.public_key, "HERMES_LANGFUSE_SECRET_KEY": self.secret_key}

    def env(self):
        return {**self.keys(), "HERMES_LANGFUSE_BASE_URL": self.url}

    def rotate_keys(self):
        self.public_key, self.secret_key = self.public_key + "1", self.secret_key + "1"

    def link(self, trace_id):
        return f"{self.url}/project/{self.project_id}/traces/{trace_id}"

    def traces(self):
        """The ids of the traces that its list shows once it is filtered on roots."""
        return {span.trace_id for span in self.spans if self._is_root(span)}

    def total_tokens(self):
        return sum(_total(span.json(_O + "usage_details") or {}) for span in self.spans)

    def total_cost(self, tag=None):
        """A tag counts only on the generation itself."""
        tagged = [span for span in self.spans if tag is None or tag in span.attributes["langfuse.trace.tags"]]
        return sum(_cost(span).get("total", 0) for span in tagged)

    def merge(self):
        self.spans[:] = {(span.trace_id, span.span_id, _moment(span.start_ns)): span for span in self.spans}.values()

    @contextmanager
    def stalled(self):
        self._queue = []
        yield
        queue, self._queue = self._queue, None
        for payload in queue:
            self._take_spans(payload, None)

    def give_score(self, id, source="ANNOTATION", **body):
        """As a person or an evaluator does. With an id that it has, it edits that score."""
        self._store_score({"timestamp": datetime.now(UTC).isoformat(), "body": {"id": id, "source": source, **body}})

    def answer(self, request, fault):
        route = {
            ("POST", TRACES): self._traces,
            ("POST", "/api/public/ingestion"): self.takes_scores and self._ingestion,
            ("GET", OBSERVATIONS): self.can_read and self._observations,
            ("GET", "/api/public/v3/scores"): self.version >= (4,) and self._scores_v3,
            ("GET", "/api/public/v2/scores"): self.version < (4,) and self._scores_v2,
            ("GET", "/api/public/projects"): self._projects,
            ("POST", "/api/public/v2/datasets"): self._add_dataset,
            ("POST", "/api/public/dataset-items"): self._add_item,
            ("POST", "/api/public/dataset-run-items"): self._add_run_item,
        }.get((request.method, request.path))
        if request.method == "GET" and re.fullmatch("/api/public/(v2/datasets|dataset-items)/[^/]+", request.path):
            route = self._dataset_or_item
        if not route:  # a page is the same shell whether or not its trace exists
            status = 200 if request.path.startswith("/project/") else 404
            return Response(status, b"<!DOCTYPE html>", {"content-type": "text/html"})
        if self._secret_of(request) != self.secret_key:  # the public key is not looked at
            return json_response(401, {"message": "Invalid credentials"})
        try:
            return route(request)
        except (ValueError, KeyError, DecodeError) as error:
            return json_response(400, {"error": repr(error)})

    def _secret_of(self, request):
        scheme, _, login = request.headers.get("authorization", "").partition(" ")
        return scheme == "Basic" and base64.b64decode(login).decode().partition(":")[2]

    def _is_root(self, span):
        mark = "langfuse.internal." + ("is_app_root" if self.version >= (4,) else "as_root")
        return not span.parent_id or bool(span.attributes.get(mark))

    def _traces(self, request):
        if request.headers["x-langfuse-ingestion-version"] != "4":
            raise ValueError("ingestion version")
        if request.headers["content-type"] != "application/x-protobuf":
            raise ValueError("content type")
        if request.headers.get("content-encoding", "gzip") != "gzip":
            raise ValueError("content encoding")
        if self._queue is not None:
            self._queue.append(request.body)
        elif not self.drops and (status := self._take_spans(request.body, None)):
            return json_response(status, {"error": "refused"})
        job = {"name": "otel-ingestion-job", "data": {"id": str(len(self.requests))}, "opts": {"attempts": 6}}
        return json_response(200, job if request.body else {})

    def _ingestion(self, request):
        result = {"successes": [], "errors": []}
        for event in json.loads(request.body)["batch"]:
            body = event["body"]
            if event["type"] == "score-create" and body.get("name") and isinstance(body.get("value"), int | float):
                if not self.drops:
                    self._store_score(event)
                result["successes"].append({"id": event["id"], "status": 201})
            else:
                result["errors"].append({"id": event["id"], "status": 400, "message": "Invalid request data"})
        return json_response(207, result)

    def _store_score(self, event):
        """One id is one score. A later event changes the fields that it names, and the first one's time stays."""
        moment = datetime.fromisoformat(event["timestamp"])
        with self._changed:
            old = self.scores.get(event["body"]["id"], {"body": {}, "created": moment, "updated": _EPOCH})
            if moment > old["updated"]:
                own = {"body": old["body"] | event["body"], "updated": moment, "at": time.monotonic()}
                self.scores[event["body"]["id"]] = old | event | own
            self._changed.notify_all()

    def _listed_scores(self, query):
        if int(query.get("limit", 50)) > 100:
            raise ValueError("limit")
        since, settled = _time(query, "fromTimestamp", _EPOCH), time.monotonic() - self.ingestion_delay
        scores = [score for score in list(self.scores.values()) if score["created"] >= since and score["at"] <= settled]
        return [
            {"source": "API", "dataType": "NUMERIC", "comment": None, **score["body"]}
            | {"timestamp": _iso(score["created"]), "updatedAt": _iso(score["updated"])}
            for score in sorted(scores, key=lambda score: score["created"], reverse=True)
            if query.get("traceId") in (None, score["body"].get("traceId"))
            if "id" not in query or score["body"]["id"] in query["id"].split(",")
        ]

    def _scores_v3(self, request):
        scores, meta = self._page(self._listed_scores(request.query), request.query)
        fields = request.query.get("fields", "")
        return json_response(200, {"data": [_score_v3(score, fields) for score in scores], "meta": meta})

    def _scores_v2(self, request):
        scores, size = self._listed_scores(request.query), min(int(request.query.get("limit", 50)), self.page_size)
        page = int(request.query.get("page", 1))
        meta = {"page": page, "limit": size, "totalItems": len(scores), "totalPages": -(-len(scores) // size)}
        return json_response(200, {"data": list(map(_score_v2, scores[(page - 1) * size : page * size])), "meta": meta})

    def _add_dataset(self, request):
        name = json.loads(request.body)["name"]
        if re.search("^/|//|/$|<[^>]*>", name):
            raise ValueError("name")
        new = {"id": f"dataset-{len(self.requests)}", "name": name}
        return json_response(200, self.datasets.setdefault(name, new))

    def _add_item(self, request):
        """It replaces an item with the same id, which must be in the same dataset, and makes it active."""
        item = {"status": "ACTIVE", **json.loads(request.body)}
        if item["datasetName"] not in self.datasets:
            return json_response(404, {"message": "Dataset not found"})
        if self.items.get(item["id"], item)["datasetName"] != item["datasetName"]:
            return json_response(409, {"message": "The id is in another dataset"})
        self.items[item["id"]] = item
        return json_response(200, item)

    def _add_run_item(self, request):
        link = json.loads(request.body)
        if link["datasetItemId"] not in self.items:
            return _NOT_FOUND
        self.run_items.append(link)
        return json_response(200, {**link, "id": str(len(self.run_items)), "datasetRunId": f"run-{link['runName']}"})

    def _dataset_or_item(self, request):
        route, _, key = request.path.rpartition("/")
        if route.endswith("items"):
            found = self.items.get(unquote(key))
        elif re.search("%(?![0-9A-Fa-f]{2})", unquote(key)):  # it decodes a dataset's name twice
            return json_response(500, {"message": "Internal Server Error", "error": "URI malformed"})
        else:
            found = self.datasets.get(unquote(unquote(key)))
        return json_response(200, found) if found else _NOT_FOUND

    def _projects(self, request):
        newer = {"organization": {"id": "o", "name": "O"}} if self.version >= (4,) else {}
        return json_response(200, {"data": [{"id": self.project_id, "name": self.project, "metadata": {}, **newer}]})

    def _observations(self, request):
        if self.version < (4,):
            return json_response(501 if (3, 143) <= self.version <= (3, 158) else 404, {"message": "Not available"})
        query, settled = request.query, time.monotonic() - self.ingestion_delay
        if int(query.get("limit", 50)) > 1000 or ("filter" in query and not self.can_filter):
            raise ValueError("query")
        traces = {query["traceId"]} if "traceId" in query else None
        for condition in json.loads(query.get("filter", "[]")):
            if [condition[key] for key in ("type", "column", "operator")] != ["stringOptions", "traceId", "any of"]:
                raise ValueError("filter")
            traces = set(condition["value"])
        since, until = _time(query, "fromStartTime", _EPOCH), _time(query, "toStartTime", _moment(2**63))
        spans = [
            span
            for span in list(self.spans)
            if (traces is None or span.trace_id in traces) and span.at <= settled
            if since <= _moment(span.start_ns) < until
            if query.get("isRootObservation") != "true" or self._is_root(span)
        ]
        spans, meta = self._page(sorted(spans, key=lambda span: span.start_ns, reverse=True), query)
        rows = [_row(span, query.get("fields", "core,basic")) | {"projectId": self.project_id} for span in spans]
        return json_response(200, {"data": rows, "meta": meta})

    def _page(self, rows, query):
        start = json.loads(base64.b64decode(query["cursor"]))["after"] if "cursor" in query else 0
        end = start + min(int(query.get("limit", 50)), self.page_size)
        cursor = base64.b64encode(json.dumps({"after": end}).encode()).decode()
        return rows[start:end], {"cursor": cursor} if end < len(rows) else {}


def _moment(ns):
    return _EPOCH + timedelta(milliseconds=ns // 1_000_000)


def _iso(moment):
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _time(query, name, default):
    return datetime.fromisoformat(query[name]) if name in query else default


def _total(usage):
    return usage.get("total", sum(usage.values()))


def _cost(span):
    """Ours, or else its own estimate."""
    prices, usage = _PRICES.get(span.attributes.get(_O + "model.name")), span.json(_O + "usage_details")
    if (given := span.json(_O + "cost_details")) or not (prices and usage):
        return given or {}
    parts = {name: price * usage.get(name, 0) for name, price in prices.items()}
    return parts | {"total": sum(parts.values())}


def _row(span, fields):
    row = {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id,
        "startTime": _moment(span.start_ns).isoformat(),
        "endTime": _moment(span.end_ns).isoformat(),
        "type": span.attributes.get(_O + "type", "span").upper(),
    }
    if "basic" in fields:
        row["name"] = span.attributes.get("gen_ai.tool.name", span.name)
        row["level"] = span.attributes.get(_O + "level", "DEFAULT")
        row["version"] = span.attributes.get("langfuse.version", span.resource.get("service.version"))
    if "usage" in fields:
        usage = span.json(_O + "usage_details")
        row["usageDetails"] = {**usage, "total": _total(usage)} if usage else {}
        row["costDetails"] = _cost(span)
    return row


def _score_v3(score, fields):
    row = {name: score[name] for name in ("id", "name", "value", "dataType", "source", "timestamp", "updatedAt")}
    if score["dataType"] == "BOOLEAN":
        row["value"] = bool(score["value"])
    if "details" in fields:
        row["comment"] = score["comment"]
    if "subject" in fields:
        kind = next(kind for kind in ("observation", "trace", "session") if score.get(f"{kind}Id"))
        row["subject"] = {"kind": kind, "id": score[f"{kind}Id"]}
        row["subject"] |= {"traceId": score["traceId"]} if kind == "observation" else {}
    return row


def _score_v2(score):
    if score["dataType"] == "BOOLEAN":
        return score | {"value": int(score["value"]), "stringValue": str(bool(score["value"]))}
    return score | {"value": 0, "stringValue": score["value"]} if isinstance(score["value"], str) else score
