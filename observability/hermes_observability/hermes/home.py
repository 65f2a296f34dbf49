"""A Hermes home: where it is, its config.yaml, and the variables that belong to it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

PLUGIN_NAME = "hermes-observability"
# It notes each assignment, since a variable may already have had the file's value.
_LOAD_ENV = """
import json, os
from hermes_cli.env_loader import load_hermes_dotenv
written = {}



class Noting(dict):
    def __setitem__(self, name, value):
        written[name] = value
        super().__setitem__(name, value)
os.environ = Noting(os.environ)
load_hermes_dotenv()
print("\\n" + json.dumps(written))
"""


class Unanswered(Exception):
    """A question that Hermes could not be asked. The text says why."""


def current_home() -> Path:
    """Inside a hook, the home of the profile whose turn it is."""
    try:
        from hermes_constants import get_hermes_home
    except ImportError:  # hermes-trace, installed apart from Hermes
        return Path(os.environ.get("HERMES_HOME", "").strip() or Path.home() / ".hermes")
    return Path(get_hermes_home())


def command_home() -> Path:
    """As `hermes` itself chooses: the profile set by `hermes profile use`, unless HERMES_HOME names another profile."""
    home = current_home()
    main = getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", None)
    chosen_by_hermes = "hermes_cli.main" in sys.modules or main == "hermes_cli.main"  # perhaps with `-p default`
    if not chosen_by_hermes and home.parent.name != "profiles" and (chosen := home / "active_profile").is_file():
        profile = home / "profiles" / chosen.read_text(encoding="utf-8").strip()
        return profile if profile.is_dir() and profile.parent.name == "profiles" else home
    return home


def profile_name(home: Path) -> str:
    return home.name if home.parent.name == "profiles" else "default"


def secret_scope() -> Mapping[str, str] | None:
    """The variables of the profile whose turn it is, where Hermes keeps them apart. Call it inside the hook."""
    current = getattr(sys.modules.get("agent.secret_scope"), "current_secret_scope", None)
    scope: Mapping[str, str] | None = current() if current else None
    return scope


def scoped_environment(scope: Mapping[str, str] | None) -> dict[str, str]:
    """Where one process serves several profiles, its own variables may be another profile's."""
    multiplexing = getattr(sys.modules.get("agent.secret_scope"), "is_multiplex_active", None)
    if scope is not None and multiplexing and multiplexing():
        return dict(scope)
    return {**os.environ.copy(), **(scope or {})}


def command_environment(home: Path) -> dict[str, str]:
    """For commands. As in Hermes, .env wins over the shell."""
    return {**os.environ, **written_variables(home)}


def written_variables(home: Path) -> dict[str, str]:
    """What .env sets. Raises OSError, or UnicodeError if it is not UTF-8 and Hermes cannot read it either."""
    from dotenv import dotenv_values

    try:
        written = dotenv_values(home / ".env", encoding="utf-8-sig")
    except UnicodeError:
        if (loaded := loaded_by_hermes((home / ".env").read_bytes())) is None:
            raise
        return dict(loaded)
    return {name: value for name, value in written.items() if value is not None}


@lru_cache(maxsize=8)
def loaded_by_hermes(env_file: bytes) -> Mapping[str, str] | None:
    """The variables that Hermes's own loader sets from such a .env file. None if it fails, or is not installed.

    The loader changes its process's variables and may rewrite the file, so it gets a process and a copy of its own.
    """
    import json
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(prefix="hermes-env-") as folder:
        (Path(folder) / ".env").write_bytes(env_file)
        env = {**os.environ, "HERMES_HOME": folder, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        try:
            done = subprocess.run([sys.executable, "-P", "-c", _LOAD_ENV], env=env, capture_output=True, timeout=60)
            loaded: dict[str, str] = json.loads(done.stdout.splitlines()[-1])
        except (OSError, subprocess.TimeoutExpired, IndexError, ValueError):
            return None
    return loaded


def config_source(home: Path) -> bytes:
    """Raises ValueError with the cause."""
    try:
        return (home / "config.yaml").read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise ValueError(f"It cannot be read: {error.strerror}.") from error


def parse_config(source: bytes, env: Mapping[str, str]) -> tuple[object, Any]:
    """config.yaml with `${VAR}` filled in, as Hermes does, and as it was written. Raises ValueError with the cause."""
    from hermes_observability._util import yaml_reader

    try:
        config, written = yaml_reader.load(source), yaml_reader.compose(source)
    except yaml_reader.InvalidYaml as error:
        raise ValueError(f"It is {error}.") from None
    return _expanded({} if config is None else config, env, depth=12), written


def dig(config: object, *keys: str) -> object:
    for key in keys:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config


def plugin_entry(config: object) -> object:
    return dig(config, "plugins", "entries", PLUGIN_NAME)


def enabled_plugins(config: object) -> frozenset[str]:
    def listed(key: str) -> set[str]:
        names = dig(config, "plugins", key)
        return set(map(str, names)) if isinstance(names, list) else set()

    return frozenset(listed("enabled") - listed("disabled"))


def _expanded(value: object, env: Mapping[str, str], depth: int) -> object:
    if isinstance(value, str):
        return re.sub(r"\$\{([^}]+)\}", lambda match: env.get(match[1], match[0]), value)
    if isinstance(value, dict) and depth:
        return {key: _expanded(item, env, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_expanded(item, env, depth - 1) for item in value]
    return value


def profile_homes(home: Path, *, every: bool) -> dict[str, Path]:
    """Homes by profile name: this one, or with `every` the default home and then each folder under its `profiles`."""
    if not every:
        return {profile_name(home): home}
    root = home.parent.parent if home.parent.name == "profiles" else home
    named = [path for path in sorted(root.glob("profiles/*")) if path.is_dir() and path.name != "default"]
    return {"default": root} | {path.name: path for path in named}
