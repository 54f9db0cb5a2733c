"""What the agent has said on a call, a stretch of sound at a time."""

import asyncio
import time
from collections.abc import Sequence

from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.sim.phones import Phone
from trunkline.sim.phones.timed_audio import Stretch, stretches, track
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.callers.rivals import rivals
from trunkline.sim.speech import CallerSpeech

QUIET_S = 0.9
"""A shorter silence is a pause within the agent's turn."""
_MARGIN_S = 0.21  # between two frames, so that jitter does not decide which ones are heard
_LONGEST_TURN_S = 120


class AgentAudio:
    """Watches what a phone has heard, and remembers what it made of each stretch."""

    def __init__(self, phone: Phone, speech: CallerSpeech, language: str) -> None:
        self._phone, self._speech, self._language = phone, speech, language
        self._texts: dict[tuple[Stretch, bool], str] = {}  # and whether it was heard with care
        self._fitting: dict[tuple[Stretch, str], str | None] = {}  # a wording with that phrase
        self.beeped_s = 0.0
        """A voicemail has only what follows its beep, even of a stretch that was under way."""

    def since(self, start_s: float) -> list[Stretch]:
        """The stretches since `start_s`. One that was under way then comes whole."""
        return [each for each in stretches(self._phone.heard, QUIET_S) if each.end_s > start_s]

    def first_sound_s(self, start_s: float) -> float | None:
        return next((f.at_s for f in self._phone.heard if f.audible and f.at_s > start_s), None)

    @property
    def last_sound_s(self) -> float:
        return next((frame.at_s for frame in reversed(self._phone.heard) if frame.audible), 0)

    async def sound(self, after_s: float, until_s: float) -> bool:
        """Waits up to `until_s` for a sound later than `after_s`, and says whether one came."""
        while self.last_sound_s <= after_s and time.monotonic() < until_s and not self._phone.ended:
            await asyncio.sleep(FRAME_S)
        return self.last_sound_s > after_s

    async def quiet(self) -> None:
        until_s = time.monotonic() + _LONGEST_TURN_S
        while not self._phone.ended and time.monotonic() < until_s:
            await asyncio.sleep(2 * FRAME_S)  # so that what has come is read first
            if time.monotonic() - self.last_sound_s > QUIET_S + FRAME_S:
                break

    async def text(self, since_s: float, careful: bool = False) -> str:
        """One hearing of all that was said since then. The first and the careful one never mix."""
        return " ".join([await self._hear(part, careful) for part in self._parts(since_s)])

    async def has_said(self, phrases: Sequence[str], since_s: float) -> bool:
        """Each way of listening takes longer than the last, and is tried only if that fails."""
        finished = self._parts(since_s)  # unlike what may begin meanwhile
        for careful in (False, True):
            text = await self.text(since_s, careful)
            missing = [each for each in phrases if not has_phrase(text, each, self._language)]
            if not missing:
                return True
        for phrase in missing:
            if not await self._may_have(phrase, finished):
                return False
        return True

    def also_fits(self, stretch: Stretch) -> list[str]:
        """The other wordings that let an expected phrase pass."""
        tried = self._fitting.items()
        return [text for (part, _), text in tried if text and part.end_s == stretch.end_s]

    async def words(self, stretch: Stretch) -> str:
        """The best hearing that there has been."""
        return await self._hear(stretch, (stretch, True) in self._texts)

    async def _may_have(self, phrase: str, parts: list[Stretch]) -> bool:
        for part in parts:
            if (part, phrase) not in self._fitting:
                texts = rivals(await self._hear(part, careful=True), phrase, self._language)
                found = await self._speech.fitting(texts, self._sound(part), self._language)
                self._fitting[part, phrase] = found
            if self._fitting[part, phrase]:
                return True
        return False

    def _parts(self, since_s: float) -> list[Stretch]:
        least_s = self.beeped_s if since_s >= self.beeped_s else 0
        return [Stretch(max(each.start_s, least_s), each.end_s) for each in self.since(since_s)]

    def _sound(self, stretch: Stretch) -> Pcm:
        start_s, end_s = stretch.start_s - _MARGIN_S, stretch.end_s + _MARGIN_S
        return track([frame for frame in self._phone.heard if start_s <= frame.at_s < end_s])

    async def _hear(self, stretch: Stretch, careful: bool) -> str:
        if (stretch, careful) not in self._texts:
            hear = self._speech.hear_carefully if careful else self._speech.hear
            self._texts[stretch, careful] = await hear(self._sound(stretch), self._language)
        return self._texts[stretch, careful]
