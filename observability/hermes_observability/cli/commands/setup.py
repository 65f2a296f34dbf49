"""`hermes trace setup`"""

import argparse
import sys
from collections.abc import Mapping

from hermes_observability._util.variables import variable
from hermes_observability.cli.main import UsageError
from hermes_observability.health.setup.presets import PRESETS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "At a terminal, what the flags leave open is asked. No flag takes a secret."
    parser.add_argument("backend", nargs="?", help=", ".join(PRESETS))
    parser.add_argument("--name", help="the destination's name in the settings (default: the backend's)")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--address", help="its URL; for relay a folder, for file the log's path")
    place.add_argument("--region", help="langfuse: eu, us, jp or hipaa; honeycomb: us or eu")
    key = parser.add_mutually_exclusive_group()
    key.add_argument("--key-env", metavar="VARIABLE", help="take the secret key, token or headers from this variable")
    key.add_argument("--key-stdin", action="store_true", help="take it from standard input")
    parser.add_argument("--public-key", metavar="KEY", help="Langfuse's public key")
    parser.add_argument("--instance-id", metavar="ID", help="Grafana Cloud's OTLP instance id")
    parser.add_argument("--project", help="Phoenix's project, MLflow's experiment id or Tempo's tenant")
    parser.add_argument("--capture", type=str.lower, choices=("full", "metadata"), help="metadata sends no content")
    parser.add_argument("--yes", action="store_true", help="ask nothing; install packages and turn off a double tracer")
    parser.add_argument("--no-check", action="store_true", help="save it without trying the address and keys")
    parser.add_argument("--dry-run", action="store_true", help="say what would change; write and send nothing")


def run(args: argparse.Namespace) -> int:
    from hermes_observability.config.files import Refused
    from hermes_observability.config.profile import load_profile
    from hermes_observability.config.questions import Questions
    from hermes_observability.health.setup.connecting import connect
    from hermes_observability.health.setup.proposal import SetupOptions, propose

    profile, questions = load_profile(args.home), Questions(yes=args.yes)
    if unreadable := [problem for problem in profile.problems if problem.subject in ("config.yaml", ".env")]:
        raise UsageError(f"{unreadable[0]} Nothing was changed.")
    named = ("backend", "name", "address", "region", "public_key", "instance_id", "project", "capture")
    options = SetupOptions(**{name: getattr(args, name) for name in named}, key=_key(args, profile.env))
    try:
        proposal = propose(options, profile, questions)
        return 0 if connect(profile, proposal, questions, dry_run=args.dry_run, check=not args.no_check) else 1
    except Refused as error:
        raise UsageError(str(error)) from error


def _key(args: argparse.Namespace, env: Mapping[str, str]) -> str | None:
    if args.key_stdin:
        if not (key := sys.stdin.read().strip()):
            raise UsageError("--key-stdin found nothing on standard input.")
        return key
    if args.key_env is not None and not variable(env, args.key_env):
        # Not repeated, as it may be the key itself.
        raise UsageError("--key-env takes the name of a variable that is set, with no $ before it.")
    return variable(env, args.key_env) if args.key_env else None
