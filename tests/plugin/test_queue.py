"""What the agent keeps for its worker, and that the worker reads back what the agent was given."""

import copy
import enum
import marshal
import time
import tracemalloc
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from hermes_observability.agent import wire
from hermes_observability.agent.hooks import prepare
from hermes_observability.agent.queue import Queue
from hermes_observability.model import attributes as attr
from support.hook_calls import Bench, Turn
from support.replay import outline


def fire_into(queue):
    def fire(hook, arguments):
        prepare(hook, arguments)
        arguments.pop("_env", None)
        queue.add_call(hook, time.time_ns(), arguments)

    return fire


def read(queue):
    requests = wire.Requests()
    for number, frame in queue.frames.items():
        hook, at, arguments = marshal.loads(frame[wire.HEADER.size :])
        assert requests.restore(number, hook, arguments)
        yield hook, at, arguments


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["add", "cut", "rewrite", "tools"]), st.integers(0, 9)))
)
def test_each_request_is_read_back_whole_however_hermes_changes_its_history(changes):
    queue, sent = Queue(), []
    turns, tools = {name: Turn(fire_into(queue), name) for name in "ab"}, [{"name": "first"}]
    for name, change, number in changes:
        messages = turns[name].messages
        if change == "add":
            messages.append({"role": "user", "content": str(number)})
        elif change == "cut":
            del messages[number:]
        elif change == "tools":
            tools.append({"name": str(number)})
        elif messages:
            messages[number % len(messages)]["content"] += "!"
        turns[name].request(tools=tools, system=f"Prompt {number // 5}")
        sent.append(copy.deepcopy({"messages": messages, "tools": tools, "system": f"Prompt {number // 5}"}))
    assert [arguments["request"] for _, _, arguments in read(queue)] == sent


def test_a_request_is_sent_without_what_the_last_one_had():
    turn, tools = Turn(fire_into(queue := Queue())), [{"description": "y" * 100_000}]
    turn.messages.append({"role": "user", "content": "x" * 100_000})
    turn.request(tools=tools).reply("Hm").request(tools=copy.deepcopy(tools))
    first, *_, last = map(len, queue.frames.values())
    assert first > 200_000 and last < 1000


def test_objects_of_an_sdk_cross_as_plain_values():
    role = enum.StrEnum("Role", ["user"])
    turn = Turn(fire_into(queue := Queue()))
    turn.messages += [{"role": role.user, "content": "Hi"}, SimpleNamespace(role="assistant", content="Hello")]
    turn.request()
    ((_, _, arguments),) = read(queue)
    assert arguments["request"]["messages"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
    ]


def test_a_full_queue_drops_content_first_and_counts_all_that_it_drops(tmp_path):
    bench, queue = Bench(tmp_path), Queue(content_bytes=9000, most_bytes=24_000)
    turn = Turn(fire_into(queue)).start("x" * 8400)
    assert not queue.losses
    turn.use(result='{"output": "canary", "exit_code": 1}').answer("canary")
    for call in read(queue):
        bench.recorder.handle(*call)
    assert outline(bench.spans()).splitlines()[1:3] == [
        "  chat a-model: ok 110 tokens",
        "  execute_tool terminal: error (nonzero_exit)",
    ]
    assert [span.text(attr.DROPPED) for span in bench.spans()[:4]] == ["pressure"] * 4
    assert b"canary" not in bench.stored_bytes()
    assert queue.losses == {"content_pressure": 9}
    for _ in range(100):
        turn.tool("a")
    assert queue.waiting_calls() + queue.losses["events_dropped"] == 110 > queue.waiting_calls()


def test_the_limit_is_what_the_queue_really_takes_whatever_shape_the_content_has():
    queue = Queue(content_bytes=2_000_000, most_bytes=3_000_000)
    tracemalloc.start()
    for number in range(1000):
        turn = Turn(fire_into(queue)).start([{"type": "image_url", "image_url": {"url": f"{number}" * 20_000}}])
        turn.use(args={"edits": [{"text": f"{number}" * 20_000}]}, result={"nested": [f"{number}" * 20_000]}).answer()
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert queue.losses["events_dropped"] and 2_000_000 < taken < 3_300_000


def test_a_long_turn_whose_worker_keeps_up_loses_no_content():
    turn = Turn(fire_into(queue := Queue(content_bytes=100_000))).start()
    for _ in range(100):
        turn.use(result="x" * 10_000)
        queue.acknowledge(queue.last, [])
    assert not queue.losses and sum(map(len, queue.frames.values())) < 100_000
