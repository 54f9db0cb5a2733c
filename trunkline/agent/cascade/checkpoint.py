"""Takes a cascade's state as plain data, and goes on from such a state on another gateway."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.replies.earlier_tools import EarlierTools
from trunkline.agent.cascade.replies.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.step_in import CascadeStepIn
from trunkline.agent.interfaces import OUTCOME_UNKNOWN, Fixed
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.privacy.card_guard import CardGuard
from trunkline.agent.privacy.numbers import runs_in
from trunkline.agent.state import ConversationState, Resumption, Stored
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.inquiry import Question
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import ToolUse

_HOOK_CUT_OFF = (
    "The program that runs at the start of this call was cut off by a technical fault. Do not take "
    "it that it has finished, or that it has checked who the caller is."
)
_ENTRY_CUT_OFF = (
    "A tool was cut off while the caller gave it a secret, such as a PIN. Never ask for that "
    "yourself: only the tool may take it."
)
_REST_OF_SECRET_S = 2.0


@dataclass
class Checkpointer:
    """Reads and restores the parts' state. `stored` is awaited before each tool and hook."""

    agent: ActiveAgent
    history: History
    guard: CardGuard
    listener: Listener
    speaker: Speaker
    asker: Asker
    responder: Responder
    steering: CascadeStepIn
    tools: RunningTools
    lifecycle: Lifecycle
    stored: Stored
    _running: dict[int, ToolUse] = field(default_factory=dict, init=False)  # by identity
    _resumption: Resumption | None = field(default=None, init=False)  # until it has gone on

    async def run_tool(self, use: ToolUse, run: Callable[[], Awaitable[None]]) -> None:
        """Stores that a tool has started before it does, so that no other gateway starts it."""
        self._running[id(use)] = use
        try:
            self.guard.changed()
            await self.stored()
            if not self.lifecycle.over:
                await run()
        finally:
            del self._running[id(use)]

    def state(self) -> ConversationState:
        if self._resumption:
            return self._resumption.state
        responder, lifecycle, redactor = self.responder, self.lifecycle, self.history.redactor
        running, question = [*self._running.values()], self.asker.question
        unsaid = [] if responder.speculating else self.speaker.unsaid
        asked = (question.text or self.speaker.sentence) if question else ""
        entering = question.wanted.count if question and question.secure else None
        may_keep = self._may_keep(" ".join([*unsaid, asked]))
        silences, patience_s = self.listener.silence
        cards = [*responder.earlier.cards, *(card[-4:] for card in redactor.cards.known)]
        return ConversationState(
            agents=self.agent.names,
            language=self.agent.language,
            greeted=self.agent.has_greeted,
            variables=self.speaker.variables.given(),
            notes=[redactor.for_others(u.result) for u in responder.context.hook_results if u.ok],
            replying=responder.replying or not may_keep,
            unsaid=unsaid if may_keep else [],
            question=asked if asked and may_keep else None,
            in_start_hook=any(not use.name for use in running),
            running_tools=self._numbers([*running, *responder.earlier.cut_off]),
            unheard_tools=self._numbers(responder.unheard.uses),
            in_secure_entry=redactor.secure_entry,
            had_secure_entry=redactor.used,
            secret_lengths=sorted({*redactor.lengths, *filter(None, [entering])}),
            cards=list(dict.fromkeys(cards)),
            card_cut_s=redactor.cards.cut.at_s if redactor.cards.cut else None,
            with_supervisor=not self.steering.floor.with_agent.is_set(),
            reprompts=self.history.reprompts_in_a_row,
            silences=silences,
            patience_s=round(patience_s, 1),
            end_reason=lifecycle.end_reason if lifecycle.hanging_up else None,
            transferred=lifecycle.transferred,
        )

    def restore(self, resumption: Resumption) -> None:
        """Puts the parts where they were. Nothing is said or run until `go_on`."""
        self._resumption, state = resumption, resumption.state
        if resumption.stale and not state.greeted and "start" in self.agent.persona.hooks:
            state = replace(state, in_start_hook=True)  # it may have run without a trace
            self._resumption = dataclasses.replace(resumption, state=state)
        self.agent.restore(state.agents, state.language, state.greeted or state.in_start_hook)
        self.history.restore(copy.deepcopy(resumption.turns), state.reprompts)
        self.history.llm_requests += resumption.llm_requests
        self.history.redactor.restore(state.had_secure_entry, state.secret_lengths)
        self.guard.restore_dtmf(resumption.dtmf, resumption.at_s)
        self.guard.note_move(resumption)
        self.speaker.variables.restore(state.variables)
        cut_off = [use for use in self._uses(state.running_tools) if use.duration_s is None]
        for use in cut_off:
            use.result = OUTCOME_UNKNOWN
        turn_open = state.replying or bool(cut_off) or not state.greeted
        maybe_others = resumption.stale and turn_open
        self.responder.earlier = EarlierTools(cut_off, [], state.cards, maybe_others)
        for use in self._uses(state.unheard_tools):
            self.responder.unheard.note(use, reply=None)
        notes = [*state.notes, *[_HOOK_CUT_OFF] * state.in_start_hook]
        notes += [_ENTRY_CUT_OFF] * state.in_secure_entry
        self.responder.context.hook_results.extend(
            ToolUse("", "", note, ok=True) for note in dict.fromkeys(notes)
        )
        last = [turn.text for turn in self.history.turns[-1:] if turn.role == "agent"]
        self.listener.restore(resumption.at_s, "".join(last), state.silences, state.patience_s)
        if state.end_reason:
            self.lifecycle.hang_up(state.end_reason)
        if state.transferred:
            self.lifecycle.note_transfer()

    def go_on(self) -> bool:
        """Takes up what was under way. Returns False for a call that is new."""
        if not (resumption := self._resumption):
            return False
        self._resumption, state = None, resumption.state
        self.lifecycle.ready.set()
        if state.transferred:
            return True
        if state.unsaid or state.replying:
            self.history.note_interruption(1)
        if not (resumption.planned or state.end_reason):
            self.responder.say_back(self.history.new_agent_turn())
            if state.in_secure_entry:
                self.history.redactor.begin_entry()  # now, since digits may be waiting on the line
                self.tools.start(self._recover_after_secret(state))
            else:
                self._recover(state)
        elif state.unsaid:
            self._say(*state.unsaid)
        return True

    async def _recover_after_secret(self, state: ConversationState) -> None:
        """The caller may still be giving it, and nothing else would keep it out of the record."""
        rest = Question("", Wanted("digits"), None, False, 1, _REST_OF_SECRET_S, secure=True)
        await self.asker.ask(rest, self.agent.settings.phrases, self.agent.language)
        if self.responder.owes_back:
            self.responder.say_back(self.history.agent_turn())
        self._recover(state)

    def _recover(self, state: ConversationState) -> None:
        """Without an LLM, nothing could make sense of an answer to a tool that is gone."""
        persona, phrases = self.agent.persona, self.agent.settings.phrases
        tool_gone = bool(self.responder.earlier.cut_off or state.question)
        roles = [turn.role for turn in self.history.transcript]
        owed = "caller" in (roles[-1:] if state.in_start_hook else roles)
        if state.in_start_hook and not persona.can_converse:
            self._say(Fixed(phrases.unavailable))
            self.lifecycle.hang_up("gateway_lost")
        elif state.with_supervisor:
            self._say(self.steering.note_return())
        elif state.in_secure_entry or (tool_gone and not persona.has_llm):
            self._say(Fixed(phrases.unsure))
        elif state.question:
            self.responder.earlier.asked_again = True
            self._say(state.question)
        elif state.in_start_hook and not (state.greeted or owed):
            self.responder.say_greeting()
        elif not state.greeted or (owed and (state.replying or tool_gone)):
            self.responder.reply_again()
        else:
            self._say(*state.unsaid)

    def _say(self, *texts: str) -> None:
        for text in texts:
            self.speaker.say(text)

    def _may_keep(self, text: str) -> bool:
        """A card's digits may be spread over sentences, so beside a card no number is kept."""
        redactor = self.history.redactor
        if redactor.for_others(text) != text:
            return False
        return not ((redactor.cards.known or redactor.cards.unfinished) and runs_in(text))

    def _numbers(self, uses: Sequence[ToolUse]) -> list[int]:
        wanted = set(map(id, uses))
        return [n for n, use in enumerate(self.history.tool_uses) if id(use) in wanted]

    def _uses(self, numbers: Sequence[int]) -> list[ToolUse]:
        return [use for n, use in enumerate(self.history.tool_uses) if n in numbers]
