"""What a cascade does when someone steps in."""

import asyncio

import pytest

from tests.support.rig import calling, instantly, script
from trunkline import Agent, Call
from trunkline.agent.brains.system_prompt import system_prompt
from trunkline.agent.conversation import SteeringError

BACK = "This is the assistant again. How can I help?"


async def long_reply(words, use_tool):
    yield "It is a long story, and it takes a good while to tell it all."


@instantly
async def test_text_is_a_turn_of_its_own_in_the_transcript_and_the_brains_history():
    async with calling() as rig:
        assert await rig.conversation.steering.interject("It is {here}.") == (
            "It is {here}.",
            False,
        )
        await rig.say("Thanks a lot.", then_s=4)
    assert [(turn.text, turn.source) for turn in rig.turns[:2]] == [
        ("Hi.", None),
        ("It is {here}.", "api"),
    ]
    assert rig.brain.histories[-1] == ["Hi.", "It is {here}.", "Thanks a lot."]


@instantly
async def test_there_is_no_lull_from_the_callers_first_word_to_the_end_of_the_reply_or_on_hold():
    async with calling(long_reply) as rig:
        steering = rig.conversation.steering
        assert steering.in_a_lull()
        talk = asyncio.create_task(rig.say("Tell me about it."))
        await asyncio.sleep(0.1)
        while not steering.in_a_lull():
            await asyncio.sleep(0.01)
        assert talk.done() and rig.texts[-1].endswith("tell it all.")
        rig.hold(True)
        await asyncio.sleep(0.1)
        assert not steering.in_a_lull()


@instantly
async def test_a_tool_that_is_being_waited_for_can_have_text_said():
    agent = Agent()

    @agent.tool
    async def look_up() -> str:
        while not rig.conversation.steering.in_a_lull():
            await asyncio.sleep(0.05)
        return (await rig.conversation.steering.interject("I am looking.")).heard

    async def reply(words, use_tool):
        yield f"It said {(await use_tool('look_up', '{}')).result}"

    async with calling(reply, agent) as rig:
        await rig.say("Where is my order?", then_s=10)
    assert [(turn.text, turn.source) for turn in rig.turns[-2:]] == [
        ("I am looking.", "api"),
        ("It said I am looking.", None),
    ]


@instantly
async def test_a_caller_can_interrupt_the_text():
    text = "This is a long notice, which goes on and on for quite some time."
    async with calling() as rig:
        saying = asyncio.create_task(rig.conversation.steering.interject(text))
        await asyncio.sleep(1.5)
        await rig.say("Wait, I have a question.")
        heard, interrupted = await saying
    assert interrupted and text.startswith(heard) and 0 < len(heard) < len(text)


@instantly
async def test_nobody_steps_into_a_secure_entry():
    async with calling(None, script(lambda call: call.collect_digits(secure=True), [])) as rig:
        for step in (rig.conversation.steering.in_a_lull, rig.conversation.steering.step_aside):
            with pytest.raises(SteeringError, match="secure entry"):
                step()


@instantly
async def test_an_agent_that_has_stepped_aside_says_and_does_nothing_until_it_resumes():
    agent, done = Agent(), []

    @agent.tool
    async def refund(call: Call) -> None:
        done.append("begun")
        await asyncio.sleep(3)
        done.append("finished")
        await call.hang_up()

    async def reply(words, use_tool):
        yield "I will see to that refund for you right away."
        if "money" in words:
            await use_tool("refund", "{}")
            await use_tool("refund", "{}")

    async with calling(reply, agent, silence_s=5) as rig:
        prompts, think = [], rig.brain.reply

        def note_prompt(history, context, use_tool):
            prompts.append(system_prompt("", context, []))
            return think(history, context, use_tool)

        rig.brain.reply = note_prompt
        await rig.say("I want my money.", then_s=2)
        rig.conversation.steering.step_aside()
        stopped_s = rig.now_s
        await rig.say("Hello, are you a person?", then_s=60)
        assert done == ["begun"] and rig.turns[-1].interrupted and not rig.running.done()
        assert rig.audible_s[-1] <= stopped_s + 0.02
        assert "supervisor" not in prompts[-1]

        assert rig.conversation.steering.resume()
        await asyncio.sleep(4)
        assert rig.texts[-1] == BACK
        await rig.say("One more thing.", then_s=5)
    assert rig.brain.histories[-1][-2:] == [BACK, "One more thing."]
    assert "supervisor took this call over" in prompts[-1] and BACK in prompts[-1]


@instantly
async def test_a_tool_that_outlasts_the_take_over_cannot_hang_up_on_the_supervisor():
    async with calling() as rig:
        rig.conversation.steering.step_aside()
        await rig.call.hang_up()
        await asyncio.sleep(60)
        assert not rig.running.done()
        rig.conversation.steering.resume()
        await rig.running
