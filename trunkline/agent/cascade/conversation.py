"""Runs one conversation: does what turn-taking decides, from the greeting to the goodbye."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from trunkline.agent.api import Call, CallDetails, TransferError
from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.controls import CATCH_UP_S, CascadeControls
from trunkline.agent.cascade.fillers import Fillers
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.latency import LatencyMeter
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.step_in import CascadeStepIn
from trunkline.agent.cascade.turns import actions
from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.cascade.turns.turn_taker import Floor
from trunkline.agent.conversation import FAR_END_BUFFER_S, Telephony, play_stored
from trunkline.agent.interfaces import BrainContext, Fixed, Line, Speech, SpeechError
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.persona import Persona
from trunkline.agent.privacy.card_guard import CardGuard
from trunkline.agent.tools.functions import Tool
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.common.prose.languages import base_language
from trunkline.common.tasks import background
from trunkline.media import events
from trunkline.settings.telephony import TransferSettings

log = logging.getLogger(__name__)


class TurnState(NamedTuple):
    """Whose turn it is, for a line that has no audio to tell by."""

    floor: Floor
    sentence: str  # the agent's latest
    turn_open: bool  # the caller's
    deadline_s: float | None


class CascadeConversation:
    """A `Conversation` made of a recogniser, a brain and a voice. It connects the parts."""

    def __init__(
        self,
        line: Line,
        speech: Speech,
        telephony: Telephony,
        persona: Persona,
        details: CallDetails,
        changed: Callable[[], None],
    ) -> None:
        self._line = line
        self._tasks: set[asyncio.Task[None]] = set()
        self._flowing = self._floor_stale = False
        self._quiet_s = 0.0
        self._lifecycle = lifecycle = Lifecycle()
        self._history = history = History(
            lambda at_s, digit: self._guard.add_dtmf(at_s, digit),
            lambda count: self._guard.forget_dtmf(count),
        )
        self._guard: CardGuard = CardGuard(
            history.redactor.cards,
            lambda: history.transcript,
            self._heard_until_s,
            line.silence_recording,
            changed,
        )
        self._changed, self.handed_over = self._guard.changed, asyncio.Event()
        self._tools = tools = RunningTools(self._spawn, self._tool_finished)
        self._listener = listener = Listener(
            line, speech, self._spawn, self._act, self._update_floor, self._not_recognised
        )
        self._meter = meter = LatencyMeter(listener.now_s)
        self._speaker = speaker = Speaker(
            line, speech, history, meter, lifecycle.ready.set, self._update_floor, self._not_spoken
        )
        speaker.variables = self._variables = details.variables
        self._variables.redactor = history.redactor
        self._agent = agent = ActiveAgent(persona, speech.language, tools, self._agent_changed)
        self._asker = asker = Asker(line, listener, speaker, history.redactor, tools, lifecycle)
        self._controls = CascadeControls(
            agent=agent,
            history=history,
            listener=listener,
            speaker=speaker,
            asker=asker,
            tools=tools,
            lifecycle=lifecycle,
            telephony=telephony,
            replying=lambda: self._responder.replying,
        )
        self.call = Call(details, self._controls)
        self._responder: Responder = Responder(
            agent=agent,
            context=BrainContext(
                details.id,
                self.call.headers,
                lambda: lifecycle.hanging_up,
                cards=history.redactor.cards,
                variables=details.variables,
                outbound=details.outbound,
                at_menu=lambda: details.at_menu,
            ),
            history=history,
            speaker=speaker,
            meter=meter,
            fillers=Fillers(
                speaker, lifecycle, lambda: tools.any_with_caller or listener.turn_open
            ),
            tools=tools,
            run_tool=self._run_tool,
            lifecycle=lifecycle,
            spawn=self._spawn,
            finished=self._update_floor,
        )
        self.steering = CascadeStepIn(
            agent=agent,
            history=history,
            listener=listener,
            speaker=speaker,
            asker=asker,
            responder=self._responder,
            tools=tools,
            lifecycle=lifecycle,
            interrupt=self._interrupt,
            flowing=lambda: self._flowing,
        )
        self.ready, self.dropped_s = lifecycle.ready, 0.0
        self.failure: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()

    @property
    def persona(self) -> Persona:
        return self._agent.persona

    @property
    def language(self) -> str:
        return self._agent.language

    @property
    def dtmf(self) -> str:
        return self._guard.dtmf

    @property
    def llm_requests(self) -> list[LlmRequest]:
        return self._history.llm_requests

    @property
    def ending(self) -> bool:
        return self._lifecycle.hanging_up

    @property
    def end_reason(self) -> str:
        return self._lifecycle.end_reason

    @property
    def turn_state(self) -> TurnState:
        listener, sentence = self._listener, self._speaker.sentence
        return TurnState(self._floor(), sentence, listener.turn_open, listener.deadline_s)

    def transcript(self) -> list[Turn]:
        return self._guard.transcript()

    async def tools_done(self) -> None:
        await self._tools.done()

    async def run(self) -> None:
        async with background(self._hear(), self._speaker.run()) as self._group:
            try:
                self._responder.reply().add_done_callback(self._greeted)
                await self._lifecycle.until_hang_up()
                await self.steering.with_agent.wait()  # a tool may outlast its cancellation
                await self._finish_speaking()
            finally:
                self._lifecycle.end()
                self._listener.deafen(True)
                for task in self._tasks:
                    task.cancel()

    async def force_transfer(
        self, name: str, place: TransferSettings, summary: str, warm: bool | None
    ) -> None:
        self._lifecycle.refuse_second_transfer()
        failures = [TransferError("cancelled", "the call has ended")]

        async def attempt() -> None:
            try:
                await self._controls.put_through(name, place, summary, warm, {}, "operator")
                failures.clear()
            except TransferError as error:
                failures[0] = error

        if not (self._lifecycle.over or self.ending):
            self._interrupt()
            self._asker.give_answer()
            await asyncio.wait([self._tools.start(attempt())])
        if failures:
            raise failures[0]

    def answer_menu(self, text: str, now_s: float, screening: bool) -> None:
        """To a screening's question, an agent without an LLM has no answer but its greeting."""
        self._lifecycle.answered.set()
        self._stop_speaking()
        persona, start_s = self.persona, max((t.end_s or 0 for t in self._history.turns), default=0)
        said = Said(text, start_s, now_s, now_s, now_s)
        if screening and (persona.settings.intents or not persona.instructions):
            self._history.add_caller_turn(said)
            self._responder.say_greeting()
        else:
            self._act(actions.TurnEnded(said))

    def greet_again(self) -> bool:
        self._stop_speaking()
        return bool(self._responder.say_greeting())

    def add_turn(self, turn: Turn) -> None:
        self._history.add(turn)
        self._changed()

    def close(self) -> None:
        self._lifecycle.end()
        self._speaker.cut()
        while not self._line.events.empty():
            self._keep_dtmf(event := self._line.events.get_nowait())
            self._note(event)

    async def play_last(self, text: str, pcm: bytes) -> None:
        self.close()
        turn = Turn("agent", text, agent=self.persona.name, language=base_language(self.language))
        history, now_s = self._history, self._listener.now_s()
        await play_stored(self._line, len(history.turns), pcm, turn, now_s, history.add)

    async def run_end_hooks(self, end_reason: str) -> None:
        self.call.end_reason = end_reason
        for persona in self._agent.so_far:
            if hook := persona.hooks.get("end"):
                await hook.run(ToolUse("", ""), self.call, self._history.redactor)

    async def _finish_speaking(self) -> None:
        self._listener.deafen(True)
        if self._responder.speculating:
            self._interrupt()
        self._asker.give_answer()
        self._speaker.pause(False)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_S):
                await self._responder.done()
                await self._tools.done()
                await self._speaker.quiet()
        await asyncio.sleep(FAR_END_BUFFER_S)

    # What the line and the caller do

    async def _hear(self) -> None:
        while True:
            event = await self._line.events.get()
            self._keep_dtmf(event)  # now, since it may end the turn
            self._listener.hear(event)
            self._note(event)

    def _heard_until_s(self) -> float | None:
        """The time up to which all that the caller said is in the history. None after the end."""
        if not self._listener.turn_open:
            self._quiet_s = self._listener.now_s()
        return None if self._lifecycle.caller_gone else self._quiet_s

    def _keep_dtmf(self, event: events.LineEvent) -> None:
        if isinstance(event, events.DtmfReceived):
            self._history.add_dtmf(event.at_s, event.key)
            self._changed()

    def _note(self, event: events.LineEvent) -> None:
        match event:
            case events.Played():
                self._speaker.played(event)
                self._guard.played()
                if event.ended:
                    self._changed()
            case events.Flowing(flowing=flowing):
                self._flowing = flowing
                if flowing:
                    self._lifecycle.answered.set()
                self._update_floor()

    def _act(self, action: actions.Action) -> None:
        if self.ending or not self.steering.with_agent.is_set():
            return  # the goodbye is heard in full, and a supervisor is not talked over
        asking, responder = self._asker.asking, self._responder
        match action:
            case actions.PausePlayout(paused):
                self._speaker.pause(paused)
            case actions.BargeIn():
                self._stop_speaking()
            case actions.Speculate(said) if self._agent.has_greeted and not (
                self._tools or asking or responder.replying
            ):
                responder.speculate(said)
            case actions.DropSpeculation() if responder.speculating:
                self._interrupt()
            case actions.TurnEnded(said):
                self._take_turn(said)
            case actions.Silence() if asking:
                self._asker.give_answer()
            case actions.Silence(count):
                self._prompt(count)
            case actions.Missed():
                self._reprompt(self._agent.settings.phrases.missed)
        self._update_floor()

    def _take_turn(self, said: Said) -> None:
        if not (self._asker.asking or self._history.redactor.secure_entry):
            self._agent.follow(said)  # a tool's question is put in one language to its end
        self._history.add_caller_turn(said)
        if self._history.redactor.has_secret(said.text):
            self._guard.silence(said.start_s, said.end_s)
        self._meter.turn_ended(said, self._responder.speculating)
        if self._asker.awaits_answer:
            self._asker.give_answer(said.hypotheses, said.language.code)
        elif self._responder.speculating:
            self._responder.confirm()
        else:
            self._responder.reply()
        self._changed()

    def _stop_speaking(self) -> None:
        """A tool that has asked something still waits for its answer."""
        if self._asker.asking:
            self._speaker.cut()
        else:
            self._interrupt()

    def _interrupt(self) -> None:
        if self._responder.replying:
            self._history.note_interruption(
                2 if self._tools else 1
            )  # a tool may have had an answer
        self._responder.cancel()
        self._speaker.cut()

    def _prompt(self, silences: int) -> None:
        phrases = self._agent.settings.phrases
        self._meter.clear()
        text = phrases.still_there if silences == 1 else phrases.giving_up
        self._speaker.say(Fixed(text), self._history.new_agent_turn())
        if silences > 1:
            self._lifecycle.hang_up("caller_silent")

    def _reprompt(self, phrase: str) -> None:
        """At the limit, a tool that has asked gets no answer, and decides what follows."""
        self._meter.clear()
        turn = self._history.new_agent_turn()
        if self._responder.may_reprompt:
            self._history.note_reprompt(turn)
            self._speaker.say(Fixed(phrase), turn)
        elif self._asker.asking:
            self._asker.give_answer()
        else:
            self._responder.give_up()

    # What the parts report

    def _not_recognised(self, error: SpeechError) -> None:
        log.warning("Call %s: speech could not be recognised: %s", self.call.id, error)
        if not (self._responder.replying or self._speaker.busy or self._listener.turn_has_words):
            self._reprompt(self._agent.settings.phrases.apology)

    def _not_spoken(self, error: SpeechError, again: bool, turn: Turn) -> None:
        if again and not self.failure.done():
            self.failure.set_result(("model_failed", str(error)))
        elif self._responder.speculating:
            self._interrupt()  # the turn's end starts it anew
            self._speaker.forget_failure()
        elif not self.ending:
            self._responder.cancel()
            self._speaker.say(Fixed(self._agent.settings.phrases.apology), turn)

    def _greeted(self, task: asyncio.Task[None]) -> None:
        if not self._speaker.busy:
            self.ready.set()

    def _agent_changed(self, agent: ActiveAgent) -> None:
        self.handed_over.set()
        self._variables.declare(agent.persona.variables)
        self._history.agent_changed(agent.persona.name, agent.language)
        self._listener.configure(agent.settings, agent.candidates)
        self._speaker.configure(agent.settings)

    def _tool_finished(self) -> None:
        self._agent.complete_hand_over()
        self._update_floor()

    def _update_floor(self) -> None:
        """Turn-taking is told what the agent is doing once the present step is whole."""
        if not (self._floor_stale or self._lifecycle.over):
            self._floor_stale = True
            asyncio.get_running_loop().call_soon(self._tell_floor)

    def _tell_floor(self) -> None:
        self._floor_stale = False
        self._listener.floor(self._floor(), self._speaker.sentence)

    def _floor(self) -> Floor:
        floor: Floor = "listening"
        if not (self._flowing and self.steering.with_agent.is_set()):
            floor = "away"
        elif self._speaker.busy and not self._responder.speculating:
            floor = "speaking" if self._speaker.under_way else "thinking"
        elif (self._tools or self._responder.replying) and not self._asker.awaits_answer:
            floor = "thinking"
        return floor

    async def _run_tool(self, tool: Tool, use: ToolUse) -> None:
        work = tool.run(use, self.call, self._history.redactor)
        await asyncio.shield(self._tools.start(work))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
