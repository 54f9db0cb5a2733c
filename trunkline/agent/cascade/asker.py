"""Puts a tool's question to the caller, and takes their next turn as its answer."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.turns.turn_taker import Expectation
from trunkline.agent.interfaces import Line
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.privacy.redaction import Redactor
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.inquiry import Inquiry, Question
from trunkline.agent.tools.running import RunningTools
from trunkline.common.tasks import first_of
from trunkline.settings.agents import PhraseSettings


class Asker:
    """Runs one `Question` at a time on a line. While one is open, turns go to it, not the brain.

    `changed` is called when a question or its secure entry has begun.
    """

    def __init__(
        self,
        line: Line,
        listener: Listener,
        speaker: Speaker,
        redactor: Redactor,
        tools: RunningTools,
        lifecycle: Lifecycle,
        changed: Callable[[], None],
    ) -> None:
        self.question: Question | None = None
        """The one that is being put, through all its attempts."""
        self._changed = changed
        self._line, self._listener, self._speaker = line, listener, speaker
        self._redactor, self._tools, self._lifecycle = redactor, tools, lifecycle
        self._answer: asyncio.Future[Sequence[str]] | None = None
        self._answered_in = "en"

    @property
    def asking(self) -> bool:
        """Whether a question is open, though its answer may just have come."""
        return self._answer is not None

    @property
    def awaits_answer(self) -> bool:
        return bool(self._answer and not self._answer.done())

    def give_answer(self, hypotheses: Sequence[str] = (), language: str = "") -> None:
        """Ends the wait for an answer, if there is one. No hypotheses mean that none came."""
        if self._answer and not self._answer.done():
            self._answered_in = language or self._answered_in
            self._answer.set_result(hypotheses)

    async def ask(self, question: Question, phrases: PhraseSettings, language: str) -> str:
        listen, self._answered_in = functools.partial(self._listen, question), language
        variables = self._speaker.variables
        inquiry = Inquiry(
            question,
            phrases,
            listen,
            self._redactor,
            variables,
            language,
            lambda: self._answered_in,
        )
        with self._secure_entry() if question.secure else contextlib.nullcontext():
            self.question = question
            try:
                self._changed()
                return await inquiry.run(await self._typed_ahead(question))
            finally:
                self.question = None

    async def _typed_ahead(self, question: Question) -> Sequence[str]:
        """Digits that come before the prompt count, since an earlier sentence may have asked."""
        if question.wanted.kind != "digits":
            return ()
        with self._tools.with_caller(), self._expecting(question, question.wanted) as early:
            await first_of(self._lull(), asyncio.shield(early))
            answer = early.result() if early.done() else ()
        return answer if answer and find_number(answer[0], None, self._answered_in) else ()

    async def _listen(
        self, question: Question, texts: Sequence[str], wanted: Wanted
    ) -> Sequence[str]:
        with self._tools.with_caller():
            await self._lull()  # what was said before it is no answer to it
            if self._lifecycle.over or self._lifecycle.hanging_up:
                return ()
            with self._expecting(question, wanted) as answer:
                for text in texts:
                    self._speaker.say(text)
                self._speaker.answer.settle()
                self._lifecycle.ready.set()
                return await answer

    async def _lull(self) -> None:
        while not self._lifecycle.over and (self._speaker.busy or self._listener.turn_open):
            await self._speaker.quiet()
            await self._listener.caller_done()

    @contextlib.contextmanager
    def _expecting(
        self, question: Question, wanted: Wanted
    ) -> Iterator[asyncio.Future[Sequence[str]]]:
        self._answer = asyncio.get_running_loop().create_future()
        try:
            with self._listener.expecting(Expectation(question.wait_s, wanted, question.secure)):
                yield self._answer
        finally:
            self._answer = None

    @contextlib.contextmanager
    def _secure_entry(self) -> Iterator[None]:
        lifecycle = self._lifecycle
        self._redactor.begin_entry()
        self._line.mute_recording(True)
        try:
            yield
        finally:
            if self._listener.turn_open:  # it was given up in mid-number
                self._listener.deafen(lifecycle.over or lifecycle.hanging_up)
                self._speaker.pause(False)
            if not lifecycle.over:
                self._redactor.end_entry()
                self._line.mute_recording(False)
