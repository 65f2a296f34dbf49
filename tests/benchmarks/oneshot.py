"""Real `hermes -z`, from start to exit: a tool call and an answer."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.contenders import Sink, langfuse_variables
from benchmarks.report import number, require, spread, table
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import call, say
from support.backends import Hang
from support.sandbox import Sandbox

_PROMPT = "Read a.txt"
_UNTRACED, _HEALTHY, _HUNG = "untraced", "to a healthy backend", "to a hung one"


def oneshot(options):
    runs = options.rounds * 7
    script = {_PROMPT: [call("read_file", path="a.txt"), say("Done.")] * (runs + 1)}
    with ExitStack() as stack:
        boxes, sinks, whole, ending = {}, {}, defaultdict(list), defaultdict(list)
        for case in (_UNTRACED, _HEALTHY, _HUNG):
            model, sinks[case] = stack.enter_context(ScriptedModel(script)), stack.enter_context(Sink())
            setup = {"observed": case != _UNTRACED, "listener": None, "env": langfuse_variables(sinks[case].url)}
            boxes[case] = stack.enter_context(Sandbox(model, **setup))
        sinks[_HUNG].fault = Hang()
        for seed in range(runs + 1):
            for case in random.Random(seed).sample(list(boxes), len(boxes)):
                began = time.time()
                result = boxes[case].run(*boxes[case].oneshot_args(_PROMPT), wait=False)
                answered = max(each.time for each in boxes[case].model.exchanges if each.route == _PROMPT)
                whole[case].append((time.time() - began) * 1000)
                ending[case].append((time.time() - answered) * 1000)
                require(result.stdout.strip() == "Done.", f"Hermes failed: {result.stderr}")
                boxes[case].wait_for_workers()
            turns = sum(span.parent_id is None for span in sinks[_HEALTHY].spans)
            require(turns == seed + 1, "a turn was not delivered by its worker")
    rows = []
    for case in boxes:
        added = [own - bare for own, bare in zip(whole[case], whole[_UNTRACED], strict=True)]
        longer = "–" if case == _UNTRACED else spread(added[1:])
        rows.append([case, spread(whole[case][1:]), longer, spread(ending[case][1:]), number(ending[case][0])])
    head = ["", "the whole run", "longer by", "from the answer to the exit", "that, in a new home"]
    table("A real `hermes -z`, ms", head, rows)
