"""Adds items to a Langfuse dataset, through Langfuse's API client."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

from pydantic import ValidationError

from hermes_observability.langfuse.api import NotFound, with_client
from hermes_observability.model import ids
from hermes_observability.model.destination import DestinationSpec, Result
from hermes_observability.model.spans import Json

if TYPE_CHECKING:
    from langfuse.api import LangfuseAPI
    from langfuse.api.core import RequestOptions

_ONCE: RequestOptions = {"max_retries": 0}


@dataclass(frozen=True, slots=True)
class Item:
    """A turn as a dataset item. It has no expected output: a person adds that."""

    trace_id: str
    span_id: str
    input: Json
    metadata: Json


def add_items(
    spec: DestinationSpec, dataset: str, items: Iterable[Item], done: Callable[[bool], None]
) -> Result | None:
    """Makes the dataset if need be, and calls `done` with whether each item was new. Gives the failure, if any.

    An item that is there already is not sent again, since that would undo what people have edited in it.
    """

    def add(api: LangfuseAPI) -> None:
        if not _exists(partial(api.datasets.get, quote(dataset, safe=""), request_options=_ONCE)):
            _call(partial(api.datasets.create, name=dataset, request_options=_ONCE))
        for item in items:
            id = f"hermes-{ids.trace_id(dataset, item.span_id)}"  # ids are unique in the whole project
            if new := not _exists(partial(api.dataset_items.get, id, request_options=_ONCE)):
                create = partial(api.dataset_items.create, id=id, dataset_name=dataset, request_options=_ONCE)
                source = partial(create, source_trace_id=item.trace_id, source_observation_id=item.span_id)
                _call(partial(source, input=item.input, metadata=item.metadata))
            done(new)

    return with_client(spec, add, patient=True)


def _exists(get: Callable[[], object]) -> bool:
    try:
        _call(get)
    except NotFound:
        return False
    return True


def _call(request: Callable[[], object]) -> None:
    """The client insists on fields that older servers leave out. A reply that has an id is enough for us."""
    try:
        request()
    except ValidationError as error:
        if any(each["loc"] in ((), ("id",)) for each in error.errors()):
            raise
