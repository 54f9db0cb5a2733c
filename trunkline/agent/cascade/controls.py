"""What a tool or a hook can do with its call."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trunkline.agent.api import TransferError
from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.conversation import FAR_END_BUFFER_S, Telephony, TransferredBy
from trunkline.agent.interfaces import Fixed
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.text.opening import failure_phrase
from trunkline.agent.tools.inquiry import Question
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import Turn
from trunkline.common.tasks import in_time
from trunkline.settings.telephony import TransferSettings

CATCH_UP_S = 60
"""The longest that a transfer, DTMF or a hang-up waits for the agent to finish speaking."""


@dataclass
class CascadeControls:
    """The `CallControls` of a cascade. Questions and transfers wait for each other."""

    agent: ActiveAgent
    history: History
    listener: Listener
    speaker: Speaker
    asker: Asker
    tools: RunningTools
    lifecycle: Lifecycle
    telephony: Telephony
    replying: Callable[[], bool]
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @property
    def language(self) -> str:
        return self.agent.language

    def transcript(self) -> list[Turn]:
        return self.history.redactor.cards.for_record(self.history.transcript, None)

    def hang_up(self) -> None:
        self.lifecycle.hang_up()

    def hand_over(self, agent: str) -> None:
        if not self.lifecycle.over:
            self.agent.hand_over(agent)

    async def say(self, text: str) -> str:
        if self.lifecycle.caller_gone:
            return ""
        with self.tools.with_caller():
            await self.listener.caller_done()
            clips = self.speaker.say(text)
            self.speaker.answer.set_aside()
            for clip in clips:
                await clip.over.wait()
            return " ".join(filter(None, (clip.heard for clip in clips)))

    async def ask(self, question: Question) -> str:
        question = question.in_language(self.language)
        with self.tools.with_caller():
            await self._one_at_a_time.acquire()
        try:  # the time that `accept` takes is the tool's own, with its limit and its fillers
            return await self.asker.ask(question, self.agent.settings.phrases, self.language)
        finally:
            self._one_at_a_time.release()

    async def send_dtmf(self, keys: str) -> None:
        if not self.lifecycle.over:
            with self.tools.with_caller():
                await self._catch_up()
                await self.telephony.send_dtmf(keys)

    async def transfer(
        self, to: str, summary: str, warm: bool | None, headers: Mapping[str, str]
    ) -> None:
        place = self.agent.persona.place_named(to)
        self.speaker.answer.settle()
        await self.put_through(to, place, summary, warm, headers, "agent")

    async def put_through(
        self,
        to: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
        by: TransferredBy,
    ) -> None:
        """Transfers the caller to any place. They are not listened to meanwhile."""
        redact = self.history.redactor.for_others
        with self.lifecycle.transferring(), self.tools.with_caller():
            self.speaker.answer.close()
            async with self._one_at_a_time:
                if self.lifecycle.caller_gone:
                    raise TransferError("failed", "the caller has gone")
                self.listener.deafen(True)
                self.speaker.pause(False)
                try:
                    await self._catch_up()
                    await asyncio.sleep(FAR_END_BUFFER_S)
                    headers = {name: redact(value) for name, value in headers.items()}
                    await self.telephony.transfer(
                        self.agent.persona, to, place, redact(summary), warm, headers, by
                    )
                    self.lifecycle.note_transfer()
                except TransferError as error:
                    # A reply that was interrupted will not say so itself.
                    if not self.replying() and error.outcome != "in_progress":
                        self.speaker.say(Fixed(failure_phrase(self.agent.settings, to)))
                    raise
                finally:
                    self.listener.deafen(self.lifecycle.hanging_up)

    async def _catch_up(self) -> None:
        self.lifecycle.ready.set()  # or a call without a greeting would ring on
        await self.lifecycle.answered.wait()
        with contextlib.suppress(TimeoutError):
            await in_time(self.speaker.quiet(), CATCH_UP_S)
