"""Plays a worker's stream in real time without a line, and notes where it would have stalled."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from trunkline.agent.cascade.speaker import AHEAD_S
from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.gateway.workers.lease import WorkerLease, WorkerSpeechStream
from trunkline.media.audio import g711
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import from_bytes, to_float
from trunkline.media.audio.playout_buffer import CUSHION_S, REPORT_S

PROMPT_TOKENS = 40
FRAME_S = 2048 / 24_000
PLAYBACK = f"at {RATE_HZ} Hz from a cushion as a call has, with {AHEAD_S:g} s of credit"

_TEXT = "Thank you for waiting, I have found your order and it will be with you on Friday."
_AUDIBLE = 0.03  # of full scale: half the level of speech, and five times the opening noise
_AHEAD = int(AHEAD_S * RATE_HZ)
_GIVE_UP_S = 30
_TICK_S = g711.FRAME / RATE_HZ


@dataclass
class SimulatedPlayout:
    """One stream's playout, started as a call's buffer starts it. Times are monotonic."""

    asked_s: float
    first_audio_s: float | None = None
    left_s: float | None = None  # when the client stopped waiting, if the stream had not ended
    samples: int = 0
    cushion_s: float = CUSHION_S
    stalls: int = 0
    least_margin_s: float = math.inf
    origin_s: float = math.inf  # when sample 0 was played, moved on by every stall
    _started_s: float = math.inf
    _first_audible: int | None = None

    @property
    def dry_s(self) -> float:
        return self.origin_s + self.samples / RATE_HZ

    @property
    def audible_s(self) -> float | None:
        """When the first sample of speech is played."""
        return (
            None if self._first_audible is None else self._started_s + self._first_audible / RATE_HZ
        )

    def add(self, pcm: bytes, now_s: float, cushion_s: float = CUSHION_S) -> None:
        if self.first_audio_s is None:
            self.first_audio_s, self.cushion_s = now_s, cushion_s
            self.origin_s = self._started_s = now_s + cushion_s
        if self._first_audible is None:
            loud = np.flatnonzero(np.abs(to_float(from_bytes(pcm))) > _AUDIBLE)
            self._first_audible = self.samples + int(loud[0]) if len(loud) else None
        if now_s >= self.origin_s:
            self._check(now_s)
        self.samples += len(pcm) // 2
        if now_s < self.origin_s and self.samples >= self.cushion_s * RATE_HZ:
            self.origin_s = self._started_s = now_s

    def leave(self, now_s: float) -> None:
        """Gives the stream up. It counts with the wait, or the stall, that it had reached."""
        self.left_s = now_s
        self._check(now_s)

    def _check(self, now_s: float) -> None:
        margin_s = self.dry_s - now_s
        self.least_margin_s = min(self.least_margin_s, margin_s)
        if margin_s < 0:
            self.stalls += 1
            self.origin_s -= margin_s


async def listen_to(
    lease: WorkerLease, frames: int, silent_frames: int, playback: SimulatedPlayout
) -> None:
    """Plays `silent_frames` and then `frames` of speech, and reports progress as a call does."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle | None = None

    def report(stream: WorkerSpeechStream) -> None:
        nonlocal timer
        played_s = time.monotonic() - playback.origin_s
        # A call takes a whole packet as soon as it begins to play.
        pulled = max(int(played_s * RATE_HZ), g711.FRAME) if played_s >= 0 else 0
        position = min(pulled, playback.samples)
        stream.report(position, position + _AHEAD, max(-played_s, 0))
        # A gateway's calls report together, at the ticks of its media process.
        timer = loop.call_at(round((loop.time() + REPORT_S) / _TICK_S) * _TICK_S, report, stream)

    request = wire.BenchmarkSpeak(
        0,
        0,
        _TEXT,
        RATE_HZ,
        _AHEAD,
        prompt_tokens=PROMPT_TOKENS,
        frames=silent_frames + frames,
        silent_frames=silent_frames,
    )
    with lease.request_speech(request) as stream:
        try:
            async with asyncio.timeout(request.frames * FRAME_S + _GIVE_UP_S):
                async for pcm in stream:
                    playback.add(pcm, time.monotonic(), stream.cushion_s)
                    if timer is None and playback.samples >= playback.cushion_s * RATE_HZ:
                        report(stream)
        except TimeoutError:
            raise TrunklineError(f"A stream was {_GIVE_UP_S} s late, and given up on.") from None
        finally:
            if timer:
                timer.cancel()
            if not stream.finished:
                playback.leave(time.monotonic())
    if playback.samples:
        await asyncio.sleep(playback.dry_s - time.monotonic())


def summary(playbacks: Sequence[SimulatedPlayout], since_s: float) -> dict[str, float]:
    """Sums up the delays of requests made from `since_s` on, and the stalls of all of them."""
    timed = [playback for playback in playbacks if playback.asked_s >= since_s]
    first = [end_s - p.asked_s for p in timed if (end_s := p.first_audio_s or p.left_s)]
    audible = [end_s - p.asked_s for p in timed if (end_s := p.audible_s or p.left_s)]
    if not audible:
        raise TrunklineError("No request began and was heard within the time. Raise --seconds.")
    return {
        "requests": len(timed),
        "unanswered": sum(playback.first_audio_s is None for playback in timed),
        "first_audio_p50_ms": _ms(np.percentile(first, 50)),
        "first_audio_p95_ms": _ms(np.percentile(first, 95)),
        "audible_p95_ms": _ms(np.percentile(audible, 95)),
        "stalls": sum(playback.stalls for playback in playbacks),
        "margin_ms": _ms(min(AHEAD_S, *(playback.least_margin_s for playback in playbacks))),
    }


def _ms(seconds: SupportsFloat) -> float:
    return round(1000 * float(seconds), 1)
