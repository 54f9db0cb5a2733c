"""Answers with an LLM: asks it, runs the tools that it wants, and asks again."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trunkline.agent import builtin_tools
from trunkline.agent.brains.llm import tool_specs
from trunkline.agent.brains.llm.errors import CutOffError, LlmError
from trunkline.agent.brains.llm.exchange import Exchange
from trunkline.agent.brains.llm.failover import LlmServers
from trunkline.agent.brains.llm.history.memory import LlmMemory
from trunkline.agent.brains.llm.request import ChatRequest
from trunkline.agent.brains.llm.server import LlmServer
from trunkline.agent.brains.system_prompt import AT_A_MENU, language_note, system_prompt
from trunkline.agent.interfaces import CUT_OFF, BrainContext, BrainError, Sources, UseTool
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.agent.verbalization.markdown import plain
from trunkline.common.prose.language_tables import for_language, language_name

if TYPE_CHECKING:
    from trunkline.agent.brains.knowledge.search import KnowledgeBase

log = logging.getLogger(__name__)

ON_THE_PHONE = (
    "You are on a phone call, and all that you write is spoken aloud. "
    "Answer in one to three short sentences of plain text."
)
_OF_MASKS = (
    "Digits that are shown as * are hidden from you alone. Give such a number to a tool just as it "
    "is written, and the tool gets all of its digits."
)
_MAX_TOOL_ROUNDS = 6
_ONLY_HANGS_UP = re.compile(r"hang_?up(_call)?|end_(the_)?call|(say_)?goodbye")


@dataclass
class _Reply:
    context: BrainContext
    memory: LlmMemory
    turns: list[Turn]  # the history, and then a turn for each round of tools
    place: int  # in the transcript
    exchange: Exchange | None = None  # the latest


@dataclass
class LlmBrain:
    """Answers with an LLM. `tools` is read at each request, since MCP servers add to it later."""

    servers: LlmServers
    instructions: str
    tools: dict[str, Tool]
    headers: Sequence[str] = ()
    local_time: Callable[[], str] = lambda: ""
    knowledge: "Mapping[str, KnowledgeBase] | None" = None  # by language
    observe: Callable[[Exchange], None] = lambda exchange: None

    async def reply(
        self, history: Sequence[Turn], context: BrainContext, use_tool: UseTool
    ) -> AsyncGenerator[str, None]:
        place = max((n for n, turn in enumerate(history, 1) if turn.role == "caller"), default=0)
        turns = [*history[:place], *(turn for turn in history[place:] if turn.tools)]
        reply = _Reply(context, context.kept.setdefault("llm", LlmMemory()), turns, place)
        reply.memory.times.note(place - 1, self.local_time())
        if place:
            told = bool(reply.memory.languages.before(place - 1))
            reply.memory.languages.note(place - 1, language_note(turns[place - 1], context, told))
        reply.memory.passages.clear()
        if self.knowledge and place:
            said = [turn.text for turn in turns if turn.role == "caller"]
            knowledge = for_language(self.knowledge, turns[place - 1].language or context.language)
            found = await asyncio.to_thread(knowledge.search, said)
            texts = (f"{passage.heading}\n{passage.text}".strip() for passage in found)
            reply.memory.passages[place - 1] = context.variables.for_model("\n\n".join(texts))
            yield Sources([passage.name for passage in found])
        for _ in range(_MAX_TOOL_ROUNDS):
            async with contextlib.aclosing(self._ask_any(reply)) as pieces:
                async for piece in pieces:
                    yield piece
            assert reply.exchange
            if not (asked := reply.exchange.completion).wanted:
                return
            reply.memory.answers.pop(place, None)
            reply.memory.rounds[sum(len(turn.tools) for turn in turns)] = asked
            uses = [await use_tool(name, arguments) for name, arguments in asked.wanted]
            if asked.said and context.hanging_up() and all(map(_tells_nothing, uses)):
                return  # that was the goodbye
            if context.outbound and all(u.ok and u.name == builtin_tools.PRESS_KEYS for u in uses):
                return  # it is the menu's turn
            turns.append(Turn("agent", plain(asked.said), tools=uses))
        raise BrainError(f"the LLM still wanted tools after {_MAX_TOOL_ROUNDS} rounds")

    async def _ask_any(self, reply: _Reply) -> AsyncGenerator[str, None]:
        attempts, call_id = self.servers.attempts(), reply.context.call_id
        while True:
            server = await attempts.next()
            try:
                async with contextlib.aclosing(self._ask(server, reply)) as pieces:
                    async for piece in pieces:
                        yield piece
                return
            except LlmError as error:
                assert reply.exchange
                # Once a sentence is out, another try would say it again or contradict it.
                spoke = bool(reply.exchange.completion.said)
                if not spoke and attempts.go_on_after(server, error):
                    log.warning("Call %s: trying again, since %s", call_id, error)
                    continue
                if spoke or isinstance(error, CutOffError):
                    yield CUT_OFF
                at_limit = isinstance(error, CutOffError) and error.at_limit
                if not (spoke and at_limit) or reply.exchange.text.mid_sentence:
                    raise
                log.warning("Call %s: %s", call_id, error)
                return

    async def _ask(self, server: LlmServer, reply: _Reply) -> AsyncGenerator[str, None]:
        context = reply.context
        offered = tool_specs.by_wire_name(builtin_tools.on_call(self.tools, context.outbound))
        turns = context.cards.for_model(reply.turns)
        system = system_prompt(f"{self.instructions}\n\n{ON_THE_PHONE}", context, self.headers)
        if context.cards.known or any(turn.provisional for turn in turns):
            system += f"\n\n{_OF_MASKS}"
        if len(context.languages) > 1 and builtin_tools.TRANSFER in self.tools:
            system += f"\n\nWrite a transfer's summary in {language_name(context.languages[0])}."
        if context.at_menu():
            system += f"\n\n{AT_A_MENU}"
        request = ChatRequest(server, system, offered, turns, reply.memory)
        language = context.language
        while True:
            reply.exchange = exchange = Exchange(server, offered, language, self.servers.timeout_s)
            reply.memory.answers[reply.place] = answer = exchange.completion
            self.observe(exchange)
            context.note_request(exchange.meter.request)
            try:
                async with contextlib.aclosing(exchange.run(request.body)) as pieces:
                    async for piece in pieces:
                        request.taken()
                        yield piece
                break
            except LlmError as error:
                if answer.said or not request.mend(error):
                    raise
        request.taken()
        if not (answer.said or answer.wanted or context.hanging_up() or context.at_menu()):
            exchange.meter.note_failure(empty := LlmError("the LLM's reply was empty"))
            raise empty


def _tells_nothing(use: ToolUse) -> bool:
    return use.ok and (not use.result or bool(_ONLY_HANGS_UP.fullmatch(use.name)))
