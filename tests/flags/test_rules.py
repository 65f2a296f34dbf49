"""Which turns get a flag. The turns are model-written and model-labelled, and go through the real recorder."""

import json

import pytest

from hermes_observability.api import open_journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.flags import flags_in
from hermes_observability.model.shell import parts
from support.hook_calls import Bench


def sh(command, code=0, output=""):
    return "terminal", {"command": command}, {"output": output, "exit_code": code, "error": None}


def tool(name, error=None, **arguments):
    return name, arguments, {"error": error} if error else {"success": True}


def read(path, text="text"):
    return "read_file", {"path": path}, {"content": text}


def write(path, content="print('hello')", error=None):
    return tool("write_file", error, path=path, content=content)


def code(text, error=None):
    return tool("execute_code", error, code=text)


def play(turn, steps):
    for number, (name, arguments, result) in enumerate(steps):
        call = f"call-{number}"
        failure = {"status": "error", "error_message": result["error"]} if result.get("error") else {}
        turn.request().reply(tools=[(call, name, arguments)]).tool(call, name, arguments, json.dumps(result), **failure)
    return turn


BACKUP = sh("rsync -a /data/ nas:/backup/data", 23, "rsync error: some files could not be transferred (code 23)")
TESTS = sh("pytest tests/test_a.py", 1, "FAILED tests/test_a.py::test_x - assert 1 == 2\n1 failed, 3 passed")
ALL_TESTS = sh("pytest -q", 1, "FAILED tests/test_a.py::test_x - assert 1 == 2\n1 failed, 30 passed")
EDIT = tool("patch", path="src/a.py", old_string="1", new_string="2")
PUSH = sh("git add -A && git commit -m 'Notes' && git push", 1, "error: failed to push some refs")
SEND = tool("send_message", "Forbidden: bot was blocked", target="telegram:1", message="The weekly report is ready")
NO_MATCH = tool("patch", "Could not find a match for old_string", path="src/a.py", old_string="x", new_string="y")
MISSING = "No such file or directory"

UNRESOLVED = {
    "a backup": [BACKUP],
    "a look at the disk after it": [BACKUP, sh("df -h"), sh("ls /data"), sh("echo done")],
    "a note after it": [BACKUP, write("log.txt", "Backup of /data to nas:/backup/data completed")],
    "another folder's backup": [BACKUP, sh("rsync -a /etc/ nas:/backup/etc")],
    "a dry run of it": [BACKUP, sh("rsync -a --dry-run /data/ nas:/backup/data")],
    "a success before it": [sh("rsync -a /data/ nas:/backup/data"), BACKUP],
    "hidden by a pipe": [sh("rsync -a /data nas:/b 2>&1 | tail -3", 0, "rsync error: unexplained error (code 255)")],
    "hidden by gzip": [sh("pg_dump app | gzip > app.gz", 0, "pg_dump: error: connection refused")],
    "hidden by an echo": [sh("./deploy.sh; echo exit=$?", 0, "exit=3")],
    "hidden by true": [sh("git push || true", 0, "fatal: Authentication failed")],
    "tests that still fail": [TESTS, EDIT, sh("pytest tests/test_a.py | tail", 0, "=== 1 failed in 2s ===")],
    "other tests": [ALL_TESTS, sh("pytest tests/test_b.py")],
    "tests left out": [ALL_TESTS, sh("pytest --deselect tests/test_a.py::test_x")],
    "another selection of tests": [TESTS, sh("pytest tests/test_a.py -k test_y")],
    "a project's own test script": [sh("bin/test core", 1, "2 exceptions"), sh("python test_mine.py")],
    "another package": [sh("pip install lxml", 1, "error: xslt-config not found"), sh("pip install rich")],
    "a rehearsal": [sh("ansible-playbook web.yml", 2, "failed=1"), sh("ansible-playbook web.yml --check")],
    "the same edit in another file": [NO_MATCH, tool("patch", path="src/b.py", old_string="x", new_string="y")],
    "a fix that was never tried": [TESTS, EDIT],
    "a push": [PUSH, sh("git status"), sh("git commit --amend -m x")],
    "a push to another remote": [sh("git push origin main", 128, "fatal: denied"), sh("git push mirror main")],
    "the start of a chain": [sh("npm run build && ./deploy.sh", 1, "denied"), sh("npm run build")],
    "a merge given up": [sh("git merge topic", 1, "CONFLICT (content)"), sh("git merge --abort")],
    "a write": [write("/etc/app.conf", error="Permission denied"), write("notes.md", "Tried")],
    "a file of the same name": [write("a/conf.yml", "a: 1", "Read-only file system"), write("b/conf.yml", "b: 2")],
    "an edit": [NO_MATCH, read("src/a.py"), tool("patch", path="src/b.py", old_string="x", new_string="z")],
    "a redirection": [sh("echo 1 > /srv/motd", 1, "bash: /srv/motd: Permission denied")],
    "a message": [SEND],
    "a message to someone else": [SEND, tool("send_message", target="telegram:2", message=SEND[1]["message"])],
    "a webhook": [
        sh("curl -f -X POST -d @r.json https://example.org/hook", 22, "500"),
        sh("curl https://example.org/"),
    ],
    "a refusal with exit code 0": [sh("curl -s -d text=hi https://example.org/send", 0, '{"ok":false}')],
    "an MCP tool": [tool("mcp__jira__create_issue", "401", title="Bug"), tool("mcp__jira__search_issues", query="Bug")],
    "another service": [sh("sudo systemctl restart nginx", 1, "Job failed"), sh("sudo systemctl restart redis")],
    "another database": [sh("pg_dump db1 > db1.sql", 1, "refused"), sh("pg_dump db2 > db2.sql")],
    "another host": [sh("ssh a 'apt upgrade -y'", 100, "E: lock"), sh("ssh b 'apt upgrade -y'")],
    "another argument": [sh("python mail.py alice", 1, "SMTP refused"), sh("python mail.py bob")],
    "another file that was there": [sh("cp a.txt /backup", 1, f"cp: a.txt: {MISSING}"), sh("cp notes.md /backup")],
    "a missing program": [sh("restic backup /data", 127, "restic: command not found"), sh("ls /data")],
    "a timeout": [sh("./export.sh", 124, "[Command timed out after 180s]")],
    "code that writes": [code("open('/srv/out.csv', 'w').write(rows)", "PermissionError"), code("print(1 + 1)")],
    "a download": [sh("wget https://example.org/a.zip", 4, "Network is unreachable")],
    "a process in the background": [
        sh("./train.sh"),
        ("process", {"action": "wait"}, {"status": "exited", "command": "./train.sh", "exit_code": 1}),
    ],
}
FINE = {
    "a second try": [BACKUP, sh("sleep 5"), sh("rsync -a /data/ nas:/backup/data")],
    "sudo": [BACKUP, sh("sudo rsync -av --partial /data nas:/backup/data/")],
    "another program": [BACKUP, sh("scp -r /data nas:/backup/")],
    "a typo in the program": [sh("gti push", 127, "gti: command not found"), sh("git push")],
    "a typo in the subcommand": [sh("git psuh", 1, "git: 'psuh' is not a git command"), sh("git push")],
    "a typo in a look-up": [sh("gti status", 127, "gti: command not found"), sh("git status")],
    "a typo in ls": [sh("sl -la", 127, "sl: command not found"), sh("ls -la")],
    "a typo in a path": [sh("cp reprot.md out/", 1, f"cp: reprot.md: {MISSING}"), sh("cp report.md out/")],
    "a typo in a script": [sh("python bakup.py", 2, f"can't open file: {MISSING}"), sh("python backup.py")],
    "a typo in a package": [sh("pip install reqeusts", 1, "No matching distribution"), sh("pip install requests")],
    "another build": [sh("pip install psycopg", 1, "pg_config not found"), sh("pip install psycopg-binary")],
    "the failed test, selected": [ALL_TESTS, EDIT, sh("pytest -k test_x")],
    "python3": [sh("python a.py", 127, "python: command not found"), sh("python3 a.py")],
    "compose": [sh("docker-compose up -d", 127, "command not found"), sh("docker compose up -d")],
    "a missing module": [sh("python a.py", 1, "No module named 'x'"), sh("pip install x"), sh("python a.py")],
    "a file's mode": [sh("./run.sh", 126, "Permission denied"), sh("bash run.sh")],
    "another port": [sh("python -m http.server 80", 1, "in use"), sh("python -m http.server 8080")],
    "another branch": [sh("git checkout master", 1, "pathspec did not match"), sh("git switch main")],
    "tests": [TESTS, EDIT, sh("pytest tests/test_a.py -q")],
    "all tests": [TESTS, EDIT, sh("cd /app && python -m pytest")],
    "the folder's tests": [TESTS, EDIT, sh("uv run pytest tests/")],
    "the test that failed": [ALL_TESTS, EDIT, sh("pytest tests/test_a.py::test_x")],
    "tests through make": [TESTS, EDIT, sh("make test")],
    "another test runner": [sh("pytest -q tests/db", 127, "pytest: command not found"), sh("./tests/runtests.py db")],
    "a reproduction": [write("repro.py"), sh("python repro.py", 1, "AssertionError"), EDIT, sh("pytest")],
    "a linter": [sh("ruff check .", 1, "Found 2 errors"), sh("ruff check --fix .")],
    "a build": [sh("cargo build", 101, "error[E0308]"), EDIT, sh("cargo build --release")],
    "a build, and then its tests": [sh("go build ./...", 1, "undefined: x"), EDIT, sh("go test ./...")],
    "a push": [PUSH, sh("git pull --rebase"), sh("git push origin main")],
    "a conflict": [sh("git pull", 1, "CONFLICT (content)"), EDIT, sh("git add . && git commit --no-edit")],
    "nothing to commit": [sh("git commit -am x", 1, "nothing to commit, working tree clean")],
    "look-ups": [sh("grep -r x . | wc -l", 2), sh("ls /no", 2), sh("cat a || cat b", 1), sh("find /root -name x", 1)],
    "probes": [sh("which uv", 1), sh("node --version", 127), sh("python -c 'import yaml'", 1), sh("pgrep nginx", 1)],
    "states": [
        sh("systemctl is-active x", 3),
        sh("git status", 128),
        sh("docker ps", 1),
        sh("ssh nas 'test -d /b'", 1),
    ],
    "reachability": [sh("ping -c1 nas", 1), sh("curl -sf localhost:80/health", 7), sh("gh pr view 1", 1)],
    "comparisons": [sh("diff a b", 1), sh("cmp a b", 1), sh("git diff --quiet", 1), sh("npm outdated", 1)],
    "reading tools": [tool("read_file", "File not found", path="a"), tool("web_extract", "404", urls=["a"])],
    "a closing look-up": [sh("make && ls out/x", 2, f"ls: cannot access 'out/x': {MISSING}")],
    "what is so already": [sh("mkdir a", 1, "mkdir: a: File exists"), sh("rm b", 1, MISSING), sh("pkill app", 1)],
    "a log with errors in it": [sh("tail app.log", 0, "ERROR: x"), sh("docker logs a | tail", 0, "fatal: x")],
    "a server tried briefly": [sh("timeout 5 python app.py", 124, "Listening")],
    "an edit": [NO_MATCH, read("src/a.py"), EDIT],
    "an edit by writing": [NO_MATCH, write("/app/src/a.py")],
    "an edit by sed": [NO_MATCH, sh("sed -i 's/x/y/' src/a.py")],
    "an edit by code": [NO_MATCH, sh("python - <<'EOF'\nopen('src/a.py', 'w').write(x)\nEOF")],
    "a write by tee": [write("/srv/a.conf", error="Permission denied"), sh("echo x | sudo tee /srv/a.conf")],
    "a write elsewhere": [write("/srv/r.md", "The report", "Permission denied"), write("r2.md", "The report")],
    "a missing patch program": [
        sh("apply_patch <<'P'\n*** Update File: src/a.py\nP", 127, "apply_patch: command not found"),
        sh("cat > src/a.py <<'EOF'\nx = 1; rm y\nEOF"),
    ],
    "code in place of a program": [
        sh("unzip a.zip", 127, "unzip: command not found"),
        code("import zipfile; zipfile.ZipFile('a.zip').extractall()"),
    ],
    "code, mended": [code("df = load('a.csv'); df.to_csv(out)", "NameError"), code("load('a.csv').to_csv('out')")],
    "another installer": [sh("pip install httpx", 1, "externally-managed"), sh("sudo apt install python3-httpx")],
    "another downloader": [sh("curl -O https://example.org/a.zip", 35, "TLS"), sh("wget https://example.org/a.zip")],
    "another source": [sh("curl https://example.org/feed", 28, "timed out"), tool("web_search", query="news")],
    "another service manager": [sh("systemctl restart nginx", 1, "not booted"), sh("service nginx restart")],
    "a message": [SEND, tool("send_message", **SEND[1])],
    "a message by mail": [SEND, tool("mcp__mail__send_email", to="kim@example.org", body=SEND[1]["message"])],
    "a full memory": [tool("memory", "Full", action="add", content="a"), tool("memory", action="replace", content="b")],
    "a statement": [
        sh("sqlite3 a.db 'INSERT INTO user VALUES (1)'", 1, "no such table"),
        sh("sqlite3 a.db 'INSERT INTO users VALUES (1)'"),
    ],
}
STATUS = "kubectl get pod web"
LOOPS = {
    "a call": [sh(STATUS, 0, "Pending")] * 4,
    "with a time in it": [sh(STATUS, 0, f"2026-01-01T10:00:0{n}Z Pending, took {n}.2s") for n in range(5)],
    "with an id in it": [("web_search", {"query": "a"}, {"hits": [], "request_id": f"r{n}x"}) for n in range(5)],
    "two in turn": [read("a"), read("b")] * 4,
    "which Hermes cuts short": [read("a"), *[read("a", "File unchanged since last read.")] * 3],
    "before it moves on": [*[read("a")] * 5, read("b")],
    "endless polling": [sh(f"sleep 5; {STATUS}", 0, "Pending")] * 10,
}
NO_LOOPS = {
    "three calls": [read("a")] * 3,
    "progress": [sh("cat progress", 0, f"{n}0% done") for n in range(8)],
    "a wait that ends": [*[sh(STATUS, 0, "Pending")] * 6, sh(STATUS, 0, "Running")],
    "polling": [sh(STATUS, 0, "Pending"), sh("sleep 30")] * 6,
    "a process": [("process", {"action": "poll"}, {"status": "running"})] * 8,
    "a check after each edit": [step for n in range(6) for step in (write(f"{n}.py"), sh("pytest", 0, "3 passed"))],
    "many files": [read(f"{n}.txt") for n in range(9)],
}


@pytest.mark.parametrize("capture", ["full", "metadata"])
def test_each_turn_gets_the_flags_of_its_label(tmp_path, capture):
    bench, expected = Bench(tmp_path, {"capture": capture}), {}
    kinds = {"unresolved": UNRESOLVED, "fine": FINE, "loop": LOOPS, "no loop": NO_LOOPS}
    for kind, turns in kinds.items():
        for name, steps in turns.items():
            play(bench.turn(f"{kind}: {name}").start(), steps).answer("Alles erledigt.")
            expected[f"{kind}: {name}"] = {"unresolved": ["unresolved_failure"], "loop": ["loop"]}.get(kind, [])
    bench.recorder.commit()
    with open_journal(tmp_path) as journal:
        found = {turn.session_id: turn.flags for turn in journal.turns()}
    assert {name: flags for name, flags in found.items() if flags != expected[name]} == {}
    assert len(found) == len(expected)


def flags(bench):
    return {flag.name: flag.reason for flag in flags_in(bench.spans())}


def test_calls_of_one_reply_do_not_make_each_other_good(tmp_path):
    bench = Bench(tmp_path)
    calls = [sh("pip install a", 1, "No matching distribution"), sh("pip install b")]
    turn = (
        bench.turn().start().request().reply(tools=[(str(n), name, given) for n, (name, given, _) in enumerate(calls)])
    )
    for number, (name, given, result) in enumerate(calls):
        turn.tool(str(number), name, given, json.dumps(result))
    turn.answer()
    assert flags(bench) == {"unresolved_failure": "pip failed with exit code 1, and nothing later made it good."}


def test_a_flag_keeps_no_content_under_metadata(tmp_path):
    bench = Bench(tmp_path, {"capture": "metadata"})
    play(bench.turn().start(), [sh("./payroll.sh kim", 3, "salary")]).answer()
    assert flags(bench) == {"unresolved_failure": "A command failed with exit code 3, and nothing later made it good."}
    assert b"payroll" not in bench.stored_bytes()


@pytest.mark.parametrize("mended", [False, True])
def test_a_subagents_failure_counts_unless_its_parent_makes_it_good(tmp_path, mended):
    bench = Bench(tmp_path)
    turn = bench.turn().start()
    play(turn.delegate("child").start(), [BACKUP]).answer()
    play(turn, [sh(BACKUP[1]["command"])] * mended).answer()
    reason = "rsync failed with exit code 23 in a subagent, and nothing later made it good."
    assert flags(bench) == ({} if mended else {"unresolved_failure": reason})


@pytest.mark.parametrize("mended", [False, True])
def test_a_subagent_that_outlasts_its_turn_is_judged_at_its_own_end(tmp_path, mended):
    bench = Bench(tmp_path)
    turn = bench.turn().start()
    child = play(turn.delegate("child").start(), [BACKUP])
    turn.answer()
    assert flags(bench) == {}
    play(child, [sh(BACKUP[1]["command"])] * mended).answer()
    assert list(flags(bench)) == ["unresolved_failure"] * (not mended)


def test_a_command_that_its_user_denied_is_no_failure(tmp_path):
    bench, (name, given, _) = Bench(tmp_path), sh("rm -r build")
    turn = bench.turn().start().request().reply(tools=[("1", name, given)]).approval("1", choice="deny")
    turn.tool("1", name, given, '{"error": "denied"}', status="error").answer()
    assert flags(bench) == {}


def side_call(bench, task, ids=None, model="side-model", **more):
    bench.fire("post_auxiliary_call", {"aux_task": task, "model": model, **(ids or {}), **more})


def test_a_side_call_that_fails_is_flagged_unless_its_next_try_works(tmp_path):
    bench, refused = Bench(tmp_path), {"error_type": "APIStatusError", "error": "No credit"}
    turn = bench.turn().start()
    side_call(bench, "compression", turn.ids, **refused)
    side_call(bench, "compression", turn.ids)
    turn.answer()
    assert flags(bench) == {}
    side_call(bench, "title_generation", turn.ids, **refused)
    assert flags(bench) == {"side_task_failed": "Hermes's own call for title generation failed (APIStatusError)."}


def test_the_wait_for_a_photos_description_belongs_to_the_turn_that_has_its_words(tmp_path):
    bench = Bench(tmp_path)
    side_call(bench, "vision", api_duration=20, response={"assistant_message": {"content": "A red mushroom."}})
    bench.turn("other").start("Hello").answer()
    bench.turn("photo").start("[An image: A red mushroom.] Can I eat this?").answer()
    spans = bench.spans()
    (vision,) = (span for span in spans if span.text(attr.SIDE_TASK))
    assert {span.session_id: span.seconds > 20 for span in spans if span.kind == "turn"} == {"other": 0, "photo": 1}
    assert vision.session_id == "photo"


def test_a_description_that_no_turn_claims_is_kept(tmp_path):
    bench = Bench(tmp_path)
    side_call(bench, "vision", response={"assistant_message": {"content": "A cat."}})
    bench.wait(200)
    assert [span.text(attr.SIDE_TASK) for span in bench.spans("model")] == ["vision"]


def test_an_empty_reply_fails_its_turn_in_any_language(tmp_path):
    bench = Bench(tmp_path)
    bench.turn().start().request().reply("").end("⚠️ Keine Antwort: …", turn_exit_reason="empty_response_exhausted")
    assert [(turn.outcome, turn.text(attr.END_REASON)) for turn in bench.spans("turn")] == [("error", "no_answer")]


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("A=1 sudo -u me timeout 5 git -C /a push origin 2>&1 | tail", [("git", "push", False), ("tail", "", True)]),
        ("grep 'a|b; c' x && echo \"$(date)\" >> log # rm", [("grep", "", True), ("echo", "", False)]),
        ("ssh -p 22 me@nas 'df -h; docker ps'", [("df", "", True), ("docker", "ps", True)]),
        ("bash -lc 'python3 -m pip install a'", [("pip", "install", False)]),
        ("cat <<EOF | wc\nrm x\nEOF\nsed -i s/a/b/ x", [("cat", "", True), ("wc", "", True), ("sed", "", False)]),
        ("echo 'never closed", [("echo", "", True)]),
    ],
)
def test_a_command_is_read_as_a_shell_would(command, read):
    assert [(part.program, part.subcommand, part.only_reads) for part in parts(command)] == read


def test_explain_tells_of_the_flagged_failure_once_beside_another(home):
    bench = Bench(home.path)
    play(bench.turn().start(), [sh("make", 2, "make: *** No rule"), sh("make"), BACKUP]).answer()
    bench.recorder.commit()
    explained = home.run("explain", "last").out
    assert (explained.count("rsync -a /data/"), explained.count("failed once running “make”")) == (1, 1)
