"""Opens a Relay destination."""

from collections.abc import Mapping
from pathlib import Path

from hermes_observability.model.destination import Destination
from hermes_observability.relay.atif import AtifDestination
from hermes_observability.relay.atof import AtofDestination
from hermes_observability.relay.plugins import PluginsDestination
from hermes_observability.relay.runner import Relay
from hermes_observability.relay.targets import AtifTarget, AtofTarget, Target


def connect(target: Target, env: Mapping[str, str], state: Path) -> Destination:
    if isinstance(target, AtifTarget):
        return AtifDestination(target, Relay(), state)
    if isinstance(target, AtofTarget):
        return AtofDestination(target, Relay(), state)
    return PluginsDestination(target, Relay(), state, env)
