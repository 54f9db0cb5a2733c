"""The sound around a caller: talk, crockery and a road, the same for the same seed."""

from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm, Samples, to_float
from trunkline.media.audio.resample import resample
from trunkline.sim.phones.impairments import Impairments

LOOP_S = 30
_SIZE = LOOP_S * RATE_HZ
# Nothing here is a request, a number or a farewell, to which an agent would be right to react.
_SMALL_TALK = (
    "She said the garden looked much better after the rain.",
    "We walked along the river until it got dark.",
    "Apparently his brother has moved to the coast.",
    "The film was far longer than anybody had thought.",
    "They painted the kitchen yellow last summer.",
    "That dog of theirs has eaten another slipper.",
    "My aunt always put too much pepper in the soup.",
    "It was so windy that the match was played indoors.",
)
_PAUSE_S = (0.15, 0.7)
_SPEEDS_HZ = range(7200, 9000, 200)  # a voice that is played faster or slower is someone else's
_CLINKS_PER_S = 1.5


async def small_talk(say: Callable[[str, str], Awaitable[Pcm]], voice: str) -> list[Pcm]:
    return [await say(text, voice) for text in _SMALL_TALK]


def background(line: Impairments, seed: int, voices: Sequence[Sequence[Pcm]]) -> Samples | None:
    """A loop with each of the line's sounds at its level. `voices` has each voice's sentences."""
    talk, clatter, road = np.random.default_rng([seed, 1]).spawn(3)
    parts = []
    if line.talk_db is not None:
        talkers = [_talker(voices[n % len(voices)], talk) for n in range(line.talkers)]
        parts.append(_at_level(np.sum(talkers, axis=0), line.talk_db))
    if line.clatter_db is not None:
        parts.append(_at_level(_clatter(clatter), line.clatter_db))
    if line.road_db is not None:
        parts.append(_at_level(_road(road), line.road_db))
    return np.asarray(np.sum(parts, axis=0), np.float32) if parts else None


def _at_level(samples: Samples, level_db: float) -> Samples:
    return np.asarray(samples * 10 ** (level_db / 20) / np.sqrt(np.square(samples).mean()))


def _talker(sentences: Sequence[Pcm], random: np.random.Generator) -> Samples:
    speed_hz, parts = int(random.choice(_SPEEDS_HZ)), list[Samples]()
    while sum(map(len, parts)) < _SIZE:
        for index in random.permutation(len(sentences)):
            spoken = resample(to_float(sentences[index]), speed_hz, RATE_HZ)
            parts.append(np.pad(spoken, (0, int(random.uniform(*_PAUSE_S) * RATE_HZ))))
    return _at_level(np.roll(np.concatenate(parts)[:_SIZE], random.integers(_SIZE)), 0)


def _clatter(random: np.random.Generator) -> Samples:
    """Cups and cutlery: short rings, each of a few unrelated pitches."""
    times_s, samples = np.arange(RATE_HZ // 4) / RATE_HZ, np.zeros(_SIZE, np.float32)
    for start in random.integers(_SIZE - len(times_s), size=int(_CLINKS_PER_S * LOOP_S)):
        ring = np.sin(2 * np.pi * random.uniform(1700, 3500, (3, 1)) * times_s).sum(axis=0)
        fading = random.uniform(0.2, 1) * np.exp(-times_s / random.uniform(0.01, 0.05))
        samples[start : start + len(times_s)] += ring * fading
    return samples


def _road(random: np.random.Generator) -> Samples:
    """Tyres and wind, which fall by 6 dB an octave and swell with the speed, and an engine."""
    pitches_hz, times_s = np.fft.rfftfreq(_SIZE, 1 / RATE_HZ), np.arange(_SIZE) / RATE_HZ
    shape = pitches_hz / (pitches_hz**2 + 150**2)
    rumble = np.fft.irfft(np.fft.rfft(random.standard_normal(_SIZE)) * shape)
    speed = 1 + 0.15 * np.sin(2 * np.pi * (2 * times_s / LOOP_S + random.random()))
    turns = np.cumsum(random.integers(70, 100) * speed) / RATE_HZ
    engine = sum(np.sin(2 * np.pi * n * turns) / n for n in range(1, 6))
    return np.asarray(rumble / rumble.std() * speed + 0.3 * engine, np.float32)
