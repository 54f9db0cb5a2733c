"""The line of an outbound call as its conversation has it, which holds back the opening."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from trunkline.gateway.media_pool.announcement import BRIEF_S, CLIP
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control
from trunkline.media.events import (
    DtmfReceived,
    Flowing,
    LineEvent,
    Played,
    Sound,
    SpeechEnded,
    SpeechStarted,
)

_Stage = Literal["held", "opening", "menu", "open"]
_MOST_KEPT = 64


class OpeningLine:
    """A `Line` that keeps the agent's first speech until `begin`, and then plays it whole.

    It can stop and begin again, which the conversation does not notice. Until the stage is `open`
    the conversation hears nothing. At a `menu` it may speak, and is given the words in another way.
    """

    def __init__(self, line: MediaLine, notice: bytes, notice_heard: Callable[[], None]) -> None:
        self.rate_hz, self.events = line.rate_hz, line.events
        self.stage: _Stage = "held"
        self.mute_recording, self.silence_recording = line.mute_recording, line.silence_recording
        self.tap, self.ignore_below, self.backlog_s = line.tap, line.ignore_below, line.backlog_s
        self._line, self._notice_heard = line, notice_heard
        self._notice = self._whole_notice = notice  # the first, only while it is owed
        self._audio: list[control.Play] = []  # of the opening
        self._sizes: Counter[int] = Counter()  # of its clips, in samples
        self._complete: set[int] = set()
        self._told: dict[int, Played] = {}  # the furthest that each clip has come
        self._unplayed: set[int] = set()  # since it last began
        self._kept: list[SpeechStarted | SpeechEnded | DtmfReceived] = []
        self._flowing = self._mid_speech = self._greets = self._notice_over = False
        self._now_s, self._opened_with = 0.0, b""

    @property
    def opening_audio(self) -> bytes:
        """The agent's first speech, if all of it has come."""
        if self._opened_with:
            return self._opened_with
        whole = self._complete >= self._sizes.keys()
        return b"".join(part.pcm for part in self._audio) if whole else b""

    def play(self, clip: int, pcm: bytes, last: bool, cushion_s: float | None = None) -> None:
        if self.stage in ("held", "opening"):
            self._audio.append(control.Play(clip, pcm, last, cushion_s))
            self._sizes[clip] += len(pcm) // 2
            self._complete.update([clip] * last)
            self._unplayed.add(clip)
        if self.stage != "held":
            self._line.play(clip, pcm, last, cushion_s)

    def pause(self, paused: bool) -> None:
        if self.stage == "open":
            self._line.pause(paused)

    def flush(self) -> None:
        self._drop_opening()
        if self.stage != "held":
            self._line.flush()
        if self.stage == "opening":  # a notice that has gone with it is still owed
            self._notice = b"" if self._notice_over else self._notice
            self.begin(self._now_s)

    def begin(self, now_s: float, greets: bool = False) -> None:
        """Plays the notice and the opening from their start. If it `greets`, audio is yet to come.

        An agent with nothing to say gets the far end's greeting instead.
        """
        self.stage, self._now_s, self._greets = "opening", now_s, greets or bool(self._audio)
        self._unplayed, self._notice_over = set(self._sizes), False
        if self._greets:
            self._kept = self._kept[-1:] if self._kept_is_mid_speech else []
        if self._notice:
            self._line.play(CLIP, self._notice, last=True)
        for part in self._audio:
            self._line.send(part)
        if self._greets:
            self._tell(Flowing(now_s, self._flowing))
        elif not self._notice:
            self._open()

    def hold(self, now_s: float) -> None:
        """Silences the line. To the conversation, the call is on hold."""
        if self.stage != "held":
            self._line.flush()
            self._line.pause(False)
        if self._mid_speech:
            self._tell(SpeechEnded(now_s, now_s, b""))
        self.stage, self._now_s = "held", now_s
        self._tell(Flowing(now_s, False))

    def leave_to_agent(self, now_s: float) -> None:
        """Drops the opening, and lets the agent answer a menu."""
        self._drop_opening()
        self.stage, self._kept = "menu", []
        self._tell(Flowing(now_s, False))  # so that it takes no silence amiss

    def owe_notice(self) -> None:
        """Has it played again with the next opening, for someone who has not heard it."""
        self._notice = self._whole_notice

    def release(self) -> None:
        """Holds nothing back any more, once the conversation has stopped."""
        self.stage, self._audio, self._sizes = "open", [], Counter()

    def forget_speech(self) -> None:
        self._kept = []

    def forget_earlier_speech(self) -> None:
        """Keeps only the last stretch."""
        starts = [at for at, each in enumerate(self._kept) if isinstance(each, SpeechStarted)]
        del self._kept[: max(starts, default=0)]

    def hear(self, event: LineEvent) -> None:
        self._now_s = event.at_s
        if isinstance(event, Flowing):
            self._flowing = event.flowing
        match event:
            case Played() if event.clip == CLIP:
                self._notice_played(event)
            case Played() if event.clip in self._sizes:
                self._played(event)
            case Played():
                self._tell(event)
            case _ if self.stage == "open":
                self._tell(event)
            case Flowing() if self.stage == "opening":
                self._tell(event)
            case Sound():  # on which a duplex model makes its greeting
                self._tell(Sound(event.at_s, bytes(len(event.pcm))))
            case SpeechStarted() | SpeechEnded() | DtmfReceived():
                self._kept = [*self._kept[-_MOST_KEPT:], event]

    @property
    def _kept_is_mid_speech(self) -> bool:
        return bool(self._kept) and isinstance(self._kept[-1], SpeechStarted)

    def _notice_played(self, event: Played) -> None:
        if self._notice and event.ended and event.samples >= len(self._notice) // 2:
            self._notice_over = True
            self._notice_heard()
            if self.stage == "opening" and not self._greets:
                self._open()

    def _played(self, event: Played) -> None:
        """Tells of progress once, however often it is made. An end that we caused is none."""
        clip, told = event.clip, self._told.get(event.clip)
        ended = event.ended and clip in self._complete and event.samples >= self._sizes[clip]
        if not told or (not told.ended and (ended or event.samples > told.samples)):
            self._told[clip] = Played(event.at_s, clip, event.samples, ended)
            self._tell(self._told[clip])
        if ended and self.stage == "opening":
            self._unplayed.discard(clip)
            if not self._unplayed:
                self._open()

    def _drop_opening(self) -> None:
        for clip in self._sizes:
            if not ((told := self._told.get(clip)) and told.ended):
                self._tell(Played(self._now_s, clip, told.samples if told else 0, True))
        self._audio, self._sizes, self._told = [], Counter(), {}

    def _open(self) -> None:
        """Passes on what was said meanwhile, but for brief sounds well before the opening's end."""
        self.stage, self._notice, self._opened_with = "open", b"", self.opening_audio
        self._audio, self._sizes, self._told = [], Counter(), {}
        passed: list[LineEvent] = []
        for event in self._kept:
            start = passed[-1] if passed else None
            if (
                self._greets
                and isinstance(event, SpeechEnded)
                and isinstance(start, SpeechStarted)
                and event.end_s < min(start.start_s + BRIEF_S, self._now_s - BRIEF_S)
            ):
                passed.pop()
            else:
                passed.append(event)
        self._kept = []
        for each in (*passed, Flowing(self._now_s, self._flowing)):  # which sets the clock right
            self._tell(each)

    def _tell(self, event: LineEvent) -> None:
        if isinstance(event, SpeechStarted | SpeechEnded):
            self._mid_speech = isinstance(event, SpeechStarted)
        self._line.deliver(event)
