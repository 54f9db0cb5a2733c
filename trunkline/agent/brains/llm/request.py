"""One question to one LLM, which is shortened or reworded until its server takes it."""

import copy
import json
from collections.abc import Mapping, Sequence

from trunkline.agent.brains.llm import tool_specs
from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.brains.llm.errors import CutOffError, LlmError, StatusError
from trunkline.agent.brains.llm.history.memory import LlmMemory, Window
from trunkline.agent.brains.llm.history.messages import MessageWriter
from trunkline.agent.brains.llm.history.shortening import shorten
from trunkline.agent.brains.llm.server import LlmServer
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import Turn

_CHARS_A_TOKEN, _REPLY_TOKENS = 3, 256
_LEAST_CHARS, _LONG_CHARS = 300, 2000  # of history
_SHRINK = 0.8
_WITH_USAGE: Json = {"stream_options": {"include_usage": True}}


class ChatRequest:
    """`body` is what to send. What `mend` finds out holds for later requests once it is `taken`."""

    def __init__(
        self,
        server: LlmServer,
        system: str,
        offered: Mapping[str, Tool],
        turns: Sequence[Turn],
        memory: LlmMemory,
    ) -> None:
        self._server, self._offered, self._turns, self._memory = server, offered, turns, memory
        self._system, self._tools = {"role": "system", "content": system}, tool_specs.specs(offered)
        self._dialect, self._asks_usage = server.dialect, server.usage_option.wanted
        self._strikes = 0
        self._window = window = copy.copy(memory.windows.get(server.author, Window()))
        if tokens := server.settings.context_tokens:
            room = (tokens - (server.settings.max_tokens or _REPLY_TOKENS)) * _CHARS_A_TOKEN
            room -= _chars([self._system, *self._tools])
            window.most_chars = min(window.most_chars, max(room, _LEAST_CHARS))
        self.body = self._write()

    def taken(self) -> None:
        self._server.usage_option.note_reply(self._asks_usage, self._strikes)
        self._server.dialect, self._strikes = self._dialect, 0
        self._memory.windows[self._server.author] = self._window

    def mend(self, error: LlmError) -> bool:
        """Changes the request as `error` asks. Returns whether there was anything to change."""
        failed, chars = self.body, _chars(self.body["messages"][1:])
        if isinstance(error, StatusError) and error.status in (400, 422):
            before, self._dialect = self._dialect, self._dialect.after_refusal(failed, error.body)
            if self._asks_usage and self._dialect == before and not error.too_long:
                self._strikes = self._server.usage_option.suspect(error.body)
                self._asks_usage = not self._strikes
            self.body = self._write()
        if self._is_out_of_room(error, chars):
            while self.body == failed and (chars := int(chars * _SHRINK)) >= _LEAST_CHARS:
                self._window.most_chars = min(self._window.most_chars, chars)
                self.body = self._write()
        return self.body != failed

    def _is_out_of_room(self, error: LlmError, chars: int) -> bool:
        """A prompt that only just fits is not refused. Its reply is cut off."""
        if isinstance(error, CutOffError):
            limited = self.body.keys() & {"max_tokens", "max_completion_tokens"}
            return error.at_limit and not limited and chars > _LONG_CHARS
        return isinstance(error, StatusError) and error.too_long

    def _write(self) -> Json:
        messages = self._messages()
        if (chars := _chars(messages)) > self._window.most_chars:
            shorten(self._window, self._turns, chars)
            messages = self._messages()
        request = self._server.request([self._system, *messages], self._tools)
        return self._dialect.applied(_WITH_USAGE | request if self._asks_usage else request)

    def _messages(self) -> list[Json]:
        writer = MessageWriter(self._memory, self._server.author, self._offered, self._window)
        return writer.write(self._turns)


def _chars(items: list[Json]) -> int:
    return len(json.dumps(items, ensure_ascii=False).encode(errors="replace"))
