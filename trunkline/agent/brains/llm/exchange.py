"""One request to an LLM: reads its stream, and says what may be spoken as soon as it may."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Mapping

from trunkline.agent.brains.llm.completion import Completion, Json, is_json_object
from trunkline.agent.brains.llm.errors import CutOffError, LlmError
from trunkline.agent.brains.llm.reply.reply_text import ReplyText, substance
from trunkline.agent.brains.llm.reply.text_calls import Calls, calls_in
from trunkline.agent.brains.llm.server import DONE, Choice, LlmServer
from trunkline.agent.brains.llm.usage import RequestMeter
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import LlmRequest
from trunkline.common.tasks import in_time, still_wanted
from trunkline.common.text import printable

PAUSE_S = 0.25
"""A finished sentence is spoken when no more text has come for so long."""
_MOST_TEXT, _MOST_ARGUMENTS, _MOST_CALLS = 100_000, 20_000, 32
_READ_AHEAD = 64
_OF_A_CALL = '"arguments"', '"parameters"'
_AT_LIMIT = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_BROKEN = ("filter", "refusal", "safety", "error", "abort", "insufficient", "malformed")


class Exchange:
    """Fills in `completion`. The time limit is for progress: reasoning and blanks are none."""

    def __init__(
        self, server: LlmServer, offered: Mapping[str, Tool], language: str, timeout_s: float
    ) -> None:
        self.completion = Completion(server.author)
        self.meter = RequestMeter(LlmRequest(server.settings.model, server.name))
        self.text = ReplyText(tuple(offered), language, server.thinks_unopened)
        self._server, self._offered, self._timeout_s = server, offered, timeout_s
        self._finish, self._chars = "", 0

    @property
    def reasoned(self) -> bool:
        fields = [key for key, value in self.completion.attached.items() if value]
        return self.text.reasoned or bool(self.completion.parts) or "reason" in " ".join(fields)

    async def run(self, request: Json) -> AsyncGenerator[str, None]:
        """Yields what is to be spoken, or raises `LlmError`."""
        with self.meter.running():
            async with contextlib.aclosing(self._read(request)) as pieces:
                async for piece in pieces:
                    self.completion.said += printable(piece if piece[-1].isspace() else f"{piece} ")
                    yield piece
            if self.completion.said or self.text.closed_late:
                self._server.thinks_unopened = self.text.closed_late
            for name, arguments in self.completion.calls or self._written_calls():
                own_name = self._offered[name].name if name in self._offered else printable(name)
                self.completion.wanted.append((own_name, printable(arguments)))

    def _written_calls(self) -> Calls:
        """Beside a question to the caller, a call in the text is only a proposal."""
        if not (written := self.text.call_text.strip()) or "?" in self.completion.said:
            return []
        if calls := calls_in(written, self._offered):
            return calls
        if written[0] not in "[{" or any(sign in written for sign in (*self._offered, *_OF_A_CALL)):
            raise LlmError("the LLM wrote a tool call as text, which could not be read")
        return []  # it was only data

    async def _read(self, request: Json) -> AsyncGenerator[str, None]:
        text, progress, moved_s, whole = self.text, 0, time.monotonic(), False
        choices = self._server.stream(request, self.meter)
        async with contextlib.aclosing(_Stream(choices)) as stream:
            while not stream.ended:
                short_wait = whole or text.may_be_finished
                limit_s = min(PAUSE_S, self._timeout_s) if short_wait else self._timeout_s
                try:
                    choice = await stream.next(moved_s + limit_s)
                except LlmError:
                    if whole:
                        break
                    raise
                if choice:
                    self._take(choice)
                elif whole:  # the rest of the stream is read for its usage and its connection
                    break
                elif not (short_wait or stream.ended):
                    what = "only reasoned" if self.reasoned else "said nothing"
                    raise LlmError(f"the LLM {what} for {self._timeout_s:g} s")
                if progress < (progress := text.progress + sum(map(substance, self._call_texts()))):
                    moved_s = time.monotonic()
                for piece in text.sentences():
                    yield piece
                if not whole and (whole := self._is_whole()):
                    moved_s = time.monotonic()
                paused = not choice or self._finish or self.completion.tool_calls or text.call_text
                if whole or (paused and text.may_be_finished):
                    for piece in text.rest():
                        yield piece
                if not whole and (self._finish or stream.ended):
                    await stream.skip_rest(time.monotonic() + PAUSE_S)  # the usage comes last
                    raise self._cut_off()

    def _take(self, choice: Choice) -> None:
        try:
            text = self.completion.add(choice.delta or {})[: _MOST_TEXT - self._chars]
        except (AttributeError, TypeError, RecursionError):
            raise LlmError("the LLM sent a delta of an unknown shape") from None
        self._chars += len(text)
        self._finish = self._finish or (choice.finish_reason or "").lower()
        too_many = len(self.completion.tool_calls) > _MOST_CALLS
        if (
            self._chars == _MOST_TEXT
            or too_many
            or sum(map(len, self._call_texts())) > _MOST_ARGUMENTS
        ):
            self._finish = "length"
        self.text.add(text, last=bool(self._finish))

    def _call_texts(self) -> list[str]:
        return [name + arguments for name, arguments in self.completion.calls]

    def _is_whole(self) -> bool:
        """Some servers give no reason for finishing. Then the text must show that it has ended."""
        if self._finish == DONE and (calls := self.completion.calls):
            name, arguments = calls[-1]
            takes_some = name in self._offered and self._offered[name].parameters
            return is_json_object(arguments) or not (arguments or takes_some)
        if self._finish == DONE:
            return self.text.ends_in_a_stop or bool(self.text.call_text)
        broken = self._finish in _AT_LIMIT or any(word in self._finish for word in _BROKEN)
        return bool(self._finish) and not broken

    def _cut_off(self) -> CutOffError:
        if self._finish in _AT_LIMIT:
            return CutOffError("it reached its limit of tokens", at_limit=True)
        if self._finish in ("", DONE):
            return CutOffError("its stream ended")
        refused = self._finish in ("content_filter", "refusal", "safety")
        return CutOffError(
            f"its server stopped it with {self._finish[:80]!r}", retryable=not refused
        )


class _Stream:
    """A server's stream, for which a wait can run out without ending it.

    It is read ahead, so that deltas that came together are taken in one turn of the event loop.
    """

    def __init__(self, choices: AsyncGenerator[Choice, None]) -> None:
        self.ended = False
        self._queue: asyncio.Queue[Choice | Exception | None] = asyncio.Queue(_READ_AHEAD)
        self._reader = asyncio.create_task(self._read(choices))

    async def next(self, deadline_s: float) -> Choice | None:
        """Returns None at the deadline, and at the end."""
        if (left_s := deadline_s - time.monotonic()) <= 0:
            return None
        try:
            queue = self._queue
            item = queue.get_nowait() if queue.qsize() else await in_time(queue.get(), left_s)
        except TimeoutError:
            return None
        if isinstance(item, Exception):
            raise item
        self.ended = item is None
        return item

    async def skip_rest(self, deadline_s: float) -> None:
        with contextlib.suppress(LlmError):
            while not self.ended and await self.next(deadline_s):
                pass

    async def aclose(self) -> None:
        self._reader.cancel()
        await asyncio.gather(self._reader, return_exceptions=True)

    async def _read(self, choices: AsyncGenerator[Choice, None]) -> None:
        try:
            async with contextlib.aclosing(choices):
                async for choice in choices:
                    still_wanted()
                    await self._queue.put(choice)
        except Exception as error:  # raised where it is read, after what came before it
            await self._queue.put(error)
        else:
            await self._queue.put(None)
