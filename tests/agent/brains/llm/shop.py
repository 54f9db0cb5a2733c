"""An LLM agent to call, and ways to ask its brain."""

import asyncio
import dataclasses

from tests.support import rig
from trunkline import Agent, Call
from trunkline.agent.brains.llm.brain import LlmBrain
from trunkline.agent.interfaces import CUT_OFF, BrainContext, BrainError
from trunkline.agent.transcript import ToolUse, Turn

ORDER = '{"order_id": "12"}'
FALLBACK = {"url": "http://other/v1", "model": "small"}
agent = Agent()


@agent.tool(filler="Let me see.")
async def order_status(order_id: str) -> str:
    """Look up an order."""
    await asyncio.sleep(2 if order_id == "slow" else 0)
    return f"{order_id} has shipped"


@agent.tool
async def verify(call: Call) -> str:
    """Ask for the caller's name."""
    return await call.ask("Your name?")


def persona(servers, agent=agent, **keys):
    plain = rig.persona(agent=agent, **keys)
    brain = LlmBrain(servers, "You help.", plain.tools)
    return dataclasses.replace(plain, brain=brain, instructions=brain.instructions)


class Chat:
    """A call in writing. A reply's pieces are followed by "<cut off>" and any error's text."""

    def __init__(self, servers, tools=agent.tools, greeting=""):
        self.brain, self.context = LlmBrain(servers, "You help.", tools), BrainContext()
        self.turns, self.times_s = [Turn("agent", greeting)] * bool(greeting), []

    async def say(self, words="Hi"):
        history, pieces = [*self.turns, Turn("caller", words)], []
        self.turns, clock = [*history, turn := Turn("agent")], asyncio.get_running_loop().time
        started_s = clock()
        try:
            async for piece in self.brain.reply(history, self.context, self._use):
                pieces.append("<cut off>" if piece is CUT_OFF else piece.strip())
                turn.text = f"{turn.text} {piece.strip()}".strip()
                self.times_s.append(round(clock() - started_s, 2))
        except BrainError as error:
            pieces.append(f"<{error}>")
            self.times_s.append(round(clock() - started_s, 2))
        return pieces

    async def _use(self, name, arguments):
        self.turns[-1].tools.append(use := ToolUse(name, arguments))
        await self.brain.tools[name].run(use, None)
        return use


def outline(request):
    return [(message["role"], message["content"]) for message in request["messages"][1:]]
