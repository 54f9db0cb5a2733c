"""When a tool that is asked for again is run again."""

import asyncio

import pytest

from tests.support.rig import calling, instantly
from trunkline import Agent, Call


def shop(runs, slow_s=0, ask=""):
    agent = Agent()

    @agent.tool
    async def add(call: Call, item: str) -> str:
        runs.append(item)
        if ask:
            await call.ask(ask)
        await asyncio.sleep(slow_s)
        return "Added one. Would you like anything else with that today?"

    return agent


async def adding(words, use_tool):
    item = "salad" if "salad" in words else "pizza"
    yield (await use_tool("add", f'{{"item": "{item}"}}')).result


@pytest.mark.parametrize(
    ("slow_s", "second", "items"),
    [
        (5, "Hello, are you there?", ["pizza"]),
        (5, "And a salad?", ["pizza", "salad"]),
        (0, "Another one, please.", ["pizza", "pizza"]),
    ],
)
@instantly
async def test_only_a_result_that_was_not_heard_is_used_again(slow_s, second, items):
    async with calling(adding, shop(runs := [], slow_s)) as rig:
        await rig.say("Can I have a pizza?", then_s=2.5)
        await rig.say(second, then_s=15)
    assert runs == items


@instantly
async def test_a_tool_that_asked_a_question_is_not_repeated_either():
    async with calling(adding, shop(runs := [], 5, ask="Sure?")) as rig:
        await rig.say("Can I have a pizza?", then_s=2)
        await rig.say("Yes.", 0.3, then_s=2)
        await rig.say("Hello, are you there?", then_s=8)
    assert runs == ["pizza"] and "Added one." in rig.texts[-1]


@instantly
async def test_one_reply_may_try_a_tool_again_although_its_prompt_was_cut_short():
    async def twice(words, use_tool):
        for _ in range(2):
            yield (await use_tool("add", '{"item": "pizza"}')).result

    async with calling(twice, shop(runs := [], ask="Please key in your code.")) as rig:
        await rig.say("Can I log in?", then_s=1.5)
        await rig.press("1#", then_s=6)
    assert len(runs) == 2
