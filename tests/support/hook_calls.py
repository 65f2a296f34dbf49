"""Hook calls as Hermes makes them, for the cases that no recording has."""

import itertools
import json
import time
from types import SimpleNamespace

from hermes_observability.agent.hooks import prepare
from hermes_observability.hermes import hooks
from hermes_observability.worker.recording.recorder import Recorder
from support.replay import configure, piped, recorded

USAGE = {"input_tokens": 100, "output_tokens": 10}
_numbers = itertools.count(1)


class Turn:
    """Each method makes one or more calls to `fire(hook, arguments)`."""

    def __init__(self, fire, session="session", *, platform="cli", task=None, **route):
        self.fire, self.calls, self.id = fire, 0, f"{session}:turn-{next(_numbers)}"
        self.ids = {"session_id": session, "turn_id": self.id, "task_id": task or session, "platform": platform}
        self.route = {"model": "a-model", "provider": "custom", "api_mode": "chat_completions", **route}
        self.messages = []

    @property
    def api(self):
        return {**self.ids, **self.route, "api_request_id": f"{self.id}:api:{self.calls}"}

    def start(self, prompt="Hello", **more):
        self.messages.append({"role": "user", "content": prompt})
        self.fire("pre_llm_call", {**self.ids, "model": self.route["model"], "user_message": prompt, **more})
        return self

    def request(self, *, retry=False, **body):
        self.calls += not retry
        self.fire(hooks.MIDDLEWARE, {**self.api, "request": {"messages": self.messages, **body}})
        return self

    def reply(self, text=None, tools=(), usage=USAGE, raw=None, **more):
        """`tools` are (id, name, arguments)."""
        calls = [SimpleNamespace(id=id, name=name, arguments=json.dumps(given)) for id, name, given in tools]
        self.fire(hooks.RETURNED, {**self.api, "response": raw or SimpleNamespace()})
        message = SimpleNamespace(content=text, tool_calls=calls or None)
        self.fire("post_api_request", {**self.api, "assistant_message": message, "usage": usage, **more})
        self.messages.append({"role": "assistant", "content": text})
        return self

    def error(self, status=500, message="It broke", **more):
        usual = {"retry_count": 0, "max_retries": 3, "retryable": True, "reason": "server_error"}
        error = {"type": "APIError", "message": message}
        self.fire("api_request_error", {**self.api, **usual, "status_code": status, "error": error, **more})
        return self

    def tool(self, id, name="terminal", args=None, result="fine", **more):
        fields = {"tool_call_id": id, "tool_name": name, "args": args or {}, "result": result, "status": "ok"}
        self.fire("post_tool_call", {**self.api, **fields, "duration_ms": 1, **more})
        self.messages.append({"role": "tool", "tool_call_id": id, "content": result})
        return self

    def use(self, name="terminal", args=None, result="fine", **more):
        id = f"call-{next(_numbers)}"
        return self.request().reply(tools=[(id, name, {})]).tool(id, name, args, result, **more)

    def approval(self, call_id, command="a command", choice="once", surface="cli"):
        fields = {"turn_id": self.id, "tool_call_id": call_id, "command": command, "surface": surface}
        self.fire("pre_approval_request", dict(fields))
        if choice:
            self.fire("post_approval_response", {**fields, "choice": choice})
        return self

    def delegate(self, session, goal="Look into it"):
        parent = {"parent_session_id": self.ids["session_id"], "parent_turn_id": self.id}
        child = {"child_session_id": session, "child_subagent_id": f"sa-{session}", "child_goal": goal}
        self.fire("subagent_start", {**parent, **child})
        return Turn(self.fire, session, platform="subagent")

    def end(self, answer="Done", **more):
        self.fire("post_llm_call", {**self.ids, "assistant_response": answer})
        self.fire("on_session_end", {**self.ids, "completed": True, "interrupted": False, **more})
        return self

    def answer(self, text="Done", **more):
        return self.request().reply(text, **more).end(text)


class Bench:
    """A real recorder and journal, on this thread and with a clock that the test moves."""

    def __init__(self, home, settings=None, details=None):
        configure(home, settings or {})
        self.home, self.now = home, time.time_ns()
        self.recorder = Recorder(home, None, details or {})

    def fire(self, hook, arguments):
        self.now += 10**7
        prepare(hook, arguments)
        self.recorder.handle(hook, self.now, piped(arguments))

    def turn(self, session="session", **options):
        return Turn(self.fire, session, **options)

    def wait(self, seconds):
        self.now += int(seconds * 1e9)
        self.recorder.tick(self.now)

    def exit(self):
        self.recorder.close_turns(self.now)

    def spans(self, kind=None):
        self.recorder.commit()
        return [span for span in recorded(self.home) if kind in (None, span.kind)]

    def stored_bytes(self):
        """All that is on disk, and all that can be read back from it."""
        text = repr(self.spans()).encode(errors="replace")
        return text + b"".join(path.read_bytes() for path in self.recorder.journal.directory.glob("*.*"))
