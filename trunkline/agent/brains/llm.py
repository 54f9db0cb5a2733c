"""A brain on any OpenAI-compatible chat endpoint, streamed, with tools."""

import contextlib
import json
import logging
from collections.abc import AsyncGenerator, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

from trunkline.agent.brains.llm_servers import LlmError, LlmServer, LlmServers, Message
from trunkline.agent.brains.system_prompt import system_prompt
from trunkline.agent.interfaces import BrainContext, BrainError, UseTool
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.sentences import take_sentence
from trunkline.common.text import printable

log = logging.getLogger(__name__)

ON_THE_PHONE = (
    "You are on a phone call, and all that you write is spoken aloud. "
    "Answer in one to three short sentences of plain text."
)
_MAX_TOOL_ROUNDS = 6
_MAX_REPLY_CHARS = 8000


@dataclass
class _ToolCall:
    """A tool call, as its pieces arrive."""

    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""


@dataclass
class _Round:
    said: str = ""
    spoke: bool = False
    tool_calls: list[_ToolCall] = field(default_factory=list)


class LlmBrain:
    """Answers with an LLM. `tools` is read at each request, since MCP servers add to it later."""

    def __init__(
        self,
        servers: LlmServers,
        instructions: str,
        tools: dict[str, Tool],
        headers: Sequence[str] = (),
    ) -> None:
        self._servers, self._tools, self._headers = servers, tools, headers
        self._instructions = f"{instructions}\n\n{ON_THE_PHONE}"

    async def reply(
        self, history: Sequence[Turn], context: BrainContext, use_tool: UseTool
    ) -> AsyncGenerator[str, None]:
        messages = [
            {
                "role": "system",
                "content": system_prompt(self._instructions, context, self._headers),
            },
            *_as_messages(history),
        ]
        for _ in range(_MAX_TOOL_ROUNDS):
            attempts = self._servers.attempts()
            server = next(attempts)
            while True:
                try:
                    async with contextlib.aclosing(
                        self._ask(server, messages, got := _Round())
                    ) as parts:
                        async for sentence in parts:
                            got.spoke = True
                            yield sentence
                    if not (got.tool_calls or got.said.strip() or context.hanging_up()):
                        raise LlmError("the LLM's reply was empty")
                    break
                except LlmError as error:
                    # Once a sentence is out, another try would say it again or contradict it.
                    if got.spoke or not (following := _next(attempts, error)):
                        raise
                    log.warning("Call %s: trying again, since %s", context.call_id, error)
                    server = following
            if not got.tool_calls:
                return
            uses = [
                await use_tool(printable(u.name), printable(u.arguments)) for u in got.tool_calls
            ]
            messages += _exchange(uses, printable(got.said), len(messages))
        raise BrainError(f"the LLM still wanted tools after {_MAX_TOOL_ROUNDS} rounds")

    async def _ask(
        self, server: LlmServer, messages: list[Message], got: _Round
    ) -> AsyncGenerator[str, None]:
        tools = [
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": tool.description,
                    "parameters": tool.schema,
                },
            }
            for name, tool in self._tools.items()
        ]
        unspoken = ""
        async with contextlib.aclosing(server.deltas(messages, tools)) as deltas:
            async for delta in deltas:
                _gather_tool_calls(got.tool_calls, delta.tool_calls or [])
                got.said += (text := _text_of(delta.content))
                sentence, unspoken = take_sentence(unspoken + text)
                while sentence:
                    yield sentence
                    sentence, unspoken = take_sentence(unspoken)
                if (
                    len(got.said) + sum(len(use.arguments) for use in got.tool_calls)
                    > _MAX_REPLY_CHARS
                ):
                    break
        if unspoken.strip():
            yield unspoken


def _next(attempts: Generator[LlmServer, LlmError, None], error: LlmError) -> LlmServer | None:
    with contextlib.suppress(StopIteration):
        return attempts.send(error)
    return None


def _text_of(content: Any) -> str:
    if isinstance(content, list):  # some servers stream typed parts
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content or ""


def _gather_tool_calls(tool_calls: list[_ToolCall], pieces: Sequence[Any]) -> None:
    """A call's pieces share an index. Some servers give none, or one to all: a new id tells."""
    for piece in pieces:
        alike = [use for use in reversed(tool_calls) if use.index == piece.index]
        use = next((use for use in alike if use.id == piece.id), next(iter(alike), None))
        if use is None or (
            piece.id and piece.id != use.id and piece.function and piece.function.name
        ):
            tool_calls.append(use := _ToolCall(piece.index, piece.id))
        if piece.function:
            part = piece.function.arguments or ""
            use.name = use.name or piece.function.name or ""
            use.arguments += part if isinstance(part, str) else json.dumps(part)


def _as_messages(history: Sequence[Turn]) -> list[Message]:
    messages: list[Message] = []
    for turn in history:
        if turn.tools:
            messages += _exchange(turn.tools, "", len(messages) + 1)
        role = "user" if turn.role == "caller" else "assistant"
        if turn.text and messages and messages[-1]["role"] == role:  # many templates must alternate
            messages[-1]["content"] += f" {turn.text}"
        elif turn.text:
            messages.append({"role": role, "content": turn.text})
    if messages and messages[-1]["role"] == "assistant":
        messages.pop()  # a filler, which some servers would refuse and others continue
    return messages


def _exchange(uses: Sequence[ToolUse], said: str, first: int) -> list[Message]:
    ids = [f"call{first + n:05}" for n in range(len(uses))]  # Mistral wants nine letters and digits
    calls = [
        {
            "id": id_,
            "type": "function",
            "function": {"name": use.name, "arguments": _json_object(use.arguments)},
        }
        for id_, use in zip(ids, uses, strict=True)
    ]
    results = [
        {"role": "tool", "tool_call_id": id_, "content": use.result}
        for id_, use in zip(ids, uses, strict=True)
    ]
    return [{"role": "assistant", "content": said, "tool_calls": calls}, *results]


def _json_object(arguments: str) -> str:
    """Servers refuse a history in which their own model's arguments do not parse."""
    with contextlib.suppress(ValueError):
        if isinstance(json.loads(arguments), dict):
            return arguments
    return "{}"
