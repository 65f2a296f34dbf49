"""Plays scenarios on real Hermes with the plugin enabled, and checks each trace.

    python -m support.conformance [NAME ...]      run it in tests/; `make scenarios HERMES=<venv>` does

A trace must have the scenario's tree in recordings/trees.txt, as recorded from any version, and as many tokens as
the model served. The order of siblings is not compared, nor are Hermes's side calls, which depend on timing.
"""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import TimeoutExpired

from hermes_observability.model import attributes as attr
from hermes_observability.model.events import ADVISER
from support.replay import TREES, outline, recorded
from support.sandbox import HERMES
from support.scenarios import SCENARIOS, playable

#: A call that the model answered, and that reaches no hook or middleware.
UNEXPOSED = {
    "max_turns": "the closing summary",
    "sigint_in_llm": "Hermes hung up before the reply",
    "subagent_interrupted": "Hermes hung up before the reply",
}
#: Where Hermes races with its own exit, the scenario whose tree is right when the exit wins.
_RACES = {"subagent_interrupted": "subagent_abandoned"}
_SIDE_CALLS = (": title_generation ", ": compression ", ": approval ")


def _lines(tree):
    lines = re.sub(r" \d+ tokens", "", tree).splitlines()
    return sorted(line for line in lines if not any(task in line for task in _SIDE_CALLS))


def faults(name):
    """What is wrong with the scenario's trace; nothing if it is right."""
    with SCENARIOS[name].played() as box:
        box.hermes_trace("ship")  # closes the turns of a process that was killed
        spans, logs = recorded(box.home), "".join(path.read_text() for path in box.home.glob("logs/errors.log"))
        replies = [each.reply for each in box.model.exchanges if not each.route.startswith("aux:")]
    names = name, _RACES.get(name)
    right = [_lines(tree) for recording, tree in TREES.items() if recording.rpartition("/")[2] in names]
    if _lines(outline(spans)) not in right:
        yield f"its tree is\n{outline(spans)}"
    served = [reply.usage.prompt + reply.usage.completion for reply in replies if reply.usage and reply.status == 200]
    tokens = sum(span.usage.total for span in spans if span.usage and span.text(attr.SIDE_TASK) in (None, ADVISER))
    if tokens != sum(served) and not (name in UNEXPOSED and tokens == sum(served[:-1])):
        yield f"it has {tokens} tokens, and the model served {sum(served)}"
    if "hermes_observability.internal" in logs:
        yield f"the plugin logged a fault of its own:\n{logs}"


def _check(name):
    try:
        found = list(faults(name))
    except (TimeoutError, TimeoutExpired, ChildProcessError) as error:
        found = [f"it could not be played: {error}"]
    print(f"{name}: {'; '.join(found) or 'right'}", flush=True)
    return not found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all that this Hermes can play")
    parser.add_argument("--jobs", type=int, default=2, help="how many at once (default: 2)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(_check, args.names or playable(HERMES)))
    print(f"{sum(results)} of {len(results)} scenarios are right.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
