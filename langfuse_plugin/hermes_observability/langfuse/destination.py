"""Langfuse. It bills a span that is sent twice as two, so a batch in doubt is looked up first."""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.langfuse.mapping import LangfuseMapping, timestamp
from hermes_observability.langfuse.project import ask_project, not_langfuse
from hermes_observability.langfuse.scores import score_event, score_ids, score_result
from hermes_observability.langfuse.target import INGESTION, NO_SUCH_ROUTE, OBSERVATIONS, SCORES, TRACES, Target
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Destination, Result, Verdict
from hermes_observability.model.spans import Kind, Span
from hermes_observability.net.http import HttpClient
from hermes_observability.net.replies import HttpReply, failure
from hermes_observability.otlp.encoding import UNENCODABLE, encode, unencodable
from hermes_observability.otlp.jsontext import dumps

log = logging.getLogger(__name__)

_CLOUD_PACE = 0.075  # 800 requests a minute, of the 1,000 that the free plan allows; self-hosting has no limit
_TRACES_A_QUERY = 150  # keeps the URL under the 8 kB that proxies commonly allow
_SCORES_A_QUERY = 50  # each has two ids, and a page holds 100


class LangfuseDestination(Destination):
    """A destination that sends spans and scores to one Langfuse project."""

    can_confirm = reads_back = link_names_project = wants_turn_labels = True

    def __init__(self, target: Target, state: Path | None = None, mapping: LangfuseMapping | None = None) -> None:
        self._saved_link = state / "trace-link" if state else None
        self._client = HttpClient(target.usable_connection())
        self._url = target.connection.url
        self._mapping = mapping or LangfuseMapping(target.environment, target.release)
        self._log_level = logging.INFO if target.debug else logging.DEBUG
        self.pace = _CLOUD_PACE if (urlsplit(self._url).hostname or "").endswith(".langfuse.com") else 0.0

    def send(self, spans: Sequence[Span]) -> Result:
        result = self._send(spans)
        log.log(
            self._log_level, "Langfuse at %s: %d spans, %s. %s", self._url, len(spans), result.verdict, result.cause
        )
        return result

    def arrived(self, spans: Sequence[Span]) -> Collection[str] | Result:
        """Never a score, since sending one again does no harm."""
        return super().arrived([span for span in spans if span.kind is not Kind.SCORE])

    def listed(self, spans: Sequence[Span]) -> Collection[str] | Result | None:
        observations = [span for span in spans if span.kind is not Kind.SCORE]
        traces = list(dict.fromkeys(span.trace_id for span in observations))
        present: set[tuple[str, str]] = set()
        for start in range(0, len(traces), _TRACES_A_QUERY):
            some = set(traces[start : start + _TRACES_A_QUERY])
            found = self._look_up([span for span in observations if span.trace_id in some])
            if found is None or isinstance(found, Result):
                return found
            present |= found
        scores = [span for span in spans if span.kind is Kind.SCORE]
        for start in range(0, len(scores), _SCORES_A_QUERY):
            if isinstance(found := self._look_up_scores(scores[start : start + _SCORES_A_QUERY]), Result):
                return found
            present |= found
        return {span.span_id for span in spans if (span.trace_id, span.span_id) in present}

    def trace_link(self) -> str | None:
        """Kept on disk, so that a one-shot run does not spend its last moments asking."""
        saved = self._saved_link
        if saved and saved.is_file() and (link := saved.read_text(encoding="utf-8")):
            return link
        project = ask_project(self._client, self._url)
        if isinstance(project, Result):
            return None
        if saved:
            make_folder(saved.parent)
            with open(saved, "w", encoding="utf-8", opener=open_fitted) as file:
                file.write(project.trace_link(self._url))
        return project.trace_link(self._url)

    def close(self) -> None:
        self._client.close()

    def _send(self, spans: Sequence[Span]) -> Result:
        observations = [span for span in spans if span.kind is not Kind.SCORE]
        try:
            payload = encode(observations, self._mapping)
            events = [score_event(span, self._mapping.environment(span)) for span in spans if span.kind is Kind.SCORE]
            batch = dumps({"batch": events}).encode()
        except UNENCODABLE as error:
            return unencodable(error)
        # Scores go first: if they fail, no observation has left, and the whole batch can safely go again.
        scored = self._send_scores(batch, len(events)) if events else DELIVERED
        if scored.verdict is not Verdict.DELIVERED or (events and not observations and not scored.refused):
            return scored
        # Even when empty, this shows whether scores were refused only because the address is wrong.
        result = self._client.export(payload, TRACES, langfuse=True)
        if result.verdict is Verdict.DELIVERED and scored.refused:
            return replace(scored, refused=scored.refused + result.refused)
        return result

    def _send_scores(self, batch: bytes, count: int) -> Result:
        url = self._url + INGESTION
        reply = self._client.exchange("POST", INGESTION, body=batch, headers={"content-type": "application/json"})
        result = reply if isinstance(reply, Result) else failure(reply, url) or score_result(reply.body, url)
        if isinstance(reply, HttpReply) and reply.status in (404, 405, 410):
            return replace(result, verdict=Verdict.DELIVERED, refused=count)  # or they would hold up spans for ever
        return replace(result, verdict=Verdict.RETRY) if result.verdict is Verdict.IN_DOUBT else result

    def _look_up(self, spans: Sequence[Span]) -> set[tuple[str, str]] | Result | None:
        """The trace and span ids in the spans' traces and time range. None if this server has no such route."""
        missing = {(span.trace_id, span.span_id) for span in spans}
        query, found = _query(spans), set[tuple[str, str]]()
        while True:
            reply = self._client.exchange("GET", OBSERVATIONS, query=query)
            if isinstance(reply, HttpReply) and reply.status in NO_SUCH_ROUTE:
                return None
            if isinstance(reply, HttpReply) and reply.status in (400, 414) and "filter" in query:
                del query["filter"]  # the time range alone gives the same answer, in more pages
                continue
            page = self._page(reply)
            if isinstance(page, Result):
                return _unanswered(page)
            rows, cursor = page
            found |= rows & missing
            if found == missing or not cursor or cursor == query.get("cursor"):
                return found
            query["cursor"] = cursor

    def _look_up_scores(self, scores: Sequence[Span]) -> set[tuple[str, str]] | Result:
        """The trace and span ids of those that are there with their value. A server that cannot say is believed."""
        query = {"limit": "100", "id": ",".join(id for score in scores for id in score_ids(score))}
        reply, url = self._client.exchange("GET", SCORES, query=query), self._url + SCORES
        if isinstance(reply, Result):
            return _unanswered(reply)
        if reply.status in NO_SUCH_ROUTE:
            return {(score.trace_id, score.span_id) for score in scores}
        if failed := failure(reply, url):
            return _unanswered(failed)
        try:
            values = {row["id"]: row["value"] for row in json.loads(reply.body)["data"]}
        except (ValueError, TypeError, KeyError):
            return not_langfuse(url)
        return {
            (score.trace_id, score.span_id)
            for score in scores
            if score.attributes[attr.SCORE_VALUE] in map(values.get, score_ids(score))
        }

    def _page(self, reply: HttpReply | Result) -> tuple[set[tuple[str, str]], str | None] | Result:
        url = self._url + OBSERVATIONS
        if isinstance(reply, Result):
            return reply
        try:
            if failed := failure(reply, url):
                return failed
            page = json.loads(reply.body)
            return {(row["traceId"], row["id"]) for row in page["data"]}, (page.get("meta") or {}).get("cursor")
        except (ValueError, TypeError, KeyError, AttributeError):
            return not_langfuse(url)


def _unanswered(result: Result) -> Result:
    """A question's failure, which says nothing against the spans."""
    passing = result.verdict in (Verdict.RETRY, Verdict.IN_DOUBT)
    return replace(result, verdict=Verdict.RETRY if passing else Verdict.BLOCKED)


def _query(spans: Sequence[Span]) -> dict[str, str]:
    traces, starts = sorted({span.trace_id for span in spans}), [span.start_ns for span in spans]
    any_of = [{"type": "stringOptions", "column": "traceId", "operator": "any of", "value": traces}]
    return {
        "fields": "core",
        "limit": "1000",
        "fromStartTime": timestamp(min(starts) - 10**9),
        "toStartTime": timestamp(max(starts) + 10**9),
        **({"traceId": traces[0]} if len(traces) == 1 else {"filter": dumps(any_of)}),
    }
