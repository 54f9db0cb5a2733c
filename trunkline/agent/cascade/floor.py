"""Works out who has the floor, for turn-taking and for those who wait for a pause."""

import asyncio
from dataclasses import dataclass

from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.replies.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.turns.turn_taker import Floor
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.tools.running import RunningTools


@dataclass
class FloorTracker:
    """What the agent is doing. `update` must be called after whatever may change that."""

    listener: Listener
    speaker: Speaker
    asker: Asker
    responder: Responder
    tools: RunningTools
    lifecycle: Lifecycle

    def __post_init__(self) -> None:
        self.flowing = False
        """Whether the line is answered and not on hold."""
        self.with_agent = asyncio.Event()
        """Set unless a supervisor has the call."""
        self.running = asyncio.Event()
        """Set unless the conversation stands still, to be handed to another gateway."""
        self.with_agent.set()
        self.running.set()
        self._stale, self._change = False, asyncio.Event()

    @property
    def now(self) -> Floor:
        if not (self.flowing and self.with_agent.is_set() and self.running.is_set()):
            return "away"
        if self.speaker.busy and not self.responder.speculating:
            return "speaking" if self.speaker.under_way else "thinking"
        if (self.tools or self.responder.replying) and not self.asker.awaits_answer:
            return "thinking"
        return "listening"

    @property
    def in_a_pause(self) -> bool:
        """Whether nothing is under way on either side. On hold, speech may be waiting."""
        speaking = (self.speaker.busy and self.flowing) or self.listener.turn_open
        working = self.responder.replying or self.tools or self.tools.any_with_caller
        present = self.lifecycle.answered.is_set() and self.with_agent.is_set()
        return present and not (speaking or working or self.asker.asking or self._stale)

    def stand_still(self) -> None:
        self.running.clear()
        self._tell()  # at once, since a silence may be about to run out

    def carry_on(self) -> None:
        self.running.set()
        self.update()

    def update(self) -> None:
        """Turn-taking is told what the agent is doing once the present step is whole."""
        if self.lifecycle.over:
            self.wake()
        elif not self._stale:
            self._stale = True
            asyncio.get_running_loop().call_soon(self._tell)

    def wake(self) -> None:
        """Ends each wait in `changed`."""
        self._change.set()

    async def changed(self) -> None:
        self._change.clear()
        await self._change.wait()

    def _tell(self) -> None:
        self._stale = False
        self.listener.floor(self.now, self.speaker.sentence)
        self.wake()
