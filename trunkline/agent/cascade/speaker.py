"""Takes sentences from the voice to the line, and writes into the transcript what was played."""

import asyncio
import bisect
import functools
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.latency import AnswerTimer, LatencyMeter
from trunkline.agent.interfaces import (
    MOST_MOVES,
    Fixed,
    Line,
    Speech,
    SpeechError,
    SpeechMovedError,
    SpeechStream,
)
from trunkline.agent.transcript import Turn
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization.markdown import plain
from trunkline.agent.verbalization.spoken import say_as
from trunkline.common.prose.languages import base_language
from trunkline.common.prose.sentences import (
    TYPICAL_WEIGHT_PER_S,
    speakable,
    split_sentences,
    weight,
)
from trunkline.common.text import printable
from trunkline.media.audio.pcm import fade_to_silence, from_bytes, quiet_start
from trunkline.media.events import Played
from trunkline.settings.agents import AgentSettings

log = logging.getLogger(__name__)

AHEAD_S = 1.0
"""How far the voice may run ahead of the line. An interruption wastes no more than this."""
_LAST_PAUSE_S = 0.1  # a voice ends a sentence with at least this much quiet
_AGAIN_AFTER_S = 0.2
_RETRY_S = 0.6  # in which the worker can find its voice at fault, and the call can move
_FORGET_S = 30


@dataclass(eq=False)
class Clip:
    """One sentence of the agent's, and how much of it has been made and played."""

    text: str
    turn: Turn
    fixed: bool
    voice: str | None
    language: str
    pronounce: Mapping[str, str]
    filler: bool = False
    heard: str = ""
    over: asyncio.Event = field(default_factory=asyncio.Event)
    stream: SpeechStream | None = None  # while the voice is making it
    whole: bool = False
    made: int = 0
    starts: list[int] = field(default_factory=lambda: [0])  # one more each time it is made again
    lead: int = 0  # the quiet samples that it starts with
    played: int = 0
    said_before: str | None = None

    @functools.cached_property
    def word_ends(self) -> list[int]:
        """Where each word ends, in letters."""
        return list(itertools.accumulate(weight(word) + 1 for word in self.text.split()))


class Speaker:
    """The agent's side of a conversation: a queue of sentences, voiced just ahead of the line.

    `has_audio` is called when audio has come or none will, `changed` when a sentence has been
    queued, begun, finished or dropped, and `failed` when a sentence is given up: with whether
    another one was lately, and the turn that it belonged to.
    """

    def __init__(
        self,
        line: Line,
        speech: Speech,
        history: History | None = None,
        meter: LatencyMeter | None = None,
        has_audio: Callable[[], None] = lambda: None,
        changed: Callable[[], None] = lambda: None,
        failed: Callable[[SpeechError, bool, Turn], None] = lambda error, again, turn: None,
    ) -> None:
        self.sentence = ""
        """The last one that has begun to play."""
        self.added = 0
        """How many sentences have been queued."""
        self.variables = Variables()
        """What is filled into `Fixed` text."""
        self._line, self._speech, self._has_audio, self._changed = line, speech, has_audio, changed
        self._history, self._meter = history or History(), meter or LatencyMeter()
        self._settings = AgentSettings()
        self._ahead = int(AHEAD_S * line.rate_hz)
        self._numbers = itertools.count()
        self._waiting: deque[Clip] = deque()
        self._clips: dict[int, Clip] = {}  # being made, or on the line
        self._making: tuple[int, asyncio.Task[None]] | None = None
        self._change = asyncio.Event()
        self._paused = False
        self._failed = failed
        self._failed_s: float | None = None

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._clips)

    @property
    def under_way(self) -> bool:
        """Whether the caller has heard the start of what is being said."""
        return any(
            clip.turn.start_s is not None for clip in (*self._clips.values(), *self._waiting)
        )

    @property
    def unsaid(self) -> list[str]:
        """The sentences that are still to be heard to their end, without fillers."""
        clips = *self._clips.values(), *self._waiting
        return [clip.text for clip in clips if not (clip.filler or clip.turn.interrupted)]

    @property
    def answer(self) -> AnswerTimer:
        return self._meter.answer

    def configure(self, settings: AgentSettings) -> None:
        """Speaks as an agent of these settings from the next sentence on."""
        self._settings = settings

    def say(
        self,
        text: str,
        turn: Turn | None = None,
        settings: AgentSettings | None = None,
        *,
        filler: bool = False,
    ) -> list[Clip]:
        """Queues the text's sentences, as part of `turn` or of the one that is under way.

        `settings` are for text in another language than the call's. A `filler` answers nothing.
        """
        if isinstance(text, Fixed) and self.variables.held_by(text):
            text = self.variables.for_speech(text)  # and so it is no longer `Fixed`
        text, turn = self._history.redactor.redact(text), turn or self._history.agent_turn()
        settings = settings or self._settings
        voice, language = settings.speaker, settings.starting_language(self._speech.language)
        sentences = filter(speakable, map(plain, split_sentences(printable(text), language)))
        fixed, pronounce = isinstance(text, Fixed), settings.pronounce
        clips = [Clip(s, turn, fixed, voice, language, pronounce, filler) for s in sentences]
        if clips:
            turn.language = turn.language or base_language(language)
            self._meter.worded()
            if not (filler or turn.source):
                self.answer.worded(clips[0])
        self._waiting.extend(clips)
        self.added += len(clips)
        self._notify()
        return clips

    def forget_failure(self) -> None:
        """Keeps the last failure from counting towards another."""
        self._failed_s = None

    def cut(self) -> None:
        """Silences the line, and drops all that is still to be said."""
        for clip in (*self._clips.values(), *self._waiting):
            clip.turn.interrupted = True
        while self._waiting:
            self._waiting.pop().over.set()
        if self._making:
            self._making[1].cancel()
            self._finish(self._making[0])
        if self._clips:
            self._line.flush()
        self._notify()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._line.pause(paused)
        self._report()

    async def quiet(self) -> None:
        await self._until(lambda: not self.busy)

    async def cut_clips_ended(self) -> None:
        """Waits until the transcript says where the interrupted sentences were cut."""
        await self._until(lambda: not any(clip.turn.interrupted for clip in self._clips.values()))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                await self._until(lambda: bool(self._waiting) and self._unplayed() < self._ahead)
                number, due_s = next(self._numbers), self._unplayed() / self._line.rate_hz
                self._clips[number] = self._waiting.popleft()
                self._making = number, (task := group.create_task(self._make(number, due_s)))
                await asyncio.wait([task])

    def played(self, event: Played) -> None:
        if not (clip := self._clips.get(event.clip)):
            return
        turn, moved, begun = clip.turn, event.samples > clip.played, clip.played
        clip.played = event.samples
        if moved:
            lead = clip.lead if clip.lead < clip.made else 0
            start_s = event.at_s - (clip.played - lead) / self._line.rate_hz
            if turn.start_s is None:
                turn.start_s = round(start_s, 3)
                if not turn.source:
                    self._meter.played(turn, start_s)
            if clip.said_before is None:
                self.answer.heard(clip, start_s)
                clip.said_before, self.sentence = turn.text, clip.text
            clip.heard = max(clip.heard if clip.starts[-1] else "", self._heard(clip), key=len)
            turn.text, turn.end_s = f"{clip.said_before} {clip.heard}".strip(), round(event.at_s, 3)
        if event.ended:
            self._clips.pop(event.clip).over.set()
        self._report()
        if begun and not event.ended:  # which is most of a call's events, and changes no floor
            self._change.set()
        else:
            self._notify()

    async def _make(self, number: int, due_s: float) -> None:
        clip, failures = self._clips[number], 0
        for tries in itertools.count(1):
            try:
                await self._voice(number, due_s)
            except SpeechError as error:
                if failed := not isinstance(error, SpeechMovedError):
                    log.warning("A sentence could not be spoken: %s", error)
                failures += failed
                if failures > 1 or tries - failures > MOST_MOVES:
                    self._give_up(number, error)
                    return
                await asyncio.sleep(_RETRY_S * failed)
                due_s = self._unplayed() / self._line.rate_hz
            else:
                if not clip.fixed:  # which may only have been remembered
                    self._failed_s = None
                self._finish(number)
                return

    def _give_up(self, number: int, error: SpeechError) -> None:
        """Drops the sentence and the rest, which could mislead without it."""
        again = self._failed_s is not None and time.monotonic() < self._failed_s + _FORGET_S
        self._failed_s = time.monotonic()
        while self._waiting:
            self._waiting.pop().over.set()
        self._finish(number)
        self._failed(error, again, self._clips[number].turn)

    async def _voice(self, number: int, due_s: float) -> None:
        clip, rate_hz, pcm = self._clips[number], self._line.rate_hz, b""
        text = say_as(clip.text, clip.language, clip.pronounce)
        try:
            with self._speech.speak(
                text,
                rate_hz,
                self._ahead,
                due_s,
                clip.fixed,
                speaker=clip.voice,
                language=clip.language,
            ) as clip.stream:
                async for pcm in clip.stream:
                    if clip.lead == clip.made:
                        clip.lead += quiet_start(from_bytes(pcm))
                    clip.made += len(pcm) // 2
                    self._line.play(number, pcm, last=False, cushion_s=clip.stream.cushion_s)
                    self._has_audio()
                    self._meter.voiced()
        except SpeechError:
            if pcm:  # what has come is played, and then the whole sentence
                pause = fade_to_silence(from_bytes(pcm)[-1], int(_AGAIN_AFTER_S * rate_hz))
                self._line.play(number, pause.tobytes(), last=False)
                clip.made += len(pause)
                clip.starts.append(clip.made)
            raise
        clip.whole = True

    def _finish(self, number: int) -> None:
        self._making = self._clips[number].stream = None
        self._line.play(number, b"", last=True)
        self._has_audio()  # or it has failed, and there is nothing to wait for

    def _heard(self, clip: Clip) -> str:
        """The words that were played, taking each to last as long as its letters suggest."""
        words, ends, rate_hz = clip.text.split(), clip.word_ends, self._line.rate_hz
        usual = ends[-1] * rate_hz // TYPICAL_WEIGHT_PER_S
        attempt = bisect.bisect_right(clip.starts, clip.played)
        start, end = [*clip.starts, clip.made][attempt - 1 : attempt + 1]
        made, played = end - start, clip.played - start
        whole = clip.whole and attempt == len(clip.starts)
        length = max(made - _LAST_PAUSE_S * rate_hz, 1) if whole else max(made, usual)
        return " ".join(words[: bisect.bisect_right(ends, ends[-1] * played / length)])

    def _report(self) -> None:
        before = 0
        for clip in self._clips.values():
            if clip.stream:
                played = max(clip.played - clip.starts[-1], 0)
                due_s = (before + max(clip.starts[-1] - clip.played, 0)) / self._line.rate_hz
                clip.stream.report(played, played + self._ahead, due_s, self._paused)
            before += clip.made - clip.played

    def _unplayed(self) -> int:
        return sum(clip.made - clip.played for clip in self._clips.values())

    def _notify(self) -> None:
        self._change.set()
        self._changed()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._change.clear()
            await self._change.wait()
