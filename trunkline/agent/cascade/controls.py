"""What a tool or a hook can do with its call."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Protocol

from trunkline.agent.api import TransferError
from trunkline.agent.cascade.state import Stage
from trunkline.agent.cascade.turn_taking import Expectation
from trunkline.agent.inquiry import Inquiry, Question
from trunkline.agent.interfaces import Fixed, Line
from trunkline.agent.persona import Persona
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.functions import ToolError, untimed
from trunkline.agent.transcript import Turn
from trunkline.common.tasks import first_of, in_time
from trunkline.settings import TransferSettings

FAR_END_BUFFER_S = 0.3  # a phone drops what is still in its jitter buffer when the call ends
CATCH_UP_S = 60


class Telephony(Protocol):
    """What only the telephone network can do."""

    async def transfer(
        self,
        persona: Persona,
        to: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
    ) -> None: ...

    async def send_dtmf(self, keys: str) -> None: ...


def place_named(persona: Persona, name: str) -> TransferSettings:
    if name not in (places := persona.settings.transfers):
        known = ", ".join(places) or "none"
        raise TransferError("failed", f"{name!r} is not one of the agent's transfers: {known}")
    return places[name]


class Controls:
    def __init__(
        self,
        stage: Stage,
        line: Line,
        exchange: Telephony,
        replying: Callable[[], bool],
    ) -> None:
        self.over = False
        self._stage, self._line, self._exchange = stage, line, exchange
        self._replying = replying
        self._floor = asyncio.Lock()

    def transcript(self) -> list[Turn]:
        return self._stage.transcript

    async def say(self, text: str) -> str:
        if self.over or self._stage.transferred:
            return ""
        with self._dealing():
            await self._stage.listener.caller_done()
            clips = self._stage.say(text)
            for clip in clips:
                await clip.over.wait()
            return " ".join(filter(None, (clip.heard for clip in clips)))

    async def ask(self, question: Question) -> str:
        stage = self._stage

        async def listen(texts: Sequence[str], wanted: Wanted) -> Sequence[str]:
            with self._dealing():
                return await self._listen(
                    texts, Expectation(question.wait_s, wanted, question.secure)
                )

        heard = stage.vault.keep if question.secure else lambda value: None
        inquiry = Inquiry(question, stage.persona.settings.phrases, listen, heard)
        with self._dealing():
            await self._floor.acquire()
        try:  # the time that `accept` takes is the tool's own, with its limit and its fillers
            with self._concealing(question.secure):
                return await inquiry.run(await self._typed_ahead(question))
        finally:
            self._floor.release()

    async def transfer(
        self, to: str, summary: str, warm: bool | None, headers: Mapping[str, str]
    ) -> None:
        await self.put_through(to, place_named(self._stage.persona, to), summary, warm, headers)

    async def put_through(
        self,
        to: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
    ) -> None:
        """The caller is not listened to meanwhile."""
        stage, hide = self._stage, self._stage.vault.hide
        async with self._having_the_floor():
            if self.over or stage.transferred:
                raise TransferError("failed", "the caller has gone")
            stage.listener.deafen(True)
            stage.speaker.pause(False)
            try:
                await self._catch_up()
                await asyncio.sleep(FAR_END_BUFFER_S)
                headers = {name: hide(value) for name, value in headers.items()}
                await self._exchange.transfer(
                    stage.persona, to, place, hide(summary), warm, headers
                )
                stage.transferred = True
                stage.call._hanging_up.set()
            except TransferError:
                if not self._replying():  # it was interrupted, so nobody else will say so
                    stage.say(Fixed(stage.persona.settings.phrases.transfer_failed))
                raise
            finally:
                stage.listener.deafen(stage.call._hanging_up.is_set())

    async def send_dtmf(self, keys: str) -> None:
        if not self.over:
            with self._dealing():
                await self._catch_up()
                await self._exchange.send_dtmf(keys)

    def hand_over(self, agent: str) -> None:
        colleagues = self._stage.persona.colleagues
        if agent not in colleagues:
            raise ToolError(f"There is no agent {agent!r}. There are: {', '.join(colleagues)}.")
        if colleagues[agent] is not self._stage.persona and not self.over:
            self._stage.successor = colleagues[agent]
            if not self._stage.tools:
                self._stage.enter(colleagues[agent])

    async def _typed_ahead(self, question: Question) -> Sequence[str]:
        """Digits that come before the prompt count, since an earlier sentence may have asked."""
        if question.wanted.kind != "digits":
            return ()
        expectation = Expectation(question.wait_s, question.wanted, question.secure)
        with self._dealing(), self._expecting(expectation) as early:
            await first_of(self._lull(), asyncio.shield(early))
            answer = early.result() if early.done() else ()
        return answer if answer and find_number(answer[0]) else ()

    async def _listen(self, texts: Sequence[str], expectation: Expectation) -> Sequence[str]:
        stage = self._stage
        await self._lull()  # what was said before it is no answer to it
        if self.over or stage.transferred or stage.call._hanging_up.is_set():
            return ()
        with self._expecting(expectation) as answer:
            for text in texts:
                stage.say(text)
            stage.speaker.has_audio.set()
            return await answer

    async def _lull(self) -> None:
        stage = self._stage
        while not self.over and (stage.speaker.busy or stage.listener.taker.open):
            await stage.speaker.quiet()
            await stage.listener.caller_done()

    async def _catch_up(self) -> None:
        self._stage.speaker.has_audio.set()  # or a call without a greeting would ring on
        await self._stage.answered.wait()
        with contextlib.suppress(TimeoutError):
            await in_time(self._stage.speaker.quiet(), CATCH_UP_S)

    @contextlib.contextmanager
    def _expecting(self, expectation: Expectation) -> Iterator[asyncio.Future[Sequence[str]]]:
        stage = self._stage
        stage.answer = asyncio.get_running_loop().create_future()
        stage.expect(expectation)
        try:
            yield stage.answer
        finally:
            stage.answer = None
            stage.expect()
            stage.moved()

    @contextlib.contextmanager
    def _concealing(self, secure: bool) -> Iterator[None]:
        stage = self._stage
        if secure:
            stage.vault.open = stage.vault.used = True
            self._line.conceal(True)
        try:
            yield
        finally:
            if secure and stage.listener.taker.open:  # it was given up in mid-number
                stage.listener.deafen(self.over or stage.call._hanging_up.is_set())
                stage.speaker.pause(False)
            if secure and not self.over:
                stage.vault.open = False
                self._line.conceal(False)

    @contextlib.asynccontextmanager
    async def _having_the_floor(self) -> AsyncIterator[None]:
        with self._dealing():
            async with self._floor:
                yield

    @contextlib.contextmanager
    def _dealing(self) -> Iterator[None]:
        """Time with the caller is neither the tool's to answer for, nor dead air."""
        self._stage.occupied += 1
        try:
            with untimed():
                yield
        finally:
            self._stage.occupied -= 1
