"""Gets a warm transfer's summary to a person, past any queue, and finds out if they take it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from trunkline.agent.answering import actions
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.interfaces import Speech
from trunkline.common.prose.phrases import key_name
from trunkline.common.tasks import background, in_time
from trunkline.gateway.calls.answers.watch import AnswerWatch
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.media.events import DtmfReceived, LineEvent, Played
from trunkline.settings.agents import AgentSettings
from trunkline.settings.telephony import TransferSettings

_PEOPLE = "person", "silence"
_MAX_SUMMARY_S = 90
_PICK_UP_S = 0.5  # the phone is still on its way to an ear
_REPEAT_S = 2.0
_LAST_WORDS_S = 3.0  # for speech that outlasts the summary, which may yet prove a recording's


class Briefing:
    """The far end of a warm transfer, up to the bridge. An empty `summary` cannot be spoken."""

    def __init__(
        self,
        line: MediaLine,
        speech: Speech,
        settings: AgentSettings,
        place: TransferSettings,
        summary: str,
    ) -> None:
        self._line, self._place = line, place
        self._speaker = Speaker(line, speech)
        self._speaker.configure(settings)
        self._watch = AnswerWatch(line, speech, settings, awaits_words=True)
        self._texts = [summary] if summary else []
        if summary and place.accept_key:
            language = settings.starting_language(speech.language)
            phrase = settings.in_language(language).phrases.press_to_accept
            self._texts.append(phrase.replace("{key}", key_name(place.accept_key, language)))
        self._outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._telling: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Enter it before dialling, so that the answer is not missed."""
        self._line.on_event = self._hear
        async with background(self._speaker.run()) as self._group:
            try:
                async with self._watch.running():
                    yield
            finally:
                self._stop_telling()
                self._line.on_event = lambda event: None

    async def outcome(self) -> Outcome:
        """Await it from the answer on. `answered` says that they are to be bridged."""
        async with background(self._follow(), self._time_out()):
            return await asyncio.shield(self._outcome)

    def _hear(self, event: LineEvent) -> None:
        if self._place.detect_machines:
            self._watch.hear(event)
        if isinstance(event, Played):
            self._speaker.played(event)
        elif isinstance(event, DtmfReceived) and event.key == self._place.accept_key:
            self._settle("answered")

    async def _follow(self) -> None:
        if not self._place.detect_machines:
            await asyncio.sleep(_PICK_UP_S)
            self._telling = self._group.create_task(self._tell())
        while True:
            match await self._watch.findings.get():
                case actions.AnswerVerdict("voicemail" | "no_mailbox"):
                    self._settle("machine", "a voicemail answered")
                case actions.GreetingResumed():
                    self._stop_telling()
                case actions.GreetingOver(who) if who in _PEOPLE or self._place.accept_key:
                    self._stop_telling()  # someone who has just picked up hears it from the start
                    self._telling = self._group.create_task(self._tell())

    async def _tell(self) -> None:
        while True:
            for text in self._texts:
                self._speaker.say(text)
            with contextlib.suppress(TimeoutError):
                await in_time(self._speaker.quiet(), _MAX_SUMMARY_S)
            if not self._place.accept_key:
                break
            await asyncio.sleep(_REPEAT_S)
        with contextlib.suppress(TimeoutError):
            await in_time(self._watch.caught_up.wait(), _LAST_WORDS_S)
        self._settle("answered")

    def _stop_telling(self) -> None:
        if self._telling:
            self._telling.cancel()
        self._telling = None
        self._speaker.cut()

    async def _time_out(self) -> None:
        """A summary that needs no key may be finished."""
        key, ring_s = self._place.accept_key, self._place.ring_s
        await asyncio.sleep(ring_s)
        while not key and self._telling and not self._telling.done():
            await asyncio.wait([self._telling])
        what = f"pressed {key} to accept the call" if key else "came after the announcement"
        self._settle("no_answer", f"nobody {what} within {ring_s:g} s")

    def _settle(self, name: str, detail: str = "") -> None:
        if not self._outcome.done():
            self._outcome.set_result(Outcome(name, detail))
