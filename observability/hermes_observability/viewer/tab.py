"""The tab in `hermes dashboard`, which Hermes looks for only in a folder under `plugins/`."""

import shutil
from pathlib import Path

from hermes_observability.config.installed_files import TAB_FILES, TAB_SOURCE, tab_folder
from hermes_observability.hermes.home import PLUGIN_NAME


def install_tab(home: Path) -> Path:
    """Give a pip install its tab, or renew it, and say where it is. Raises OSError.

    The folder has no plugin.yaml, so Hermes neither loads nor lists it as a plugin.
    """
    cloned = home / "plugins" / PLUGIN_NAME
    if (cloned / "dashboard" / "manifest.json").exists():
        return cloned
    target = tab_folder(home) / "dashboard"
    target.mkdir(parents=True, exist_ok=True)
    for name in TAB_FILES:
        shutil.copyfile(TAB_SOURCE / name, target / name)
    return target.parent


def remove_tab(home: Path) -> bool:
    """Whether there was one to remove. Raises OSError."""
    if found := tab_folder(home).exists():
        shutil.rmtree(tab_folder(home))
    return found
