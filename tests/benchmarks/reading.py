"""The commands and the viewer's pages, on a journal of a million spans."""

import time
from urllib.parse import quote

from benchmarks.report import number, require, spread, table
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import find_turn
from hermes_observability.viewer.pages import page_at
from support.big_journal import add_long_turn, fill
from support.sandbox import Sandbox

_COMMANDS = (
    *("--version", "list", "list --outcome failed", "list --tool patch", "list --text nowhere", "show last"),
    *("explain last", "costs", "costs --by model", "costs --by session", "metrics", "status"),
    *("context last", "context --since 31d", "errors --since 31d", "diff last last", "watch --digest weekly"),
    *("changes", "changes --json", "costs --by skill"),
    *("costs --compare", "search nowhere", "search backup nightly", "search backup --outcome failed"),
)


def _timed(action, times):
    found = []
    for _ in range(times + 1):
        began = time.perf_counter()
        require(*action())
        found.append((time.perf_counter() - began) * 1000)
    return spread(found[1:])


def reading(options):
    with ScriptedModel({}) as model, Sandbox(model, listener=None) as box:
        long_turn = add_long_turn(box.data)
        fill(box.data, 1_000_000)
        with Journal(box.data, read_only=True) as journal:
            last = find_turn(journal, "last")
        pages = {
            "overview, 7 days": "/",
            "overview, 30 days": "/?range=30d",
            "turns": "/turns",
            "turns, the costliest first": "/turns?sort=cost",
            "turns, a search that finds nothing": "/turns?q=nowhere",
            "overview, its comparison": "/change",
            "errors": "/errors",
            "changes": "/changes",
            "context": "/context",
            "session": f"/session?id={quote(last.session_id)}",
            "trace": f"/trace/{last.root_id}",
            "trace of 5,000 spans": f"/trace/{long_turn}",
            "its findings, which follow it": f"/findings/{long_turn}",
        }

        def command(words):
            result = box.hermes_trace(*words.split())
            return result.returncode == 0, f"{words}: {result.stderr}"

        def page(address):
            return page_at(box.home, address)[0] == 200, f"{address} is not a page"

        times = options.rounds * 3
        began = time.perf_counter()
        require(*command("search nowhere"))
        rows = [["building the search index, once", number((time.perf_counter() - began) * 1000)]]
        rows += [[f"`hermes-trace {words}`", _timed(lambda w=words: command(w), times)] for words in _COMMANDS]
        rows += [[f"viewer: {title}", _timed(lambda a=address: page(a), times)] for title, address in pages.items()]
    table("Reading a million spans", ["", "ms"], rows)
