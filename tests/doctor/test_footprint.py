"""The files that doctor says we write, and the hosts that it says we contact."""

from hermes_observability.journal.losses import leave_note


def test_it_lists_files_and_hosts_without_logins(home, langfuse, tmp_path):
    far = {"type": "otlp", "endpoint": "http://me:canary@127.0.0.1:9", "proxy": "http://me:canary@127.0.0.1:8"}
    audit = {"type": "file", "path": str(tmp_path / "audit.jsonl")}
    destinations = {"far": far | {"capture": "metadata"}, "audit": audit}
    home.configure(langfuse.env(), destinations=destinations)
    ran = home.run("doctor", "--read-only", "--json")
    assert {use["place"]: use["purpose"] for use in ran.json["hosts"]} == {
        "127.0.0.1:9": "traces for `far`, without content",
        "127.0.0.1:8": "the proxy for those traces",
        langfuse.url.removeprefix("http://"): "traces for `langfuse`, with content",
    }
    assert {str(tmp_path / "audit.jsonl"), f"{home.data}/journal.db*"} <= {use["place"] for use in ran.json["files"]}
    assert "canary" not in ran.out and langfuse.secret_key not in ran.out


def test_it_lists_the_counts_that_go_to_the_temporary_folder(home, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "taken").touch()
    (note,) = leave_note(tmp_path / "taken", {"unwritten": 2})
    places = [use["place"] for use in home.run("doctor", "--read-only", "--json").json["files"]]
    assert any(note.match(place.replace("$TMPDIR", str(tmp_path))) for place in places if place.startswith("$TMPDIR"))


def test_it_lists_the_heartbeats_host_without_its_secret_path(home):
    home.configure(watch={"heartbeat_url": "http://127.0.0.1:9/private-check"})
    ran = home.run("doctor", "--read-only", "--json")
    assert ran.json["hosts"] == [{"place": "127.0.0.1:9", "purpose": "the watch's heartbeat, without data"}]
