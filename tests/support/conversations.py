"""Recorded turns with whole requests, for the reports that read them."""

import json
import time

from hermes_observability.model import attributes as attr
from hermes_observability.model.pricing import Rates, cost_attributes
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.spans import make_span, model_span

RATES = Rates(input=2, output=10, cache_read=0.2, cache_write=2.5)
USAGE = Usage(1000, 10)
SYSTEM = "You are Hermes, a careful assistant who checks the work before reporting it. " * 20


def definition(name, words=100):
    return {"type": "function", "function": {"name": name, "description": "It does a thing. " * (words // 4)}}


TOOLS = [definition("terminal"), definition("read_file"), definition("browser_click", 400)]


def days_ago(days):
    return time.time_ns() - round(days * 86_400e9)


def conversation(
    turn,
    steps=(),
    *,
    days=0.1,
    prompt="Check the disk.",
    answer="All is well.",
    system=SYSTEM,
    tools=TOOLS,
    usage=USAGE,
    outcome=Outcome.OK,
    shared=None,
    model="sample-model",
    content=True,
):
    """One call for each step and one for the answer. A step is (tool, arguments, result), and an error if it failed."""
    own = {attr.SESSION_ID: f"session-{turn}", attr.REQUEST_MODEL: model, **(shared or {})}
    where = {"turn": turn, "start_ns": days_ago(days)}
    messages, spans = [{"role": "system", "content": system}, {"role": "user", "content": prompt}], []

    def kept(**fields):
        return {name: value for name, value in fields.items() if content and value}

    def ask(number, reply):
        attributes = own | cost_attributes(usage, RATES) | {attr.CALL_NUMBER: number + 1}
        request = kept(messages=list(messages), tools=tools, reply=reply)
        spans.append(
            model_span(f"call {number}", usage, at=2 * number, attributes=attributes, content=request, **where)
        )
        messages.append(reply)

    for number, (name, arguments, result, *error) in enumerate(steps):
        function = {"name": name, "arguments": json.dumps(arguments)}
        asked = [{"id": f"id-{number}", "type": "function", "function": function}]
        ask(number, {"role": "assistant", "content": None, "tool_calls": asked})
        messages.append({"role": "tool", "content": result, "tool_call_id": f"id-{number}"})
        tool = make_span(
            f"tool {number}",
            name=f"execute_tool {name}",
            at=2 * number + 1,
            attributes=own | {attr.TOOL_NAME: name} | ({attr.ERROR_TYPE: "tool_error"} if error else {}),
            content=kept(input=arguments, output=result, error=error and error[0]),
            outcome=Outcome.ERROR if error else Outcome.OK,
            **where,
        )
        spans.append(tool)
    ask(len(steps), {"role": "assistant", "content": answer})
    ending = {"seconds": 2 * len(steps) + 1, "outcome": outcome, "content": kept(input=prompt, output=answer)}
    return [*spans, make_span(kind=Kind.TURN, attributes=own, **ending, **where)]


def several(name, steps=(), *, count=20, **options):
    """Turns that are all alike. By default there are just enough for advice that takes something away."""
    return [conversation(f"{name} {number}", steps, **options) for number in range(count)]


def cron(name, id="job1"):
    return {attr.PLATFORM: "cron", attr.TURN_KIND: "cron", attr.CRON_JOB_NAME: name, attr.CRON_JOB_ID: id}
