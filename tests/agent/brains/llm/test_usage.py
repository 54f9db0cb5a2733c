"""A request's tokens are the server's own count, and asking for them costs no reply."""

import json

import httpx2
import pytest

from tests.agent.brains.llm.shop import FALLBACK, Chat
from tests.support.chat import DONE, finish, in_process, refusal, usage, words
from tests.support.rig import instantly
from trunkline.agent.interfaces import BrainContext

HELLO = words("Hello.")


def chatting(*replies, **settings):
    servers, bodies = in_process(*replies, **settings)
    chat, noted = Chat(servers), []
    chat.context = BrainContext(note_request=noted.append)
    return chat, noted, bodies


def tokens(request):
    r = request
    return r.input_tokens, r.output_tokens, r.cached_tokens, r.reasoning_tokens


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n"


DETAILED = {
    "prompt_tokens": 90,
    "completion_tokens": 12,
    "prompt_tokens_details": {"cached_tokens": 64},
    "completion_tokens_details": {"reasoning_tokens": 0},
}
LAST = {"delta": {}, "finish_reason": "stop"}


@pytest.mark.parametrize(
    ("ending", "counted"),
    [
        ([finish("stop"), event(choices=[], usage=DETAILED)], (90, 12, 64, 0)),
        ([event(choices=[LAST], usage=DETAILED), event(usage=None)], (90, 12, 64, 0)),
        ([event(usage={"prompt_tokens": 1}), *usage(9, 4)], (9, 4, None, None)),
        ([finish("stop")], (None,) * 4),
        ([finish("stop"), event(usage="many")], (None,) * 4),
        ([finish("stop"), event(usage=dict.fromkeys(DETAILED, -1.5))], (None,) * 4),
        (usage(10**30, True), (None,) * 4),
    ],
)
@instantly
async def test_the_tokens_are_the_servers_or_absent(ending, counted):
    chat, noted, bodies = chatting([*HELLO, *ending, DONE])
    assert await chat.say() == ["Hello."]
    assert bodies[0]["stream_options"] == {"include_usage": True}
    assert [(r.outcome, tokens(r)) for r in noted] == [("done", counted)]


@instantly
async def test_a_reply_that_reaches_its_limit_has_its_tokens():
    chat, noted, _ = chatting([*words("Hello. And"), *usage(30, 300, "length", late_s=0.1)])
    await chat.say()
    assert [(r.outcome, r.output_tokens) for r in noted] == [("failed", 300)]


@instantly
async def test_a_retry_and_a_fallback_are_requests_of_their_own():
    replies = refusal("The prompt was: secret", 503), usage(20, 0), [*HELLO, *usage(21, 2)]
    chat, noted, _ = chatting(*replies, retries=1, fallback=FALLBACK)
    assert await chat.say() == ["Hello."]
    assert [(r.model, r.server, r.outcome, r.error, r.input_tokens) for r in noted] == [
        ("m", "http://llm/v1", "failed", "status 503", None),
        ("m", "http://llm/v1", "failed", "the LLM's reply was empty", 20),
        ("small", "http://other/v1", "done", "", 21),
    ]


@pytest.mark.parametrize(
    "complaint",
    [
        refusal("Unknown parameter: 'stream_options'."),
        httpx2.Response(422, json={"type": "extra_forbidden", "loc": ["body", "stream_options"]}),
    ],
)
@instantly
async def test_a_server_that_refuses_to_be_asked_is_not_asked_again(complaint):
    chat, _, bodies = chatting(lambda body: complaint if "stream_options" in body else HELLO)
    assert [await chat.say(), await chat.say()] == [["Hello."]] * 2
    assert ["stream_options" in body for body in bodies] == [True, False, False]


@instantly
async def test_a_refusal_that_gives_no_cause_must_come_twice(caplog):
    chat, _, bodies = chatting(lambda body: refusal("No") if "stream_options" in body else HELLO)
    assert [await chat.say() for _ in range(4)] == [["Hello."]] * 4
    assert ["stream_options" in body for body in bodies] == [True, False, True, False, False, False]
    assert caplog.text.count("refuses stream_options") == 1


@instantly
async def test_one_stray_refusal_does_not_end_the_counting_of_tokens():
    chat, noted, bodies = chatting(refusal("Bad request"), *[HELLO] * 3)
    assert [await chat.say() for _ in range(3)] == [["Hello."]] * 3
    assert ["stream_options" in body for body in bodies] == [True, False, True, True]
    assert noted[0].error == "status 400"


@pytest.mark.parametrize("cause", ["No such model", "No such model in {'stream_options': {}}"])
@instantly
async def test_another_fault_is_reported_and_does_not_double_each_turns_request(cause):
    chat, _, bodies = chatting(*[refusal(cause)] * 4, HELLO, HELLO)
    assert [cause in (await chat.say())[0] for _ in range(3)] == [True] * 3
    assert [await chat.say(), await chat.say()] == [["Hello."]] * 2
    assert ["stream_options" in body for body in bodies] == [True, *[False] * 4, True]


@instantly
async def test_a_server_that_has_taken_the_option_is_still_asked_after_another_refusal():
    chat, _, bodies = chatting(HELLO, refusal("Bad request"), HELLO)
    for _ in range(3):
        await chat.say()
    assert ["stream_options" in body for body in bodies] == [True] * 3


@instantly
async def test_the_configs_own_stream_options_hold():
    own = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
    chat, _, bodies = chatting(HELLO, extra_body=own)
    await chat.say()
    assert bodies[0]["stream_options"] == own["stream_options"]
