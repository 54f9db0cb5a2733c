"""Runs a conversation with a duplex model, which listens, decides when to speak, and speaks."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Mapping
from typing import NoReturn

from trunkline.agent import builtin_tools
from trunkline.agent.api import Call, CallDetails, TransferError
from trunkline.agent.brains.system_prompt import MAY_MEET_A_MENU, local_time, system_prompt
from trunkline.agent.conversation import FAR_END_BUFFER_S, Telephony, TransferredBy, play_stored
from trunkline.agent.duplex.playback import Playback
from trunkline.agent.duplex.step_in import DuplexStepIn
from trunkline.agent.duplex.turn_feed import TurnFeed
from trunkline.agent.interfaces import (
    BrainContext,
    DuplexSpeech,
    DuplexStream,
    Line,
    SpeechError,
    SpeechMovedError,
)
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.persona import Persona
from trunkline.agent.privacy.card_guard import CardGuard
from trunkline.agent.privacy.redaction import Redactor
from trunkline.agent.tools.functions import ToolError, untimed
from trunkline.agent.tools.inquiry import Question
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.media import events
from trunkline.settings.telephony import TransferSettings

log = logging.getLogger(__name__)

_GOODBYE_S, _LONGEST_GOODBYE_S = 2.0, 20.0
_NOTICE_S = 1.0  # in which the server notices speech that we have
_WORDS_S = 10  # how long a caller's turn may wait for its text
_TAKEN_OVER = "No result: a human supervisor has taken the call over."


class DuplexConversation:
    """A `Conversation` with a duplex model, and the `CallControls` of its tools."""

    def __init__(
        self,
        line: Line,
        speech: DuplexSpeech,
        telephony: Telephony,
        persona: Persona,
        details: CallDetails,
        changed: Callable[[], None],
    ) -> None:
        self._lifecycle = Lifecycle()
        self.ready, self.handed_over, self.dropped_s = self._lifecycle.ready, asyncio.Event(), 0.0
        self.failure: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
        self.persona, self._call, self._redactor = persona, Call(details, self), Redactor()
        self._variables, self._outbound = details.variables, details.outbound
        self._offered = builtin_tools.on_call(persona.tools, details.outbound)
        self._variables.redactor = self._redactor
        self._guard = CardGuard(
            self._redactor.cards,
            self._worded_turns,
            lambda: None if self._lifecycle.caller_gone else self._playback.now_s,
            line.silence_recording,
            lambda: None if self._lifecycle.left else changed(),
        )
        self._changed = self._guard.changed
        self._line, self._speech, self._telephony = line, speech, telephony
        self._turns: list[Turn] = []
        self._playback = Playback(line, persona.name, self._turns)
        self._unworded: dict[int, Turn] = {}  # the caller's, by the model's number or their place
        self._tools = RunningTools(lambda work: self._group.create_task(work))
        self.steering = DuplexStepIn(self._playback, self._tools, self._lifecycle)
        self._stream: DuplexStream | None = None
        self._feed: TurnFeed | None = None
        self._transcribes = self._has_news = False
        self._speech_start_s = 0.0

    @property
    def language(self) -> str:
        return self.persona.settings.language or self._speech.language

    @property
    def dtmf(self) -> str:
        return self._guard.dtmf

    def transcript(self) -> list[Turn]:
        return self._guard.transcript()

    def _worded_turns(self) -> list[Turn]:
        """Stops short of a turn that is still being recognised, so that it only ever grows."""
        now_s, waiting = self._playback.now_s, {id(turn) for turn in self._unworded.values()}
        known = itertools.takewhile(
            lambda t: (
                self._lifecycle.over
                or id(t) not in waiting
                or now_s - (t.end_s or now_s) > _WORDS_S
            ),
            self._turns,
        )
        return [turn for turn in known if turn.text or turn.tools]

    @property
    def llm_requests(self) -> list[LlmRequest]:
        return []

    @property
    def ending(self) -> bool:
        return self._lifecycle.hanging_up

    @property
    def end_reason(self) -> str:
        return self._lifecycle.end_reason

    async def run(self) -> None:
        async with background(self._converse(), self._hear(), self._tell_news()) as self._group:
            try:
                await self._lifecycle.until_hang_up()
                await self.steering.with_agent.wait()  # a tool may outlast its cancellation
                await self.tools_done()
                await self._let_speak(_GOODBYE_S)
            finally:
                self._line.tap(False)
                self._lifecycle.end()
                self._tools.cancel()

    async def tools_done(self) -> None:
        await self._tools.done()

    def state(self) -> None:
        """Its state is in the model, so it cannot be resumed."""

    async def stand_still(self) -> bool:
        return False

    def carry_on(self) -> None:
        """It never stands still."""

    def leave(self) -> None:
        self._lifecycle.leave()
        self._playback.leave()
        self._tools.cancel()

    def answer_menu(self, text: str, now_s: float, screening: bool) -> None:
        """Its model takes no text, and hears a menu for itself."""

    def greet_again(self) -> bool:
        return False

    def add_turn(self, turn: Turn) -> None:
        self._turns.append(turn)
        self._changed()

    def close(self) -> None:
        self._lifecycle.end()
        while not self._line.events.empty():
            if isinstance(event := self._line.events.get_nowait(), events.Played):
                self._playback.played(event)
            elif isinstance(event, events.DtmfReceived):
                self._guard.add_dtmf(event.at_s, event.key)

    async def play_last(self, text: str, pcm: bytes) -> None:
        self._line.flush()
        turn = Turn("agent", text, agent=self.persona.name)
        turns, now_s = self._turns, self._playback.now_s
        await play_stored(self._line, len(turns), pcm, turn, now_s, turns.append)

    async def run_end_hooks(self, end_reason: str) -> None:
        self._call.end_reason = end_reason
        if not self._lifecycle.left and (hook := self.persona.hooks.get("end")):
            await hook.run(ToolUse("", ""), self._call)

    async def _converse(self) -> None:
        persona, call = self.persona, self._call
        context = BrainContext(call.id, call.headers, variables=self._variables)
        if hook := persona.hooks.get("start"):
            context.hook_results.append(result := ToolUse("", ""))
            await hook.run(result, call)
        instructions = system_prompt(persona.instructions, context, persona.settings.headers)
        if zone := persona.settings.timezone:
            instructions += f"\n\nThe local time at the start of this call is {local_time(zone)}."
        if self._outbound:
            instructions += f"\n\n{MAY_MEET_A_MENU}"
        order = wire.Converse(
            0,
            0,
            instructions.lstrip(),
            self._line.rate_hz,
            self._variables.for_model(persona.greeting),
            [wire.ToolSpec(t.name, t.description, t.schema) for t in self._offered.values()],
            persona.settings.voice,
            persona.settings.base_language,
        )
        try:
            with self._speech.converse(order) as self._stream:
                async for message in self._stream:
                    self._take(message)
            await self._let_speak(0)
            self.failure.set_result(("max_length", "the model's context is full"))
        except SpeechMovedError:
            pass  # the gateway learns of it from the lease
        except SpeechError as error:
            log.warning("Call %s: %s", call.id, error)
            self.failure.set_result(("model_failed", str(error)))
        finally:
            self._stream = self._feed = None

    def _take(self, message: wire.DuplexEvent) -> None:
        match message:
            case wire.Begun():
                self._playback.clocked, self._transcribes = message.clocked, message.transcribes
                if message.in_turns and self._stream:
                    self._feed = TurnFeed(self._line, self._playback, self._stream)
                self._line.tap(True)
                self.ready.set()
            case wire.Voiced(reply=reply, pcm=pcm, last=last):
                self._playback.add(reply, pcm, last)
            case wire.Words(role="agent", reply=reply, text=text):
                self._playback.words(reply, text)
                self._has_news = True
            case wire.Words(text=text, reply=number) if number in self._unworded:
                self._unworded.pop(number).text = text.strip()
                self._changed()
            case wire.Interrupted(turn=number):
                self._playback.cut()
                if self._transcribes:
                    now_s = self._playback.now_s
                    lately = now_s - self._speech_start_s < _NOTICE_S
                    self._caller_turn(number, self._speech_start_s if lately else now_s)
            case wire.ToolCall() if self.steering.taken_over and self._stream:
                self._stream.result(message.id, _TAKEN_OVER)
            case wire.ToolCall():
                self._tools.start(self._use(message))
            case wire.Dropped(seconds=seconds):
                if not self.dropped_s:
                    log.warning("Call %s: the model is behind, so audio is dropped", self._call.id)
                self.dropped_s += seconds

    async def _tell_news(self) -> None:
        """Words come one at a time, which is too often to store each."""
        while True:
            await asyncio.sleep(1)
            if self._has_news:
                self._has_news = False
                self._changed()

    async def _hear(self) -> None:
        while True:
            event = await self._line.events.get()
            self._playback.note(event)
            match event:
                case events.Flowing(flowing=True):
                    self._lifecycle.answered.set()
                case events.Sound() if (
                    self._playback.clocked and not self._lifecycle.answered.is_set()
                ):
                    pass  # it would start to greet, and its speech cannot be kept for later
                case events.Sound(pcm=pcm) if self._stream and not self._feed:
                    self._stream.hear(bytes(len(pcm)) if self._playback.away else pcm)
                case events.Played():
                    if (heard := self._playback.played(event)) is not None and self._stream:
                        self._stream.heard(event.clip, heard)
                    if event.ended:
                        self._changed()
                case events.DtmfReceived(at_s=at_s, key=key):
                    self._guard.add_dtmf(at_s, key)
                    self._changed()
                case events.SpeechStarted(start_s=start_s):
                    self._speech_start_s = start_s
                    if self._feed and not self._playback.away:
                        self._feed.speech_started()
                case events.SpeechEnded():
                    pcm = b"" if self._playback.away else event.pcm
                    if self._feed:
                        self._feed.speech_ended(pcm, self._turns)
                    if pcm:
                        self._spoken(event)

    def _spoken(self, event: events.SpeechEnded) -> None:
        self._playback.asked_s = event.end_s
        if self._speech.hears and not self._transcribes:
            self._caller_turn(number := len(self._turns), self._speech_start_s)
            self._tools.start(self._recognise(number, event))
        if self._unworded:
            [*self._unworded.values()][-1].end_s = round(event.end_s, 3)

    def _caller_turn(self, number: int, start_s: float) -> None:
        self._unworded[number] = Turn(
            "caller", "", round(start_s, 3), round(self._playback.now_s, 3)
        )
        self._turns.append(self._unworded[number])

    async def _recognise(self, number: int, speech: events.SpeechEnded) -> None:
        turn, settings = self._unworded[number], self.persona.settings
        hint = wire.Hint(vocabulary=tuple(settings.vocabulary))
        try:
            heard = await self._speech.transcribe(
                speech.pcm, language=settings.base_language, hint=hint
            )
            turn.text, turn.language = heard.text, heard.language or None
        except SpeechError:
            pass
        finally:  # a take-over cancels this too
            del self._unworded[number]
        self._changed()

    async def _use(self, wanted: wire.ToolCall) -> None:
        use = ToolUse(wanted.name, wanted.arguments, "There is no such tool.")
        self._playback.turn().tools.append(use)
        if wanted.name not in ("hang_up", builtin_tools.TRANSFER):
            self._playback.await_tool()
        if tool := self._offered.get(wanted.name):
            use.result = "No result."
            try:
                await tool.run(use, self._call, self._redactor)
            except asyncio.CancelledError:
                if self.steering.taken_over and self._stream:  # or the model would wait for ever
                    self._stream.result(wanted.id, _TAKEN_OVER)
                raise
        if self._stream:
            self._stream.result(wanted.id, self._redactor.for_others(use.result))
        self._changed()

    async def _let_speak(self, quiet_s: float) -> None:
        """Returns when all that is queued has been heard, and nothing has followed for a while."""
        since_s = time.monotonic()
        while not self._playback.away and time.monotonic() < since_s + _LONGEST_GOODBYE_S:
            until_s = max(self._playback.audible_until_s, since_s) + quiet_s
            if time.monotonic() >= until_s + FAR_END_BUFFER_S:
                break
            await asyncio.sleep(0.1)

    # What tools and operators can do with the call

    async def transfer(
        self, to: str, summary: str, warm: bool | None, headers: Mapping[str, str]
    ) -> None:
        place = self.persona.place_named(to)
        with untimed():
            await self._let_speak(0)
            await self._put_through(to, place, summary, warm, headers, "agent")

    async def force_transfer(
        self, name: str, place: TransferSettings, summary: str, warm: bool | None
    ) -> None:
        await self._put_through(name, place, summary, warm, {}, "operator")

    async def _put_through(
        self,
        name: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
        by: TransferredBy,
    ) -> None:
        with self._lifecycle.transferring():
            if self._lifecycle.over or self._playback.away:
                raise TransferError("failed", "the caller has gone")
            self._playback.leave()
            try:
                headers = {key: self._redactor.for_others(text) for key, text in headers.items()}
                summary = self._redactor.for_others(summary)
                await self._telephony.transfer(
                    self.persona, name, place, summary, warm, headers, by
                )
            except BaseException:
                self._playback.away = self.steering.taken_over
                raise
            self._lifecycle.note_transfer()

    async def send_dtmf(self, keys: str) -> None:
        await self._telephony.send_dtmf(keys)

    def hang_up(self) -> None:
        self._lifecycle.hang_up()

    def hand_over(self, agent: str) -> NoReturn:
        _refuse("hand_over")

    async def say(self, text: str) -> NoReturn:
        _refuse("say")

    async def ask(self, question: Question) -> NoReturn:
        _refuse("collect_digits" if question.wanted.kind == "digits" else "ask")


def _refuse(method: str) -> NoReturn:
    log.warning("A tool has used call.%s, which a duplex agent does not have", method)
    raise ToolError(f"call.{method} is not available with a duplex model.")
