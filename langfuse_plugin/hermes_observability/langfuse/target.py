"""One Langfuse project, and the routes that we use there."""

from __future__ import annotations

from dataclasses import dataclass

from hermes_observability.model.destination import Unavailable
from hermes_observability.model.problems import Problem
from hermes_observability.net.connection import Connection

TRACES = "/api/public/otel/v1/traces"
INGESTION = "/api/public/ingestion"
OBSERVATIONS = "/api/public/v2/observations"
SCORES = "/api/public/v3/scores"
OLDER_SCORES = "/api/public/v2/scores"  # Langfuse 4 refuses it
DATASETS = "/api/public/v2/datasets"
DATASET_ITEMS = "/api/public/dataset-items"
PROJECTS = "/api/public/projects"
#: How a server before Langfuse 4 answers at OBSERVATIONS; 501 is from 3.143 to 3.158.
NO_SUCH_ROUTE = (404, 501)


@dataclass(frozen=True, slots=True)
class Target:
    """The `options` of a Langfuse destination's spec."""

    connection: Connection  # to the base URL
    environment: str | None = None
    release: str | None = None
    debug: bool = False
    obstacle: Problem | None = None  # why it cannot be opened

    def usable_connection(self) -> Connection:
        if self.obstacle:
            raise Unavailable(f"{self.obstacle.subject}: {self.obstacle.cause}", self.obstacle.fix)
        return self.connection
