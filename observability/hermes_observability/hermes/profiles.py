"""The profiles of a Hermes installation."""

from pathlib import Path

from hermes_observability.hermes.home import profile_name


def profile_homes(home: Path, *, every: bool) -> dict[str, Path]:
    """Homes by profile name: this one, or with `every` the default home and then each folder under its `profiles`."""
    if not every:
        return {profile_name(home): home}
    root = home.parent.parent if home.parent.name == "profiles" else home
    named = [path for path in sorted(root.glob("profiles/*")) if path.is_dir() and path.name != "default"]
    return {"default": root} | {path.name: path for path in named}
