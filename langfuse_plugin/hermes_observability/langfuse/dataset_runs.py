"""Sends replayed calls as a run of a dataset, which Langfuse also calls an experiment."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from hermes_observability.langfuse.api import target_of, with_http
from hermes_observability.langfuse.datasets import DatasetItem, find_dataset, item_id
from hermes_observability.langfuse.destination import LangfuseDestination
from hermes_observability.langfuse.mapping import TRACE_NAME, LangfuseMapping
from hermes_observability.model import attributes as attr
from hermes_observability.model import ids
from hermes_observability.model.destination import DestinationSpec, Result, Verdict
from hermes_observability.model.replay import Match
from hermes_observability.model.spans import AttributeValue, Kind, Span
from hermes_observability.otlp.attributes import Mapped
from hermes_observability.otlp.jsontext import dumps

_RUN_ITEMS = "/api/public/dataset-run-items"
_ENVIRONMENT = "sdk-experiment"  # where Langfuse's own SDK puts them, apart from the agent's traces
_SCORE = "same_step"


class _RunMapping(LangfuseMapping):
    """The mapping of a call as the root of an experiment's item."""

    def __init__(self) -> None:
        super().__init__(_ENVIRONMENT)
        self.experiment: dict[str, AttributeValue] = {}

    def __call__(self, span: Span) -> Mapped:
        mapped = super().__call__(span)
        fields = {f"langfuse.experiment.{name}": value for name, value in self.experiment.items()}
        return Mapped(mapped.name, {**mapped.attributes, **fields, TRACE_NAME: "replay"})


def add_run(
    spec: DestinationSpec, dataset: str, run: str, calls: Sequence[tuple[DatasetItem, Span, Match]]
) -> Result | None:
    """The dataset must have the items. A call that Langfuse lists is not sent again. Gives the failure, if any."""
    dataset_id = with_http(spec, lambda http: find_dataset(http, dataset), patient=True)
    if isinstance(dataset_id, Result):
        return dataset_id
    mapping = _RunMapping()
    with closing(LangfuseDestination(target_of(spec), mapping=mapping)) as destination:
        if isinstance(listed := destination.listed([call for _, call, _ in calls]), Result):
            return listed
        for item, call, match in calls:
            spans = [_score(call, match)] if match.compared else []  # sending one again does no harm
            if call.span_id not in (listed or ()):
                id = item_id(dataset, item)
                if isinstance(run_id := _linked(spec, run, id, call), Result) and run_id.verdict is Verdict.RETRY:
                    return run_id
                mapping.experiment = {
                    "id": run_id if isinstance(run_id, str) else ids.span_id(dataset, run),
                    "name": run,
                    "dataset.id": dataset_id or "",
                    "item.id": id,
                    "item.expected_output": dumps(item.expected_output),
                    "item.root_observation_id": call.span_id,
                }
                spans.insert(0, call)
            if spans and (result := destination.send(spans)).verdict is not Verdict.DELIVERED:
                return result
    return None


def _linked(spec: DestinationSpec, run: str, item: str, call: Span) -> str | Result:
    """The run's id. Older servers need this link; newer ones go by the span's attributes, and may refuse it."""
    link = {"runName": run, "datasetItemId": item, "traceId": call.trace_id, "observationId": call.span_id}
    return with_http(spec, lambda http: str(http.post(_RUN_ITEMS, json=link).json()["datasetRunId"]), patient=True)


def _score(call: Span, match: Match) -> Span:
    attributes: dict[str, AttributeValue] = {attr.SCORE_NAME: _SCORE, attr.SCORE_VALUE: float(match is Match.SAME)}
    where = replace(call, kind=Kind.SCORE, span_id=ids.span_id(call.span_id, _SCORE), parent_id=call.span_id)
    return replace(where, attributes=attributes, content={"input": match.label})
