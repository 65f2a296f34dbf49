"""`hermes trace metrics`: print the metrics, serve them, or write them for node_exporter."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from hermes_observability._util.install import install_command
from hermes_observability._util.terminal import printable
from hermes_observability.api import JournalError
from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.screen import remark
from hermes_observability.metrics.snapshot import Snapshot, snapshot_of
from hermes_observability.metrics.text import families, prometheus_text

_LOOPBACK, _PORT = "127.0.0.1", 9464


def configure(parser: argparse.ArgumentParser) -> None:
    way = parser.add_mutually_exclusive_group()
    way.add_argument(
        "--listen",
        nargs="?",
        const=(_LOOPBACK, _PORT),
        type=_address,
        metavar="[HOST:]PORT",
        help=f"serve them at /metrics; by default on {_LOOPBACK}:{_PORT}",
    )
    way.add_argument("--textfile", type=Path, metavar="FILE", help="write them for node_exporter's textfile collector")
    add_json(way)  # type: ignore[arg-type]


def run(args: argparse.Namespace) -> int:
    if not (args.json or find_spec("prometheus_client")):
        return _fail(f"The package prometheus-client is missing. Run: {install_command()}")
    if args.listen:
        return _serve(args.home, *args.listen)
    snapshot = _snapshot(args.home)
    if args.json:
        samples = [sample._asdict() for _, some in families(snapshot) for sample in some] if snapshot else []
        print(json.dumps({"samples": samples}, indent=2))
    elif args.textfile:
        return _write(args.textfile.expanduser(), _text(snapshot))
    else:
        sys.stdout.buffer.write(_text(snapshot))
    return 0


def _address(typed: str) -> tuple[str, int]:
    bare = typed.strip().removeprefix("http://").removesuffix("/metrics").removesuffix("/")
    parts = re.fullmatch(r":?(\d{1,5})|(\[[0-9a-fA-F:.]+\]|(?!\d+$)[\w.-]+)(?::(\d{1,5}))?", bare, re.ASCII)
    if not parts or (port := int(parts[1] or parts[3] or _PORT)) > 65_535:
        raise argparse.ArgumentTypeError(f"{typed!r} is not an address. Give a port, HOST:PORT or [::1]:PORT.")
    return (parts[2] or _LOOPBACK).strip("[]"), port


def _snapshot(home: Path, *, quiet: bool = False) -> Snapshot | None:
    try:
        return snapshot_of(home)
    except JournalError as error:
        if error.reason != "missing":
            raise
        if not quiet:
            remark(str(error))
    return None


def _text(snapshot: Snapshot | None) -> bytes:
    return prometheus_text(snapshot) if snapshot else b""


def _write(path: Path, text: bytes) -> int:
    partial = Path(f"{path}.{os.getpid()}.tmp")  # node_exporter must never read half a file
    try:
        try:
            partial.write_bytes(text)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        return _fail(f"{path} cannot be written: {error.strerror}.")
    if path.suffix != ".prom":
        print("node_exporter reads only files whose names end in .prom.", file=sys.stderr)
    return 0


def _serve(home: Path, host: str, port: int) -> int:
    from hermes_observability.metrics.server import MetricsServer

    _snapshot(home)  # to say at once if there is no journal
    shown = f"[{host}]" if ":" in host else host
    try:
        server = MetricsServer(host, port, lambda: _text(_snapshot(home, quiet=True)))
    except OSError as error:
        return _fail(f"Cannot listen on {shown}:{port}: {error.strerror}. Choose another address with --listen.")
    with server:
        if not str(server.server_address[0]).startswith(("127.", "::1")):
            print("There is no login: whoever can reach this port can read costs and names.", file=sys.stderr)
        print(f"Serving metrics at http://{shown}:{server.server_port}/metrics", flush=True)
        server.serve_forever()
    return 0


def _fail(message: str) -> int:
    print(printable(message), file=sys.stderr)
    return 1
