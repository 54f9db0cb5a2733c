"""Runs one conversation: does what turn-taking decides, from the greeting to the goodbye."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from trunkline.agent.api import Call, TransferError
from trunkline.agent.cascade import turn_taking
from trunkline.agent.cascade.controls import CATCH_UP_S, FAR_END_BUFFER_S, Controls, Telephony
from trunkline.agent.cascade.latency import Latency
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.open_turn import Said
from trunkline.agent.cascade.reply import Reply
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.state import Stage
from trunkline.agent.interfaces import Fixed, Line, Speech, SpeechError
from trunkline.agent.persona import Persona
from trunkline.agent.stored_speech import play_stored
from trunkline.agent.text.redaction import HIDDEN
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.tasks import background
from trunkline.media import events
from trunkline.settings import TransferSettings

log = logging.getLogger(__name__)


class CascadeConversation:
    def __init__(
        self,
        line: Line,
        speech: Speech,
        exchange: Telephony,
        persona: Persona,
        call: Call,
        changed: Callable[[], None],
    ) -> None:
        self.keys = self._new_keys = ""
        self._line, self._changed = line, changed
        self._listener = Listener(line, speech, self._spawn, self._act, self._not_recognised)
        self._speaker = Speaker(line, speech, self._moved, self._listener.now_s, self._not_spoken)
        self.failure: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
        """An end reason and its detail, once it cannot go on."""
        self.dropped_s = 0.0
        self.ready = self._speaker.has_audio
        self.stage = Stage(
            call, self._speaker, self._listener, self._spawn, self._moved, speech.language
        )
        self.stage.enter(persona)
        call._controls = self._controls = Controls(self.stage, line, exchange, self._replying)
        self._tasks: set[asyncio.Task[None]] = set()
        self._reply: Reply | None = None
        self._flowing = self._stirred = False

    @property
    def persona(self) -> Persona:
        return self.stage.persona

    @property
    def end_reason(self) -> str:
        """For the record, once `run` has returned."""
        return self.stage.end_reason

    def transcript(self) -> list[Turn]:
        return self.stage.transcript

    async def tools_done(self) -> None:
        await self.stage.tools_done()

    async def run(self) -> None:
        """Returns when the agent has hung up, and its last words have been heard."""
        async with background(self._hear(), self._speaker.run()) as self._group:
            try:
                self._reply = Reply(self.stage)
                self._reply.task.add_done_callback(self._greeted)
                await self.stage.call._hanging_up.wait()
                self._listener.deafen(True)
                if self._reply and not self._reply.sure.is_set():
                    self._interrupt()
                self.stage.give_answer()
                self._speaker.pause(False)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(CATCH_UP_S):
                        await asyncio.wait([self._reply.task, *self.stage.tools])
                        await self._speaker.quiet()
                await asyncio.sleep(FAR_END_BUFFER_S)
            finally:
                self._controls.over = True
                self._listener.deafen(True)
                for task in self._tasks:
                    task.cancel()

    async def hand_to(
        self, name: str, place: TransferSettings, summary: str, warm: bool | None
    ) -> None:
        """Stops the agent and transfers the caller, on an operator's word."""
        failures = [TransferError("cancelled", "the call has ended")]

        async def attempt() -> None:
            try:
                await self._controls.put_through(name, place, summary, warm, {})
                failures.clear()
            except TransferError as error:
                failures[0] = error

        if not (self._controls.over or self.stage.call._hanging_up.is_set()):
            self._interrupt()
            self.stage.give_answer()
            await asyncio.wait([self.stage.start(attempt())])
        if failures:
            raise failures[0]

    def close(self) -> None:
        """Notes the line's last reports, which say where the agent was cut off."""
        self._controls.over = True
        self._speaker.cut()
        while not self._line.events.empty():
            self._note(self._line.events.get_nowait())

    @property
    def ending(self) -> bool:
        return self.stage.call._hanging_up.is_set()

    async def play_last(self, text: str, pcm: bytes) -> None:
        """Plays stored speech, after `run` has been cancelled."""
        self.close()
        turn = Turn("agent", text, agent=self.persona.name)
        await play_stored(self._line, pcm, turn, self.stage.turns, self._listener.now_s())

    async def run_end_hooks(self, end_reason: str) -> None:
        self.stage.call.end_reason = end_reason
        for persona in dict.fromkeys(self.stage.cast):
            if hook := persona.hooks.get("end"):
                await hook.run(ToolUse("", ""), self.stage.call, self.stage.vault.hide)

    async def _hear(self) -> None:
        while True:
            event = await self._line.events.get()
            if isinstance(event, events.DtmfReceived) and not self.stage.vault.open:
                self._new_keys += event.key  # now, since it may end the turn
                if not self.stage.vault.used:  # else it may be a secret again, so the turn decides
                    self._keep_keys()
            self._listener.hear(event)
            self._note(event)

    def _note(self, event: events.LineEvent) -> None:
        match event:
            case events.Played():
                self._speaker.played(event)
                if event.ended:
                    self._changed()
            case events.Flowing(flowing=flowing):
                self._flowing = flowing
                if flowing:
                    self.stage.answered.set()
                self._moved()

    def _act(self, action: turn_taking.Action) -> None:
        stage = self.stage
        if stage.call._hanging_up.is_set():
            return  # the goodbye is heard in full
        match action:
            case turn_taking.PausePlayout(paused):
                self._speaker.pause(paused)
            case turn_taking.BargeIn() if stage.answer:
                self._speaker.cut()
            case turn_taking.BargeIn():
                self._interrupt()
            case turn_taking.Speculate(said) if stage.introduced and not (
                stage.tools or stage.answer or self._replying()
            ):
                self._speaker.timing = Latency(said, self._listener.now_s())
                self._reply = Reply(stage, said)
            case turn_taking.DropSpeculation() if self._reply and not self._reply.sure.is_set():
                self._interrupt()
            case turn_taking.TurnEnded(said):
                self._take_turn(said)
            case turn_taking.Silence() if stage.answer:
                stage.give_answer()
            case turn_taking.Silence(count):
                self._prompt(count)
            case turn_taking.Missed():
                self._reprompt(stage.persona.settings.phrases.missed)
        self._moved()

    def _take_turn(self, said: Said) -> None:
        stage, now_s, reply = self.stage, self._listener.now_s(), self._reply
        self._keep_keys()
        if stage.vault.open:
            stage.turns.append(Turn("caller", HIDDEN, round(said.start_s, 3), round(said.end_s, 3)))
        else:
            stage.turns = stage.with_turn(said)
        guessed = reply and not (reply.sure.is_set() or reply.task.cancelling())
        if not (guessed and self._speaker.timing):
            self._speaker.timing = Latency(said, now_s)
        self._speaker.timing.decided_s = now_s
        if stage.awaits_answer:
            stage.give_answer(said.hypotheses)
        elif reply and guessed:
            reply.confirm()
        else:
            if reply:
                reply.task.cancel()
            self._reply = Reply(stage)
        self._changed()

    def _keep_keys(self) -> None:
        keys, self._new_keys = self._new_keys, ""
        if keys and self.stage.vault.hide(keys) == keys:
            self.keys += keys
            self._changed()

    def _interrupt(self) -> None:
        recent = self.stage.turns[-2 if self.stage.tools else -1 :]  # a tool may have had an answer
        if self._replying() and (own := [turn for turn in recent if turn.role == "agent"]):
            own[-1].interrupted = True
        if reply := self._reply:
            reply.task.cancel()
            reply.sure.set()  # so that it is no longer taken for a guess
        self._speaker.cut()

    def _prompt(self, count: int) -> None:
        stage, phrases = self.stage, self.stage.persona.settings.phrases
        stage.turns.append(Turn("agent", agent=stage.persona.name))
        self._speaker.timing = None
        stage.say(Fixed(phrases.still_there if count == 1 else phrases.giving_up))
        if count > 1:
            stage.end_reason = "caller_silent"
            stage.call._hanging_up.set()

    def _not_recognised(self, error: SpeechError) -> None:
        log.warning("Call %s: speech could not be recognised: %s", self.stage.call.id, error)
        if not (self._replying() or self._speaker.busy or self._listener.taker.has_words):
            self._reprompt(self.stage.persona.settings.phrases.apology)

    def _reprompt(self, phrase: str) -> None:
        """At the limit, a tool that has asked gets no answer, and decides what follows."""
        stage, self._speaker.timing = self.stage, None
        stage.turns.append(turn := Turn("agent", agent=stage.persona.name))
        if stage.may_reprompt():
            stage.reprompts.append(turn)
            stage.say(Fixed(phrase))
        elif stage.answer:
            stage.give_answer()
        else:
            self._reply = Reply(stage, giving_up=True)

    def _not_spoken(self, error: SpeechError, again: bool, turn: Turn) -> None:
        if again and not self.failure.done():
            self.failure.set_result(("model_failed", str(error)))
        elif self._reply and not self._reply.sure.is_set():
            self._interrupt()  # the turn's end starts it anew
            self._speaker.pardon()
        elif not self.ending:
            if self._reply:
                self._reply.task.cancel()
            self.stage.say(Fixed(self.stage.persona.settings.phrases.apology), turn)

    def _greeted(self, task: asyncio.Task[None]) -> None:
        if not self._speaker.busy:
            self.ready.set()

    def _replying(self) -> bool:
        reply = self._reply
        return bool(
            reply and reply.sure.is_set() and not (reply.task.done() or reply.task.cancelling())
        )

    def _moved(self) -> None:
        """Turn-taking is told what the agent is doing once the present step is whole."""
        if not (self._stirred or self._controls.over):
            self._stirred = True
            asyncio.get_running_loop().call_soon(self._tell_floor)

    def _tell_floor(self) -> None:
        stage, self._stirred = self.stage, False
        guessing = self._reply and not self._reply.sure.is_set()
        floor: turn_taking.Floor = "listening"
        if not self._flowing:
            floor = "away"
        elif self._speaker.busy and not guessing:
            floor = "speaking" if self._speaker.under_way else "thinking"
        elif (stage.tools or self._replying()) and not stage.awaits_answer:
            floor = "thinking"
        self._listener.floor(floor, self._speaker.sentence)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
