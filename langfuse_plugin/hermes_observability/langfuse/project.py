"""The project that a pair of keys opens."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from hermes_observability.langfuse.target import PROJECTS
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.net.http import HttpClient
from hermes_observability.net.replies import ADDRESS_FIX


@dataclass(frozen=True, slots=True)
class Project:
    """A Langfuse project."""

    id: str
    name: str

    def link(self, base_url: str) -> str:
        return f"{base_url}/project/{quote(self.id, safe='')}"

    def trace_link(self, base_url: str) -> str:
        """Langfuse 4 no longer finds a trace by its id alone."""
        return f"{self.link(base_url)}/traces/{{trace_id}}"

    def turns_link(self, base_url: str) -> str:
        """Without the filter, Langfuse 4 lists every observation as a row."""
        roots = quote("isRootObservation;boolean;;=;true", safe="")
        return f"{self.link(base_url)}/traces?filter={roots}"


def ask_project(client: HttpClient, base_url: str) -> Project | Result:
    """Not through Langfuse's own client, which insists on fields that older servers leave out."""
    reply = client.request("GET", PROJECTS, query={})
    if isinstance(reply, Result):
        return reply
    with suppress(ValueError, LookupError, TypeError):
        project = json.loads(reply.body)["data"][0]
        if project["id"]:
            return Project(str(project["id"]), str(project["name"]))
    return not_langfuse(base_url)


def not_langfuse(url: str) -> Result:
    return Result(Verdict.BLOCKED, f"{url} did not answer as Langfuse does.", ADDRESS_FIX)
