"""Makes the agent's replies: its greeting, what its brain says, and the tools that that uses."""

import asyncio
import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

from trunkline.agent import builtin_tools
from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.latency import LatencyMeter
from trunkline.agent.cascade.replies.earlier_tools import EarlierTools
from trunkline.agent.cascade.replies.escalation import Escalation, RunTool
from trunkline.agent.cascade.replies.fillers import Fillers
from trunkline.agent.cascade.replies.unheard_results import UnheardResults
from trunkline.agent.cascade.speaker import Clip, Speaker
from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.interfaces import (
    CUT_OFF,
    HANG_UP,
    BrainContext,
    BrainError,
    Fixed,
    Reprompt,
    Sources,
)
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.persona import Persona
from trunkline.agent.text.questions import is_reprompt
from trunkline.agent.tools.functions import Tool
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.common.tasks import Spawn, background

log = logging.getLogger(__name__)

_MAX_HAND_OVERS = 5


class _HandedOverError(Exception):
    """Stops a brain whose call has gone to another agent, or to a person."""


@dataclass(eq=False)
class _Reply:
    early_turn: Turn  # what it says while it is speculative, which is not yet in the history
    speculated: Said | None = None
    confirmed: asyncio.Event = field(default_factory=asyncio.Event)
    announcement: Clip | None = None  # its last sentence, until a tool has outlasted it
    requests: list[LlmRequest] = field(default_factory=list)
    task: asyncio.Task[None] = field(init=False)


@dataclass
class Responder:
    """Runs one reply at a time.

    A speculative reply starts before the caller's turn has surely ended. It may think and be
    voiced, but it runs no tool, ends no call and changes no language until it is confirmed.
    """

    agent: ActiveAgent
    context: BrainContext
    history: History
    speaker: Speaker
    meter: LatencyMeter
    fillers: Fillers
    tools: RunningTools
    run_tool: RunTool
    lifecycle: Lifecycle
    spawn: Spawn
    finished: Callable[[], None]

    def __post_init__(self) -> None:
        self._reply: _Reply | None = None
        self._back: Turn | None = None  # that has the apology for a lost gateway
        self.unheard, self.earlier = UnheardResults(), EarlierTools()
        self._escalation = Escalation(self.history, self.speaker, self.lifecycle, self.run_tool)

    @property
    def speculating(self) -> bool:
        return bool(self._reply and not self._reply.confirmed.is_set())

    @property
    def replying(self) -> bool:
        """Whether a confirmed reply is still being made. Its speech may outlast that."""
        return bool(self._reply and self._reply.confirmed.is_set() and not self._reply.task.done())

    @property
    def may_reprompt(self) -> bool:
        return self.history.reprompts_in_a_row < self.agent.persona.settings.max_reprompts

    @property
    def owes_back(self) -> bool:
        """Whether the apology for a lost gateway was cut off, and nothing has been heard since."""
        unheard = self._back and self._back.interrupted and not self._back.text
        return bool(unheard) and self.speaker.sentence in self.agent.settings.phrases.back

    def reply(self) -> asyncio.Task[None]:
        """Answers the history as it stands. An agent that is new to the call greets first."""
        return self._start(self._run)

    def reply_again(self) -> None:
        """Makes anew a reply that was lost with its gateway, once the caller is on the line."""
        since = itertools.takewhile(lambda t: t.role == "agent", reversed(self.history.turns))
        uses = [*(use for turn in since for use in turn.tools), *self.unheard.uses]
        self.earlier.finished = [use for use in uses if use.ok or use.duration_s is not None]

        async def once_answered(reply: _Reply) -> None:
            await self.lifecycle.answered.wait()
            await self._run(reply)

        self._start(once_answered)

    def speculate(self, said: Said) -> None:
        self.meter.reply_began(said)
        self._start(self._run, said)

    def confirm(self) -> None:
        """The turn has ended as the speculative reply took it to."""
        assert self._reply
        self.history.add(self._reply.early_turn)
        self._reply.confirmed.set()
        for request in self._reply.requests:
            request.discarded = False

    def say_greeting(self) -> list[Clip]:
        persona = self.agent.persona
        if (greeting := persona.greeting_in(self.agent.language)) is not None:
            return self.speaker.say(Fixed(greeting))
        first = persona.settings_in(self.agent.languages[0])
        return self.speaker.say(Fixed(persona.greeting), settings=first)

    def say_back(self, turn: Turn) -> None:
        """If the caller is in mid-sentence and hears none of it, it opens the next reply."""
        self._back = turn
        self.speaker.say(Fixed(self.agent.settings.phrases.back), turn, filler=True)

    def give_up(self) -> None:
        """Asks no brain: the caller cannot be understood."""
        self._start(self._give_up)

    def cancel(self) -> None:
        if reply := self._reply:
            self._reply = None
            reply.task.cancel()

    async def done(self) -> None:
        if self._reply:
            await asyncio.wait([self._reply.task])

    def _start(
        self, work: Callable[[_Reply], Coroutine[Any, Any, None]], speculated: Said | None = None
    ) -> asyncio.Task[None]:
        self.cancel()
        self._reply = reply = _Reply(Turn("agent", agent=self.agent.persona.name), speculated)
        if not speculated:
            reply.confirmed.set()
        reply.task = self.spawn(work(reply))
        reply.task.add_done_callback(lambda _: self.finished())
        return reply.task

    async def _run(self, reply: _Reply) -> None:
        answers = reply.speculated or any(turn.role == "caller" for turn in self.history.turns)

        def phrases() -> list[str]:
            return self.agent.settings.phrases.fillers if answers else []  # else the phone rings

        async with background(self.fillers.run(phrases, reply.confirmed)):
            await self.tools.done()  # so that the history holds what was done, and what was heard
            await self.speaker.cut_clips_ended()
            if self.owes_back:
                confirmed = reply.confirmed.is_set()
                self.say_back(self.history.agent_turn() if confirmed else reply.early_turn)
            for _ in range(_MAX_HAND_OVERS):
                persona = self.agent.persona
                if self.lifecycle.transferred:
                    break
                if self.agent.has_greeted or await self._greet(persona):
                    await self._think(reply, persona)
                if self.agent.persona is persona:
                    break
            else:
                log.warning("Call %s: the agents keep handing it on", self.context.call_id)
                await self._escalation.apologise(self.agent.settings)
        self.unheard.reply_finished()
        if reply.confirmed.is_set():
            self.earlier.maybe_others = False
        self.meter.answer.settle()

    async def _greet(self, persona: Persona) -> bool:
        """Returns whether the caller's last words are still to be answered."""
        added = self.speaker.added
        self.agent.note_greeting()
        self.say_greeting()
        if hook := persona.hooks.get("start"):
            self.context.hook_results.append(result := ToolUse("", ""))
            await self.run_tool(hook, result)
        roles = [turn.role for turn in self.history.turns]
        silent = self.speaker.added == added
        unanswered = "caller" in (roles if silent else roles[-1:])
        return unanswered and self.agent.persona is persona and not self.lifecycle.hanging_up

    async def _think(self, reply: _Reply, persona: Persona) -> None:
        said = None if reply.confirmed.is_set() else reply.speculated
        turns = self.history.with_caller_turn(said) if said else self.history.transcript
        language = self.agent.language_after(said) if said else self.agent.language
        context = replace(
            self.context,
            language=language,
            languages=self.agent.languages,
            note_request=functools.partial(self._note_request, reply),
        )
        parts = persona.brain.reply(turns, context, functools.partial(self._use_tool, reply))
        settings, reprompted = persona.settings_in(language), False
        try:
            async with contextlib.aclosing(parts):
                async for text in parts:
                    if text is HANG_UP:
                        await self._until_confirmed(reply)
                        self.lifecycle.hang_up()
                        continue
                    if text is CUT_OFF:
                        await self._until_confirmed(reply)
                        self.history.agent_turn().cut_off = True
                        continue
                    turn = None if reply.confirmed.is_set() else reply.early_turn
                    if isinstance(text, Sources):
                        (turn or self.history.agent_turn()).passages = text.names
                        continue
                    reprompt = isinstance(text, Reprompt) or is_reprompt(text, language)
                    if reprompt and not (reprompted or self.may_reprompt):
                        return await self._give_up(reply)
                    if clips := self.speaker.say(text, turn, settings):
                        self.unheard.said(clips[0])
                        reply.announcement = clips[-1]
                        if reprompt:
                            self.history.note_reprompt(clips[0].turn)
                            reprompted = True
        except _HandedOverError:
            pass
        except Exception as error:
            await self._until_confirmed(reply)
            unforeseen = not isinstance(error, BrainError)
            log.warning("Call %s: %s", self.context.call_id, error, exc_info=unforeseen)
            await self._escalation.apologise(settings)

    def _note_request(self, reply: _Reply, request: LlmRequest) -> None:
        """That of a speculative reply counts as discarded, until the reply is confirmed."""
        said = None if reply.confirmed.is_set() else reply.speculated
        turns = self.history.with_caller_turn(said) if said else self.history.transcript
        request.turn = max((n for n, t in enumerate(turns) if t.role == "caller"), default=None)
        request.start_s, request.discarded = round(self.meter.now_s(), 3), bool(said)
        reply.requests.append(request)
        self.history.llm_requests.append(request)

    async def _give_up(self, reply: _Reply) -> None:
        await self._until_confirmed(reply)
        await self._escalation.give_up(self.agent.settings)

    async def _use_tool(self, reply: _Reply, name: str, arguments: str) -> ToolUse:
        await self._until_confirmed(reply)
        persona = self.agent.persona
        self.history.agent_turn().tools.append(use := ToolUse(name, arguments, "No result."))
        earlier = self.unheard.note(use, reply)
        self.meter.answer.set_aside()
        revealed = self.context.cards.revealed(arguments)
        if not (tool := builtin_tools.on_call(persona.tools, self.context.outbound).get(name)):
            use.result = "There is no such tool."
        elif known := self.earlier.stand_in(use, revealed, _is_harmless(tool, persona)):
            use.result, use.ok = known.result, known.ok
        elif earlier and not tool.repeatable:
            use.result, use.ok = earlier.result, True
        else:
            if not reply.announcement:
                self.speaker.say(Fixed(persona.filler_in(self.agent.language, tool)), filler=True)
            await self.run_tool(tool, use)
            if reply.announcement and reply.announcement.over.is_set():
                reply.announcement = None
        if self.lifecycle.transferred or self.agent.persona is not persona:
            raise _HandedOverError
        return use

    async def _until_confirmed(self, reply: _Reply) -> None:
        with self.meter.waiting_for_the_turn():
            await reply.confirmed.wait()


def _is_harmless(tool: Tool, persona: Persona) -> bool:
    """Whether nothing comes of its being run twice. A hand-over may run a start hook."""
    if tool.name == builtin_tools.HAND_OVER:
        return not any("start" in each.hooks for each in persona.colleagues.values())
    return tool.repeatable
