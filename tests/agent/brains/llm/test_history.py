"""The messages that a call's turns become."""

import itertools
import json
import re

import pytest
from hypothesis import Phase, given, settings
from mistral_common.protocol.instruct import validator
from mistral_common.protocol.instruct.request import ChatCompletionRequest

from tests.agent.brains.llm.random_calls import plans, requests_of
from tests.agent.brains.llm.shop import ORDER, Chat, outline, persona
from tests.support.chat import finish, in_process, refusal, tool_call, words
from tests.support.rig import calling, instantly
from trunkline.agent.brains.llm.history.messages import ANSWERED, INTERRUPTED
from trunkline.agent.interfaces import OUTCOME_UNKNOWN
from trunkline.agent.transcript import ToolUse, Turn

some_calls = settings(
    max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)
SERVING = validator.ValidationMode.serving


def letter(message):
    return "c" if "tool_calls" in message else message["role"][0]


@given(plans())
@some_calls
def test_any_calls_history_alternates_and_has_each_of_the_models_calls_as_it_was_made(plan):
    requests, made = requests_of(plan)
    for request in requests:
        messages = request["messages"]
        assert re.fullmatch("su(ct+)*(au(ct+)*)*", "".join(map(letter, messages)))
        assert all(message["content"] or "tool_calls" in message for message in messages)
        offered = {tool["function"]["name"] for tool in request["tools"]}
        for at, message in enumerate(messages):
            assert request["model"] == "m" or message.keys() == {"role", "content"}
            if calls := message.get("tool_calls"):
                results = itertools.takewhile(lambda m: m["role"] == "tool", messages[at + 1 :])
                ids = [call["id"] for call in calls]
                assert ids == made[message["mark"]] == [m["tool_call_id"] for m in results]
                assert {call["function"]["name"] for call in calls} <= offered
                later = " ".join(m["content"] or "" for m in messages[at + 1 :])
                assert f"Reply {message['mark']} " not in later
        mistral(request, validator.MistralRequestValidatorV13)


@given(plans(with_words=False))
@some_calls
def test_mistrals_oldest_rules_are_kept_for_a_model_that_keeps_them(plan):
    for request in requests_of(plan)[0]:
        mistral(request, validator.MistralRequestValidatorV3)


def mistral(request, rules):
    messages = [{k: v for k, v in each.items() if k != "mark"} for each in request["messages"]]
    parsed = ChatCompletionRequest.from_openai(messages, request["tools"], model="m")
    rules(SERVING).validate_request(parsed)


@instantly
async def test_sentences_stay_where_they_were_said_and_calls_stay_in_their_order():
    check, again = tool_call("order_status", ORDER), tool_call("order_status", '{"order_id": "3"}')
    rounds = {4: [1.5, *words("I will **look**."), *check], 6: words("And that.") + again}

    servers, requests = in_process(lambda r: rounds.get(len(r["messages"]), words("Both left.")))
    async with calling(persona(servers)) as call:
        await call.say("Where are they?", then_s=8)
        await call.say("Thank you.", then_s=2)
    assert outline(requests[-1]) == [
        ("user", ANSWERED),
        ("assistant", "Hi."),
        ("user", "Where are they?"),
        ("assistant", "One moment. I will look."),
        ("tool", "12 has shipped"),
        ("assistant", "And that."),
        ("tool", "3 has shipped"),
        ("assistant", "Both left."),
        ("user", "Thank you."),
    ]


@instantly
async def test_a_result_that_was_never_told_is_in_the_next_request():
    looking = words("Wait.") + tool_call("order_status", '{"order_id": "slow"}')
    servers, requests = in_process(lambda r: looking if len(r["messages"]) == 4 else words("Gone."))
    async with calling(persona(servers)) as call:
        await call.say("Where is it?", then_s=1.6)
        await call.say("It is the blue one.", then_s=4)
    assert outline(requests[-1])[3:] == [
        ("assistant", "Wait."),
        ("tool", "slow has shipped"),
        ("assistant", INTERRUPTED),
        ("user", "It is the blue one."),
    ]


@instantly
async def test_after_a_lost_gateway_the_model_is_told_that_its_tools_outcome_is_unknown():
    looking = tool_call("order_status", '{"order_id": "slow"}')
    servers, requests = in_process(lambda r: looking if len(requests) < 3 else words("Unsure."))
    async with calling(agent := persona(servers)) as old:
        await old.press("1#", then_s=1)
        resumption = old.resumption()
    async with calling(agent, after_s=8, resumption=resumption) as new:
        assert new.texts[-1].endswith("Unsure.")
    assert OUTCOME_UNKNOWN in outline(requests[1])[-1][1]
    assert outline(requests[2])[-1] == ("tool", OUTCOME_UNKNOWN), "it asked again, to no effect"
    mistral(requests[2], validator.MistralRequestValidatorV13)


def small_context(complaint, chars=6000):
    def model(request):
        if len(json.dumps(request)) > chars:
            return complaint()
        last = request["messages"][-1]["content"]
        if last.endswith("order twelve."):
            return tool_call("order_status", ORDER)
        if last.endswith("a parcel."):
            return words("How do you spell your name?")
        return words("That is a good question, and here is a long and thorough answer to it.")

    return model


async def long_call(chat):
    opening = ["I lost a parcel.", "n g u y e n", "It is order twelve.", "Call 555 0134 later."]
    chatter = (f"and what about {a} {b} then?" for a in "abcdefghij" for b in "klmnopqr")
    return [piece for text in (*opening, *chatter) for piece in await chat.say(text)]


@pytest.mark.parametrize(
    "complaint",
    [
        lambda: refusal("This model's maximum context length is 2048 tokens."),
        lambda: refusal("request (2100 tokens) exceeds the available context size"),
        lambda: refusal("prompt is too long: 2100 tokens > 2048 maximum"),
        lambda: refusal("The input token count (2100) exceeds the maximum number allowed"),
        lambda: refusal("Please reduce the length of the messages or completion."),
        lambda: 413,
        lambda: [*words("That is"), finish("length")],
    ],
)
@instantly
async def test_a_long_call_is_shortened_and_keeps_its_values_and_a_stable_start(complaint):
    servers, requests = in_process(small_context(complaint), retries=0)
    assert not [piece for piece in await long_call(Chat(servers)) if piece.startswith("<")]
    system, first, *_, last = requests[-1]["messages"]
    assert system == requests[0]["messages"][0] and last["content"] == "and what about j r then?"
    for value in ("I lost a parcel.", "n g u y e n", "12 has shipped", "555 0134"):
        assert value in first["content"]
    pairs = itertools.pairwise(sent["messages"] for sent in requests)
    assert sum(new[: len(old)] != old for old, new in pairs) <= len(requests) / 6
    assert len(requests) <= 84 + 1 + 2


@instantly
async def test_a_server_that_would_not_complain_is_kept_within_context_tokens():
    servers, requests = in_process(small_context(None, chars=6144), context_tokens=2048)
    await long_call(Chat(servers))
    assert len(requests) == 85 and "n g u y e n" in requests[-1]["messages"][1]["content"]


@instantly
async def test_a_result_that_is_too_long_by_itself_is_clipped():
    huge = tool_call("order_status", json.dumps({"order_id": "12"}))
    tight = small_context(lambda: refusal("The prompt is too long"))
    servers, requests = in_process(lambda r: huge if len(r["messages"]) == 2 else tight(r))
    chat = Chat(servers, {"order_status": (tool := Chat(servers).brain.tools["order_status"])})

    async def verbose(name, arguments):
        await tool.run(use := ToolUse(name, arguments), None)
        use.result += " and more" * 2000
        return use

    chat._use = verbose
    assert (await chat.say())[-1].endswith("answer to it.")
    assert outline(requests[-1])[-1][1].startswith("12 has shipped and more")


@instantly
async def test_notes_keep_corrections_in_order_and_what_the_agent_offered():
    servers, requests = in_process(lambda r: words("So it is."), context_tokens=2048)
    (chat := Chat(servers)).turns = [
        Turn(role, text)
        for pair in [
            *(("Which day?", day) for day in ("monday", "friday", "monday")),
            ("What is your name? Take your time.", "it is maria gonzalez"),
            ("I can do March 9, for $85. Does that work?", "yes"),
        ]
        for role, text in zip(("agent", "caller"), pair, strict=True)
    ] + [Turn("agent", "Good.")]
    await long_call(chat)
    notes = requests[-1]["messages"][1]["content"]
    assert re.search(r"monday.*friday.*monday.*name.*maria gonzalez.*\$85.*work.*yes", notes, re.S)


@pytest.mark.parametrize(
    "error", [refusal("The request took too long", 504), refusal("The description is too long")]
)
@instantly
async def test_another_complaint_of_length_shortens_nothing(error):
    servers, requests = in_process(lambda r: error, retries=0)
    (chat := Chat(servers)).turns = [Turn(role, "So it is.") for role in ("caller", "agent")] * 50
    await chat.say()
    assert all(request["messages"] == requests[0]["messages"] for request in requests)


@instantly
async def test_a_complaint_that_shortening_does_not_answer_costs_no_history():
    complaining = False
    servers, requests = in_process(
        lambda r: (
            refusal("max_tokens is too large for the context size")
            if complaining
            else words("So it is.")
        )
    )
    await long_call(chat := Chat(servers))
    complaining = True
    assert "too large" in (await chat.say())[0] and len(requests) < 84 + 15
    complaining = False
    await chat.say()
    assert outline(requests[-1])[0] == ("user", "I lost a parcel.")
