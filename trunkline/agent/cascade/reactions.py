"""What the agent does when turn-taking has decided something, or speech has failed."""

import asyncio
import logging
from dataclasses import dataclass

from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.floor import FloorTracker
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.replies.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.turns import actions
from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.interfaces import Fixed, SpeechError
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.privacy.card_guard import CardGuard
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import Turn

log = logging.getLogger(__name__)


@dataclass
class Reactions:
    """Carries out turn-taking's actions. `failure` is set when the voice cannot go on."""

    agent: ActiveAgent
    history: History
    guard: CardGuard
    listener: Listener
    speaker: Speaker
    asker: Asker
    responder: Responder
    tools: RunningTools
    floor: FloorTracker
    lifecycle: Lifecycle
    failure: asyncio.Future[tuple[str, str]]

    def act(self, action: actions.Action) -> None:
        if self.lifecycle.hanging_up or not self.floor.with_agent.is_set():
            return  # the goodbye is heard in full, and a supervisor is not talked over
        asking, responder = self.asker.asking, self.responder
        match action:
            case actions.PausePlayout(paused):
                self.speaker.pause(paused)
            case actions.BargeIn():
                self.stop_speaking()
            case actions.Speculate(said) if self.agent.has_greeted and not (
                self.tools or asking or responder.replying
            ):
                responder.speculate(said)
            case actions.DropSpeculation() if responder.speculating:
                self.interrupt()
            case actions.TurnEnded(said):
                self._take_turn(said)
            case actions.Silence() if asking:
                self.asker.give_answer()
            case actions.Silence(count):
                self._prompt(count)
            case actions.Missed():
                self._reprompt(self.agent.settings.phrases.missed)
        self.floor.update()

    def stop_speaking(self) -> None:
        """A tool that has asked something still waits for its answer."""
        if self.asker.asking:
            self.speaker.cut()
        else:
            self.interrupt()

    def interrupt(self) -> None:
        """Drops the agent's reply and its speech."""
        if self.responder.replying:
            self.history.note_interruption(2 if self.tools else 1)  # a tool may have had an answer
        self.responder.cancel()
        self.speaker.cut()

    def not_recognised(self, error: SpeechError) -> None:
        call_id = self.responder.context.call_id
        log.warning("Call %s: speech could not be recognised: %s", call_id, error)
        if not (self.responder.replying or self.speaker.busy or self.listener.turn_has_words):
            self._reprompt(self.agent.settings.phrases.apology)

    def not_spoken(self, error: SpeechError, again: bool, turn: Turn) -> None:
        if again and not self.failure.done():
            self.failure.set_result(("model_failed", str(error)))
        elif self.responder.speculating:
            self.interrupt()  # the turn's end starts it anew
            self.speaker.forget_failure()
        elif not self.lifecycle.hanging_up:
            self.responder.cancel()
            self.speaker.say(Fixed(self.agent.settings.phrases.apology), turn)

    def _take_turn(self, said: Said) -> None:
        if not (self.asker.asking or self.history.redactor.secure_entry):
            self.agent.follow(said)  # a tool's question is put in one language to its end
            self.responder.earlier.caller_answers(self.history.turns)
        if self.history.has_secret(said.text):
            self.guard.silence(said.start_s, said.end_s)
        self.history.add_caller_turn(said)
        self.responder.meter.turn_ended(said, self.responder.speculating)
        if self.asker.awaits_answer:
            self.asker.give_answer(said.hypotheses, said.language.code)
        elif self.responder.speculating:
            self.responder.confirm()
        else:
            self.responder.reply()
        self.guard.changed()

    def _prompt(self, silences: int) -> None:
        phrases = self.agent.settings.phrases
        self.responder.meter.clear()
        text = phrases.still_there if silences == 1 else phrases.giving_up
        self.speaker.say(Fixed(text), self.history.new_agent_turn())
        if silences > 1:
            self.lifecycle.hang_up("caller_silent")

    def _reprompt(self, phrase: str) -> None:
        """At the limit, a tool that has asked gets no answer, and decides what follows."""
        self.responder.meter.clear()
        turn = self.history.new_agent_turn()
        if self.responder.may_reprompt:
            self.history.note_reprompt(turn)
            self.speaker.say(Fixed(phrase), turn)
        elif self.asker.asking:
            self.asker.give_answer()
        else:
            self.responder.give_up()
