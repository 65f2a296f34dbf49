"""`hermes trace watch`"""

import argparse
import json
import re
import sys
from functools import partial

from hermes_observability.cli.arguments import add_json, argument_type
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.progress import waiting
from hermes_observability.reports.filters import one_of

_MINUTES = {"m": 1, "h": 60, "d": 1440}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It prints only what has changed since its last scheduled run, and exits 0. "
        "Run in a terminal, or beside its cron job, it leaves that news for the job to deliver."
    )
    parser.add_argument("--install", action="store_true", help="make or update the job in Hermes's cron")
    parser.add_argument(
        "--digest",
        nargs="?",
        const="daily",
        type=argument_type(one_of("daily", "weekly")),
        metavar="PERIOD",
        help="print the daily (the default) or weekly digest: spend, new errors and advice; --install schedules it",
    )
    parser.add_argument("--deliver", metavar="TARGET", help="where the job reports: local, telegram, slack:CHAT_ID ...")
    parser.add_argument("--every", type=_interval, metavar="TIME", help="how often it runs: 15m (the default), 2h, 1d")
    parser.add_argument("--dry-run", action="store_true", help="write nothing: neither the job nor what was reported")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from hermes_observability.config.profile import load_profile
    from hermes_observability.health.watch.report import changes, report

    if args.digest and args.every:
        raise UsageError("A digest is daily or weekly, so --every does not go with it.")
    if args.install:
        return _install(args)
    if args.deliver or args.every:
        raise UsageError("--deliver and --every go with --install.")
    if args.digest:
        from hermes_observability.chat.digest import digest

        with waiting("Reading turns"):
            found = digest(args.home, args.digest)
        print(json.dumps(found.json(), indent=2) if args.json else found.text().rstrip())
    elif args.json:
        lines = changes(load_profile(args.home), remember=_remembers(args), repair=not args.dry_run)
        print(json.dumps({"changes": [line.removeprefix("- ") for line in lines]}, indent=2))
    else:
        print(report(args.home, remember=_remembers(args), repair=not args.dry_run), end="")
    return 0


def _remembers(args: argparse.Namespace) -> bool:
    """Only where another scheduler runs this command in place of Hermes's cron."""
    from hermes_observability.health.watch.job import watch_job
    from hermes_observability.hermes.home import Unanswered

    try:
        job = watch_job(args.home)
    except Unanswered:
        job = None
    by_hand = any(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
    return not (args.dry_run or by_hand or (job and job.active))


def _install(args: argparse.Namespace) -> int:
    from hermes_observability.config.files import Refused
    from hermes_observability.config.profile import load_profile
    from hermes_observability.config.questions import Questions, say
    from hermes_observability.health.watch import job
    from hermes_observability.hermes.home import Unanswered

    if args.json:
        raise UsageError("--json does not go with --install.")
    profile = load_profile(args.home)
    try:
        script = job.digest_script(args.digest) if args.digest else job.SCRIPT
        old = job.watch_job(args.home, script)
        deliver = job.choose_delivery(args.deliver, old or job.watch_job(args.home), profile.env, Questions())
        if args.digest:
            name, when = job.digest_name(args.digest), job.DIGESTS[args.digest][1]
            install = partial(job.install_digest, profile, deliver, args.digest)
        else:
            minutes = args.every or (old and old.minutes) or 15
            name, when, install = job.JOB_NAME, f"every {minutes} min", partial(job.install, profile, deliver, minutes)
        plan = f'the job "{name}": {when}, with no model, reporting to {deliver}.'
        if args.dry_run:
            say(f"Would write {job.script_path(args.home, script)}, and {'update' if old else 'make'} {plan}")
        else:
            say(install().rstrip())
            say(f"Installed {plan}")
    except Refused as error:
        raise UsageError(str(error)) from error
    except Unanswered as error:
        say(str(error))
        return 1
    if deliver == "local":
        say(f"`local` tells nobody: reports are only saved under {args.home / 'cron' / 'output'}.")
    return 0


def _interval(typed: str) -> int:
    match = re.fullmatch(r"(?:every )?(\d{1,5}) ?(m(?:in|inute)?s?|h(?:r|our)?s?|d(?:ay)?s?)", typed.strip().lower())
    if not match or not int(match[1]):
        raise argparse.ArgumentTypeError(f"{typed!r} is not an interval. Give one such as 15m, 2h or 1d.")
    return int(match[1]) * _MINUTES[match[2][0]]
