"""What the parts of one conversation share: its transcript, its voice and its running tools."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from trunkline.agent.api import Call
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.open_turn import Said
from trunkline.agent.cascade.speaker import Clip, Speaker
from trunkline.agent.cascade.turn_taking import Expectation
from trunkline.agent.cascade.unheard_results import UnheardResults
from trunkline.agent.interfaces import Spawn
from trunkline.agent.persona import Persona
from trunkline.agent.text.questions import asked_for
from trunkline.agent.text.redaction import Redactor
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.tasks import until_empty
from trunkline.contracts.sentences import split_sentences

_SAME_TURN_S = 3.0


class Stage:
    def __init__(
        self,
        call: Call,
        speaker: Speaker,
        listener: Listener,
        spawn: Spawn,
        moved: Callable[[], None],
        language: str,
    ) -> None:
        self.call, self.speaker, self.listener, self.spawn, self.moved = (
            call,
            speaker,
            listener,
            spawn,
            moved,
        )
        self._language = language  # of an agent that names none
        self.turns: list[Turn] = []
        self.cast: list[Persona] = []
        """The agents that have had the call, the present one last."""
        self.successor: Persona | None = None  # once the running tools have returned
        self.introduced = False
        self.answered = asyncio.Event()
        self.owed = UnheardResults()
        self.vault = Redactor()
        self.tools: set[asyncio.Task[None]] = set()
        self.answer: asyncio.Future[Sequence[str]] | None = None
        """What a tool's question is waiting for: the hypotheses of the caller's turn."""
        self.reprompts: list[Turn] = []
        """The agent's turns that said that it had not understood."""
        self.end_reason = "agent_hangup"  # should the agent end the call
        self.occupied = 0  # by a tool that is dealing with the caller itself
        self.transferred = False

    @property
    def persona(self) -> Persona:
        return self.cast[-1]

    @property
    def transcript(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.text or turn.tools]

    def enter(self, persona: Persona) -> None:
        self.cast.append(persona)
        self.successor = None
        self.introduced, self.listener.language = False, persona.settings.language
        self.listener.vocabulary = tuple(persona.settings.vocabulary)
        self.listener.taker.questions.known = {
            split_sentences(asking.prompt)[-1].strip(): Wanted("digits", asking.count)
            for intent in persona.settings.intents.values()
            if (asking := intent.ask_number) and (asking.count or not asked_for(asking.prompt))
        }
        self.speaker.voice = persona.settings.voice
        self.speaker.language = persona.settings.language or self._language
        self.expect()

    def expect(self, expectation: Expectation | None = None) -> None:
        self.listener.taker.expect(expectation or Expectation(self.persona.settings.silence_s))

    @property
    def awaits_answer(self) -> bool:
        return bool(self.answer and not self.answer.done())

    def give_answer(self, hypotheses: Sequence[str] = ()) -> None:
        """Ends a tool's wait for its answer, if there is one."""
        if self.answer and not self.answer.done():
            self.answer.set_result(hypotheses)

    def may_reprompt(self) -> bool:
        """False once the agent's last turns have all said that it had not understood."""
        reprompts = set(map(id, self.reprompts))
        again = [id(turn) in reprompts for turn in self.transcript if turn.role == "agent"]
        return [*reversed(again), False].index(False) < self.persona.settings.max_reprompts

    def with_turn(self, said: Said) -> list[Turn]:
        """The transcript with the caller's turn. One that had no answer yet is joined to it."""
        turns = self.transcript
        new = Turn(
            "caller", self.vault.hide(said.text), round(said.start_s, 3), round(said.end_s, 3)
        )
        last = turns[-1] if turns and turns[-1].role == "caller" else None
        if last and last.text[-1] not in "#]" and said.start_s - (last.end_s or 0) < _SAME_TURN_S:
            turns.pop()
            new.text, new.start_s = self.vault.hide(f"{last.text} {new.text}"), last.start_s
        return [*turns, new]

    def agent_turn(self) -> Turn:
        """The one that is under way."""
        last = self.turns[-1] if self.turns else None
        if not last or last.agent != self.persona.name or last.interrupted:
            self.turns.append(last := Turn("agent", agent=self.persona.name))
        return last

    def say(self, text: str, turn: Turn | None = None) -> list[Clip]:
        return self.speaker.add(self.vault.hide(text), turn or self.agent_turn())

    async def run(self, tool: Tool, use: ToolUse) -> None:
        """An interruption does not stop it half done."""
        await asyncio.shield(self.start(tool.run(use, self.call, self.vault.hide)))

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self.tools.discard(task)
            if self.successor and not self.tools:
                self.enter(self.successor)
            self.moved()

        self.tools.add(task := self.spawn(work))
        task.add_done_callback(finished)
        return task

    async def tools_done(self) -> None:
        await until_empty(self.tools)
