"""The hook and middleware calls of real Hermes runs, kept in tests/recordings/.

    python -m support.recordings [NAME ...]      records again; run it in tests/

NAME.jsonl has one call a line. The llm_execution middleware gives the lines "llm_execution" and then
"llm_execution:return" or "llm_execution:raise"; tool_execution likewise. NAME.meta.json has the exit codes, the exit
callbacks that ran, the payloads that Hermes changed afterwards, and what the model really served. Prompts, tool
schemas, paths and long strings are replaced or cut, so the `*_chars` and `approx_*` counts describe the original.
"""

import argparse
import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

from support.environments import ROOT
from support.sandbox import HERMES
from support.scenarios import SCENARIOS, playable, site_packages

FOLDER = ROOT / "tests" / "recordings"
MAX_TEXT = 600
SYSTEM_PROMPT = "You are a helpful agent."


@dataclass(frozen=True)
class Call:
    time: float
    pid: int
    thread: str
    hook: str
    context: dict  # the HERMES_SESSION_* values that the callback could read
    kwargs: dict


@dataclass(frozen=True)
class Recording:
    calls: list[Call]
    meta: dict

    def __iter__(self):
        return iter((self.calls, self.meta))


def names():
    """Those of other versions look like "hermes-0.16.0/one_tool"."""
    return sorted(path.relative_to(FOLDER).with_suffix("").as_posix() for path in FOLDER.rglob("*.jsonl"))


def load(name):
    lines = (FOLDER / f"{name}.jsonl").read_text().splitlines()
    calls = [Call(**json.loads(line, object_hook=_revive)) for line in lines]
    return Recording(calls, json.loads((FOLDER / f"{name}.meta.json").read_text()))


def _revive(value):
    if "__type__" not in value:
        return value
    inner = value.get("value", {})
    if isinstance(inner, dict):
        return SimpleNamespace(**inner)
    return tuple(inner) if isinstance(inner, list) else inner


def slim(call):
    """Leave out the copies of the conversation that we never read."""
    kwargs = {name: value for name, value in call["kwargs"].items() if name != "conversation_history"}
    if call["hook"] == "api_request_error":
        kwargs.pop("request", None)
    if call["hook"] == "pre_api_request" and "system_prompt" in kwargs:  # one that has this also has the middleware
        kwargs.pop("request", None)
    return {**call, "kwargs": kwargs}


def neutralise(value, replacements):
    """Drop Hermes's prompts and tool schemas, and anything that names this machine."""
    if isinstance(value, str):
        for old, new in replacements.items():
            value = re.sub(rf"{re.escape(old)}\b", new, value)
        keep_whole = len(value) <= MAX_TEXT or (value.startswith("{") and len(value) <= 3 * MAX_TEXT)
        return value if keep_whole else f"{value[:120]}...[{len(value) - 120} characters cut]"
    if isinstance(value, list):
        return [neutralise(item, replacements) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: neutralise(item, replacements) for key, item in {**value, **_stand_ins(value)}.items()}


def _stand_ins(value):
    if value.get("role") in ("system", "developer"):
        return {"content": _system_prompt(value["content"])}
    if value.get("_truncated") and "preview" in value:
        return {"preview": '{"method": "POST", "body": {'}
    for schema in ("parameters", "input_schema"):
        if "name" in value and schema in value:
            return {"description": "A tool.", schema: {"type": "object"}}
    return {key: _system_prompt(value[key]) for key in ("system", "system_prompt", "instructions") if value.get(key)}


def _system_prompt(content):
    return [{**block, "text": SYSTEM_PROMPT} for block in content] if isinstance(content, list) else SYSTEM_PROMPT


def _meta(box):
    probes = box.probes()
    mutations = [probe for probe in probes if probe["probe"] == "mutated"]
    return {
        "exit_codes": [process.poll() for process in box.processes],
        "probes": [probe for probe in probes if probe not in mutations],
        "mutated": sorted({f"{probe['hook']}: {path}" for probe in mutations for path in probe["paths"]}),
        "model_requests": [
            {
                "time": exchange.time,
                "route": exchange.route,
                "api_mode": exchange.api_mode,
                "stream": bool(exchange.request.get("stream")),
                "status": exchange.reply.status,
                "usage": asdict(exchange.reply.usage)
                if exchange.reply.usage and exchange.reply.status == 200
                else None,
            }
            for exchange in box.model.exchanges
        ],
    }


def save(folder, name, calls, meta, replacements):
    lines = (json.dumps(neutralise(slim(call), replacements), separators=(",", ":")) + "\n" for call in calls)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.jsonl").write_text("".join(lines))
    (folder / f"{name}.meta.json").write_text(json.dumps(neutralise(meta, replacements), indent=1) + "\n")


def record(name, folder, venv=None):
    options = {"venv": venv, "observed": False, "listener": "recorder", "env": {"SANDBOX_WATCH_MUTATIONS": "1"}}
    with SCENARIOS[name].played(**options) as box:
        calls, meta = box.hooks(), _meta(box)
        if not calls:
            raise ChildProcessError(f"Hermes fired no hook in {name}:\n{box.text()}")
        replacements = {
            str(box.root): "/home/user",
            str(box.venv): "/home/user/venv",
            str(site_packages(box.venv)): "/home/user/site-packages",
            str(ROOT): "/home/user/checkout",
            sys.base_prefix: "/home/user/python",
            box.model.origin: "http://127.0.0.1:8000",
        }
    save(folder, name, calls, meta, replacements)
    print(f"{name}: {len(calls)} calls, exit codes {meta['exit_codes']}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument("--venv", type=Path, help="holds the Hermes to record; default: this interpreter's")
    parser.add_argument("--out", type=Path, default=FOLDER)
    args = parser.parse_args()
    if unknown := set(args.names) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    for name in args.names or playable(args.venv or HERMES):
        record(name, args.out, args.venv)


if __name__ == "__main__":
    main()
