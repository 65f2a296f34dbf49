"""`hermes trace view`, and who may read what it serves."""

import os
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock
from urllib.parse import urlparse
from urllib.request import url2pathname

import httpx
import pytest

from hermes_observability.journal.span_reader import SpanReader
from support.big_journal import add_long_turn
from support.commands import COMMAND, Home
from support.replay import recorded
from support.sandbox import TIMEOUT, wait_until
from support.spans import sample_turn

ROOT_ID = sample_turn()[0].root_id


@pytest.fixture
def home():
    home = Home()
    home.record(sample_turn())
    return home


@pytest.fixture
def client(home, serving):
    with serving(home.path) as viewer, httpx.Client(base_url=viewer.url, timeout=TIMEOUT) as client:
        client.key = {"Authorization": f"Bearer {re.search(r'token=([^/]+)', viewer.link())[1]}"}
        yield client


def test_pages_need_the_token(client):
    turns = "/page?address=/turns"
    assert "List the files" in client.get(turns, headers=client.key).text
    for headers in ({}, {"Authorization": "Bearer undefined"}, {"Authorization": "Bearer é".encode()}):
        refused = client.get(turns, headers=headers)
        assert refused.status_code == 401 and "List the files" not in refused.text
    assert "List the files" not in client.get("/").text


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:8000", 200), ("viewer.example", 421), ("localhost.example:80", 421)]
)
def test_only_a_loopback_name_is_answered(client, host, status):
    assert [client.get(path, headers={**client.key, "Host": host}).status_code for path in ("/", "/page")] == [
        status
    ] * 2


def test_it_is_read_only_and_shares_nothing_with_other_origins(client):
    assert client.post("/page", headers=client.key).status_code == 405
    headers = client.get("/", headers={"Origin": "http://site.example"}).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert "access-control-allow-origin" not in headers and headers["cache-control"] == "no-store"


@pytest.mark.slow
def test_it_opens_the_turn_without_the_token_on_a_command_line(home, tmp_path, page):
    opened, browser = tmp_path / "opened", tmp_path / "browser.py"
    browser.write_text(f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1] + '\\n')")
    env = {**os.environ, "BROWSER": f"{sys.executable} {browser} %s"}
    with subprocess.Popen(
        [*COMMAND, "view", "last"], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_until(lambda: opened.exists() and opened.read_text().endswith("\n"), "the browser")
            given = opened.read_text().strip()
            folder = Path(url2pathname(urlparse(given).path)).parent
            assert "token" not in given and stat.S_IMODE(folder.stat().st_mode) == 0o700
            page.goto(given)
            page.get_by_role("heading", name="List the files").wait_for()
        finally:
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, err) == (0, "")
    assert re.search(rf"http://127\.0\.0\.1:\d+/#token=[\w-]{{32}}/trace/{ROOT_ID}\n", out)


def test_an_export_is_private_and_names_no_folder_or_host(home, tmp_path):
    file = tmp_path / "turn.html"
    assert home.run("view", "last", "--out", str(file)).code == 0
    text = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "You are Hermes." in text and "ファイル 🦀" in text and 'data-address="/session' not in text
    assert not any(private in text for private in ("/project", "sample-host", str(home.path)))


def test_an_export_over_an_older_file_is_private_too(home, tmp_path):
    file = tmp_path / "turn.html"
    file.touch()
    file.chmod(0o644)
    assert home.run("view", "last", "--out", str(file)).code == 0
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_an_export_does_not_go_back_for_the_call_before_a_failed_one(home, tmp_path):
    """Going back unpacks the whole history again, so a long turn's export would be quadratic."""
    turn = add_long_turn(home.data, 200)
    spans = [span for span in recorded(home.path) if span.root_id == turn]
    assert any(span.kind == "model" and span.outcome == "error" for span in spans)
    with mock.patch.object(SpanReader, "one", autospec=True, side_effect=SpanReader.one) as read:
        assert home.run("view", turn, "--out", str(tmp_path / "turn.html")).code == 0
    assert read.call_count == len(spans) + 1  # and the step that its flag quotes


def test_a_session_can_be_named_by_its_id(home, tmp_path):
    assert home.run("view", "session-1", "--out", str(tmp_path / "s.html")).code == 0
    assert 'data-address="/session?id=session-1"' in (tmp_path / "s.html").read_text()


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["--out", "turn.html"], "Say which turn"),
        (["ffff"], "No turn's id starts with ffff"),
        (["last", "--out", "/no/such/folder/turn.html"], "cannot be written: No such file"),
        (["--port", "70000"], "is not a port"),
    ],
)
def test_wrong_use_names_its_cause(home, args, says):
    ran = home.run("view", *args)
    assert ran.code == 2 and says in ran.err


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = home.run("view", "--port", str(taken.getsockname()[1]))
    assert ran.code == 2 and "already in use" in ran.err
