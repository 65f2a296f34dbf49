"""The middleware is in the call path. These run it through Hermes's own chain."""

import pytest
from agent.error_classifier import classify_api_error
from agent.transports.types import NormalizedResponse
from hermes_cli.middleware import _run_execution_chain

from hermes_observability.agent.hooks import callback, middleware, prepare
from hermes_observability.hermes import hooks
from hermes_observability.model.messages import reply_of


class RateLimited(Exception):
    status_code = 429


def through(provider, accept=lambda *_: None, request=None):
    return _run_execution_chain("llm_execution", [middleware(accept)], provider, request=request or {}, turn_id="t")


def test_the_same_request_goes_on_once_and_the_same_reply_comes_back():
    request, reply, got, seen = {"messages": [{"role": "user", "content": "Hi"}]}, object(), [], []

    def accept(hook, at, arguments):
        prepare(hook, arguments)
        hooks.strip(arguments)
        seen.append(hook)

    assert through(lambda given: got.append(given) or reply, accept, request) is reply
    assert [id(given) for given in got] == [id(request)]
    assert request == {"messages": [{"role": "user", "content": "Hi"}]}
    assert seen == [hooks.MIDDLEWARE, hooks.RETURNED]


def test_hermes_still_finds_the_status_of_an_error_raised_while_handling_another():
    def provider(_):
        try:
            raise RateLimited
        except RateLimited:
            raise RuntimeError("The stream failed")  # noqa: B904

    with pytest.raises(RuntimeError) as without_us:
        provider({})
    with pytest.raises(RuntimeError) as with_us:
        through(provider)
    assert classify_api_error(with_us.value).status_code == classify_api_error(without_us.value).status_code == 429


def test_an_interrupt_passes_through_and_is_noted():
    seen, interrupt = [], KeyboardInterrupt()

    def provider(_):
        raise interrupt

    with pytest.raises(KeyboardInterrupt) as raised:
        through(provider, lambda hook, at, arguments: seen.append(arguments.get("error")))
    assert raised.value is interrupt
    assert seen[-1]["type"] == "KeyboardInterrupt"


def test_a_fault_of_ours_reaches_neither_a_hooks_caller_nor_the_model_call(internal_errors):
    def broken(*_):
        raise MemoryError

    assert through(lambda _: "reply", broken) == "reply"
    assert callback("pre_llm_call", broken)(user_message="Hi") is None
    assert len(internal_errors) == 3


def test_reasoning_that_hermes_keeps_out_of_a_replys_repr_reaches_the_worker():
    reply = NormalizedResponse("Done.", None, "stop", provider_data={"reasoning_content": "A command will tell."})
    prepare("post_api_request", arguments := {"assistant_message": reply})
    assert reply_of(arguments["assistant_message"])["reasoning"] == "A command will tell."
