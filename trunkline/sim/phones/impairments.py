"""A bad line: what it does to a caller's packets and audio, the same for the same seed."""

import random
from dataclasses import dataclass

import numpy as np

from trunkline.media.audio.g711 import FRAME, RATE_HZ
from trunkline.media.audio.pcm import FRAME_S, Pcm, Samples, to_float, to_pcm


@dataclass(frozen=True)
class Impairments:
    """The faults of a line. `loss`, `reorder` and `duplicate` are shares of the packets."""

    loss: float = 0
    burst: float = 1  # packets lost in a row, on average
    jitter_s: float = 0
    reorder: float = 0
    duplicate: float = 0
    drift_ppm: float = 0  # by which the caller's clock is fast
    noise_db: float | None = None  # against full scale
    echo_db: float | None = None  # against what the caller hears
    echo_delay_s: float = 0.15
    talk_db: float | None = None  # this and the next two are means, against full scale
    clatter_db: float | None = None
    road_db: float | None = None
    talkers: int = 2

    @property
    def frame_s(self) -> float:
        return FRAME_S / (1 + self.drift_ppm / 1e6)


CLEAN = Impairments()
PRESETS = {
    "clean": CLEAN,
    "mobile": Impairments(loss=0.02, burst=2, jitter_s=0.03, noise_db=-50),
    "wifi": Impairments(loss=0.03, burst=3, jitter_s=0.06, reorder=0.01, duplicate=0.01),
    "congested": Impairments(loss=0.05, jitter_s=0.04, reorder=0.02, duplicate=0.01),
    "street": Impairments(loss=0.01, jitter_s=0.02, noise_db=-38),
    "speakerphone": Impairments(noise_db=-55, echo_db=-15),
    "old_pbx": Impairments(drift_ppm=300, noise_db=-55, echo_db=-25, echo_delay_s=0.06),
    "cafe": Impairments(loss=0.01, jitter_s=0.02, talk_db=-36, talkers=6, clatter_db=-44),
    "car": Impairments(loss=0.02, burst=2, jitter_s=0.03, road_db=-32, echo_db=-25),
}


class LossModel:
    """Loses, delays and repeats packets. Loss follows Gilbert's model of a line up or down."""

    def __init__(self, line: Impairments, seed: int) -> None:
        self._line, self._random, self._down = line, random.Random(seed), False
        self._recovers = 1 / line.burst if line.burst > 1 else 1 - line.loss
        self._fails = self._recovers * line.loss / (1 - line.loss) if line.loss < 1 else 1

    def delays_s(self) -> list[float]:
        """When each copy of the next packet arrives, if any does."""
        # Every packet takes the same draws, so that one setting leaves the others' faults alone.
        state, late, overtaken, doubled = (self._random.random() for _ in range(4))
        self._down = state >= self._recovers if self._down else state < self._fails
        if self._down or self._line.loss == 1:
            return []
        delay_s = late * self._line.jitter_s
        if overtaken < self._line.reorder:
            delay_s = self._line.jitter_s + 1.5 * FRAME_S
        return [delay_s, delay_s + FRAME_S / 2] if doubled < self._line.duplicate else [delay_s]


class Room:
    """Adds noise, a `background` in a loop, and an echo of what is heard, to the caller's words."""

    def __init__(self, line: Impairments, seed: int) -> None:
        self._line, self._random = line, np.random.default_rng(seed)
        self._delay = round(line.echo_delay_s * RATE_HZ)
        self._echo: Samples | None = None
        self.background: Samples | None = None
        self._played = 0

    def hear(self, pcm: Pcm) -> None:
        if self._line.echo_db is not None:
            waiting = np.zeros(self._delay, np.float32) if self._echo is None else self._echo
            # A gap must not shorten the delay for good, nor a stall lengthen it.
            if (short := self._delay - len(waiting)) > 2 * FRAME:
                waiting = np.pad(waiting, (0, short))
            self._echo = np.concatenate([waiting, to_float(pcm)])[-(self._delay + 2 * FRAME) :]

    def colour(self, frame: Pcm) -> Pcm:
        line, samples = self._line, to_float(frame)
        if line.noise_db is not None:
            samples += 10 ** (line.noise_db / 20) * self._random.standard_normal(FRAME, np.float32)
        if self.background is not None:
            samples += self.background.take(np.arange(FRAME) + self._played, mode="wrap")
            self._played = (self._played + FRAME) % len(self.background)
        if line.echo_db is not None and self._echo is not None:
            echo, self._echo = self._echo[:FRAME], self._echo[FRAME:]
            samples[: len(echo)] += 10 ** (line.echo_db / 20) * echo
        return to_pcm(samples)
