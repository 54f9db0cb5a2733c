"""Turns, interruptions and silences."""

import asyncio

import msgspec
import pytest

from tests.support.rig import NOTICE_S, RECOGNITION_S, VOICE_S, calling, instantly
from trunkline import Agent
from trunkline.agent.interfaces import HANG_UP, BrainError, Fixed

LONG = "You can return anything within thirty days. Bring your receipt, and we will refund you."
APOLOGY = "Sorry, something went wrong on my side. Could you say that again?"


def saying(*texts, after_s=0):
    async def reply(words, use_tool):
        await asyncio.sleep(after_s)
        for text in texts:
            yield text

    return reply


async def using_the_tool(words, use_tool):
    yield (await use_tool("tool", "{}")).result


def slow_tool(uses, seconds, filler=""):
    agent = Agent()

    @agent.tool(filler=filler)
    async def tool() -> str:
        uses.append(1)
        await asyncio.sleep(seconds)
        return "It is booked."

    return agent


@instantly
async def test_the_reply_is_made_during_the_wait_and_its_delay_is_accounted_for():
    async with calling(saying("Sure.", after_s=0.1)) as rig:
        end_s = await rig.say("elephants", 0.6, then_s=3)
    reply, gap_s = rig.turns[2], min(at_s for at_s in rig.audible_s if at_s > end_s) - end_s
    assert reply.delay_s == pytest.approx(gap_s, abs=0.001) == pytest.approx(0.7, abs=0.041)
    parts = msgspec.structs.astuple(reply.delay)
    assert sum(parts) == pytest.approx(gap_s, abs=0.003)
    assert (
        parts[1:4] == pytest.approx([RECOGNITION_S, 0.1, VOICE_S], abs=0.021)
        and parts[0] > NOTICE_S
    )


@instantly
async def test_a_speculation_is_dropped_unheard_and_runs_no_tool_when_the_caller_goes_on():
    async def reply(words, use_tool):
        yield "Fine."
        await use_tool("tool", "{}")
        yield HANG_UP

    async with calling(reply, slow_tool(uses := [], 0)) as rig:
        await rig.say("Book it for, um,", then_s=1.3)
        assert rig.brain.histories == [["Hi.", "Book it for, um,"]] and rig.spoken[-1][0] == "Fine."
        assert not uses
        end_s = await rig.say("Friday please.", then_s=3)
        assert rig.running.done()
    assert rig.texts == ["Hi.", "Book it for, um, Friday please.", "Fine."] and uses == [1]
    assert not [at_s for at_s in rig.audible_s if 1 < at_s < end_s]


@instantly
async def test_a_speculation_does_not_hang_up():
    async def reply(words, use_tool):
        yield HANG_UP if words == "Bye" else "Yes."

    async with calling(reply) as rig:
        await rig.say("Bye", then_s=0.5)
        await rig.say("the way, are you open?", then_s=3)
        assert not rig.running.done() and rig.texts[-1] == "Yes."


@instantly
async def test_words_that_come_before_a_slow_reply_join_their_turn():
    async with calling(saying("Yes.", after_s=1)) as rig:
        await rig.say("Are you open?", then_s=0.9)
        await rig.say("Today", 0.4, then_s=4)
    assert rig.texts == ["Hi.", "Are you open? Today", "Yes."]


@instantly
async def test_an_interruption_silences_the_agent_and_the_history_holds_what_was_played():
    async with calling(saying(LONG)) as rig:
        await rig.say("How do returns work?", then_s=0.45 + 1.6)
        start_s = rig.now_s
        end_s = await rig.say("No, wait.", 0.5, then_s=1)
    assert not [at_s for at_s in rig.audible_s if start_s + 0.1 < at_s < end_s + 0.4]
    assert rig.brain.histories[-1][2:] == ["You can return anything", "No, wait."]
    assert rig.turns[2].interrupted


@pytest.mark.parametrize(
    "heard", ["Mm-hmm.", "Okay, I see.", "", "(coughs)", "and them on.", "return anything"]
)
@instantly
async def test_after_a_backchannel_a_cough_or_an_echo_the_agent_goes_on(heard):
    async with calling(saying(LONG)) as rig:
        await rig.say("How do returns work?", then_s=1.5)
        await rig.say(heard, 0.5, then_s=8)
    assert rig.texts[2:] == [LONG] and not rig.turns[2].interrupted


@instantly
async def test_a_cough_before_the_reply_does_not_cost_it():
    for after_s in (0.2, 0.6):
        async with calling(saying("We are.", after_s=0.5)) as rig:
            await rig.say("Are you open?", then_s=after_s)
            await rig.say("", 0.3, then_s=3)
        assert rig.texts == ["Hi.", "Are you open?", "We are."]


@instantly
async def test_a_yes_over_the_end_of_a_question_is_its_answer():
    async with calling(greeting="Hello. Is this about your order?", after_s=1.4) as rig:
        await rig.say("Yes.", 0.15, then_s=5)
    assert rig.texts == ["Hello. Is this about your order?", "Yes.", "You said Yes."]


@instantly
async def test_a_slow_brain_gets_fillers_and_a_quick_one_none():
    async with calling(saying("Done.", after_s=8)) as rig:
        await rig.say("Is it done?", then_s=11)
    assert rig.texts[2] == "One moment. I am still working on it. Done."
    async with calling(saying("Done.", after_s=0.8)) as rig:
        await rig.say("Is it done?", then_s=5)
    assert rig.texts[2] == "Done."


@instantly
async def test_an_interruption_neither_repeats_a_tool_nor_loses_its_result():
    async with calling(using_the_tool, slow_tool(uses := [], 4, "Let me check.")) as rig:
        await rig.say("Can you book it?", then_s=2)
        await rig.say("Hello, are you there?", then_s=6)
        assert uses == [1] and rig.turns[2].tools[0].ok and rig.texts[-1].endswith("It is booked.")
        await rig.say("Can you book another?", then_s=1)
    assert uses == [1, 1]


@pytest.mark.parametrize("error", [ZeroDivisionError, asyncio.CancelledError, SystemExit])
@instantly
async def test_a_tool_that_raises_does_not_end_the_call(error):
    agent = Agent()

    @agent.tool
    async def tool() -> str:
        raise error

    async with calling(using_the_tool, agent) as rig:
        await rig.press("#", then_s=5)
    assert rig.texts[-1] == f"The tool failed with {error.__name__}."


@pytest.mark.parametrize("error", [BrainError, KeyError])
@instantly
async def test_a_brain_that_fails_is_an_apology_and_then_a_human_if_there_is_one(error):
    async def reply(words, use_tool):
        raise error
        yield

    async with calling(reply) as rig:
        await rig.say("Are you open?", then_s=6)
    assert rig.texts[-1] == APOLOGY
    async with calling(reply, transfers={"desk": "100"}, human="desk") as rig:
        rig.outcomes.put_nowait(None)
        await rig.say("Are you open?", then_s=8)
        assert rig.running.done()
    (said, *order), *_ = rig.orders
    assert said.endswith("through to a person.") and order[:2] == ["desk", "Are you open?"]


@instantly
async def test_a_recogniser_that_fails_is_an_apology():
    async with calling() as rig:
        await rig.say("!fail", then_s=6)
    assert rig.texts == ["Hi.", APOLOGY]


@instantly
async def test_a_silent_caller_is_prompted_and_then_let_go_but_not_on_hold():
    async with calling() as rig:
        rig.hold(True)
        await asyncio.sleep(600)
        rig.hold(False)
        await asyncio.sleep(12)
        await rig.say("Yes.", then_s=16)
        await rig.say("", 0.3)  # a noise is no answer
        await asyncio.wait_for(rig.running, 15)
    prompt, goodbye = "Are you still there?", "I cannot hear you, so I will end the call. Goodbye."
    assert rig.texts == ["Hi.", prompt, "Yes.", "You said Yes.", prompt, goodbye]
    assert rig.conversation.end_reason == "caller_silent"


@instantly
async def test_the_goodbye_is_heard_in_full_whatever_the_caller_says():
    async with calling(saying(LONG, HANG_UP)) as rig:
        await rig.say("That is all.", then_s=1)
        await rig.say("No, wait.")
        await rig.running
        assert rig.now_s > rig.audible_s[-1] + 0.25
    assert rig.texts[2:] == [LONG]


@instantly
async def test_a_goodbye_that_cannot_be_played_is_not_waited_for_for_ever():
    async with calling(saying(LONG, HANG_UP)) as rig:
        await rig.say("That is all.", then_s=1)
        rig.hold(True)
        await asyncio.wait_for(rig.running, 70)
    assert rig.texts[2] != LONG


@instantly
async def test_the_voice_gets_speakable_text_and_may_keep_only_fixed_phrases():
    texts = "It is **$4.50** \ud83d\ude00\0now.", Fixed("Anything else?")
    async with calling(saying(*texts), voice="leo", language="en") as rig:
        await rig.say("How much?", then_s=6)
    assert rig.spoken == [
        ("Hi.", True, "leo"),
        ("It is four dollars and fifty cents now.", False, "leo"),
        ("Anything else?", True, "leo"),
    ]
    assert rig.texts[2] == "It is $4.50 now. Anything else?" and rig.languages == ["en"]


@instantly
async def test_a_region_and_pronounce_change_only_what_is_spoken():
    text = "Acme ships on 1/5 in:\n- red\n- green"
    async with calling(saying(text), language="en_gb", pronounce={"Acme": "ack me"}) as rig:
        await rig.say("When?", then_s=8)
    assert rig.spoken[1][0] == "ack me ships on the first of May in: red, green."
    assert rig.texts[2] == "Acme ships on 1/5 in: red, green." and rig.languages == ["en"]


@pytest.mark.parametrize(
    ("greeting", "at_s", "word"),
    [
        ("Shall I go ahead? Please say yes or no now.", 1.6, "Yes."),
        ("Shall I go ahead? Please say yes or no now.", 1.6, "No."),
        ("You can say billing, sales or support at any time.", 1.6, "Billing."),
        ("Is that right? I can change it if you would like me to.", 1.2, "Yes."),
    ],
)
@instantly
async def test_an_answer_that_comes_over_its_prompt_is_not_missed(greeting, at_s, word):
    async with calling(greeting=greeting, after_s=at_s) as rig:
        await rig.say(word, 0.35, then_s=7)
    assert rig.texts[1:] == [word, f"You said {word}"]
