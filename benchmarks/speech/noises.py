"""Synthetic sounds without speech, as a telephone line brings them."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm, to_pcm

Wave = NDArray[np.float64]


def noises(count: int, seed: int = 0) -> Iterator[tuple[str, Pcm]]:
    """Each kind in turn, 0.2 to 3 s long and -50 to -6 dBFS at its peak, with quiet around it."""
    random = np.random.default_rng(seed)

    def white(t: Wave) -> Wave:
        return random.normal(0, 1, len(t))

    def band(t: Wave, low_hz: float, high_hz: float) -> Wave:
        hertz = np.fft.rfftfreq(len(t), 1 / RATE_HZ)
        centre, width = random.uniform(low_hz, high_hz), random.uniform(200, 900)
        spectrum = np.fft.rfft(white(t)) / (1 + ((hertz - centre) / width) ** 2)
        return np.asarray(np.fft.irfft(spectrum, len(t)))

    def tone(t: Wave, low_hz: float, high_hz: float) -> Wave:
        return np.asarray(np.sin(2 * np.pi * random.uniform(low_hz, high_hz) * t))

    def bursts(t: Wave, every_s: float, decay_s: float) -> Wave:
        return np.exp(-(t % (every_s * random.uniform(0.7, 1.3))) / decay_s)

    def harmonics(t: Wave, hertz: float) -> Wave:
        return np.asarray(sum(np.sin(2 * np.pi * hertz * n * t) / n for n in range(1, 9)))

    kinds: dict[str, Callable[[Wave], Wave]] = {
        "silence": white,
        "hiss": white,
        "rumble": lambda t: band(t, 0, 200),
        "thump": lambda t: tone(t, 60, 200) * np.exp(-15 * t) + white(t) * np.exp(-60 * t) / 3,
        "clicks": lambda t: white(t) * bursts(t, 0.15, 0.004),
        "knocks": lambda t: (tone(t, 200, 700) + band(t, 300, 900)) * bursts(t, 0.25, 0.03),
        "cough": lambda t: (band(t, 300, 900) + band(t, 1200, 2500)) * bursts(t, 0.4, 0.09),
        "breath": lambda t: band(t, 500, 2000) * np.hanning(len(t)),
        "beep": lambda t: tone(t, 400, 1800),
        "ringing": lambda t: tone(t, 400, 440) + tone(t, 450, 480),
        "hum": lambda t: harmonics(t, random.choice([50, 60, 100, 120])),
        "horn": lambda t: harmonics(t, random.uniform(200, 450)),
    }
    for n in range(count):
        name = list(kinds)[n % len(kinds)]
        wave = kinds[name](np.arange(int(random.uniform(0.2, 3) * RATE_HZ)) / RATE_HZ)
        peak = 0 if name == "silence" else 10 ** (random.uniform(-50, -6) / 20)
        line = np.pad(wave * peak / np.abs(wave).max(), (RATE_HZ // 3, RATE_HZ // 8))
        floor = random.choice([0, 1e-4, 1e-3])
        yield name, to_pcm((line + random.normal(0, 1, len(line)) * floor).astype(np.float32))
