"""What the record says of a slow reply: its real answer, its tools and its LLM requests."""

import asyncio

import pytest
from pytest import approx

from tests.agent.brains.llm import shop
from tests.support.chat import in_process, tool_call, usage, words
from tests.support.rig import calling, instantly, persona
from trunkline import Agent, Call
from trunkline.agent.tools.functions import TIME_LIMIT_S

agent = Agent()
SLOW = tool_call("slow", "{}")


@agent.tool(filler="One moment.")
async def slow() -> str:
    await asyncio.sleep(8)
    return "Shipped."


@agent.tool
async def chatty(call: Call) -> str:
    await call.say("Still looking.")
    return await slow_result()


@agent.tool(filler="One moment.")
async def asking(call: Call) -> str:
    await slow_result()
    return await call.ask("Your name?")


@agent.tool
async def broken() -> str:
    await slow_result()
    raise OSError


@agent.tool
async def stuck() -> str:
    return await asyncio.Future()


async def slow_result():
    await asyncio.sleep(8)
    return "Shipped."


def llm(*replies, **keys):
    return shop.persona(in_process(*replies, timeout_s=20)[0], agent, **keys)


def start_of_shipped(rig, turn):
    """When the line began to play the turn's last word, which owes nothing to the meter."""
    return max(at_s for at_s in rig.audible_s if at_s <= turn.end_s) - len("Shipped.") / 15


@pytest.mark.parametrize(
    ("replies", "first_words"),
    [
        ([SLOW, words("Shipped.")], "One moment."),
        ([words("Let me check. ") + SLOW, words("Shipped.")], "Let me check."),
        ([tool_call("chatty", "{}"), words("Shipped.")], "Still looking."),
        ([[8, *words("Shipped.")]], ""),
        ([SLOW, words("Nearly there. ") + SLOW, words("Shipped.")], "Nearly there."),
    ],
)
@instantly
async def test_the_answer_is_timed_past_whatever_came_before(replies, first_words):
    async with calling(llm(*replies)) as rig:
        asked_s = await rig.say("Where is my order?", then_s=20)
        reply = rig.turns[2]
        assert first_words in reply.text and reply.text.endswith(" Shipped.")
        assert reply.delay_s < 2.5 and reply.answer_delay_s > 8
        assert reply.answer_delay_s == approx(start_of_shipped(rig, reply) - asked_s, abs=0.05)
        assert rig.turns[0].answer_delay_s is None


@pytest.mark.parametrize(
    "reply",
    [
        words("It has shipped."),
        [*words("It has shipped. "), 9, *words("Anything else?")],
        words("Goodbye. ") + tool_call("hang_up", "{}"),
        words("I will put you through. ") + tool_call("transfer", '{"to": "desk"}'),
    ],
)
@instantly
async def test_first_words_that_are_the_answer_have_the_replys_delay(reply):
    keys = {"may_hang_up": True, "transfers": {"desk": {"to": "sip:desk@pbx.example"}}}
    async with calling(llm(reply, **keys)) as rig:
        await rig.say("Where is my order?", then_s=15)
        assert 0 < rig.turns[2].answer_delay_s == rig.turns[2].delay_s


@instantly
async def test_a_tools_question_is_an_answer_and_the_next_reply_is_timed_anew():
    async with calling(llm(tool_call("asking", "{}"), words("Thanks."))) as rig:
        await rig.say("Where is my order?", then_s=11)
        await rig.say("Ann.", then_s=5)
        question, thanks = rig.turns[2], rig.turns[4]
        assert 8 < question.answer_delay_s < 10
        assert (thanks.text, thanks.answer_delay_s) == ("Thanks.", thanks.delay_s)


@instantly
async def test_a_caller_who_hangs_up_during_a_tool_has_had_no_answer():
    async with calling(llm(words("Let me check. ") + SLOW)) as rig:
        await rig.say("Where is my order?", then_s=4)
    reply = rig.turns[2]
    assert reply.delay_s and reply.answer_delay_s is None
    assert 3 < reply.tools[0].duration_s < 4


@instantly
async def test_a_tool_that_the_caller_interrupts_keeps_its_whole_duration():
    async with calling(llm(SLOW, words("Shipped."))) as rig:
        await rig.say("Where is my order?", then_s=3)
        asked_s = await rig.say("Are you still there?", then_s=10)
        first, second = rig.turns[2], rig.turns[4]
        assert (first.answer_delay_s, first.tools[0].duration_s) == (None, approx(8))
        assert second.answer_delay_s == approx(start_of_shipped(rig, second) - asked_s, abs=0.05)


@pytest.mark.parametrize(
    ("name", "ok", "duration_s"),
    [("slow", True, 8), ("broken", False, 8), ("stuck", False, TIME_LIMIT_S), ("no", False, None)],
)
@instantly
async def test_a_tool_has_its_duration_however_it_ends(name, ok, duration_s):
    async with calling(llm(tool_call(name, "{}"), words("Done."))) as rig:
        await rig.say("Where is my order?", then_s=TIME_LIMIT_S + 3)
        (use,) = rig.turns[2].tools
        assert (use.ok, use.duration_s) == (ok, duration_s)


@instantly
async def test_the_answer_after_a_hand_over_is_the_new_agents():
    async def reply(said, use_tool):
        yield "I will get billing for you."
        await use_tool("hand_over", '{"to": "billing"}')

    billing = persona(name="billing", greeting="Billing here.")
    (first := persona(reply, hand_overs=["billing"])).colleagues["billing"] = billing
    async with calling(first) as rig:
        asked_s = await rig.say("It is about my bill.", then_s=6)
        announcement, greeting = rig.turns[2:4]
        assert announcement.answer_delay_s == approx(greeting.start_s - asked_s, abs=0.01)


@instantly
async def test_each_llm_request_is_recorded_with_the_turn_that_it_answers():
    replies = 500, [0.5, *SLOW, *usage(100, 7)], [1, *words("Shipped."), 0.1, *usage(120, 3)]
    async with calling(llm(*replies)) as rig:
        await rig.say("Where is my order?", then_s=15)
        requests = rig.conversation.llm_requests
        assert [(r.turn, r.outcome, r.discarded) for r in requests] == [
            (1, outcome, False) for outcome in ("failed", "done", "done")
        ]
        assert [(r.first_token_s, r.duration_s, r.input_tokens) for r in requests] == [
            (None, 0, None),
            (0.5, 0.5, 100),
            (1, 1.1, 120),
        ]
        assert requests[2].start_s == approx(requests[1].start_s + 8.5, abs=0.6)


@pytest.mark.parametrize(("wait_s", "outcome", "tokens"), [(0, "done", 50), (5, "cancelled", None)])
@instantly
async def test_a_discarded_speculative_request_is_recorded_too(wait_s, outcome, tokens):
    replies = [wait_s, *words("Pardon?"), *usage(50, 2)], [*words("Shipped."), *usage(60, 3)]
    async with calling(llm(*replies)) as rig:
        await rig.say("I want to ask about, um,", then_s=1.3)
        await rig.say("my order.", then_s=5)
        assert rig.texts[2:] == ["Shipped."]
        told = [(r.discarded, r.outcome, r.input_tokens) for r in rig.conversation.llm_requests]
        assert told == [(True, outcome, tokens), (False, "done", 60)]
