"""`hermes trace doctor`"""

import argparse
import json
from collections import Counter
from dataclasses import asdict

from hermes_observability._util.terminal import printable
from hermes_observability.cli.arguments import add_json
from hermes_observability.cli.main import UsageError
from hermes_observability.health.checks import Check, Status


def configure(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--send-test", action="store_true", help="send each destination a trace, and read it back")
    mode.add_argument("--read-only", action="store_true", help="write nothing and send nothing")
    parser.add_argument(
        "--wait", type=float, default=60, metavar="SECONDS", help="for the test trace to show (default: 60)"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from hermes_observability.config.profile import load_profile
    from hermes_observability.health.doctor import footprint
    from hermes_observability.health.doctor.checkup import examine

    if not 0 <= args.wait <= 3600:
        raise UsageError("--wait takes from 0 to 3600 seconds.")
    profile, checks = load_profile(args.home), []
    for check in examine(profile, read_only=args.read_only, test_wait=args.wait if args.send_test else None):
        checks.append(check)
        if not args.json:
            _print(check)
    counts = Counter(check.status for check in checks)
    uses = {"files": list(footprint.files(profile)), "hosts": list(footprint.hosts(profile))}
    if args.json:
        found = [{"name": c.name, "status": c.status, "detail": c.detail, "fix": c.fix or None} for c in checks]
        print(json.dumps({"checks": found, **{key: list(map(asdict, each)) for key, each in uses.items()}}, indent=2))
    else:
        for title, key in (("Files that we write", "files"), ("Hosts that we contact", "hosts")):
            lines = [printable(f"{use.place}  ({use.purpose})") for use in uses[key]] or ["none"]
            print("\n  ".join([f"\n{title}:", *lines]))
        print("\n" + ", ".join(f"{counts[status]} {status}" for status in Status))
    return 1 if counts[Status.FAILED] else 0


def _print(check: Check) -> None:
    print(printable(f"{check.status:<8} {check.name}: {check.detail}"), flush=True)
    if check.fix:
        print(printable(f"{'':<8} {'Fix' if check.status is Status.FAILED else 'Tip'}: {check.fix}"), flush=True)
