"""A throwaway Hermes home that talks to the scripted model and to nothing beyond this machine."""

import json
import os
import re
import shutil
import site
from collections.abc import Iterable, Mapping
from pathlib import Path

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import MODEL_NAME, Json

PLUGIN_NAME = "hermes-observability"
TOOLSETS = ("delegation", "terminal", "file")
CLOSED_PROXY = "http://127.0.0.1:9"  # the discard port
LOOPBACK = "127.0.0.1,localhost,::1"
# What a process needs in order to start; keys and destinations stay behind.
INHERITED = (
    *("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "TMPDIR"),
    *("PATHEXT", "SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PROGRAMFILES", "LOCALAPPDATA", "TEMP", "TMP"),
)

OFFLINE: Json = {
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "model_catalog": {"enabled": False},
    "curator": {"enabled": False},
    "lsp": {"enabled": False},
    "agent": {"environment_probe": False},
    # Answers "no" to the question about shared metrics with which newer Hermes opens.
    "telemetry": {"shared_metrics": {"enabled": False, "send": False, "offer_version": 2}},
}


def merge(base: Mapping[str, object], extra: Mapping[str, object]) -> Json:
    merged = dict(base)
    for key, value in extra.items():
        old = merged.get(key)
        merged[key] = merge(old, value) if isinstance(old, Mapping) and isinstance(value, Mapping) else value
    return merged


def plugin_settings(settings: Mapping[str, object]) -> Json:
    """Our settings, where Hermes's config.yaml holds them."""
    return {"plugins": {"entries": {PLUGIN_NAME: {"settings": dict(settings)}}}}


def _provider(model: ScriptedModel, api_mode: str) -> Json:
    choice = {"default": MODEL_NAME, "context_length": model.context_length}
    address = {"base_url": model.origin if api_mode == "anthropic_messages" else model.base_url, "api_key": "x"}
    if api_mode == "chat_completions":
        return {"model": {"provider": "custom", **choice, **address}}
    # Hermes honours a Responses api_mode only for a provider that has a name.
    named = {"name": "scripted", "api_mode": api_mode, **address}
    return {"model": {"provider": "custom:scripted", **choice}, "custom_providers": [named]}


class ThrowawayHome:
    """A Hermes home in the empty folder `root`, which stands for a user's home directory."""

    def __init__(self, root: Path, model: ScriptedModel, *, api_mode: str = "chat_completions") -> None:
        self.root = root
        self.home = root / ".hermes"
        self.project = root / "project"
        self.home.mkdir(parents=True)
        self.project.mkdir()
        self.config = OFFLINE
        self.configure(
            {
                **_provider(model, api_mode),
                "platform_toolsets": dict.fromkeys(("cli", "cron", "api_server", "webhook"), TOOLSETS),
                "terminal": {"cwd": str(self.project)},
                "plugins": {"enabled": []},
            }
        )

    def configure(self, extra: Mapping[str, object]) -> None:
        """Rewrite config.yaml with `extra` merged in. Changes that Hermes made to it are lost."""
        self.config = merge(self.config, extra)
        text = json.dumps(self.config, indent=2, ensure_ascii=False)
        text = re.sub(r"( -?\d+)(e[-+]\d+,?)$", r"\1.0\2", text, flags=re.M)  # JSON is YAML, but 1e-05 needs a point
        (self.home / "config.yaml").write_text(text, encoding="utf-8")

    def enable(self, names: Iterable[str]) -> None:
        self.configure({"plugins": {"enabled": [*self.config["plugins"]["enabled"], *names]}})

    def copy_plugin(self, folder: Path, name: str) -> None:
        leave_out = shutil.ignore_patterns(".*", "tests", "docs")
        shutil.copytree(folder, self.home / "plugins" / name, ignore=leave_out)

    def environment(self) -> dict[str, str]:
        """Hermes has no switch for some of its look-ups, so they are sent to a proxy that is not there."""
        proxies = {"HTTP_PROXY": CLOSED_PROXY, "HTTPS_PROXY": CLOSED_PROXY, "ALL_PROXY": CLOSED_PROXY}
        proxies["NO_PROXY"] = LOOPBACK
        if os.name != "nt":
            proxies |= {name.lower(): value for name, value in proxies.items()}
        return {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            **proxies,
            "HOME": str(self.root),
            "USERPROFILE": str(self.root),
            "HERMES_HOME": str(self.home),
            "PYTHONUSERBASE": site.getuserbase(),  # else a new HOME would hide `pip install --user`
            "PYTHONUTF8": "1",
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
