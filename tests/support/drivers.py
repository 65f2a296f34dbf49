"""Ways into Hermes. A driver takes a Sandbox and returns once Hermes has ended."""

import hmac
import json
import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from support.sandbox import PLUGINS, TIMEOUT, free_port, listening, wait_until

TASK = "Please do the task."
FOLLOW_UP = "Now do the follow-up."
USERS = ("alice", "bob", "carol")
SLOW_COMMAND = "touch started; sleep 60"


def query(box):
    return box.query(TASK)


def oneshot(box):
    return box.oneshot(TASK)


def resume(box):
    box.query(TASK)
    box.query(FOLLOW_UP, "--resume", box.hooks("pre_llm_call")[0]["kwargs"]["session_id"])


def with_fallback(box):
    fallback = {"provider": "custom", "model": "fallback-model", "base_url": box.model.base_url, "api_key": "x"}
    box.configure({"fallback_providers": [fallback]})
    return query(box)


def mixture_of_agents(advisers):
    def drive(box):
        slots = [{"provider": "custom", "model": model} for model in (*advisers, "scripted-model")]
        preset = {"reference_models": slots[:-1], "aggregator": slots[-1]}
        box.configure({"moa": {"default_preset": "council", "presets": {"council": preset}}})
        return box.query(TASK, "--provider", "moa", "--model", "council")

    return drive


def use_codex(box):
    """Has Hermes hand its turns to a stand-in for `codex app-server`."""
    program = box.root / "bin" / "codex"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\n{(PLUGINS / 'codex.py').read_text()}")
    program.chmod(0o755)
    box.env["PATH"] = f"{program.parent}{os.pathsep}{box.env['PATH']}"
    box.configure({"model": {"api_mode": "codex_app_server"}})


def kanban(box):
    """The dispatcher starts the worker, and does not wait for it."""
    box.run("kanban", "init")
    box.run("kanban", "create", "Tidy the notes", "--body", "Tidy them.", "--assignee", "default")
    box.run("kanban", "dispatch")
    worker = wait_until(lambda: box.hooks("on_session_end"), "the worker")[0]["pid"]
    with suppress(FileNotFoundError, ProcessLookupError):
        wait_until(lambda: "(zombie)" in Path(f"/proc/{worker}/status").read_text(), "the worker's exit")


def in_tool(box):
    """True once SLOW_COMMAND runs."""
    return (box.project / "started").exists()


def in_model_call(box):
    return bool(box.model.exchanges)


def signalled(number, when=in_tool, start=lambda box: box.start_query(TASK)):
    def drive(box):
        process = start(box)
        box.wait_for(lambda: when(box), when.__name__)
        time.sleep(0.5)
        process.send_signal(number)
        process.wait(TIMEOUT)

    return drive


def repl(*steps, args=()):
    """A string is typed; (hook, n) waits for the nth call of that hook."""

    def drive(box):
        process = box.start_interactive(*args)
        for step in steps:
            if isinstance(step, str):
                box.type_line(process, step)
            else:
                box.wait_for_hook(*step)
                time.sleep(1)
        box.type_line(process, "/exit")
        process.wait(TIMEOUT)

    return drive


def cron(box):
    box.run("cron", "create", "every 1h", TASK, "--name", "hourly-check")
    job = json.loads((box.home / "cron" / "jobs.json").read_text())["jobs"][0]
    box.run("cron", "run", job["id"])
    if not box.model.exchanges:  # older versions only mark the job as due
        box.run("cron", "tick")


@contextmanager
def gateway(box, port):
    """`hermes gateway run`, from when it listens on `port` until it is told to stop."""
    process = box.start("gateway", "run")
    box.wait_for(lambda: listening(port), "the gateway listened")
    yield process
    process.terminate()
    process.wait(TIMEOUT)


def _post(port, path, **request):
    return httpx.post(f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT, trust_env=False, **request).raise_for_status()


@contextmanager
def api_server(box):
    """Yields `ask(user, text)`, which returns the answer. Each user has one session."""
    port, key = free_port(), secrets.token_hex(24)
    box.env.update(API_SERVER_ENABLED="true", API_SERVER_PORT=str(port), API_SERVER_KEY=key)

    def ask(user, text):
        body = {"model": "hermes-agent", "user": user, "messages": [{"role": "user", "content": text}]}
        session = {"X-Hermes-Session-Id": f"session-{user}", "X-Hermes-Session-Key": f"key-{user}"}
        reply = _post(port, "/v1/chat/completions", json=body, headers={"Authorization": f"Bearer {key}", **session})
        return reply.json()["choices"][0]["message"]["content"]

    with gateway(box, port):
        yield ask


def three_users_at_once(box):
    with api_server(box) as ask, ThreadPoolExecutor() as pool:
        list(pool.map(ask, USERS, [f"Task for {user}." for user in USERS]))
        ask("alice", FOLLOW_UP)


@contextmanager
def webhook(box):
    """Yields `send(text)`, which does not wait. Unlike the API server, this is the messaging gateway proper."""
    port, secret = free_port(), secrets.token_hex(16)
    routes = {"alerts": {"secret": secret, "prompt": "{text}", "deliver": "log"}}
    extra = {"host": "127.0.0.1", "port": port, "routes": routes}
    box.configure({"platforms": {"webhook": {"enabled": True, "extra": extra}}})

    def send(text):
        body = json.dumps({"text": text}).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {"Content-Type": "application/json", "X-Hub-Signature-256": f"sha256={signature}"}
        _post(port, "/webhooks/alerts", content=body, headers=headers)

    with gateway(box, port):
        yield send


def one_webhook(box):
    with webhook(box) as send:
        send(TASK)
        box.wait_for_hook("on_session_end")
        time.sleep(3)  # the reply and the title follow the last hook


def rpc(process, method, **params):
    message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()
    for line in process.stdout:
        if line.startswith(b"{") and (answer := json.loads(line)).get("id") == method:
            return answer["result"]
    raise EOFError(f"no answer to {method}")


def acp(box):
    process = box.start("acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    rpc(process, "initialize", protocolVersion=1, clientCapabilities={})
    session = rpc(process, "session/new", cwd=str(box.project), mcpServers=[])["sessionId"]
    rpc(process, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": TASK}])
    process.communicate(timeout=TIMEOUT)


def tui_backend(stop=None):
    """The Python process behind `hermes --tui`, ended by closing stdin or by the signal `stop`."""

    def drive(box):
        process = box.start("-m", "tui_gateway.entry", program="python", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        session = rpc(process, "session.create", cols=80)["session_id"]
        rpc(process, "prompt.submit", session_id=session, text=TASK)
        next(line for line in process.stdout if b'"message.complete"' in line)
        if stop:
            process.send_signal(stop)
            process.wait(TIMEOUT)
        process.communicate(timeout=TIMEOUT)

    return drive
