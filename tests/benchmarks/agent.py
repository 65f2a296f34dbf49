"""Stands in for the agent's loop, in front of Hermes's real plugin manager, middleware and payload builders.

It makes the calls that Hermes makes, with the same arguments. Each line on stdin is a `Shape` in JSON, and is
answered with one line of measurements. It must not import hermes_observability: that is Hermes's job, and is timed.
"""

import gc
import json
import logging
import os
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace

import psutil

from benchmarks.texts import Texts

MODEL = "scripted-model"
SDKS = ("opentelemetry", "langfuse", "nemo_relay", "grpc", "agento11y", "prometheus_client")
TOOLS = (
    "terminal process read_file write_file patch search_files web_search web_extract vision_analyze skills_list "
    "skill_view skill_manage todo memory session_search clarify execute_code delegate_task cronjob"
)


@dataclass(frozen=True)
class Shape:
    turns: int = 1
    history: int = 200_000  # bytes that a session starts with
    calls: int = 10  # to the model; as many tools run
    tools: int = 0  # how many definitions a request has, if more than Hermes's usual ones
    call_seconds: float = 0.02
    meanwhile: str = "sleep"  # what the agent's thread does during a call: "sleep", "stream" or "compute"
    growing: bool = False  # whether a turn stays in the history
    turns_a_session: int = 0  # 0: one session
    ends: bool = True  # False: each turn stops with a tool running


class LoadWatch(logging.Handler):
    """Hermes logs a line just before it looks for a plugin's code, and one just after `register` returns."""

    def __init__(self, name):
        super().__init__()
        self._name, self._before, self._found_at, self.found = name, None, None, {}

    def emit(self, record):
        if record.msg.startswith("Loading plugin") and record.args[0] == self._name:
            gc.collect()  # or one of Hermes's own full collections may fall into the time
            sys.meta_path.insert(0, self)
            self._before = set(sys.modules), psutil.Process().num_threads(), time.perf_counter()
            self._found_at = None if record.args[1] == "entrypoint" else self._before[2]
        elif self._before and record.msg.startswith("  registered"):
            (modules, threads, began), self._before = self._before, None
            self.found = {
                "load_ms": (time.perf_counter() - self._found_at) * 1000,
                "search_ms": (self._found_at - began) * 1000,
                "threads": psutil.Process().num_threads() - threads,
                "sdks": [name for name in SDKS if name in sys.modules and name not in modules],
            }
            sys.meta_path.remove(self)

    def find_spec(self, *_):
        """The first import ends Hermes's search through the entry points."""
        self._found_at = self._found_at or time.perf_counter()


class Agent:
    def __init__(self, plugin):
        os.environ["HERMES_SAFE_MODE"] = "1"  # importing the agent would load the plugins
        import hermes_cli.commands  # noqa: F401  the REPL and the gateway have it anyway
        import openai  # noqa: F401
        from agent.transports import types
        from hermes_cli import middleware, plugins
        from run_agent import AIAgent
        from tools.registry import registry

        del os.environ["HERMES_SAFE_MODE"]
        self.types, self.middleware, self.plugins = types, middleware, plugins
        self.host = AIAgent.__new__(AIAgent)
        self.host.provider, self.host.api_mode = "custom", "chat_completions"
        self.route = {"provider": "custom", "base_url": os.environ["BENCH_MODEL_URL"], "api_mode": "chat_completions"}
        schemas = filter(None, map(registry.get_schema, TOOLS.split()))
        self.tools = [{"type": "function", "function": schema} for schema in schemas]
        self.texts, self.session, self.history, self.turns = Texts(), None, [], 0
        self.measuring = 0.0  # seconds of CPU in `usage`, which takes longer where a plugin has a process
        self.watch, log = LoadWatch(plugin), logging.getLogger(plugins.__name__)
        log.addHandler(self.watch)
        log.setLevel(logging.DEBUG)
        plugins.discover_plugins(force=True)
        log.setLevel(logging.WARNING)

    def run(self, shape):
        self.shape, self.spent, self.late = shape, 0.0, []
        for number in range(len(self.tools), shape.tools):  # as from MCP servers
            fields = {f"field_{n}": {"type": "string", "description": self.texts.take(80)} for n in range(4)}
            parameters = {"type": "object", "properties": fields, "required": ["field_0"]}
            schema = {"name": f"mcp_server_{number}", "description": self.texts.take(300), "parameters": parameters}
            self.tools.append({"type": "function", "function": schema})
        for _ in range(shape.turns):
            if self.session is None or (shape.turns_a_session and self.turns % shape.turns_a_session == 0):
                self.begin_session()
            self.turn()
        unique = len(json.dumps([self.tools, self.history])) if shape.growing else None
        began, used = time.thread_time(), usage(less=self.measuring)
        self.measuring += time.thread_time() - began
        return {"thread_ms": self.spent * 1000, "late_ms": self.late, "unique_bytes": unique, **used}

    @contextmanager
    def timed(self, sign=1):
        began = time.perf_counter()
        yield
        self.spent += sign * (time.perf_counter() - began)

    def fire(self, hook, **arguments):
        with self.timed():
            self.plugins.invoke_hook(hook, **arguments)

    def begin_session(self):
        self.session, self.history = uuid.uuid4().hex, [{"role": "system", "content": self.texts.take(4000)}]
        for number in range(self.shape.history // 2500):
            asked = self.message_of(self.reply([f"earlier-{number}"]))
            self.history += [asked, {"role": "tool", "tool_call_id": f"earlier-{number}", "content": self.result()}]
        self.fire("on_session_start", session_id=self.session, model=MODEL, platform="cli")

    def turn(self):
        task, prompt, calls = str(uuid.uuid4()), self.texts.take(200), self.shape.calls
        ids = {"session_id": self.session, "task_id": task, "turn_id": f"{self.session}:{task}"}
        about = {**ids, "model": MODEL, "platform": "cli"}
        messages = [*self.history, {"role": "user", "content": prompt}]
        opening = {"user_message": prompt, "is_first_turn": not self.turns, "sender_id": ""}
        self.fire("pre_llm_call", **about, **opening, conversation_history=list(messages))
        self.turns += 1
        for number in range(1, calls + 1):
            width = 0 if number == calls else 2 if number == 1 else 1
            reply = self.reply([f"call-{self.turns}-{number}-{index}" for index in range(width)])
            request_id = {"api_request_id": f"{ids['turn_id']}:api:{number}"}
            self.call_model({**about, **request_id, **self.route, "api_call_count": number}, prompt, messages, reply)
            if not self.shape.ends:
                return
            messages.append(self.message_of(reply))
            messages += [self.run_tool({**ids, **request_id}, call) for call in reply.tool_calls or ()]
        closing = {"user_message": prompt, "assistant_response": reply.content}
        self.fire("post_llm_call", **about, **closing, conversation_history=list(messages))
        self.fire("on_session_end", **about, completed=True, interrupted=False)
        if self.shape.growing:
            self.history = messages

    def call_model(self, about, prompt, messages, reply):
        request = {"model": MODEL, "messages": [rebuilt(message) for message in messages], "tools": self.tools}
        tokens = SimpleNamespace(prompt_tokens=self.shape.history // 4 + 1000, completion_tokens=50)
        raw, started = SimpleNamespace(id=uuid.uuid4().hex, model=MODEL, usage=tokens), time.time()
        known = {"started_at": started, "message_count": len(messages)}

        def provider(_):
            with self.timed(-1):
                self.wait()
            return raw

        with self.timed():
            if self.plugins.has_hook("pre_api_request"):
                self.plugins.invoke_hook(
                    "pre_api_request",
                    **about,
                    **known,
                    user_message=prompt,
                    conversation_history=list(messages),
                    request_messages=list(request["messages"]),
                    request=self.host._api_request_payload_for_hook(request),
                    tool_count=len(self.tools),
                    approx_input_tokens=tokens.prompt_tokens,
                    request_char_count=tokens.prompt_tokens * 4,
                    max_tokens=None,
                    middleware_trace=[],
                )
            self.middleware.run_llm_execution_middleware(
                request, provider, original_request=request, **about, middleware_trace=[]
            )
            if self.plugins.has_hook("post_api_request"):
                self.plugins.invoke_hook(
                    "post_api_request",
                    **about,
                    **known,
                    ended_at=time.time(),
                    api_duration=time.time() - started,
                    finish_reason=reply.finish_reason,
                    response_model=MODEL,
                    response=self.host._api_response_payload_for_hook(raw, reply, finish_reason=reply.finish_reason),
                    usage=self.host._usage_summary_for_api_request_hook(raw),
                    assistant_message=reply,
                    assistant_content_chars=len(reply.content),
                    assistant_tool_call_count=len(reply.tool_calls or ()),
                )

    def run_tool(self, ids, call):
        about = {**ids, "tool_name": call.name, "args": json.loads(call.arguments), "tool_call_id": call.id}
        result, fine = self.result(), {"status": "ok", "error_type": None, "error_message": None}
        with self.timed():
            self.middleware.run_tool_execution_middleware(next_call=lambda _: result, **about)
        self.fire("pre_tool_call", **about, middleware_trace=[])
        self.fire("post_tool_call", **about, **fine, result=result, duration_ms=0, middleware_trace=[])
        return {"role": "tool", "tool_call_id": call.id, "content": result}

    def wait(self):
        until = time.perf_counter() + self.shape.call_seconds
        if self.shape.meanwhile == "sleep":
            time.sleep(self.shape.call_seconds)
        while (began := time.perf_counter()) < until:
            if self.shape.meanwhile == "stream":  # a chunk comes each millisecond, and takes a fifth of one
                time.sleep(0.001)
                self.late.append((time.perf_counter() - began - 0.001) * 1000)
            compute(0.0002)

    def reply(self, ids):
        arguments = [json.dumps({"command": f"cat {self.texts.take(40)}"}) for _ in ids]
        calls = [self.types.ToolCall(id, "terminal", given) for id, given in zip(ids, arguments, strict=True)]
        return self.types.NormalizedResponse(
            content=self.texts.take(120 if ids else 600),
            tool_calls=calls or None,
            finish_reason="tool_calls" if ids else "stop",
        )

    def result(self):
        return json.dumps({"output": self.texts.take(2000), "exit_code": 0})

    def message_of(self, reply):
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.tool_calls or ()
        ]
        return {"role": "assistant", "content": reply.content, **({"tool_calls": calls} if calls else {})}


def rebuilt(message):
    """For each request Hermes copies each message, strips its text and writes its calls' arguments again."""
    copy = {**message, "content": message["content"].strip()}
    if "tool_calls" in copy:
        copy["tool_calls"] = [
            {**call, "function": {**call["function"], "arguments": call["function"]["arguments"].encode().decode()}}
            for call in copy["tool_calls"]
        ]
    return copy


def compute(seconds):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def usage(less):
    """Of this process, `less` so many seconds, and of those that a plugin has started."""
    own, ended = time.process_time() - less, os.times()
    others, private = ended.children_user + ended.children_system, 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            others += sum(child.cpu_times()[:4])
            private += child.memory_full_info().uss
    cpu = {"own_cpu_ms": own * 1000, "cpu_ms": (own + others) * 1000}
    return {**cpu, "rss_mb": psutil.Process().memory_info().rss / 1e6, "worker_mb": private / 1e6}


def main():
    answers, sys.stdout = sys.stdout, sys.stderr  # a plugin may print
    agent = Agent(sys.argv[1])
    print(json.dumps(agent.watch.found), file=answers, flush=True)
    for line in sys.stdin:
        if line.strip() == "finalize":
            agent.fire("on_session_finalize", session_id=agent.session, platform="cli", reason="shutdown")
        shape = Shape(turns=0) if line.strip() == "finalize" else Shape(**json.loads(line))
        print(json.dumps(agent.run(shape)), file=answers, flush=True)


if __name__ == "__main__":
    main()
