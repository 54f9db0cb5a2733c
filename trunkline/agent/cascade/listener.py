"""Runs turn-taking on a line: gives it the events, the recogniser's words and the time."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from trunkline.agent.cascade import turn_taking
from trunkline.agent.interfaces import Line, Spawn, Speech, SpeechError
from trunkline.contracts import wire
from trunkline.media import events
from trunkline.media.audio.pcm import FRAME_S

log = logging.getLogger(__name__)


class Listener:
    """`act` gets every action but `Recognise`."""

    def __init__(
        self,
        line: Line,
        speech: Speech,
        spawn: Spawn,
        act: Callable[[turn_taking.Action], None],
        failed: Callable[[SpeechError], None],
    ) -> None:
        self.language: str | None = None
        self.vocabulary: tuple[str, ...] = ()
        self._line, self._faintest_db = line, -math.inf
        self.taker = turn_taking.TurnTaker(turn_taking.Expectation(0))
        self._speech, self._spawn, self._act, self._failed = speech, spawn, act, failed
        self._origin_s = time.monotonic()  # when the line's clock read zero
        self._deaf = False
        self._timer: asyncio.TimerHandle | None = None
        self._recognitions: dict[int, asyncio.Task[None]] = {}
        self._closed_turn = asyncio.Event()

    def now_s(self) -> float:
        """The line's time, as of the frame that is going out."""
        return time.monotonic() - self._origin_s

    def hear(self, event: events.LineEvent) -> None:
        if not isinstance(event, events.Played):  # which may have waited for the far end's word
            self._origin_s = time.monotonic() - (event.at_s - FRAME_S)
        match event:
            case _ if self._deaf:
                pass
            case events.SpeechStarted(start_s=start_s):
                self._do(self.taker.speech_started(start_s))
            case events.SpeechEnded(end_s=end_s, pcm=pcm, level_db=level_db):
                self._do(self.taker.speech_ended(self.now_s(), end_s, pcm, level_db))
            case events.DtmfReceived(key=key):
                self._do(self.taker.key_pressed(self.now_s(), key))

    def floor(self, floor: turn_taking.Floor, sentence: str) -> None:
        if not self._deaf:
            self._do(self.taker.floor(self.now_s(), floor, sentence))

    def deafen(self, deaf: bool) -> None:
        """Either way, what the caller was in the middle of is forgotten."""
        self._deaf = deaf
        self.taker.forget_turn()
        while self._recognitions:
            self._recognitions.popitem()[1].cancel()
        self._do([])

    async def caller_done(self) -> None:
        while self.taker.open:
            self._closed_turn.clear()
            await self._closed_turn.wait()

    def _do(self, actions: list[turn_taking.Action]) -> None:
        for action in actions:
            self._perform(action)
        for action in self.taker.tick(self.now_s()):
            self._perform(action)
        if (faintest_db := self.taker.faintest_db) != self._faintest_db:
            self._faintest_db = faintest_db
            self._line.ignore_below(faintest_db)
        if self._timer:
            self._timer.cancel()
        if (deadline_s := self.taker.deadline_s) is not None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(deadline_s - self.now_s() + 0.001, self._do, [])
        if not self.taker.open:
            self._closed_turn.set()

    def _perform(self, action: turn_taking.Action) -> None:
        if not isinstance(action, turn_taking.Recognise):
            return self._act(action)
        if action.replaces in self._recognitions:
            self._recognitions.pop(action.replaces).cancel()
        self._recognitions[action.request] = self._spawn(self._recognise(action))
        return None

    async def _recognise(self, order: turn_taking.Recognise) -> None:
        wanted, failure = self.taker.wanted, None
        hint = wire.Hint(wanted.expected if wanted else None, self.vocabulary)
        try:
            heard = await self._speech.transcribe(order.pcm, language=self.language, hint=hint)
        except SpeechError as error:
            heard, failure = wire.Transcript(0, "", voiced=self.taker.has_words), error
        del self._recognitions[order.request]
        hypotheses = heard.text, *heard.alternatives
        self._do(self.taker.recognised(self.now_s(), order.request, hypotheses, heard.voiced))
        if failure:
            self._failed(failure)
