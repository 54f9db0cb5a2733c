"""One call in text, from its greeting to its record."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass

from trunkline.agent.api import CallDetails, TransferError
from trunkline.agent.brains.analysis.analyst import Analyst
from trunkline.agent.brains.llm.errors import LlmError
from trunkline.agent.cascade.conversation import CascadeConversation
from trunkline.agent.persona import Persona
from trunkline.agent.text.opening import closure
from trunkline.common.tasks import background
from trunkline.common.text import printable
from trunkline.gateway.records.call_record import Initiator, Record, TransferAttempt, now
from trunkline.settings.telephony import TransferSettings
from trunkline.sim.records import ending_of
from trunkline.sim.text.line import TextLine, reactions

_KEY_S = 0.2
_PAST_S = 0.001  # a deadline, so that no rounding leaves the clock short of it
_POLL_S = 0.005
_LONGEST_THOUGHT_S, _LONGEST_SPEECH_S = 120, 600  # of one reply, by the real clock and the call's


@dataclass(frozen=True)
class AgentSentence:
    """A sentence as it was written, and as a voice would get it, with its numbers in words."""

    text: str
    spoken: str
    start_s: float
    end_s: float


class TextCall:
    """The caller's end of a real conversation. It is also the network, in which nobody is dialled.

    `changed` is called whenever there may be something new to show.
    """

    def __init__(
        self,
        persona: Persona,
        details: CallDetails,
        language: str,
        callers_language: str | None,
        analysts: Mapping[str, Analyst],
    ) -> None:
        self.sentences: list[AgentSentence] = []
        self.transfers: list[TransferAttempt] = []
        self.transferred_s: float | None = None
        self.end_reason: str | None = None
        self.changed: Callable[[], None] = lambda: None
        self._details, self._analysts, self._first, self._began = details, analysts, persona, now()
        self._line = line = TextLine(language, callers_language, self._played)
        self._conversation = CascadeConversation(line, line, self, persona, details, lambda: None)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Answers the call. After the block it is hung up, and the end hooks have run."""
        line, settings = self._line, self._first.settings
        if settings.record and (notice := settings.phrases.recording_notice.strip()):
            notice = self._details.variables.for_speech(notice)
            self.sentences.append(AgentSentence(notice, notice, 0, 0))
        async with background(line.hold_the_clock(), line.play_out()) as group:
            self._talk = group.create_task(self._conversation.run())
            await self._until_idle()
            yield
            await self.hang_up()
        await self._conversation.run_end_hooks(self.end_reason or "error")

    @property
    def now_s(self) -> float:
        return self._line.now_s

    async def say(self, text: str) -> None:
        """Returns as the words end. Time must pass before they are answered."""
        await self._line.say(printable(text))

    async def press(self, keys: str) -> None:
        for key in keys:
            await self.wait(_KEY_S)
            self._line.press(key)

    async def wait(self, length_s: float, until: Callable[[], object] = lambda: False) -> None:
        """Lets the call's time pass, skipping from one of turn-taking's deadlines to the next."""
        end_s = self.now_s + length_s
        await self._until_idle()
        while not (self.end_reason or until()) and self.now_s < end_s:
            due_s = self._conversation.turn_state.deadline_s
            self._line.move_to(end_s if due_s is None else min(due_s + _PAST_S, end_s))
            await self._until_idle()

    async def let_finish(self) -> None:
        """Returns when the agent has answered all that was said, and waits for the caller."""
        await self.wait(_LONGEST_SPEECH_S, lambda: not self._conversation.turn_state.turn_open)

    async def hang_up(self, reason: str = "caller_hangup") -> None:
        if not self.end_reason:
            self.end_reason = reason if self.transferred_s is None else "transferred"
            self._talk.cancel()
            await asyncio.wait([self._talk])
            self._conversation.close()
            self.changed()

    def record(self) -> Record:
        """What a gateway would have of the call so far."""
        conversation, details = self._conversation, self._details
        return Record(
            id=details.id,
            state="ended" if self.end_reason else "active",
            caller=details.caller,
            callee=details.callee,
            agent=self._first.name,
            started_at=self._began,
            end_reason=self.end_reason,
            turns=conversation.transcript(),
            dtmf=conversation.dtmf,
            variables=details.variables.for_record(),
            transfers=self.transfers,
            llm_requests=conversation.llm_requests,
        )

    async def analysed(self) -> Record:
        """The ended call's record, with its agent's analysis if it has one. It is tried once."""
        record = self.record()
        agents = [record.agent, *(turn.agent for turn in record.turns)]
        if name := next((each for each in agents if each in self._analysts), None):
            try:
                findings = await self._analysts[name].analyse(record.turns, ending_of(record))
            except LlmError as error:
                record.analysis_state, record.analysis_error = "failed", printable(str(error))
            else:
                record.analysis_state, record.analysis = "done", findings.values
                record.analysis_error = findings.complaint
        return record

    # As the telephone network

    async def transfer(
        self,
        persona: Persona,
        to: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
        by: Initiator,
    ) -> None:
        """A place answers whenever it is open."""
        warm = place.warm if warm is None else warm
        attempt = TransferAttempt(to, place.to, warm, now(), "answered", by=by)
        self.transfers.append(attempt)
        if closed := closure(persona.settings, to):
            attempt.outcome, attempt.detail = "closed", closed.detail
            raise TransferError("closed", closed.detail, closed.opens_at)
        self.transferred_s = self.now_s

    async def send_dtmf(self, keys: str) -> None:
        pass

    async def _until_idle(self) -> None:
        """Waits, in real time, until the agent has nothing more to do by itself."""
        conversation, quiet = self._conversation, 0
        real_limit_s = time.monotonic() + _LONGEST_THOUGHT_S
        limit_s = self.now_s + _LONGEST_SPEECH_S
        while quiet < 2 and not self.end_reason:  # a tool is idle for a moment before it asks
            await reactions()
            quiet = quiet + 1 if conversation.turn_state.floor == "listening" else 0
            self.changed()
            if conversation.failure.done():
                await self.hang_up(conversation.failure.result()[0])
            elif self._talk.done() or (quiet == 2 and conversation.ending):
                await self.hang_up(conversation.end_reason)
            elif time.monotonic() > real_limit_s or self.now_s > limit_s:
                await self.hang_up("max_length")
            elif not quiet:
                await asyncio.sleep(_POLL_S)

    def _played(self, spoken: str, start_s: float) -> None:
        text = self._conversation.turn_state.sentence
        self.sentences.append(AgentSentence(text, spoken, start_s, self.now_s))
        self.changed()
