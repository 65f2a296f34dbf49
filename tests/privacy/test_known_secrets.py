"""Secrets that are known by value: those that a conversation has shown, and Hermes's own."""

import json
import random
from contextlib import closing

import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.demo.script import Reply, call, say
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import View
from hermes_observability.model.spans import Kind
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.redaction import Redactor
from hermes_observability.privacy.values import Cleaner
from hermes_observability.privacy.views import apply_view
from support.drivers import FOLLOW_UP, TASK
from support.hermes_history import PRICES, HermesHistory
from support.hook_calls import Bench
from support.otlp_sink import OtlpSink
from support.replay import recorded
from support.scenarios import Scenario

VALUE = "Tq7" + "mw4Rk2Zp9xLb"
SHOWN = json.dumps({"content": f"1|DB_HOST=db\n2|DB_PASSWORD={VALUE}"})


def keys(count):
    dice = random.Random(count)
    return [dice.randbytes(16).hex() for _ in range(count)]


def again(value, later):
    redactor, seen = Redactor(), KnownSecrets()
    assert redactor.redact(json.dumps({"output": f"DB_PASSWORD='{value}'"}), seen)[1] == ["password"]
    return redactor.redact(later, seen)[0]


@pytest.mark.parametrize(
    ("value", "later"),
    [
        *((value, f"it is set to {value}.") for value in (VALUE, "hunter2", "lantern-otter-maple", "swordfish")),
        (VALUE, f"glued{VALUE}on"),
        ("p@ss/w0rd+1", "https://a.test/?q=p%40ss%2Fw0rd%2B1"),
        ("a1$b2.c3+d4", json.dumps({"pattern": r"a1\$b2\.c3\+d4"})),
        ('a1"b2\\c3d4', 'it is a1"b2\\c3d4'),
    ],
)
def test_a_secret_is_masked_when_it_comes_again_in_any_form(value, later):
    assert "[masked:password]" in again(value, later)


@pytest.mark.parametrize(
    ("value", "later"),
    [("admin", "Ask the admin."), ("postgres", "Restart postgres."), ("2024", "in 2024"), ("swordfish", "swordfishes")],
)
def test_a_weak_secret_blanks_no_ordinary_words(value, later):
    assert again(value, later) == later


def test_many_known_secrets_are_each_found_at_every_offset():
    values = [*keys(200), "hunter2", "s3cr3t", "пароль-2024"]
    known = KnownSecrets(values)
    for offset, value in enumerate(values * 4):
        assert [found[:2] for found in known.find(" " * offset + value)] == [(offset, offset + len(value))]


def test_a_text_that_was_clean_is_masked_once_its_secret_is_known():
    own, seen, (key,) = KnownSecrets(), KnownSecrets(), keys(1)
    cleaner = Cleaner(Redactor(own), 1000)
    assert [cleaner.clean(text, seen).masked for text in (VALUE, SHOWN, VALUE, key)] == [[], *[["password"]] * 2, []]
    own.update([key])
    assert cleaner.clean(key, seen).masked == ["known_secret"]


def test_another_conversation_is_not_touched(tmp_path):
    bench = Bench(tmp_path)
    bench.turn("one").start().use(result="DB_PASSWORD=lantern-otter-maple").answer("It is lantern-otter-maple.")
    bench.turn("two").start().answer("It is lantern-otter-maple.")
    answers = [span.content["output"] for span in bench.spans(Kind.TURN)]
    assert answers == ["It is [masked:password].", "It is lantern-otter-maple."]


def test_an_earlier_message_is_masked_in_the_requests_after_the_secret_is_known(tmp_path):
    bench = Bench(tmp_path)
    bench.turn().start(f"Where is {VALUE} used?").use(result=SHOWN).answer()
    assert [VALUE in repr(list(span.content["messages"])) for span in bench.spans(Kind.MODEL)] == [True, False]


def test_a_secret_from_before_a_compression_is_known_to_a_new_process_and_to_import(home):
    home.configure(prices=PRICES)
    with closing(HermesHistory(home.path)) as history:
        history.start("first")
        history.turn("first", "Read app.conf.", SHOWN)
        history.end("first", "compression")
        history.now += 2 * 86_400
        history.start("second", parent_session_id="first")
        history.turn("second", f"Is {VALUE} used elsewhere?", f"a.py:3: {VALUE}")
    assert home.run("import", "--since", "2d", "--json").json["turns"] == 1
    bench = Bench(home.path)
    bench.turn("second").start(f"Try {VALUE} again.").answer()
    prompts = [span.content["input"] for span in bench.spans(Kind.TURN)]
    assert prompts == ["Is [masked:password] used elsewhere?", "Try [masked:password] again."]
    assert VALUE.encode() not in bench.stored_bytes()


def test_a_secret_is_masked_in_the_name_of_a_tool_or_skill_and_in_a_scores_comment(home):
    with closing(HermesHistory(home.path)) as history:
        history.start("session")
        history.turn("session", "Read app.conf.", SHOWN)
    bench = Bench(home.path)
    bench.turn().start().use(f"try_{VALUE}").use("skill_view", {"name": VALUE}).answer()
    named = [(span.text(attr.TOOL_NAME), span.text(attr.SKILL)) for span in bench.spans(Kind.TOOL)]
    assert named == [("try_[masked:password]", None), ("skill_view", "[masked:password]")]
    assert home.run("score", "last", "bad", f"it tried {VALUE}").code == 0
    assert {"input": "it tried [masked:password]"} in [span.content for span in bench.spans(Kind.SCORE)]
    assert VALUE.encode() not in bench.stored_bytes()


def test_a_secret_that_only_the_system_prompt_showed_is_masked_in_a_scores_comment(home):
    with closing(HermesHistory(home.path)) as history:
        history.start("session", system_prompt=SHOWN)
    bench = Bench(home.path)
    bench.turn().start().answer()
    bench.recorder.commit()
    assert home.run("score", "last", "bad", f"it tried {VALUE}").code == 0
    assert {"input": "it tried [masked:password]"} in [span.content for span in bench.spans(Kind.SCORE)]
    assert VALUE.encode() not in bench.stored_bytes()


def test_without_content_a_secret_is_still_masked_in_a_name(home):
    settings = {"capture": "metadata", "prices": PRICES}
    home.configure(**settings)
    with closing(HermesHistory(home.path)) as history:
        history.start("imported")
        history.turn("imported", "Read app.conf.", SHOWN)
        history.say("imported", "user", "Go on.")
        asked = history.reply("imported", tool="skill_view", arguments={"name": VALUE})
        history.say("imported", "tool", "No such skill.", tool_call_id=asked, tool_name="skill_view")
        history.reply("imported", "Done.")
    assert home.run("import", "--json").json["turns"] == 2
    bench = Bench(home.path, settings)
    bench.turn("live").start().use(result=SHOWN).use("skill_view", {"name": VALUE}).answer()
    skills = [skill for span in bench.spans(Kind.TOOL) if (skill := span.text(attr.SKILL))]
    assert skills == ["[masked:password]"] * 2
    assert not any(span.content for span in bench.spans(Kind.TOOL))
    assert VALUE.encode() not in bench.stored_bytes()


@pytest.mark.parametrize("capture", ["full", "metadata"])
@pytest.mark.parametrize("shown_in", ["system", "user", "reply"])
def test_a_secret_that_only_a_request_or_reply_showed_is_masked_in_a_name(home, capture, shown_in):
    bench = Bench(home.path, {"capture": capture})
    turn = bench.turn()
    if shown_in != "reply":
        turn.messages.append({"role": shown_in, "content": SHOWN})
    turn.start()
    if shown_in == "reply":
        turn.request().reply(SHOWN, tools=[("first", "terminal", {})]).tool("first")
    turn.use("skill_view", {"name": VALUE}).answer()
    assert [skill for span in bench.spans(Kind.TOOL) if (skill := span.text(attr.SKILL))] == ["[masked:password]"]
    assert any(span.content for span in bench.spans(Kind.TOOL)) == (capture == "full")
    assert VALUE.encode() not in bench.stored_bytes()


def test_a_secret_that_only_the_system_prompt_showed_is_masked_in_imported_turns(home):
    home.configure(prices=PRICES)
    with closing(HermesHistory(home.path)) as history:
        history.start("imported", system_prompt=SHOWN)
        history.say("imported", "user", "Log in.")
        history.reply("imported", f"I used {VALUE} for it.")
    assert home.run("import", "--json").json["turns"] == 1
    bench = Bench(home.path, {})
    assert [span.content["output"] for span in bench.spans(Kind.TURN)] == ["I used [masked:password] for it."]
    assert VALUE.encode() not in bench.stored_bytes()


def test_hermes_own_credentials_are_known_by_value_also_when_it_renews_them(tmp_path):
    first, renewed, in_argument, in_address, in_header, tenant = keys(6)
    servers = {
        "db": {"command": "uvx", "args": ["server", "--password", in_argument, "--tenant-id", tenant]},
        "web": {"url": f"https://a.test/s/{in_address}/sse", "headers": {"Authorization": f"Bearer {in_header}"}},
    }
    bench = Bench(tmp_path)
    config = json.loads((tmp_path / "config.yaml").read_text())
    (tmp_path / "config.yaml").write_text(json.dumps(config | {"mcp_servers": servers}))
    (tmp_path / "auth.json").write_text(json.dumps({"providers": {"nous": {"agent_key": first, "id": tenant}}}))
    bench.wait(1)
    turn = bench.turn().start()
    (tmp_path / "auth.json").write_text(json.dumps({"credential_pool": {"a": [{"access_token": renewed}]}}))
    turn.use(result=" ".join(keys(6))).answer()
    assert bench.spans(Kind.TOOL)[0].content["output"] == "[masked:known_secret] " * 5 + tenant


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_dotenv_in_another_encoding_is_read_as_hermes_reads_it(home, encoding):
    written = f"# Zugänge\r\nSHOP_PASSWORD={VALUE}\r\n".encode(encoding)
    (home.path / ".env").write_bytes(written)
    profile = load_profile(home.path)
    assert (VALUE in profile.secrets, list(profile.problems)) == (True, [])
    assert (home.path / ".env").read_bytes() == written


@pytest.mark.parametrize("capture", ["full", "metadata"])
def test_the_name_of_a_librarys_span_is_content(tmp_path, capture):
    query, bench = "SELECT * FROM patients WHERE name='Ann'", Bench(tmp_path, {"capture": capture})
    turn = bench.turn().start()
    made = {
        "id": "a" * 16,
        "name": query,
        "scope": "psycopg",
        "kind": "client",
        "start_ns": bench.now,
        "end_ns": bench.now,
    }
    rest = {"parent_id": "", "failed": False, "args": {}, "result": None, "error_message": None}
    bench.fire("custom_span", turn.api | made | rest)
    turn.answer()
    (span,) = bench.spans(Kind.CUSTOM)
    assert span.name == (query if capture == "full" else "psycopg client")
    assert apply_view(span, View(capture="metadata")).name == "psycopg client"


@pytest.mark.slow
def test_real_hermes_leaks_neither_a_secret_that_it_uses_again_nor_the_keys_that_setup_stored():
    goal, (own, langfuse) = "Look for it in the code.", keys(2)
    script = {
        TASK: [
            call("read_file", path="app.conf"),
            Reply(reasoning=f"I will look for {VALUE} now.", tools=[("search_files", {"pattern": VALUE})]),
            call("delegate_task", goal=f"{goal} It is {VALUE}"),
            call("terminal", command="env"),
            say(f"It is set to {VALUE}."),
        ],
        goal: [call("terminal", command=f"grep -rl {VALUE} ."), say(f"Only app.conf has {VALUE}.")],
        FOLLOW_UP: [say(f"Yes, {VALUE} works.")],
    }
    with OtlpSink() as sink, Scenario(script).sandbox(settings={"exit_wait_seconds": 60}) as box:
        (box.project / "app.conf").write_text(f"DB_PASSWORD={VALUE}\n")
        flags = ("--address", sink.url, "--key-stdin", "--no-check", "--yes")
        assert box.hermes_trace("setup", "honeycomb", *flags, input=own).returncode == 0
        (box.home / ".env").write_text(f"HERMES_LANGFUSE_SECRET_KEY=sk-lf-{langfuse}\nSHELL_GETS=this-one\n")
        box.oneshot(TASK)
        session = recorded(box.home)[0].text(attr.SESSION_ID)
        box.query(f"{FOLLOW_UP} Try {VALUE}", "--resume", session)
        spans, to_model = recorded(box.home), json.dumps([each.request for each in box.model.exchanges])
        stored = repr(spans).encode() + b"".join(path.read_bytes() for path in box.data.glob("*.*"))
    assert VALUE in to_model and "SHELL_GETS=" in to_model and own not in to_model and langfuse not in to_model
    assert {span.text(attr.SESSION_ID) for span in spans} == {session} and Kind.SUBAGENT in {
        span.kind for span in spans
    }
    assert {request.headers["x-honeycomb-team"] for request in sink.requests} == {own}
    sent = repr(sink.spans).encode()
    assert VALUE.encode() not in stored + sent and b"Yes, [masked:password] works." in sent
