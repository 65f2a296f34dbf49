import math
import time
import zlib
from contextlib import closing

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.journal.losses import recording_losses
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.journal.retention import prune, purge, used_bytes
from hermes_observability.journal.search_index import backlog, update_index
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.reports.search import search
from support.delivery import Line, Memory, balanced, conversation, opened, same, stored
from support.spans import many_spans

DAY_NS = 86_400 * 10**9


@pytest.fixture
def outboxes(journal):
    return bind(journal, [Memory().spec()])


def sessions(journal):
    return {turn.session_id for turn in list_turns(journal)}


def every_byte(journal):
    return b"".join(path.read_bytes() for path in journal.directory.rglob("*") if path.is_file())


def prune_after(journal, days, monkeypatch, *, outbox=None):
    """With `outbox`, an attempt to send has just failed."""
    now = time.time_ns() + round(days * DAY_NS)
    monkeypatch.setattr(time, "time_ns", lambda: now)
    if outbox:
        Outbox(journal, outbox).note_failing(Result(Verdict.RETRY, "It is down.", "Start it."))
    prune(journal, 30, 1000)


def test_old_turns_go_whole(journal, writer):
    young, running = conversation(3, "young", days_ago=29), conversation(1, "running", days_ago=40)
    writer.record([*conversation(130, "old", days_ago=31, chars=10), *young, running[0], opened(running[1])])
    prune(journal, 30, 1000)
    assert stored(journal) == same([*young, running[0], opened(running[1])])


@pytest.mark.parametrize(("tried", "days"), [(True, 7), (False, 30)])
def test_unsent_turns_expire_only_after_days_of_use_however_long_the_machine_was_off(
    journal, writer, outboxes, monkeypatch, tried, days
):
    (outbox,), spans = outboxes, conversation(3, days_ago=31)
    writer.record(spans, outboxes)
    for off in [0, 0.1, 90, *[1] * (days - 2)]:
        prune_after(journal, off, monkeypatch, outbox=tried and outbox)
    assert stored(journal) == same(spans)
    prune_after(journal, 1, monkeypatch, outbox=tried and outbox)
    assert [(entry.lost, entry.waiting) for entry in balanced(journal)] == [({"expired": 6}, 0)]


def test_on_its_last_day_a_backlog_still_gets_an_attempt_and_goes_once_it_is_sent(tmp_path, monkeypatch):
    backend = Memory()
    with closing(Line(tmp_path, backend.spec())) as line:
        line.record(conversation(3, days_ago=31))
        for _ in range(7):
            prune_after(line.journal, 1, monkeypatch, outbox=line.id)
        prune_after(line.journal, 60, monkeypatch)
        line.drain()
        prune(line.journal, 30, 1000)
        assert (len(backend.spans), stored(line.journal), balanced(line.journal)[0].lost) == (6, [], {})


def test_a_damaged_entry_of_the_search_index_stops_nothing(journal, writer):
    old, young = conversation(3, "old", days_ago=31, chars=20), conversation(3, "young", chars=20)
    writer.record(old + young)
    list(update_index(journal))
    with journal.write() as connection:
        connection.execute("UPDATE indexed_turns SET words = substr(words, 2) WHERE turn = 2")
    prune(journal, 30, 1000)
    list(update_index(journal))
    hits = [len(list(search(journal, spans[1].content["input"]))) for spans in (old, young)]
    assert (stored(journal), hits, backlog(journal)) == (same(young), [0, 1], 0)
    journal.close()
    assert old[3].content["input"][3:].encode() not in every_byte(journal)


def test_nothing_goes_within_the_limits_or_once_asked_to_stop(journal, writer):
    writer.record(conversation(3, days_ago=400))
    prune(journal, math.inf, math.inf)
    prune(journal, 1, 0.001, stopping=lambda: True)
    assert len(stored(journal)) == 6


def test_later_turns_keep_the_history_that_pruned_turns_brought(journal, writer):
    old, new = conversation(6, days_ago=40)[:6], conversation(6)[6:]
    writer.record(old + new)
    prune(journal, 30, 1000)
    assert stored(journal) == same(new)


def test_a_writer_with_a_warm_cache_stores_again_what_another_process_pruned(journal, writer):
    old, new = conversation(6, days_ago=40)[:6], conversation(6)[6:]
    writer.record(old)
    with Journal(journal.directory) as other:
        prune(other, 30, 1000)
    writer.record(new)
    assert stored(journal) == same(new)


def test_at_the_size_cap_sent_turns_go_then_unsent_content_then_unsent_structure(journal, writer, outboxes):
    empty = used_bytes(journal)
    unsent = [span for n in range(150) for span in conversation(1, f"unsent-{n}", days_ago=2, chars=3000)]
    writer.record(unsent, outboxes)
    with_unsent = used_bytes(journal)
    writer.record([span for n in range(150) for span in conversation(1, f"sent-{n}", chars=3000)])

    def shrink_to(size):
        prune(journal, 30, size / 1e6)
        assert used_bytes(journal) <= size
        return stored(journal), balanced(journal)[0]

    spans, stats = shrink_to(with_unsent * 1.3)
    assert spans[:300] == same(unsent) and 300 < len(spans) < 600 and not stats.lost

    spans, stats = shrink_to(with_unsent * 0.6)
    stripped = [span for span in spans if span.text(attr.DROPPED) == "retention" and not span.content]
    assert (len(spans), stats.waiting, stats.lost) == (300, 300, {})
    assert spans == stripped + same(unsent[len(stripped) :]) and 0 < len(stripped) < 300
    assert recording_losses(journal) == {"content_size_cap": len(stripped)}

    spans, stats = shrink_to(empty + 120_000)
    assert 0 < len(spans) < 300 and len(spans) % 2 == 0 and spans[-1].span_id == unsent[-1].span_id
    assert stats.lost == {"size_cap": 300 - len(spans)}


def test_the_size_cap_never_touches_a_running_turn(journal, writer):
    call, turn = conversation(1, "running", days_ago=2, chars=3000)
    writer.record([call, opened(turn), *conversation(5, "ended")])
    prune(journal, 30, 0.001)
    assert stored(journal) == same([call, opened(turn)])


def test_a_very_long_session_is_not_swept_anew_for_every_hundred_turns(journal, writer):
    old, young = many_spans(1000, per_turn=1, start_ns=1), many_spans(3000, per_turn=1, prefix="young", chars=130)
    writer.record(old + young)
    prune(journal, (time.time_ns() - DAY_NS) / DAY_NS, 1000)
    with journal.read() as connection:
        assert connection.execute("SELECT sweeps FROM format").fetchone()[0] <= 3
    assert stored(journal) == same(young)


def test_pruning_gives_the_space_back_to_the_disk(journal, writer):
    writer.record(conversation(60, chars=20_000, days_ago=40))
    journal.close()
    before = journal.path.stat().st_size
    prune(journal, 30, 1000)
    journal.close()
    assert journal.path.stat().st_size < before / 5


@pytest.mark.parametrize("chars", [40, 200, 30_000], ids=["inline", "text", "compressed"])
@pytest.mark.parametrize("by", ["session", "age"])
def test_a_purge_leaves_no_bytes_in_any_file(journal, writer, outboxes, chars, by):
    secret, kept = conversation(5, "private", chars=chars, days_ago=3), conversation(5, "kept", chars=chars)
    for one, other in zip(secret, kept, strict=True):
        writer.record([opened(one), other], outboxes)
        writer.record([one])
    texts = [text for span in secret[1::2] for text in span.content.values()]
    marks = [text[:40].encode() for text in texts]
    marks += [zlib.compress(f'"{text}"'.encode(), 1)[100:140] for text in texts if chars > 1000]
    staged = journal.directory / "destinations" / "any" / "staged" / f"{secret[0].root_id}-1.json"
    staged.parent.mkdir(parents=True)
    staged.write_text(texts[0])
    before = every_byte(journal)
    assert sum(mark in before for mark in marks) > 0.8 * len(marks)  # some lie across two pages
    where = TurnFilter(session="private") if by == "session" else TurnFilter(until_ns=time.time_ns() - DAY_NS)
    with Journal(journal.directory) as command:
        purged = purge(command, where)
    after = every_byte(journal)
    assert (purged.turns, purged.wiped) == (5, True)
    assert not [mark for mark in [*marks, b"private"] if mark in after]
    assert stored(journal) == same(kept) and balanced(journal)[0].lost == {"purged": 10}


def test_a_purge_says_when_a_reader_keeps_old_pages_and_a_second_one_finishes(journal, writer):
    spans = conversation(2, chars=200)
    writer.record(spans)
    with Journal(journal.directory, read_only=True) as reader, reader.read():
        assert sessions(reader) == {"session-1"}
        assert not purge(journal, TurnFilter(session="session-1")).wiped
    assert purge(journal, TurnFilter(session="session-1")).wiped
    assert spans[1].content["input"].encode() not in every_byte(journal)
