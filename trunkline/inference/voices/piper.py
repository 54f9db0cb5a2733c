"""Piper: a small voice for the CPU. It is GPL-3.0, and only a worker's process loads it."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from trunkline.contracts import models
from trunkline.contracts.errors import TrunklineError
from trunkline.inference.voices import Chunk, Due, Emit, Utterance
from trunkline.media.resample import resample
from trunkline.settings import VoiceSettings

if TYPE_CHECKING:
    import piper

DEFAULT_VOICE = "en_US-john-medium"  # the clearest on a telephone: see docs/performance.md
_HUB = "rhasspy/piper-voices"
_MOST_BUSY = 0.5  # sentences take turns, so a busier voice would keep replies waiting
_PEAK = 0.6
_MOST_DOTS = 12
_SILENCE, _LEAD_S = 0.004, 0.01  # it opens with a silence, for which a caller would wait
_PAUSE_S = 0.15  # Piper leaves hardly any after a sentence


class PiperVoice:
    def __init__(self, settings: VoiceSettings, others: Mapping[str, str] = {}) -> None:
        """`others` are more speakers to load, by the setting that names each."""
        name, threads = settings.name or DEFAULT_VOICE, min(models.cpu_count(), 4)
        self._piper = _load(settings.model or _HUB, name, "voice.name", threads)
        self._speakers = {name: self._piper}
        for setting, other in others.items():
            if other not in self._speakers:
                self._speakers[other] = _load(settings.model or _HUB, other, setting, threads)
        import piper

        self._style = piper.SynthesisConfig(volume=_PEAK)
        self._steady_style = piper.SynthesisConfig(volume=_PEAK, noise_scale=0, noise_w_scale=0)
        self._utterances: dict[int, Utterance] = {}
        self.rate_hz = self._piper.config.sample_rate
        self.available = True
        self.about = {
            "voice": f"piper {name}",
            "voice device": "cpu",
            "piper": version("piper-tts"),
            "threads": str(threads),
        }
        self._cost = min(self._time_a_sentence() for _ in range(2))

    def streams(self, share: float) -> float:
        return _MOST_BUSY * share / self._cost

    def close(self) -> None:
        pass

    def _time_a_sentence(self) -> float:
        """Seconds of work for a second of speech."""
        started_s = time.perf_counter()
        (part,) = self._piper.synthesize("Thank you for waiting, I have found your order.")
        return (time.perf_counter() - started_s) * self.rate_hz / len(part.audio_float_array)

    def start(self, key: int, utterance: Utterance) -> bool:
        self._utterances[key] = utterance
        return True

    def stop(self, key: int) -> None:
        del self._utterances[key]

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        if not waiting:
            return False
        key = waiting[0].key
        utterance = self._utterances.pop(key)
        style = self._steady_style if utterance.repeatable else self._style
        pause = np.zeros(int(_PAUSE_S * self.rate_hz), np.float32)
        try:
            speaker = self._speakers.get(utterance.speaker or "", self._piper)
            parts = [
                resample(part.audio_float_array, part.sample_rate, self.rate_hz)
                for part in speaker.synthesize(_tame(utterance.text), style)
            ]
        except Exception as error:  # one odd sentence must not stop the other calls' voice
            emit([Chunk(key, pause[:0], True, error=f"Piper failed: {error}")])
        else:
            samples = np.concatenate([*parts, pause])
            first = int(np.argmax(np.abs(samples) > _SILENCE))
            emit([Chunk(key, samples[max(first - int(_LEAD_S * self.rate_hz), 0) :], True)])
        return True


def _load(model: str, name: str, setting: str, threads: int) -> "piper.PiperVoice":
    file = f"{name}.onnx"
    if model == _HUB:
        if not (parts := re.fullmatch(r"([a-z]+)(_[A-Z]+)-(\w+)-(\w+)", name)):
            raise TrunklineError(
                f"{setting}: {name!r} is not a Piper voice, such as {DEFAULT_VOICE}."
            )
        file = "{0}/{0}{1}/{2}/{3}/".format(*parts.groups()) + file
    folder = models.fetch(model, [f"{file}.json", file], setting)
    session = models.open_onnx(folder / file, threads)
    import piper  # after open_onnx, which turns ONNX Runtime's telemetry off

    config = piper.PiperConfig.from_dict(json.loads((folder / f"{file}.json").read_bytes()))
    return piper.PiperVoice(session, config)


def _tame(text: str) -> str:
    """eSpeak gathers "a.b.c." into a buffer of a fixed size, and a long run of that crashes it."""
    if text.count(".") > _MOST_DOTS:
        text = text.replace(".", " ")
    return re.sub(r"\S{30}(?=\S)", r"\g<0> ", text)
