"""What `register` asks of the Hermes that is loading us."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from hermes_observability.hermes.home import dig, plugin_entry


def hermes_version() -> str:
    import hermes_cli

    return str(getattr(hermes_cli, "__version__", ""))


def hermes_folder() -> Path | None:
    """The folder from which this process has imported Hermes."""
    file = getattr(sys.modules.get("hermes_constants"), "__file__", None)
    return Path(file).parent if file else None


def propagated(setting: object) -> set[str]:
    """The words of the `propagate` setting, as typed."""
    items = setting if isinstance(setting, list | tuple) else [setting]
    return {word for item in items if item for word in str(item).lower().replace(",", " ").split()}


def may_chat() -> bool:
    """False where nobody can type a slash command. Registering one there would make Hermes import prompt_toolkit."""
    return sys.argv[1:2] != ["trace"] and {"-z", "--oneshot"}.isdisjoint(sys.argv[1:])


def is_isolated() -> bool:
    """Whether this is the process in which `plugins.isolation: host` runs plugins, apart from the agent."""
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def waits_out_outages() -> bool:
    """Whether this Hermes can start over after its last retry."""
    return dig(loaded_config(), "agent", "auto_recovery_cycles") is not None


def raw_settings() -> Mapping[str, object]:
    """Unchecked, from the config that Hermes has just read. Checking them is too slow for the agent's thread."""
    settings = dig(plugin_entry(loaded_config()), "settings")
    return settings if isinstance(settings, Mapping) else {}


def loaded_config() -> Mapping[str, object]:
    """That of the current home, from Hermes's cache. It must not be changed."""
    from hermes_cli import config

    loaded: Mapping[str, object] = getattr(config, "load_config_readonly", config.load_config)()
    return loaded
