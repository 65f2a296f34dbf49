"""The backends that `setup` knows. Addresses and headers are from each one's own documentation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Preset:
    """What `setup` asks for a backend, and the settings that it starts with."""

    title: str
    type: str = "otlp"
    address: str = ""  # the default; without one it is asked for
    regions: Mapping[str, str] = field(default_factory=dict)  # the first is the default
    key: str = ""  # what the backend calls its secret
    header: str = ""  # where the secret goes, with {} for it
    key_needed: bool = False
    entry: Mapping[str, object] = field(default_factory=dict)
    hint: str = ""
    tried: bool = False  # against the backend itself


_HEADERS = "Headers, as name=value,name=value"
# Its Badger store makes a key of each value. It answers one over 65,000 bytes as an outage, which holds up the rest.
_JAEGER = {"max_attribute_bytes": 60_000}
_TEMPO = {"max_attribute_bytes": 2048}  # its default, past which it cuts a value
_BILLED_BY_BYTE = {"history": "new"}

PRESETS: Mapping[str, Preset] = {
    "langfuse": Preset(
        "Langfuse, Cloud or self-hosted",
        "langfuse",
        regions={
            "eu": "https://cloud.langfuse.com",
            "us": "https://us.cloud.langfuse.com",
            "jp": "https://jp.cloud.langfuse.com",
            "hipaa": "https://hipaa.cloud.langfuse.com",
        },
        key="Secret key",
        key_needed=True,
        hint="The keys are in the project's settings, under API Keys. They work in their own region only.",
        tried=True,
    ),
    "phoenix": Preset(
        "Arize Phoenix",
        address="http://localhost:6006",
        key="API key",
        header="authorization=Bearer {}",
        entry={"project": "hermes"},
        tried=True,
    ),
    "mlflow": Preset("MLflow", address="http://localhost:5000", key=_HEADERS, tried=True),
    "grafana-cloud": Preset(
        "Grafana Cloud",
        key="Access policy token",
        header="authorization=Basic {}",
        key_needed=True,
        entry={"signals": ["traces", "metrics"], **_TEMPO, **_BILLED_BY_BYTE},
        hint="The stack's OpenTelemetry card has the address, which ends in /otlp, and the instance id.",
    ),
    "tempo": Preset("Grafana Tempo", address="http://localhost:4318", key=_HEADERS, entry=_TEMPO),
    "jaeger": Preset("Jaeger", address="http://localhost:4318", key=_HEADERS, entry=_JAEGER, tried=True),
    "honeycomb": Preset(
        "Honeycomb",
        regions={"us": "https://api.honeycomb.io", "eu": "https://api.eu1.honeycomb.io"},
        key="API key",
        header="x-honeycomb-team={}",
        key_needed=True,
        entry={"max_attribute_bytes": 64_000},
    ),
    "signoz": Preset(
        "SigNoz",
        key="Ingestion key",
        header="signoz-ingestion-key={}",
        entry={"signals": ["traces", "metrics"], **_BILLED_BY_BYTE},
        hint="Cloud is at https://ingest.REGION.signoz.cloud. Self-hosted, it is on port 4318 and needs no key.",
    ),
    "otlp": Preset("Any other OTLP backend", address="http://localhost:4318", key=_HEADERS, tried=True),
    "relay": Preset("NVIDIA NeMo Relay: ATIF trajectories in a folder", "relay", "~/hermes-trajectories", tried=True),
    "file": Preset("An audit log of tool calls and approvals", "file", tried=True),
    "local": Preset("No destination: only enable the plugin", "", tried=True),
}
