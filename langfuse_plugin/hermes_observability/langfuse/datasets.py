"""Adds items to a Langfuse dataset. Langfuse's own client insists on fields that older servers leave out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from hermes_observability._util.file_permissions import make_folder, open_fitted
from hermes_observability.langfuse.api import NotFound, with_http
from hermes_observability.langfuse.target import DATASET_ITEMS, DATASETS
from hermes_observability.model import ids
from hermes_observability.model.destination import DestinationSpec, Result
from hermes_observability.model.spans import Json

_BAD_NAMES = {
    "%": "Langfuse decodes a name twice, so it cannot find a dataset with % in its name.",
    "^/|//|/$": "Langfuse reads / as a folder, so a name cannot begin or end with it, or have two in a row.",
    "<[^>]*>": "Langfuse refuses a name that looks like an HTML tag.",
}


@dataclass(frozen=True, slots=True)
class DatasetItem:
    """A turn or a model call as a dataset item. A turn has no expected output: a person adds that."""

    trace_id: str
    span_id: str
    input: Json
    metadata: Json
    expected_output: Json = None


def name_problem(dataset: str) -> str | None:
    """Why Langfuse cannot have a dataset of that name."""
    return next((reason for pattern, reason in _BAD_NAMES.items() if re.search(pattern, dataset)), None)


def add_items(
    spec: DestinationSpec, dataset: str, items: Iterable[DatasetItem], done: Callable[[bool], None], state: Path
) -> Result | None:
    """Makes the dataset if need be, and calls `done` with whether each item was new. Gives the failure, if any.

    No item is sent twice, since that would undo what people have edited, archived or deleted. Langfuse forgets a
    deleted item, so the folder `state` keeps the ids that each dataset has had.
    """

    def add(http: httpx.Client) -> None:
        dataset_id = find_dataset(http, dataset) or _create(http, DATASETS, {"name": dataset})
        make_folder(state)
        with open(state / ids.span_id(spec.address, dataset_id), "a+", encoding="ascii", opener=open_fitted) as file:
            file.seek(0)
            had = set(file.read().split())
            for item in items:
                id = item_id(dataset, item)
                if new := id not in had and not _find(http, f"{DATASET_ITEMS}/{id}"):
                    _create(http, DATASET_ITEMS, {"id": id, "datasetName": dataset, **_fields(item)})
                if id not in had:
                    print(id, file=file, flush=True)
                done(new)

    return with_http(spec, add, patient=True)


def item_id(dataset: str, item: DatasetItem) -> str:
    """It must be unique in the whole project."""
    return f"hermes-{ids.trace_id(dataset, item.span_id)}"


def find_dataset(http: httpx.Client, name: str) -> str | None:
    """Its id."""
    return _find(http, f"{DATASETS}/{quote(name, safe='')}")


def _fields(item: DatasetItem) -> dict[str, Json]:
    source = {"sourceTraceId": item.trace_id, "sourceObservationId": item.span_id}
    expected = {"expectedOutput": item.expected_output} if item.expected_output else {}
    return source | {"input": item.input, "metadata": item.metadata} | expected


def _find(http: httpx.Client, path: str) -> str | None:
    """The id of what is there."""
    try:
        return str(http.get(path).json()["id"])
    except NotFound:
        return None


def _create(http: httpx.Client, path: str, fields: dict[str, Json]) -> str:
    return str(http.post(path, json=fields).json()["id"])
