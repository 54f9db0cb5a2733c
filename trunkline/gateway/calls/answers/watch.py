"""Runs answering machine detection on a line: gives it the events, the words and the time."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from trunkline.agent.answering import actions
from trunkline.agent.answering.detector import AnswerDetector
from trunkline.agent.interfaces import Speech, SpeechError
from trunkline.agent.text.language_follower import HeardLanguage, LanguageFollower
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control, events
from trunkline.media.audio.pcm import FRAME_S
from trunkline.settings.agents import AgentSettings

Finding = actions.AnswerVerdict | actions.GreetingOver | actions.GreetingResumed


class AnswerWatch:
    """Follows the far end from the answer on, while it is `running` and is given each event."""

    def __init__(
        self, line: MediaLine, speech: Speech, settings: AgentSettings, awaits_words: bool = False
    ) -> None:
        self.findings: asyncio.Queue[Finding] = asyncio.Queue()
        self.caught_up = asyncio.Event()
        """Set while the far end is quiet, and all that it has said is judged."""
        self.caught_up.set()
        self._line, self._speech, self._settings = line, speech, settings
        self._detector = AnswerDetector(awaits_words)
        self._follower = LanguageFollower(settings.language_tags(speech.language))
        self._origin_s: float | None = None  # when the line's clock read zero, once it is answered
        self._group: asyncio.TaskGroup | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._recognitions: dict[int, asyncio.Task[None]] = {}
        self._speaking = False

    @property
    def language(self) -> str:
        """The one of the agent's languages that the far end speaks, or else its first."""
        return self._follower.language

    def now_s(self) -> float:
        return 0 if self._origin_s is None else time.monotonic() - self._origin_s

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._line.send(control.DetectBeeps(True))
        async with background() as self._group:
            try:
                yield
            finally:
                self._stop()

    def hear(self, event: events.LineEvent) -> None:
        if self._origin_s is None and not (isinstance(event, events.Flowing) and event.flowing):
            return
        self._origin_s = time.monotonic() - event.at_s
        if isinstance(event, events.SpeechStarted | events.SpeechEnded):
            self._speaking = isinstance(event, events.SpeechStarted)
        if self._group and not isinstance(event, events.Sound | events.Played):
            self._do(self._detector.hear(event.at_s, event))

    def _heard_until_s(self) -> float:
        return self.now_s() - self._line.backlog_s()

    def _tick(self) -> None:
        self._do(self._detector.tick(self._heard_until_s()))

    def _do(self, todo: list[actions.AnswerAction]) -> None:
        if not self._group:
            return
        for action in todo:
            if isinstance(action, actions.TranscribeGreeting):
                work = self._recognise(action)
                self._recognitions[action.request] = self._group.create_task(work)
            else:
                self.findings.put_nowait(action)
        (self.caught_up.clear if self._speaking or self._recognitions else self.caught_up.set)()
        if self._timer:
            self._timer.cancel()
        if self._detector.done:
            self._stop()
        elif (deadline_s := self._detector.deadline_s) is not None:
            least_s = FRAME_S if self._line.backlog_s() else 0
            wait_s = max(deadline_s - self.now_s() + 0.001, least_s)
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._tick)

    def _stop(self) -> None:
        self._group = None
        self._line.send(control.DetectBeeps(False))
        self.caught_up.set()
        while self._recognitions:
            self._recognitions.popitem()[1].cancel()

    async def _recognise(self, order: actions.TranscribeGreeting) -> None:
        language, hint = (
            self._settings.base_language,
            wire.Hint(None, (), self._follower.candidates),
        )
        try:
            heard = await self._speech.transcribe(order.pcm, language=language, hint=hint)
        except SpeechError:  # or there is no recogniser: length and beep then decide alone
            heard = wire.Transcript(0, "", voiced=True)
        del self._recognitions[order.request]
        self._follower.follow(heard.text, HeardLanguage(heard.language, heard.language_chances))
        now_s = self._heard_until_s()
        self._do(self._detector.recognised(now_s, order.request, heard.text, heard.voiced))
