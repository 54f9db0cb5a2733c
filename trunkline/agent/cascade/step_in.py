"""What the agent does when someone steps in: it says their text, or leaves the call to them."""

from collections.abc import Callable
from dataclasses import dataclass

from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.floor import FloorTracker
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.replies.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.conversation import Spoken, SteeringError
from trunkline.agent.interfaces import Fixed
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import ToolUse

_TAKEN_OVER = (
    "A human supervisor took this call over for a while, and talked with the caller. You heard "
    "none of that, and a tool that was running was stopped. The supervisor has left, and you have "
    "had the call again since you said: “{}” What was open before may have been settled, so ask."
)


@dataclass
class CascadeStepIn:
    """The `Steerable` of a cascade. `interrupt` drops the agent's reply and its speech."""

    agent: ActiveAgent
    history: History
    listener: Listener
    speaker: Speaker
    asker: Asker
    responder: Responder
    tools: RunningTools
    lifecycle: Lifecycle
    interrupt: Callable[[], None]
    floor: FloorTracker

    @property
    def stopped(self) -> bool:
        return self.lifecycle.over or self.lifecycle.hanging_up

    def in_a_lull(self) -> bool:
        """A reply that waits for a tool is in one, since the tool may be what has the text."""
        self._refuse_secure_entry()
        talking = self.speaker.busy or self.listener.turn_open
        thinking = self.responder.replying and not self.tools
        occupied = self.tools.any_with_caller and not self.asker.awaits_answer
        return self.floor.now != "away" and not (talking or thinking or occupied)

    async def changed(self) -> None:
        await self.floor.changed()

    async def interject(self, text: str) -> Spoken:
        turn = self.history.new_agent_turn()
        turn.source = "api"
        clips = self.speaker.say(text, turn)
        for clip in clips:
            await clip.over.wait()
        whole = all(clip.whole for clip in clips) and not turn.interrupted
        return Spoken(self.history.redactor.for_others(turn.text), not whole)

    def step_aside(self) -> None:
        self._refuse_secure_entry()
        if not self.floor.running.is_set():
            raise SteeringError("The call is moving to another gateway. Try again in a moment.")
        self.floor.with_agent.clear()
        self.interrupt()
        self.tools.cancel()
        self.listener.deafen(True)

    def resume(self) -> bool:
        self.floor.with_agent.set()
        if self.stopped:
            return False
        self.interrupt()
        self.listener.deafen(False)
        self.speaker.pause(False)
        self.responder.meter.clear()
        return bool(self.speaker.say(self.note_return(), self.history.new_agent_turn()))

    def note_return(self) -> Fixed:
        """Tells the brain of the take-over, and returns what to tell the caller."""
        phrase = self.agent.settings.phrases.after_supervisor
        told = self.responder.context.hook_results
        words = self.speaker.variables.for_model(phrase)
        if (note := ToolUse("", "", _TAKEN_OVER.format(words), ok=True)) not in told:
            told.append(note)  # which joins the system prompt, as a start hook's result does
        return Fixed(phrase)

    def _refuse_secure_entry(self) -> None:
        if self.history.redactor.secure_entry:
            raise SteeringError("The caller is in secure entry. Try again when that is over.")
