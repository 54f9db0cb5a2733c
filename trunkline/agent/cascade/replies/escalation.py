"""What an agent does when it cannot help: it apologises, finds a person, or says goodbye."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from trunkline.agent import builtin_tools
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.interfaces import Fixed
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.text.opening import closure, failure_phrase
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import ToolUse
from trunkline.settings.agents import AgentSettings

RunTool = Callable[[Tool, ToolUse], Awaitable[None]]
"""Runs a tool on the call, to its end even if the wait for it is cancelled."""


@dataclass(frozen=True)
class Escalation:
    """The ways out of a reply that has failed. Both go to the agent's `human`, if it has one."""

    history: History
    speaker: Speaker
    lifecycle: Lifecycle
    run_tool: RunTool

    async def apologise(self, settings: AgentSettings) -> None:
        """For a brain or a tool that has failed. Without a person, the call goes on."""
        if self.lifecycle.hanging_up:
            return
        if settings.human is not None:
            await self._pass_to_human(settings, settings.phrases.apology_human)
        if settings.human is None or closure(settings, settings.human):
            self.speaker.say(Fixed(settings.phrases.apology))

    async def give_up(self, settings: AgentSettings) -> None:
        """For a caller who cannot be understood. Without a person, the call ends."""
        if settings.human is not None:
            await self._pass_to_human(settings, settings.phrases.not_understood_human)
        if not self.lifecycle.hanging_up:
            self.speaker.say(Fixed(settings.phrases.not_understood))
            self.lifecycle.hang_up("not_understood")

    async def _pass_to_human(self, settings: AgentSettings, apology: str) -> None:
        if not closure(settings, settings.human):
            self.speaker.say(Fixed(apology))
        said = [turn.text for turn in self.history.turns if turn.role == "caller"]
        order = {"to": settings.human, "summary": " ".join(said[-1:])}
        use = ToolUse(builtin_tools.TRANSFER, json.dumps(order), "No result.")
        self.history.agent_turn().tools.append(use)
        await self.run_tool(builtin_tools.transfer(settings.transfers), use)
        if not use.ok:
            self.speaker.say(Fixed(failure_phrase(settings, settings.human)))
