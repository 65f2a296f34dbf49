import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from hermes_observability.cli.commands.metrics import _address
from hermes_observability.cli.main import main
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from support.environments import program
from support.spans import TURN_TOKENS, model_span, sample_turn


def record(spans):
    with Journal(data_directory(Path(os.environ["HERMES_HOME"]))) as journal:
        Writer(journal).record(spans)
    return journal


@contextmanager
def serving(*args):
    command = [sys.executable, "-m", "hermes_observability.cli.main", "metrics", "--listen", *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_the_text_passes_prometheus_own_lint_with_any_model_name(capsysbinary):
    record([*sample_turn(), model_span("odd", attributes={attr.REQUEST_MODEL: 'モデル"}\\ 1\n\x1b[2J'})])
    assert main(["metrics"]) == 0
    text = capsysbinary.readouterr().out
    assert 'model="モデル\\"}\\\\ 1??[2J"'.encode() in text
    lint = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (lint.returncode, lint.stderr) == (0, b"")


def test_json_has_the_same_samples(capsys):
    record(sample_turn())
    assert main(["metrics", "--json"]) == 0
    samples = json.loads(capsys.readouterr().out)["samples"]
    assert sum(each["value"] for each in samples if each["name"] == "hermes_tokens_total") == TURN_TOKENS


def test_without_a_journal_there_is_a_hint_and_no_series(capsys):
    assert main(["metrics"]) == 0
    printed = capsys.readouterr()
    assert (printed.out, "does not exist yet" in printed.err) == ("", True)


def test_a_textfile_is_replaced_whole(tmp_path, capsys):
    record(sample_turn())
    (tmp_path / "hermes.prom").write_text("old")
    (tmp_path / "folder").mkdir()
    assert main(["metrics", "--textfile", str(tmp_path / "hermes.prom")]) == 0
    assert "hermes_turns_total{" in (tmp_path / "hermes.prom").read_text()
    for bad in ("folder", "nowhere/hermes.prom"):
        assert main(["metrics", "--textfile", str(tmp_path / bad)]) == 1
        assert "cannot be written" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "hermes.prom"]


@pytest.mark.slow
def test_the_server_follows_the_journal_and_fails_when_it_is_broken():
    with serving("0") as url, httpx.Client(trust_env=False, timeout=60) as client:
        assert url.startswith("http://127.0.0.1:")
        assert client.get(url).raise_for_status().text == ""
        journal = record(sample_turn())
        assert "hermes_turns_total{" in client.get(url).text
        assert client.get(url + "/other").status_code == 404
        journal.path.write_bytes(b"not a database" * 1000)
        broken = client.get(url)
        assert (broken.status_code, "corrupt" in broken.text) == (503, True)


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["metrics", "--listen", str(port)]) == 1
    assert f"Cannot listen on 127.0.0.1:{port}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("9000", ("127.0.0.1", 9000)),
        (":9000", ("127.0.0.1", 9000)),
        ("0.0.0.0", ("0.0.0.0", 9464)),
        ("[::1]:9000", ("::1", 9000)),
        (" http://localhost:9000/metrics", ("localhost", 9000)),
    ],
)
def test_an_address_is_read_as_people_type_it(typed, address):
    assert _address(typed) == address


@pytest.mark.parametrize("typed", ["70000", "1234567", "::1", "host:port", ""])
def test_a_bad_address_is_wrong_use(typed, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["metrics", "--listen", typed])
    assert "is not an address" in capsys.readouterr().err
