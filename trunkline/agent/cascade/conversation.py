"""Runs one conversation, from the greeting to the goodbye: feeds its parts, and ends them."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from trunkline.agent.api import CallDetails, TransferError
from trunkline.agent.cascade.controls import CATCH_UP_S
from trunkline.agent.cascade.parts import CascadeParts
from trunkline.agent.cascade.turns import actions
from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.cascade.turns.turn_taker import Floor
from trunkline.agent.conversation import FAR_END_BUFFER_S, Telephony, play_stored
from trunkline.agent.interfaces import Line, Speech
from trunkline.agent.persona import Persona
from trunkline.agent.state import ConversationState, Resumption, Stored, nothing_to_store
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.common.prose.languages import base_language
from trunkline.common.tasks import background
from trunkline.media import events
from trunkline.settings.telephony import TransferSettings


class TurnState(NamedTuple):
    """Whose turn it is, for a line that has no audio to tell by."""

    floor: Floor
    sentence: str  # the agent's latest
    turn_open: bool  # the caller's
    deadline_s: float | None


class CascadeConversation:
    """A `Conversation` made of a recogniser, a brain and a voice."""

    def __init__(
        self,
        line: Line,
        speech: Speech,
        telephony: Telephony,
        persona: Persona,
        details: CallDetails,
        changed: Callable[[], None],
        stored: Stored = nothing_to_store,
        resumption: Resumption | None = None,
    ) -> None:
        parts = CascadeParts(line, speech, telephony, persona, details, changed, stored, resumption)
        self._line, self._parts, self.dropped_s = line, parts, 0.0
        self.call, self.steering, self.ready = parts.call, parts.steering, parts.lifecycle.ready
        self.handed_over, self.failure = parts.handed_over, parts.failure

    @property
    def persona(self) -> Persona:
        return self._parts.agent.persona

    @property
    def language(self) -> str:
        return self._parts.agent.language

    @property
    def dtmf(self) -> str:
        return self._parts.guard.dtmf

    @property
    def llm_requests(self) -> list[LlmRequest]:
        return self._parts.history.llm_requests

    @property
    def ending(self) -> bool:
        return self._parts.lifecycle.hanging_up

    @property
    def end_reason(self) -> str:
        return self._parts.lifecycle.end_reason

    @property
    def turn_state(self) -> TurnState:
        listener, sentence = self._parts.listener, self._parts.speaker.sentence
        return TurnState(self._parts.floor.now, sentence, listener.turn_open, listener.deadline_s)

    def transcript(self) -> list[Turn]:
        return self._parts.guard.transcript()

    async def tools_done(self) -> None:
        await self._parts.tools.done()

    async def run(self) -> None:
        parts = self._parts
        async with background(self._hear(), parts.speaker.run()) as parts.group:
            try:
                if not parts.checkpoints.go_on():
                    parts.responder.reply().add_done_callback(self._greeted)
                await parts.lifecycle.until_hang_up()
                parts.changed()
                await parts.floor.with_agent.wait()  # a tool may outlast its cancellation
                await self._finish_speaking()
            finally:
                parts.stop()

    def state(self) -> ConversationState:
        return self._parts.checkpoints.state()

    async def stand_still(self) -> bool:
        """Digits that may start a card are waited for too, since they would move as stars."""
        parts = self._parts
        lifecycle = parts.lifecycle
        while not (lifecycle.transferred and not parts.tools):
            if not lifecycle.transferred and self.steering.stopped:
                return False
            if parts.floor.in_a_pause and not any(t.provisional for t in self.transcript()[-1:]):
                break
            await parts.floor.changed()
        parts.floor.stand_still()
        return True

    def carry_on(self) -> None:
        self._parts.floor.carry_on()

    def leave(self) -> None:
        self._parts.lifecycle.leave()
        self._parts.stop()
        self._parts.speaker.cut()

    async def force_transfer(
        self, name: str, place: TransferSettings, summary: str, warm: bool | None
    ) -> None:
        parts = self._parts
        parts.lifecycle.refuse_second_transfer()
        if not parts.floor.running.is_set():
            raise TransferError("failed", "the call is moving to another gateway")
        failures = [TransferError("cancelled", "the call has ended")]

        async def attempt() -> None:
            try:
                await parts.controls.put_through(name, place, summary, warm, {}, "operator")
                failures.clear()
            except TransferError as error:
                failures[0] = error

        if not (parts.lifecycle.over or self.ending):
            parts.reactions.interrupt()
            parts.asker.give_answer()
            await asyncio.wait([parts.tools.start(attempt())])
        if failures:
            raise failures[0]

    def answer_menu(self, text: str, now_s: float, screening: bool) -> None:
        """To a screening's question, an agent without an LLM has no answer but its greeting."""
        parts = self._parts
        parts.lifecycle.answered.set()
        parts.reactions.stop_speaking()
        start_s = max((t.end_s or 0 for t in parts.history.turns), default=0)
        said = Said(text, start_s, now_s, now_s, now_s)
        if screening and not self.persona.has_llm:
            parts.history.add_caller_turn(said)
            parts.responder.say_greeting()
        else:
            parts.reactions.act(actions.TurnEnded(said))

    def greet_again(self) -> bool:
        self._parts.reactions.stop_speaking()
        return bool(self._parts.responder.say_greeting())

    def add_turn(self, turn: Turn) -> None:
        self._parts.history.add(turn)
        self._parts.changed()

    def close(self) -> None:
        self._parts.lifecycle.end()
        self._parts.speaker.cut()
        while not self._line.events.empty():
            self._keep_dtmf(event := self._in_call_time(self._line.events.get_nowait()))
            self._note(event)

    async def play_last(self, text: str, pcm: bytes) -> None:
        self.close()
        turn = Turn("agent", text, agent=self.persona.name, language=base_language(self.language))
        history, now_s = self._parts.history, self._parts.listener.now_s()
        await play_stored(self._line, len(history.turns), pcm, turn, now_s, history.add)

    async def run_end_hooks(self, end_reason: str) -> None:
        self.call.end_reason = end_reason
        for persona in [] if self._parts.lifecycle.left else self._parts.agent.so_far:
            if hook := persona.hooks.get("end"):
                await hook.run(ToolUse("", ""), self.call, self._parts.history.redactor)

    async def _finish_speaking(self) -> None:
        parts = self._parts
        parts.listener.deafen(True)
        if parts.responder.speculating:
            parts.reactions.interrupt()
        parts.asker.give_answer()
        parts.speaker.pause(False)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_S):
                await parts.responder.done()
                await parts.tools.done()
                await parts.speaker.quiet()
        await asyncio.sleep(FAR_END_BUFFER_S)

    async def _hear(self) -> None:
        while True:
            event = self._in_call_time(await self._line.events.get())
            await self._parts.floor.running.wait()
            self._keep_dtmf(event)  # now, since it may end the turn
            self._parts.listener.hear(event)
            self._note(event)

    def _in_call_time(self, event: events.LineEvent) -> events.LineEvent:
        return _later(event, self._parts.offset_s) if self._parts.offset_s else event

    def _keep_dtmf(self, event: events.LineEvent) -> None:
        if isinstance(event, events.DtmfReceived):
            self._parts.history.add_dtmf(event.at_s, event.key)
            self._parts.changed()

    def _note(self, event: events.LineEvent) -> None:
        parts = self._parts
        match event:
            case events.Played():
                parts.speaker.played(event)
                parts.guard.played()
                if event.ended:
                    parts.changed()
            case events.Flowing(flowing=flowing):
                parts.floor.flowing = flowing
                if flowing:
                    parts.lifecycle.answered.set()
                parts.floor.update()

    def _greeted(self, task: asyncio.Task[None]) -> None:
        if not self._parts.speaker.busy:
            self.ready.set()


def _later(event: events.LineEvent, by_s: float) -> events.LineEvent:
    times = [name for name in event.__struct_fields__ if name.endswith("_s")]
    return replace(event, **{name: getattr(event, name) + by_s for name in times})
