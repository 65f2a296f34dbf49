"""Peak memory and CPU time of writing one long turn through Relay: `python -m benchmarks.relay atof 400`."""

import json
import resource
import sys
import tempfile
from pathlib import Path

from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED
from hermes_observability.model.spans import Kind, Usage
from hermes_observability.privacy.views import apply_view
from hermes_observability.relay import config
from support.delivery import noise
from support.spans import TOOLS, make_span, model_span


def long_turn(steps, view):
    """Each step is a model call, and a tool whose result of 2 kB joins the history."""
    messages = [{"role": "system", "content": noise("system", 8000)}, {"role": "user", "content": "Go"}]
    for step in range(steps):
        call = {"id": f"call-{step}", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
        reply, result = {"role": "assistant", "content": None, "tool_calls": [call]}, noise(step, 2000)
        content, number = {"messages": list(messages), "tools": TOOLS, "reply": reply}, {attr.CALL_NUMBER: step + 1}
        yield apply_view(model_span(step, Usage(100, 10), at=2 * step, attributes=number, content=content), view)
        names = {attr.TOOL_NAME: "terminal", attr.TOOL_CALL_ID: call["id"], **number}
        yield make_span(call["id"], at=2 * step + 1, attributes=names, content={"input": {}, "output": result})
        messages += [reply, {"role": "tool", "content": result, "tool_call_id": call["id"]}]
    yield make_span(kind=Kind.TURN, seconds=2 * steps, content={"input": "Go", "output": "Done"})


def measure(format, steps):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        (spec,) = config.from_settings("evals", {"type": "relay", format: {"directory": str(out)}}, {}).specs
        destination = spec.connect(Path(folder, "state"))
        assert (destination.send(list(long_turn(steps, spec.view))), destination.flush()) == (DELIVERED, DELIVERED)
        written = sum(path.stat().st_size for path in out.iterdir())
    ours, relays = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in (ours, relays))
    return {"our MB": ours.ru_maxrss // 1000, "Relay's MB": relays.ru_maxrss // 1000} | {
        "written MB": written // 10**6,
        "CPU s": round(seconds, 1),
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
