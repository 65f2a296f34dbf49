"""`hermes trace tune`"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_observability.cli.main import UsageError
from hermes_observability.cli.screen import Line, emit, remark
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.commands import pinned_command
from hermes_observability.hermes.cron_jobs import CronJob, cron_jobs, names_job
from hermes_observability.hermes.home import Unanswered
from hermes_observability.hermes.job_edits import edit_jobs
from hermes_observability.hermes.toolsets import Toolsets

_DEFAULT = "default"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It prints the command that undoes the change."
    parser.add_argument("tuned", nargs="+", metavar="JOB", help="a cron job's id or name")
    # Hermes has `toolsets` and `model` in the same namespace.
    text = f"all the toolsets and MCP servers that it gets, with commas; `{_DEFAULT}` for those of the platform cron"
    parser.add_argument("--toolsets", dest="job_toolsets", type=_names, metavar="LIST", help=text)
    text = f"its model, at the provider that it has now; `{_DEFAULT}` for the main model"
    parser.add_argument("--model", dest="job_model", type=_model, metavar="NAME", help=text)


def run(args: argparse.Namespace) -> int:
    if args.job_toolsets is None and args.job_model is None:
        raise UsageError("Say what to set: --toolsets or --model.")
    profile = load_profile(args.home)
    try:
        known = cron_jobs(args.home)
        jobs = {job.id: job for job in (_named(known, typed) for typed in args.tuned)}
        _check(args.job_toolsets or (), Toolsets(profile.config), list(jobs.values()))
        edit_jobs(args.home, profile.env, list(jobs), args.job_toolsets, args.job_model)
    except Unanswered as error:
        remark(str(error))
        return 1
    emit(line for job in jobs.values() for line in _receipt(args.home, job, args.job_toolsets, args.job_model))
    return 0


def _names(typed: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, map(str.strip, typed.split(",")))))
    if not names:
        raise argparse.ArgumentTypeError(f"give at least one toolset, or `{_DEFAULT}`.")
    return [] if names == [_DEFAULT] else names


def _model(typed: str) -> str:
    if not (name := typed.strip()):
        raise argparse.ArgumentTypeError(f"give a model's name, or `{_DEFAULT}`.")
    return "" if name == _DEFAULT else name


def _named(jobs: Sequence[CronJob], typed: str) -> CronJob:
    found = [job for job in jobs if job.id == typed] or [job for job in jobs if names_job(typed, job.id, job.name)]
    if not found:
        raise UsageError(f"This profile has no cron job {typed!r}. `hermes cron list` shows them.")
    if found[1:]:
        raise UsageError(f"Several cron jobs are named {typed!r}. Give an id: {', '.join(job.id for job in found)}.")
    return found[0]


def _check(names: Sequence[str], toolsets: Toolsets, jobs: Sequence[CronJob]) -> None:
    """Hermes takes any name, and a misspelt one would leave the job without its tools."""
    in_use = {name for job in jobs for name in job.toolsets or toolsets.listed("cron") or ()}
    for name in names:
        if name not in in_use and not toolsets.exists(name):
            raise UsageError(f"Hermes has no toolset or MCP server {name!r}. `hermes tools list` shows them.")


def _receipt(home: Path, before: CronJob, toolsets: Sequence[str] | None, model: str | None) -> Iterator[Line]:
    undo = []
    if toolsets is not None:
        yield [f"The cron job {before.id} now has the toolsets {', '.join(toolsets) or 'of the platform cron'}."]
        undo += ["--toolsets", ",".join(before.toolsets) or _DEFAULT]
    if model is not None:
        yield [f"The cron job {before.id} now runs on {model or 'the main model'}."]
        undo += ["--model", before.model or _DEFAULT]
    yield ["To undo it: ", (pinned_command(home, "trace", "tune", before.id, *undo), "cyan")]
