"""One caller of the load generator, without I/O."""

import functools
import random
from array import array
from collections.abc import Sequence

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.media.audio.g711 import FRAME, LAWS, RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones.timed_audio import AUDIBLE_RMS

NO_REPLY_S = 10
_THINK_S = (1.0, 2.0)
_GREETING_S = 3
_NOISE = 30  # about -60 dBFS: no real line is all zeros


class Script:
    """A line of speech, encoded beforehand so that hundreds of callers cost little."""

    def __init__(self, pcm: Pcm) -> None:
        frames = np.pad(pcm, (0, -len(pcm) % FRAME)).reshape(-1, FRAME)
        loud = np.flatnonzero(np.square(frames, dtype=np.float32).mean(1) > AUDIBLE_RMS**2)
        if not len(loud):
            raise TrunklineError("The callers' line makes no sound. Give --say some words.")
        self.speech = _encoded(frames[: loud[-1] + 1])
        self.silence = _encoded(np.zeros((50, FRAME), np.int16))


def _encoded(frames: Pcm) -> dict[str, list[bytes]]:
    noisy = (frames + np.random.default_rng(0).normal(0, _NOISE, frames.shape)).clip(-32768, 32767)
    return {name: [law.encode(row) for row in noisy.astype(np.int16)] for name, law in LAWS.items()}


@functools.cache
def _quiet_codes(law: str) -> bytes:
    return bytes(np.flatnonzero(np.abs(LAWS[law].levels) < 1.5 * AUDIBLE_RMS).tolist())


class ScriptedCaller:
    """Says its line whenever the agent has finished, and times the replies and their packets."""

    def __init__(self, script: Script, law: str, seed: int, now_s: float) -> None:
        self.replies: list[tuple[float, float | None]] = []  # when it asked, and the delay
        self.arrivals_s, self.positions = array("d"), array("q")  # of each packet, in samples
        self.answered = self._ticks = 0
        self._speech, self._silence = script.speech[law], script.silence[law]
        self._quiet, self._random = _quiet_codes(law), random.Random(seed)
        self._next: int | None = None  # the frame of its line
        self._asked_s: float | None = None
        self._think_s = self._random.uniform(*_THINK_S)
        self._turn_s = now_s + _GREETING_S

    def speak(self, now_s: float) -> bytes:
        self._ticks += 1
        if self._next is None and now_s >= self._turn_s:
            if self._asked_s is not None:
                self.replies.append((self._asked_s, None))
            self._next, self._asked_s = 0, None
        if self._next is None:
            return self._silence[self._ticks % len(self._silence)]
        payload, self._next = self._speech[self._next], self._next + 1
        if self._next == len(self._speech):
            self._next, self._asked_s, self._turn_s = None, now_s, now_s + NO_REPLY_S
            self._think_s = self._random.uniform(*_THINK_S)
        return payload

    def hear(self, payload: bytes, position: int, at_s: float) -> None:
        self.arrivals_s.append(at_s)
        self.positions.append(position)
        if len(payload.translate(None, self._quiet)) <= len(payload) // 8:
            return
        self.answered += 1
        if self._asked_s is not None:
            if at_s <= self._asked_s:
                return
            self.replies.append((self._asked_s, at_s - self._asked_s))
        self._asked_s, self._turn_s = None, at_s + self._think_s

    def waits_since(self, at_s: float) -> bool:
        return self._asked_s is not None and self._asked_s <= at_s

    def lateness_s(self, from_s: float) -> Sequence[float]:
        """How much later than the promptest packet each came, by their timestamps (RFC 5481)."""
        arrivals_s = np.array(self.arrivals_s)
        transits_s = (arrivals_s - np.array(self.positions) / RATE_HZ)[arrivals_s >= from_s]
        return list(transits_s - transits_s.min()) if len(transits_s) else []
