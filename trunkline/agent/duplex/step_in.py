"""What a duplex agent does when someone steps in. Its model takes no text."""

import asyncio
from typing import NoReturn

from trunkline.agent.conversation import SteeringError
from trunkline.agent.duplex.playback import Playback
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.tools.running import RunningTools


class DuplexStepIn:
    """The `Steerable` of a duplex model, which hears silence while a supervisor has the call."""

    def __init__(self, playback: Playback, tools: RunningTools, lifecycle: Lifecycle) -> None:
        self._playback, self._tools, self._lifecycle = playback, tools, lifecycle
        self.with_agent = asyncio.Event()
        self.with_agent.set()

    @property
    def taken_over(self) -> bool:
        return not self.with_agent.is_set()

    @property
    def stopped(self) -> bool:
        return self._lifecycle.over or self._lifecycle.hanging_up

    def in_a_lull(self) -> NoReturn:
        raise SteeringError("A duplex agent cannot be given text to say. Take the call over.")

    async def changed(self) -> NoReturn:
        self.in_a_lull()

    async def interject(self, text: str) -> NoReturn:
        self.in_a_lull()

    def step_aside(self) -> None:
        self.with_agent.clear()
        self._playback.leave()
        self._tools.cancel()

    def resume(self) -> bool:
        self.with_agent.set()
        self._playback.away = False
        return False
