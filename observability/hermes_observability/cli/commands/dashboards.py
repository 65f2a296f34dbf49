"""`hermes trace dashboards`: write the dashboards, the alert rules and a Compose stack that loads them."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from hermes_observability._util.terminal import printable
from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.main import UsageError
from hermes_observability.grafana.files import stack_directory, stack_files


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the folder to write to; it is made if need be")
    parser.add_argument("--force", action="store_true", help="replace files there that differ from these")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    directory: Path = args.directory.expanduser()
    files = {directory / name: data for name, data in stack_files().items()}
    if not files:
        print(printable(f"{stack_directory()} is missing. Install the plugin again."), file=sys.stderr)
        return 1
    try:
        _write(files, force=args.force)
    except OSError as error:
        print(printable(f"{error.filename or directory} cannot be written: {error.strerror}."), file=sys.stderr)
        return 1
    if args.json:
        print(json.dumps({"files": list(map(str, files))}, indent=2))
    else:
        print(printable(f"Wrote {len(files)} files to {directory}."))
        print("With your own Grafana and Prometheus: import dashboards/*.json, and add alerts.yaml to `rule_files`.")
        print("Without: run `docker compose up -d` there, and open http://127.0.0.1:3000.")
    return 0


def _write(files: dict[Path, bytes], *, force: bool) -> None:
    changed = [str(path) for path, data in files.items() if path.exists() and path.read_bytes() != data]
    if changed and not force:
        names = "".join(f"  {name}\n" for name in changed)
        raise UsageError(f"Nothing was written, because these differ from ours:\n{names}Add --force to replace them.")
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
