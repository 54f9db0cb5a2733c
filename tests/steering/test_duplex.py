"""What a duplex agent does when someone steps in."""

import asyncio
import contextlib

import pytest

from tests.support.rig import Rig, instantly, persona
from trunkline import Agent, Call
from trunkline.agent.api import CallDetails
from trunkline.agent.conversation import SteeringError
from trunkline.agent.duplex.conversation import DuplexConversation
from trunkline.common.tasks import background
from trunkline.contracts import wire

SECOND = b"\x10\x10" * 8000


class Model(Rig):
    """The rig's line, with a duplex model that says what it is given."""

    hears = False

    def __init__(self, agent):
        super().__init__(given := persona(agent=agent))
        details, self.messages, self.results = CallDetails("1", "", ""), asyncio.Queue(), {}
        self.conversation = DuplexConversation(self, self, self, given, details, lambda: None)
        self.result, self.converse = (
            self.results.__setitem__,
            lambda _: contextlib.nullcontext(self),
        )
        self.tap = self.heard = lambda *arguments: None

    async def __aiter__(self):
        while True:
            yield await self.messages.get()

    async def sends(self, *messages, then_s):
        for message in messages:
            self.messages.put_nowait(message)
        await asyncio.sleep(then_s)


@instantly
async def test_it_takes_no_text_and_is_silent_and_runs_no_tool_during_a_take_over():
    agent, done = Agent(), []

    @agent.tool
    async def refund() -> None:
        done.append("begun")
        await asyncio.sleep(3)
        done.append("finished")

    model = Model(agent)
    steering = model.conversation.steering
    async with background(model.tick(), model.conversation.run()):
        with pytest.raises(SteeringError, match="duplex"):
            steering.in_a_lull()
        first = wire.Voiced(0, reply=0, pcm=5 * SECOND, last=True)
        await model.sends(first, wire.ToolCall(0, "a", "refund", "{}"), then_s=1)
        steering.step_aside()
        stopped_s = model.now_s
        second = wire.Voiced(0, reply=1, pcm=SECOND, last=True)
        await model.sends(second, wire.ToolCall(0, "b", "refund", "{}"), then_s=10)
        assert done == ["begun"] and stopped_s - 0.1 < model.audible_s[-1] <= stopped_s + 0.02
        assert ["supervisor" in model.results[each] for each in "ab"] == [True, True]
        steering.resume()
        await model.sends(wire.Voiced(0, reply=2, pcm=SECOND, last=True), then_s=2)
        assert model.audible_s[-1] > stopped_s + 10


@instantly
async def test_a_tool_that_outlasts_the_take_over_cannot_hang_up_on_the_supervisor():
    agent, calls = Agent(), []

    @agent.on_start
    async def keep(call: Call) -> None:
        calls.append(call)

    model = Model(agent)
    async with background(model.tick()) as group:
        running = group.create_task(model.conversation.run())
        await asyncio.sleep(1)
        model.conversation.steering.step_aside()
        await calls[0].hang_up()
        await asyncio.sleep(60)
        assert not running.done()
        model.conversation.steering.resume()
        await running
