"""`hermes trace export --format langfuse-dataset`: turns that went wrong, as test cases in Langfuse.

`hermes trace replay --dataset` adds the steps that it replayed, with a run.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hermes_observability._util.terminal import printable
from hermes_observability._util.units import counted
from hermes_observability.api import JournalReader, Turn
from hermes_observability.cli import arguments
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import remark
from hermes_observability.config.profile import load_profile
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.replay import Match
from hermes_observability.model.spans import Outcome, Span
from hermes_observability.privacy.views import apply_view

if TYPE_CHECKING:
    from hermes_observability.langfuse.datasets import DatasetItem
    from hermes_observability.reports.replays import Replay

FORMAT = "langfuse-dataset"


def destination(args: argparse.Namespace) -> DestinationSpec | None:
    """Where the items go, after checking the flags. None for another format."""
    if args.format != FORMAT:
        if args.dataset is not None or args.to is not None:
            raise UsageError(f"--dataset and --to go with --format {FORMAT}.")
        return None
    if args.output or args.all_profiles or args.capture == "metadata":
        raise UsageError(f"{FORMAT} takes neither --output, --all-profiles nor --capture metadata.")
    return dataset_destination(args)


def dataset_destination(args: argparse.Namespace) -> DestinationSpec:
    """The destination that `--to` chooses, after checking `--dataset`."""
    if not (args.dataset or "").strip(". \t") or not args.dataset.isprintable():
        raise UsageError("Name the dataset with --dataset.")
    from hermes_observability.langfuse.datasets import name_problem  # needs packages that the other formats do not

    if problem := name_problem(args.dataset.strip()):
        raise UsageError(f"{problem} Choose another name.")
    specs = [spec for spec in load_profile(args.home).destinations if spec.type == "langfuse"]
    if not specs:
        raise UsageError("No Langfuse destination is set up. Run `hermes trace setup langfuse`.")
    fitting = [spec for spec in specs if args.to in (None, spec.name)]
    if len(fitting) != 1:
        raise UsageError(f"Choose the Langfuse destination with --to: {', '.join(spec.name for spec in specs)}.")
    if fitting[0].view.capture != "full":
        raise UsageError(f"{fitting[0].name} gets metadata only, and a dataset item needs the prompt.")
    return fitting[0]


def export(args: argparse.Namespace, spec: DestinationSpec, journal: JournalReader, turns: Sequence[Turn]) -> int:
    from hermes_observability.langfuse.datasets import add_items  # needs packages that the other formats do not

    if not (args.turn or {"outcome", "score"} & arguments.filters(args).keys()):
        turns = [turn for turn in turns if turn.score == "bad" or Outcome(turn.outcome).failed]
    dataset, counts, failure = args.dataset.strip(), Counter[str](), None
    if turns:
        with progress_bar("Adding items", len(turns)) as advance:

            def done(new: bool) -> None:
                counts["added" if new else "existing"] += 1
                advance(1)

            state = load_profile(args.home).directory / "datasets"
            failure = add_items(spec, dataset, _items(spec, journal, turns, counts), done, state)
    if args.json:
        figures = {name: counts[name] for name in ("added", "existing", "without_prompt")}
        print(json.dumps({"format": FORMAT, "dataset": dataset, "turns": len(turns), **figures}))
    elif turns:
        added = counted(counts["added"], "item")
        print(printable(f"Added {added} to {dataset} in {spec.name}. Added before: {counts['existing']}."))
    if not turns:
        remark("No turn matches. Without --outcome or --score, only failed or badly scored turns are taken.")
    if counts["without_prompt"]:
        remark(f"Left out, since no prompt was recorded: {counted(counts['without_prompt'], 'turn')}.")
    if counts["unsent"] and not failure:
        fix = f"`hermes trace ship --to {spec.name} --since TIME` sends them."
        remark(f"Langfuse may lack the traces that {counted(counts['unsent'], 'item')} link to. {fix}")
    if failure:
        remark(f"{failure.cause} {failure.fix.removeprefix('It will be tried again. ')} Run this again to go on.")
    return 0 if not failure and (counts["added"] or counts["existing"]) else 1


def export_replay(args: argparse.Namespace, spec: DestinationSpec, replay: Replay) -> bool:
    """Each step is an item. The replay is a run, and its baseline another. Gives whether all arrived."""
    from hermes_observability.langfuse.dataset_runs import add_run  # needs packages that the rest does not
    from hermes_observability.langfuse.datasets import DatasetItem, add_items

    items, runs = list[DatasetItem](), defaultdict[str, list[tuple[DatasetItem, Span, Match]]](list)
    for step in replay.steps:
        original = apply_view(step.original, spec.view)
        request = {"messages": original.content.get("messages"), "tools": original.content.get("tools", [])}
        facts = {"turn": original.root_id, "step": step.number, "notes": list(step.attempt.notes)}
        items.append(item := DatasetItem(original.trace_id, original.id, request, facts, original.content.get("reply")))
        for name, attempt in (str(replay.trial), step.attempt), ("baseline", step.baseline):
            if attempt and attempt.call:
                runs[f"{name} ({replay.id})"].append((item, apply_view(attempt.call, spec.view), attempt.match))
    dataset, state = args.dataset.strip(), load_profile(args.home).directory / "datasets"
    failure = add_items(spec, dataset, items, lambda _: None, state)
    for name, calls in runs.items():
        failure = failure or add_run(spec, dataset, name, calls)
    if failure:
        remark(f"{failure.cause} To try again, add the same --dataset to `hermes trace replay --show {replay.id}`.")
    else:
        remark(f"Sent {counted(len(runs), 'run')} of {dataset} to {spec.name}.")
    return not failure


def _items(
    spec: DestinationSpec, journal: JournalReader, turns: Sequence[Turn], counts: Counter[str]
) -> Iterator[DatasetItem]:
    from hermes_observability.langfuse.datasets import DatasetItem

    for turn in turns:
        content = apply_view(journal.span(turn.id, turn.id), spec.view).content
        if not content.get("input"):
            counts["without_prompt"] += 1
            continue
        counts["unsent"] += spec.name not in journal.trace(turn.id, content=False).links
        facts = {"outcome": turn.outcome, "score": turn.score, "model": turn.model, "session_id": turn.session_id}
        known = {**facts, "scores": turn.scores, "answer": content.get("output"), "error": content.get("error")}
        yield DatasetItem(
            turn.trace_id, turn.id, content["input"], {name: fact for name, fact in known.items() if fact}
        )
