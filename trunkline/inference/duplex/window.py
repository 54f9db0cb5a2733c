"""Feeds a model that makes a frame for each that it is given, without a backlog. It does no I/O.

Such servers queue whatever they are sent, so one that is a little too slow falls further behind for
as long as the call lasts. Only so much may be unanswered here; the rest is dropped, quietest first.
"""

import numpy as np

from trunkline.media.audio.pcm import Samples

FRAME_S = 0.08
_MOST_WAITING = 2
_LONGEST_CHUNK_S = 0.5  # a longer one is a model that is catching up


class SendWindow:
    """Flow control for the caller's audio. `depth_s` is the model's own delay, with a margin."""

    def __init__(self, rate_hz: int, depth_s: float, first_chunk_s: float = 0) -> None:
        self.unanswered_s = 0.0
        self._size, self._depth_s = round(FRAME_S * rate_hz), depth_s
        self._chunk_s, self._answered = first_chunk_s, False
        self._rest: Samples = np.zeros(0, np.float32)
        self._waiting: list[Samples] = []

    def feed(self, samples: Samples) -> tuple[list[Samples], float]:
        """Returns the frames to send now, and the seconds that were dropped."""
        self._rest = np.concatenate([self._rest, samples])
        while len(self._rest) >= self._size:
            frame, self._rest = np.split(self._rest, [self._size])
            self._waiting.append(frame)
        frames, dropped_s = [], 0.0
        while self._waiting and self.unanswered_s < self._depth_s + self._chunk_s:
            frames.append(self._waiting.pop(0))
            self.unanswered_s += FRAME_S
        while len(self._waiting) > _MOST_WAITING:
            del self._waiting[int(np.argmin([frame.std() for frame in self._waiting[:-1]]))]
            dropped_s += FRAME_S
        return frames, dropped_s

    def answered(self, seconds: float) -> None:
        self.unanswered_s = max(self.unanswered_s - seconds, 0)
        self._chunk_s = max(self._chunk_s * self._answered, min(seconds, _LONGEST_CHUNK_S))
        self._answered = True
