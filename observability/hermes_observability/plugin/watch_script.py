"""Runs hermes-observability's watch for Hermes's cron. `hermes trace watch --install` copies it to `scripts/`.

It must work when the plugin is gone, so it needs only the standard library until it has found it.
The plugin replaces this file after an upgrade, so edits to it do not last.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

_PACKAGE = "hermes_observability"


def _find_code(home: Path) -> None:
    """As in Hermes, a pip install wins over a clone."""
    clones = sorted(home.glob(f"plugins/*/observability/{_PACKAGE}"))
    if clones and find_spec(_PACKAGE) is None:
        spec = ModuleSpec(_PACKAGE, None, is_package=True)
        spec.submodule_search_locations = sorted(map(str, clones[0].parents[1].glob(f"*/{_PACKAGE}")))
        sys.modules[_PACKAGE] = module_from_spec(spec)


def main(script: Path) -> None:
    home, note = script.parents[1], script.with_suffix(".broken")
    _find_code(home)
    try:
        from hermes_observability.plugin import watch_report

        text = watch_report(home, script.stem.rpartition("_")[2])  # the end of the script's name says which job it is
    except Exception as error:  # an exit code would make cron repeat the alarm at every tick
        if not note.exists():
            missing = f"{error.name} cannot be imported" if isinstance(error, ImportError) else type(error).__name__
            print(f"hermes-observability: the watch cannot run ({missing}), and tracing may have stopped.")
            print("If Hermes was updated, install the plugin again. If you removed it, remove this cron job too.")
            print("Otherwise run `hermes trace watch` to see why.")
            note.touch()
        return
    if note.exists():
        print("hermes-observability: the watch runs again.")
        note.unlink()
    # Cron reads the pipe as UTF-8, whatever Windows would choose for it.
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main(Path(__file__).absolute())
