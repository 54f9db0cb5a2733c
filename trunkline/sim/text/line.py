"""A line and speech models that carry text, on a clock that moves only when it is told to."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.contracts import wire
from trunkline.media import events
from trunkline.media.audio.pcm import FRAME_S

_RATE_HZ = 8000
_SAMPLE = b"\x10\x10"  # anything but silence
_LEVEL_DB = -20
_LONGEST_SPEECH_S = 10  # or a pasted paragraph would be cut off as a monologue
_TURNS_OF_THE_LOOP = 40
_HOLD_EVERY_S = 0.05


async def reactions() -> None:
    """Lets the conversation do all that follows from an event and waits for nothing outside."""
    for _ in range(_TURNS_OF_THE_LOOP):
        await asyncio.sleep(0)


def _length_s(text: str) -> float:
    return max(weight(text) / TYPICAL_WEIGHT_PER_S, 0.3)


@dataclass
class _Clip:
    words: str
    samples: int = 0
    whole: bool = False


@dataclass
class _Voiced:
    pcm: bytes
    cushion_s: float = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self.pcm

    def report(self, position: int, credit: int, due_s: float, paused: bool) -> None:
        pass


class TextLine:
    """Both the `Line` and the `Speech` of a conversation. The caller's audio is their text.

    Speech moves the clock by its usual length at once, while an LLM or a tool takes real time and
    leaves the clock alone. `played` gets each sentence as a voice would, and when it began.
    """

    rate_hz = _RATE_HZ

    def __init__(
        self, language: str, callers_language: str | None, played: Callable[[str, float], None]
    ) -> None:
        self.language, self.now_s = language, 0.0
        self.events: asyncio.Queue[events.LineEvent] = asyncio.Queue()
        self._callers_language, self._played = callers_language, played
        self._clips: dict[int, _Clip] = {}
        self._words, self._paused, self._change = "", False, asyncio.Event()

    # What the caller does

    def move_to(self, at_s: float) -> None:
        """A conversation sets its own clock by each event, so any harmless one will do."""
        self.now_s = max(self.now_s, at_s)
        self.events.put_nowait(events.Flowing(self._at_s, True))

    async def say(self, text: str) -> None:
        self.events.put_nowait(events.SpeechStarted(self._at_s, self.now_s))
        await reactions()
        self.now_s += min(_length_s(text), _LONGEST_SPEECH_S)
        pcm = f"{text} ".encode()
        self.events.put_nowait(events.SpeechEnded(self._at_s, self.now_s, pcm, _LEVEL_DB))

    def press(self, key: str) -> None:
        self.events.put_nowait(events.DtmfReceived(self._at_s, key))

    async def hold_the_clock(self) -> None:
        """Keeps the time that a person types, or that an LLM thinks, from counting as a silence."""
        while True:
            self.move_to(self.now_s)
            await asyncio.sleep(_HOLD_EVERY_S)

    async def play_out(self) -> None:
        while True:
            number, clip = next(iter(self._clips.items()), (0, None))
            if self._paused or not (clip and clip.whole):
                self._change.clear()
                await self._change.wait()
                continue
            self.events.put_nowait(events.Played(start_s := self.now_s, number, 1, False))
            await reactions()  # turn-taking learns here what the agent is asking for
            if self._clips.pop(number, None):
                self.move_to(start_s + clip.samples / _RATE_HZ)
                self._played(clip.words, start_s)
                self.events.put_nowait(events.Played(self.now_s, number, clip.samples, True))

    @property
    def _at_s(self) -> float:
        return self.now_s + FRAME_S  # a line notices things at the end of a frame

    # As a line

    def play(self, clip: int, pcm: bytes, last: bool, cushion_s: float | None = None) -> None:
        queued = self._clips.setdefault(clip, _Clip(self._words))
        queued.samples, queued.whole = queued.samples + len(pcm) // 2, last
        self._change.set()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._change.set()

    def flush(self) -> None:
        for number in self._clips:
            self.events.put_nowait(events.Played(self.now_s, number, 0, True))
        self._clips.clear()

    def mute_recording(self, muted: bool) -> None:
        pass

    def silence_recording(self, from_s: float, until_s: float, both_sides: bool) -> None:
        pass

    def tap(self, tapped: bool) -> None:
        pass

    def ignore_below(self, level_db: float) -> None:
        pass

    def backlog_s(self) -> float:
        return 0

    # As speech models

    @contextlib.contextmanager
    def speak(
        self,
        text: str,
        rate_hz: int,
        credit: int,
        due_s: float,
        fixed: bool,
        *,
        speaker: str | None,
        language: str,
    ) -> Iterator[_Voiced]:
        self._words = text  # sentences are voiced one at a time
        yield _Voiced(_SAMPLE * round(_length_s(text) * rate_hz))

    async def transcribe(
        self, pcm: bytes, *, language: str | None, hint: wire.Hint
    ) -> wire.Transcript:
        text, own = pcm.decode().strip(), self._callers_language
        if own and own in hint.languages:
            return wire.Transcript(0, text, voiced=True, language=own, language_chances={own: 1})
        return wire.Transcript(0, text, voiced=True)
