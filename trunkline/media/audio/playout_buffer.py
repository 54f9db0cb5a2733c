"""The outbound buffer: bursts of speech go in, one frame comes out each tick.

Speech comes as numbered *clips*, played in order. The buffer says how far each has been played.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trunkline.media.audio.pcm import FRAME_S, Pcm, from_bytes

CUSHION_S = 0.1
"""An unfinished clip starts once its cushion is here, or has been waited for. This is the usual."""
REPORT_S = 0.2
_FADE_S = 0.005


@dataclass(frozen=True)
class Progress:
    """How many samples of a clip have been played, and whether that is all."""

    clip: int
    samples: int
    ended: bool


@dataclass
class _Clip:
    number: int
    cushion_s: float
    wait_s: float  # the longest for its cushion
    audio: bytearray = field(default_factory=bytearray)
    complete: bool = False
    played: int = 0
    reported: int | None = None


class PlayoutBuffer:
    """Queues one call's clips, and fades wherever they start, stop or stall."""

    def __init__(self, rate_hz: int) -> None:
        self.stalls = 0
        self.listened_to = True  # after a hang-up, speech that is cancelled runs dry by no fault
        self.rate_hz = rate_hz
        self._frame = round(FRAME_S * rate_hz)
        self._ramp = np.linspace(0, 1, round(_FADE_S * rate_hz), dtype=np.float32)
        self._silence: Pcm = np.zeros(self._frame, np.int16)
        self._clips: deque[_Clip] = deque()
        self._flowing = False
        self._paused = False
        self._waited = 0
        self._last_sample = 0
        self._loop, self._loop_at = self._silence[:0], 0
        self._bytes = 2 * self._frame
        self._idle, self._plain = True, 0  # what the next ticks are known to be like

    def add(self, clip: int, pcm: bytes, last: bool, cushion_s: float | None = None) -> None:
        if not self._clips or self._clips[-1].number != clip:
            if self._clips:
                self._clips[-1].complete = True
            # A cushion that is given is the time to the next audio, which this covers a part of.
            wait_s = cushion_s - len(pcm) / 2 / self.rate_hz if cushion_s else CUSHION_S
            self._clips.append(_Clip(clip, cushion_s or CUSHION_S, wait_s))
        self._clips[-1].audio += pcm
        self._clips[-1].complete = last
        self._idle = False

    def pause(self, paused: bool) -> None:
        self._paused, self._plain = paused, 0

    def loop(self, pcm: bytes) -> None:
        """Repeats `pcm` in place of the clips, as hold music. Empty audio ends that."""
        self._loop, self._loop_at = from_bytes(pcm), 0
        self._idle, self._plain = False, 0

    def flush(self) -> list[Progress]:
        """Drops everything unplayed, and says where each clip was left."""
        left = [Progress(clip.number, clip.played, True) for clip in self._clips]
        self._clips.clear()
        self._flowing, self._waited, self._plain = False, 0, 0
        return left

    def pull(self) -> tuple[Pcm, Sequence[Progress]]:
        """Takes the next frame. Silence is always the same array, so that `is` can tell it."""
        if self._idle:
            return self._silence, ()
        if self._plain:
            clip, self._plain = self._clips[0], self._plain - 1
            frame = from_bytes(clip.audio[: self._bytes])
            del clip.audio[: self._bytes]
            clip.played += self._frame
            self._last_sample = frame.item(-1)
            return frame, ()
        pulled = self._pull()
        if not len(self._loop):
            self._idle = not (self._clips or self._flowing or self._last_sample)
            self._plain = self._plain_frames(self._clips[0]) if self._flowing and self._clips else 0
        return pulled

    def _plain_frames(self, clip: _Clip) -> int:
        """How many frames can be taken before the clip runs out, or a report is due."""
        if clip.reported is None:
            return 0
        to_report = clip.reported + round(REPORT_S * self.rate_hz) - clip.played
        return max((min(len(clip.audio) // 2, to_report) - 1) // self._frame, 0)

    def _pull(self) -> tuple[Pcm, list[Progress]]:
        if len(self._loop):
            at, self._loop_at = self._loop_at, (self._loop_at + self._frame) % len(self._loop)
            return self._loop.take(np.arange(at, at + self._frame), mode="wrap"), []
        starting = not self._flowing
        self._flowing = bool(self._clips) and not self._paused and (self._flowing or self._ready())
        if not self._flowing:
            stopped = [self._clips[0]] if self._clips and not starting else []
            left = [Progress(clip.number, clip.played, False) for clip in stopped if clip.played]
            return self._fade_out(self._silence, 0), left

        taken = bytearray()
        progress = []
        while self._clips and len(taken) < self._bytes:
            clip = self._clips[0]
            part = clip.audio[: self._bytes - len(taken)]
            del clip.audio[: len(part)]
            taken += part
            clip.played += len(part) // 2
            ended = clip.complete and not clip.audio
            unreported = clip.played - (clip.reported or 0)
            if ended or clip.reported is None or unreported >= REPORT_S * self.rate_hz or not part:
                clip.reported = clip.played
                progress.append(Progress(clip.number, clip.played, ended))
            if not ended:
                break
            self._clips.popleft()

        size = len(taken) // 2
        frame = from_bytes(taken.ljust(self._bytes, b"\0"))
        if starting:
            frame[: len(self._ramp)] = frame[: len(self._ramp)] * self._ramp
        if size:
            self._last_sample = int(frame[size - 1])
        if size < self._frame:
            if self._clips:
                self.stalls, clip = self.stalls + self.listened_to, self._clips[0]
                clip.cushion_s = clip.wait_s = max(clip.cushion_s, CUSHION_S)
            self._flowing = False
            frame = self._fade_out(frame, size)
        return frame, progress

    def _ready(self) -> bool:
        clip = self._clips[0]
        waited, self._waited = self._waited, self._waited + self._frame if clip.audio else 0
        enough = len(clip.audio) // 2 >= clip.cushion_s * self.rate_hz
        ready = clip.complete or enough or waited >= clip.wait_s * self.rate_hz
        if ready:
            self._waited = 0
        return ready

    def _fade_out(self, frame: Pcm, start: int) -> Pcm:
        """Glides from the last sample played down to zero, where a jump would click."""
        if not self._last_sample:
            return frame
        frame = frame.copy()
        glide = (self._last_sample * self._ramp[::-1])[: self._frame - start]
        frame[start : start + len(glide)] = glide
        self._last_sample = int(glide[-1])
        return frame
