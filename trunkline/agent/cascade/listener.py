"""Runs turn-taking on a line: gives it the events, the recogniser's words and the time."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from trunkline.agent.cascade.turns.actions import Action, Recognise
from trunkline.agent.cascade.turns.turn_taker import Expectation, Floor, TurnTaker
from trunkline.agent.interfaces import Line, Speech, SpeechError
from trunkline.agent.text.language_follower import HeardLanguage
from trunkline.agent.text.questions import asked_for
from trunkline.agent.text.values import Wanted
from trunkline.agent.verbalization.markdown import plain
from trunkline.common.prose.sentences import split_sentences
from trunkline.common.tasks import Spawn
from trunkline.contracts import wire
from trunkline.media import events
from trunkline.media.audio.pcm import FRAME_S
from trunkline.settings.agents import AgentSettings


class Listener:
    """The caller's side of a conversation. It recognises speech, and gives `act` all other actions.

    `answered` is called when a tool has stopped waiting for an answer.
    """

    def __init__(
        self,
        line: Line,
        speech: Speech,
        spawn: Spawn,
        act: Callable[[Action], None],
        answered: Callable[[], None],
        failed: Callable[[SpeechError], None],
    ) -> None:
        self._settings, self._answered = AgentSettings(), answered
        self._line, self._faintest_db = line, -math.inf
        self._taker = TurnTaker(Expectation(0))
        self._speech, self._spawn, self._act, self._failed = speech, spawn, act, failed
        self._origin_s = time.monotonic()  # when the line's clock read zero
        self._deaf = False
        self._candidates: tuple[str, ...] = ()
        self._timer: asyncio.TimerHandle | None = None
        self._recognitions: dict[int, asyncio.Task[None]] = {}
        self._closed_turn = asyncio.Event()

    @property
    def turn_open(self) -> bool:
        """Whether the caller is in the middle of something."""
        return self._taker.open

    @property
    def turn_has_words(self) -> bool:
        return self._taker.has_words

    @property
    def deadline_s(self) -> float | None:
        """When, by the line's clock, a turn or a silence will next run out."""
        return None if self._deaf else self._taker.deadline_s

    @property
    def silence(self) -> tuple[int, float]:
        """How many silences have passed, and what is left of the time that the caller asked for."""
        return self._taker.silence.standing(self.now_s())

    def restore(self, now_s: float, last_said: str, silences: int, patience_s: float) -> None:
        """Goes on waiting, on a call that has moved, for an answer to what the agent last said."""
        self._origin_s, taker = time.monotonic() - now_s, self._taker
        taker.silence.restore(now_s, silences, patience_s)
        for sentence in split_sentences(last_said, taker.language):
            taker.questions.agent_said(sentence.strip(), taker.language)

    def configure(self, settings: AgentSettings, candidates: tuple[str, ...]) -> None:
        """Listens for an agent of these settings from now on, and for those other languages."""
        self._settings, self._candidates = settings, candidates
        self._taker.language = language = settings.language or self._speech.language
        self._taker.questions.known = {
            plain(split_sentences(asking.prompt, language)[-1]): Wanted("digits", asking.count)
            for intent in settings.intents.values()
            if (asking := intent.ask_number)
            and (asking.count or not asked_for(asking.prompt, language))
        }
        self._taker.expect(Expectation(settings.silence_s))

    @contextlib.contextmanager
    def expecting(self, expectation: Expectation) -> Iterator[None]:
        self._taker.expect(expectation)
        try:
            yield
        finally:
            self._taker.expect(Expectation(self._settings.silence_s))
            self._answered()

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
                self._do(self._taker.speech_started(start_s))
            case events.SpeechEnded(end_s=end_s, pcm=pcm, level_db=level_db):
                self._do(self._taker.speech_ended(self.now_s(), end_s, pcm, level_db))
            case events.DtmfReceived(key=key):
                self._do(self._taker.dtmf_received(self.now_s(), key))

    def floor(self, floor: Floor, sentence: str) -> None:
        if not self._deaf:
            self._do(self._taker.floor(self.now_s(), floor, sentence))

    def deafen(self, deaf: bool) -> None:
        """Stops or starts listening. Either way, the caller's open turn is forgotten."""
        self._deaf = deaf
        self._taker.forget_turn()
        while self._recognitions:
            self._recognitions.popitem()[1].cancel()
        self._do([])

    async def caller_done(self) -> None:
        while self._taker.open:
            self._closed_turn.clear()
            await self._closed_turn.wait()

    def _do(self, actions: list[Action]) -> None:
        for action in actions:
            self._perform(action)
        backlog_s = self._line.backlog_s()
        for action in self._taker.tick(self.now_s() - backlog_s):
            self._perform(action)
        if (faintest_db := self._taker.faintest_db) != self._faintest_db:
            self._faintest_db = faintest_db
            self._line.ignore_below(faintest_db)
        if self._timer:
            self._timer.cancel()
        if (deadline_s := self._taker.deadline_s) is not None:
            wait_s = max(deadline_s - self.now_s() + 0.001, FRAME_S if backlog_s else 0)
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._do, [])
        if not self._taker.open:
            self._closed_turn.set()

    def _perform(self, action: Action) -> None:
        if not isinstance(action, Recognise):
            return self._act(action)
        if action.replaces in self._recognitions:
            self._recognitions.pop(action.replaces).cancel()
        self._recognitions[action.request] = self._spawn(self._recognise(action))
        return None

    async def _recognise(self, order: Recognise) -> None:
        wanted, settings, failure = self._taker.wanted, self._settings, None
        expected = wanted.expected if wanted else None
        hint = wire.Hint(expected, tuple(settings.vocabulary), self._candidates)
        try:
            heard = await self._speech.transcribe(
                order.pcm, language=settings.base_language, hint=hint
            )
        except SpeechError as error:
            heard, failure = wire.Transcript(0, "", voiced=self._taker.has_words), error
        del self._recognitions[order.request]
        hypotheses = heard.text, *heard.alternatives
        spoken = HeardLanguage(
            heard.language or settings.base_language or "", heard.language_chances
        )
        self._do(
            self._taker.recognised(self.now_s(), order.request, hypotheses, heard.voiced, spoken)
        )
        if failure:
            self._failed(failure)
