"""How close `hermes trace context` comes: its split against real tokenizers, and its predicted savings.

pip install "tokenizers>=1" llama-models the first downloads a tokenizer from Hugging Face; the second holds two
python -m benchmarks.context                 in tests/
"""

import ast
import json
from collections import Counter
from functools import partial

from benchmarks.report import require, table
from hermes_observability.api import open_journal
from hermes_observability.demo.script import call, say
from hermes_observability.hermes.toolsets import Toolsets
from support.advice_proofs import LOG, PROOFS
from support.environments import ROOT
from support.metered_model import MeteredModel
from support.sandbox import PLUGINS, Sandbox

_LEAST_SHARE = 1 / 20
_SOURCE = ROOT / "observability" / "hermes_observability"
_MEMORY = "\n§\n".join(
    f"Service {n} is deployed on Fridays, and its staging database is in Frankfurt." for n in range(25)
)
_CHINESE = "请检查昨天的备份任务为什么失败，并把磁盘使用情况整理成一份简短的报告，发给运维小组。\n" * 90
_GERMAN = "Bitte prüfe, warum die nächtliche Sicherung fehlgeschlagen ist, und fasse die Ursachen zusammen.\n" * 90
#: Each is one turn with all of Hermes's default tools, 80 skills, an MCP server, memory and an AGENTS.md.
WORK = {
    "a greeting": ("", []),
    "code": ("", [call("read_file", path=str(_SOURCE / name)) for name in ("api.py", "journal/queries.py")]),
    "a log": ("", [call("terminal", command="head -n 300 access.log")]),
    "a listing": ("", [call("terminal", command=f"ls -lR {_SOURCE} | grep -v pyc | head -n 250")]),
    "JSON": ("", [call("terminal", command=f"head -c 25000 {ROOT}/dashboards/stack/dashboards/hermes-cost.json")]),
    "Chinese": (_CHINESE, []),
    "German": (_GERMAN, []),
}


def tokenizers():
    from llama_models.llama3.tokenizer import Tokenizer as Llama3
    from llama_models.llama4.tokenizer import Tokenizer as Llama4
    from tokenizers import Tokenizer

    small = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()
    return {
        "Llama 3": partial(Llama3.get_instance().encode, bos=False, eos=False),
        "Llama 4": partial(Llama4.get_instance().encode, bos=False, eos=False),
        "SmolLM2": lambda text: small.encode(text).ids,
    }


def write_skills(folder):
    """Named and described after this project's modules, which makes the text varied."""
    for path in sorted(_SOURCE.glob("[a-z]*/[a-z]*.py"))[:80]:
        name, summary = (
            path.stem.replace("_", "-"),
            (ast.get_docstring(ast.parse(path.read_text())) or "").split("\n")[0],
        )
        (skill := folder / path.parent.name / name).mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {json.dumps(summary)}\n---\nRead it.\n")


def true_parts(request, tokenize, files):
    """The parts of a request by what was put into it, each counted by the tokenizer."""
    parts, toolsets, asked = Counter(), Toolsets({"mcp_servers": {"issue-tracker": {}}}), {}
    for tool in request["tools"]:
        name = tool["function"]["name"]
        key = ("mcp_server", server) if (server := toolsets.server_of(name)) else ("toolset", toolsets.toolset_of(name))
        parts[key] += len(tokenize(json.dumps(tool, ensure_ascii=False)))
    system, *messages = request["messages"]
    rest = system["content"]
    skills = rest[rest.index("## Skills") : rest.index("</available_skills>")]
    for name, text in {"skills": skills, **files}.items():
        require(text in rest, f"the system prompt lacks its {name}")
        parts["system", name], rest = len(tokenize(text)), rest.replace(text, "")
    parts["system", "instructions"] = len(tokenize(rest))
    for message in messages:
        calls = message.get("tool_calls") or []
        asked |= {each["id"]: each["function"]["name"] for each in calls}
        key = "conversation", "user messages" if message["role"] == "user" else "replies and tool calls"
        text = (message["content"] or "") + "".join(json.dumps(each["function"]) for each in calls)
        parts[("tool_result", asked[message["tool_call_id"]]) if message["role"] == "tool" else key] += len(
            tokenize(text)
        )
    return parts


def errors_of(tokenize):
    """For each part above a twentieth of its turn's prompts: the error of its share, the work, and the part."""
    script = {f"Task: {name}.": [*steps, say("Done.")] for name, (_, steps) in WORK.items()}
    files = {"context files": (ROOT / "CONTRIBUTING.md").read_text().strip() * 3, "memory": _MEMORY}
    errors = []
    with MeteredModel(script, tokenize=tokenize) as model, Sandbox(model, listener=None) as box:
        (box.project / "access.log").write_text(LOG)
        (box.project / "AGENTS.md").write_text(files["context files"])
        server = {"command": str(box.venv / "bin" / "python"), "args": [str(PLUGINS / "mcp_tracker.py")]}
        box.configure({"platform_toolsets": {"cli": ["hermes-cli"]}, "mcp_servers": {"issue-tracker": server}})
        box.configure({"mcp_discovery_timeout": 120, "tools": {"tool_search": {"enabled": "off"}}})
        write_skills(box.home / "skills")
        (box.home / "memories").mkdir()
        (box.home / "memories" / "MEMORY.md").write_text(files["memory"])
        for work, (text, _) in WORK.items():
            box.run("chat", "--quiet", "--query", f"Task: {work}. {text}")
            requests = [exchange.request for exchange in model.exchanges if exchange.route == f"Task: {work}."]
            with open_journal(box.home) as journal:
                found = {(p.kind, p.name): p.tokens for p in journal.context("last").parts if p.kind != "side_task"}
            true = sum((true_parts(request, tokenize, files) for request in requests), Counter())
            for key, tokens in true.items():
                if (share := tokens / true.total()) > _LEAST_SHARE:
                    errors.append((found.get(key, 0) / sum(found.values()) / share - 1, work, key[1]))
    return sorted(errors, key=lambda each: abs(each[0]))


def split(counters):
    rows = []
    for name, tokenize in counters.items():
        found = errors_of(tokenize)
        error, work, part = found[-1]
        over = sum(abs(error) > 0.1 for error, *_ in found)
        rows.append(
            [name, len(found), f"{abs(found[len(found) // 2][0]):.1%}", f"{error:+.1%} ({part}, with {work})", over]
        )
    table("The error of parts above a twentieth", ["Tokenizer", "Parts", "Median", "Worst", "Over 10%"], rows)


def savings(tokenize):
    results = [result for proofs in PROOFS for result in proofs(tokenize, by="command")]
    rows = [[what, f"{wanted:.5g}", f"{got:.5g}", f"{got / wanted - 1:+.1%}"] for what, wanted, got in results]
    table("Advice followed, with Llama 4's tokenizer", ["Advice", "Predicted", "Measured", "Difference"], rows)


if __name__ == "__main__":
    real = tokenizers()
    split(real)
    savings(real["Llama 4"])
