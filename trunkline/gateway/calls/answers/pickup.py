"""Acts on who has answered an outbound call: opens to a person, or leaves a message."""

import asyncio
import logging
from collections.abc import Callable

from trunkline.agent.answering import actions
from trunkline.agent.api import CallDetails
from trunkline.agent.conversation import FAR_END_BUFFER_S, Conversation
from trunkline.agent.interfaces import Speech
from trunkline.agent.persona import Persona
from trunkline.agent.transcript import Turn
from trunkline.common.prose.languages import base_language
from trunkline.common.tasks import background
from trunkline.gateway.calls.answers.opening_line import OpeningLine
from trunkline.gateway.calls.answers.watch import AnswerWatch, Finding
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.media_pool.announcement import CLIP
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media.events import LineEvent, Played

log = logging.getLogger(__name__)

_MESSAGE_CLIP = CLIP - 1


class Pickup:
    """Stands between an outbound call's line and its conversation, which is to be given `line`."""

    def __init__(
        self,
        line: MediaLine,
        speech: Speech,
        stored: StoredSpeech,
        persona: Persona,
        details: CallDetails,
        writer: RecordWriter,
        notice: bytes,
    ) -> None:
        self.line = OpeningLine(line, notice, writer.note_notice_heard)
        self._media, self._speech, self._stored = line, speech, stored
        self._persona, self._details, self._writer = persona, details, writer
        self._watch = AnswerWatch(line, speech, persona.settings)
        self._greeting_spent = False  # on a machine or a menu, so a person has yet to hear it
        self._messages: dict[str, asyncio.Task[tuple[str, bytes]]] = {}  # by language
        self._leaving: asyncio.Task[None] | None = None
        self._message_ends: asyncio.Queue[Played] = asyncio.Queue()
        line.on_event = self._hear

    async def run(self, agent: Conversation, hang_up: Callable[[str], None]) -> None:
        """Runs until it is cancelled. `hang_up` is told whether a message was left."""
        try:
            async with background() as self._group, self._watch.running():
                self._start_hook = self._group.create_task(_start_hook_done(agent))
                while True:
                    self._act(await self._watch.findings.get(), agent, hang_up)
        finally:
            self.line.release()  # for an apology

    def _act(self, finding: Finding, agent: Conversation, hang_up: Callable[[str], None]) -> None:
        match finding:
            case actions.AnswerVerdict():
                if self._details.answered_by == "machine":
                    self.line.forget_earlier_speech()  # which is not theirs who have picked up
                self._note(finding)
                if finding.answered_by == "machine":
                    self._meet_machine(finding, hang_up)
                elif finding.answerer == "queue" and self.line.stage == "open":
                    self._hold()  # or the agent would talk with it
            case actions.GreetingResumed():
                self._stop_speaking()
            case actions.GreetingOver("voicemail"):
                self._cut_message()
                work = self._leave_message(agent, finding, hang_up)
                self._leaving = self._group.create_task(work)
            case actions.GreetingOver("no_mailbox"):
                pass  # it has been hung up on
            case actions.GreetingOver() if self.line.stage != "open":
                self._take_turn(agent, finding)

    def _hear(self, event: LineEvent) -> None:
        self._watch.hear(event)
        if not (isinstance(event, Played) and event.clip == _MESSAGE_CLIP):
            self.line.hear(event)
        elif event.ended:
            self._message_ends.put_nowait(event)

    def _note(self, verdict: actions.AnswerVerdict) -> None:
        """A call that a menu has answered stays one, whoever it leads to, but for a machine."""
        details = self._details
        details.at_menu = verdict.answered_by == "menu"
        if details.answered_by != "menu" or verdict.answered_by == "machine":
            details.answered_by = verdict.answered_by
            self._writer.note_answered_by(verdict.answered_by)

    def _meet_machine(self, verdict: actions.AnswerVerdict, hang_up: Callable[[str], None]) -> None:
        self._hold()
        if verdict.answerer == "no_mailbox":
            hang_up("the machine takes no message")
        elif not self._persona.voicemail_in(self._watch.language)[0]:
            hang_up("no message was left")
        else:
            self._message()  # so that it is ready by the beep

    def _hold(self) -> None:
        self._greeting_spent |= self.line.stage == "open"
        self.line.hold(self._watch.now_s())

    def _stop_speaking(self) -> None:
        if self.line.stage == "opening":
            self._hold()
        self._cut_message()

    def _cut_message(self) -> None:
        if self._leaving:
            self._leaving.cancel()
            self._leaving = None
            self._media.flush()

    def _take_turn(self, agent: Conversation, over: actions.GreetingOver) -> None:
        now_s = self._watch.now_s()
        self._cut_message()
        if over.answerer == "queue":
            self.line.forget_speech()  # there is nothing to say, until someone picks up
        elif over.answerer == "screening" and not self._start_hook.done():
            self.line.forget_speech()  # what the hook says and asks is kept for the person
            self._leaving = self._group.create_task(self._answer_screening())
        elif over.answerer in ("menu", "screening") and not self._persona.settings.duplex:
            self._greeting_spent = True
            self.line.leave_to_agent(now_s)
            agent.answer_menu(over.text, now_s, over.answerer == "screening")
        elif self._greeting_spent:
            self._open_again(agent, now_s)
        else:
            self.line.begin(now_s)

    def _open_again(self, agent: Conversation, now_s: float) -> None:
        """A duplex model cannot be made to greet again, so its audio is played again."""
        self._greeting_spent = False
        self.line.owe_notice()
        if again := self.line.opening_audio if self._persona.settings.duplex else b"":
            self.line.forget_speech()
        self.line.begin(now_s, agent.greet_again())
        if again:
            self._media.play(_MESSAGE_CLIP, again, last=True)

    def _message(self) -> asyncio.Task[tuple[str, bytes]]:
        if (language := self._watch.language) not in self._messages:
            work = self._stored.voicemail(self._persona, language, self._speech, self.line.rate_hz)
            self._messages[language] = self._group.create_task(work)
        return self._messages[language]

    async def _answer_screening(self) -> None:
        _, pcm = await asyncio.shield(self._message())
        self._media.play(_MESSAGE_CLIP, pcm, last=True)

    async def _leave_message(
        self, agent: Conversation, over: actions.GreetingOver, hang_up: Callable[[str], None]
    ) -> None:
        persona, over_s = self._persona, round(self._watch.now_s(), 3)
        if not persona.voicemail_in(self._watch.language)[0]:
            return hang_up("no message was left")
        text, pcm = await asyncio.shield(self._message())
        if not pcm and persona.settings.duplex and persona.voicemail is True:
            pcm = self.line.opening_audio  # its greeting, as the model has spoken it
        if not pcm:
            log.warning("Call %s leaves no message, since it cannot be spoken.", self._details.id)
            return hang_up("the message could not be spoken")
        start_s = round(self._watch.now_s(), 3)
        self._media.play(_MESSAGE_CLIP, pcm, last=True)
        self._message_ends = asyncio.Queue()  # without those of earlier speech
        while (played := await self._message_ends.get()).samples < len(pcm) // 2:
            pass  # the end of one that was cut
        code = base_language(persona.voicemail_in(self._watch.language)[1])
        agent.add_turn(Turn("caller", over.text, 0, over_s))
        end_s = round(played.at_s, 3)
        agent.add_turn(Turn("agent", text, start_s, end_s, agent=persona.name, language=code))
        await asyncio.sleep(FAR_END_BUFFER_S)
        return hang_up("a message was left")


async def _start_hook_done(agent: Conversation) -> None:
    await agent.ready.wait()
    await agent.tools_done()
