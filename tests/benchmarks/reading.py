"""Every way to read a journal: the commands, the Python API, the viewer's pages and its exported page."""

from functools import partial
from urllib.parse import quote

from benchmarks.history import write_history, write_jobs
from benchmarks.homes import in_turns, new_home, run, timed
from benchmarks.report import require, table
from hermes_observability.api import open_journal
from hermes_observability.viewer.pages import page_at
from support.big_journal import add_long_turn, fill

_BESIDE_LIST = ("jobs", "list --flagged", "changes")
_COMMANDS = (
    *("--version", "list", *_BESIDE_LIST, "list --outcome failed", "list --tool patch", "list --text nowhere"),
    *("show last", "explain last", "diff last last", "context last", "context --since 31d", "errors --since 31d"),
    *("costs", "costs --by model", "costs --by session", "costs --by skill", "costs --compare", "budget"),
    *("search quokka", "search backup nightly", "search backup --outcome failed", "search src/part_7.py"),
    *("changes --json", "secrets", "metrics", "status", "doctor --read-only", "watch --digest weekly"),
    *("export --format markdown", "export last --format atif", "export --since 1d --format otlp-json"),
    *("export --since 1d --format sqlite --output day.db --force", "purge --containing quokka --dry-run"),
    *("view last --out turn.html", "view last --session --out session.html"),
)
_API = {
    "turns(limit=20)": lambda journal: journal.turns(limit=20),
    "turns()": lambda journal: journal.turns(),
    "trace('last')": lambda journal: journal.trace("last"),
    "search('backup', limit=20)": lambda journal: journal.search("backup", limit=20),
    "costs(by='model')": lambda journal: journal.costs(by="model"),
    "jobs()": lambda journal: journal.jobs(),
    "changes(since='1d')": lambda journal: journal.changes(since="1d"),
}
_PAGES = (
    *("/", "/?range=30d", "/change", "/turns", "/turns?sort=cost", "/turns?q=quokka", "/turns?q=backup"),
    *("/jobs", "/errors", "/changes", "/context", "/session?id={session}", "/trace/{turn}"),
)


def _readings(box):
    """What is timed, by name."""

    def call(read):
        with open_journal(box.home) as journal:
            return read(journal)

    last = call(lambda journal: journal.turn("last"))
    ids = {"session": quote(last.session_id), "turn": last.id}
    readings = {f"`{words}`": partial(run, box, words) for words in _COMMANDS}
    readings |= {f"API: `{name}`": partial(call, read) for name, read in _API.items()}
    return readings | {f"viewer: `{page}`": partial(_open_page, box, page.format(**ids)) for page in _PAGES}


def _open_page(box, address):
    require(page_at(box.home, address)[0] == 200, f"{address} is not a page")


def growth(options):
    """On an imported history, and on one ten times as long over the same days."""
    sizes, columns = (options.history, options.history * 10), []
    for turns in sizes:
        with new_home() as box:
            write_history(box.home, turns)
            imported = timed(partial(run, box, "import"))
            columns.append({"`import`, once": imported} | in_turns(_readings(box), options.rounds))
    small, large = columns
    rows = [[name, small[name], large[name], f"{large[name].cpu / small[name].cpu:.1f}"] for name in small]
    table("Imported turns, ms (CPU)", ["", *(f"{turns:,}" for turns in sizes), "times the CPU"], rows)


def reading(options):
    """On a million spans, which are 100,000 turns."""
    with new_home() as box:
        long_turn = add_long_turn(box.data)
        fill(box.data, 1_000_000)
        write_jobs(box.home)
        first = ("search quokka", "list --flagged", "changes")  # these index or judge the turns, as after an upgrade
        times = {f"`{words}`, the first time": timed(partial(run, box, words)) for words in first}
        long = {
            "viewer: a trace of 5,000 spans": partial(_open_page, box, f"/trace/{long_turn}"),
            "viewer: its findings, which follow it": partial(_open_page, box, f"/findings/{long_turn}"),
            "`view --out` of it": partial(run, box, f"view {long_turn} --out long.html"),
        }
        times |= in_turns(_readings(box) | long, options.rounds)
    table("Reading a million spans, ms (CPU)", ["", "time"], times.items())
    bare = times["`list`"]
    ratios = {words: times[f"`{words}`"] for words in _BESIDE_LIST}
    rows = [[f"`{words}`", f"{t.wall / bare.wall:.2f} ({t.cpu / bare.cpu:.2f})"] for words, t in ratios.items()]
    table("Beside `list`, by the clock (CPU)", ["", "times as long; the target is 2"], rows)
