"""Writes the committed dashboards and rules: `python -m hermes_observability.grafana.build`."""

import json

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from hermes_observability.grafana import alerts, cost, health, jobs, latency, overview
from hermes_observability.grafana.files import stack_directory


def generated() -> dict[str, str]:
    """By their paths in the stack."""
    boards = [module.build().build() for module in (overview, jobs, cost, latency, health)]
    files = {
        f"dashboards/{b.uid}.json": json.dumps(b, cls=JSONEncoder, indent=2, sort_keys=True) + "\n" for b in boards
    }
    note = "# Prometheus alert rules for Hermes Agent. The first rule is the daily budget in dollars.\n"
    return files | {"alerts.yaml": note + yaml.safe_dump(alerts.rules(), sort_keys=False, width=116)}


if __name__ == "__main__":
    for name, text in generated().items():
        (stack_directory() / name).write_bytes(text.encode())
