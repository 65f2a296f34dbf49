"""The settings of a Relay destination. The reference page is generated from the descriptions here."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from hermes_observability.config.settings import DestinationOptions
from hermes_observability.config.validation import Options
from hermes_observability.relay.targets import AGENT_NAME, ATIF_TEMPLATE, ATOF_FILENAME, UNKNOWN


def _path(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("This holds a control character, as \\t gives in double quotes. Use single quotes.")
    if "://" in text:
        raise ValueError("This must be a path on this machine. For a server, use a plugins.toml.")
    return text


PathText = Annotated[str, AfterValidator(_path)]


class Atof(Options):
    """The settings of the ATOF file."""

    enabled: bool = Field(default=True, description="Whether events are written.")
    directory: PathText = Field(default=".", description="The folder. A relative one starts where Hermes ran.")
    filename: PathText = Field(default=ATOF_FILENAME, description="The name of the file.")
    mode: Literal["append", "overwrite"] = Field(
        default="append", description="`overwrite` starts the file afresh for each Hermes process."
    )


class Atif(Options):
    """The settings of the ATIF files."""

    enabled: bool = Field(default=True, description="Whether trajectories are written.")
    directory: PathText | None = Field(default=None, description="The folder. A relative one starts where Hermes ran.")
    filename_template: PathText = Field(default=ATIF_TEMPLATE, description="The name of a session's file.")
    agent_name: str = Field(default=AGENT_NAME, description="The agent's name in the trajectory.")
    agent_version: str = Field(default=UNKNOWN, description="The agent's version in the trajectory.")
    model_name: str = Field(default=UNKNOWN, description="The model to name where none was recorded.")
    subagent_export_mode: Literal["embedded", "all"] = Field(
        default="embedded", description="`all` also gives each subagent a file of its own."
    )

    @field_validator("filename_template")
    @classmethod
    def _known_fields(cls, template: str) -> str:
        if set("{}") & set(template.replace("{session_id}", "")):
            raise ValueError("Only {session_id} may stand in braces, so the default is used. Remove the others.")
        return template


class RelayOptions(DestinationOptions):
    """The settings of a destination of type `relay`."""

    atof: Atof | None = Field(default=None, description="Write ATOF events to a file.")
    atif: Atif | None = Field(default=None, description="Write an ATIF trajectory for each session.")
    plugins_toml: PathText | None = Field(default=None, description="Hand the events to the exporters in this file.")
    max_chars: int = Field(default=10_000_000, ge=100, description="The most characters in a field or message.")
    max_span_bytes: int = Field(default=100_000_000, ge=1000, description="The most content in one span.")
