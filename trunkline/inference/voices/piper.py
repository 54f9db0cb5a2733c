"""Piper: a small voice for the CPU. It is GPL-3.0, and only a worker's process loads it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

import numpy as np

from trunkline.contracts import models
from trunkline.inference.voices import Chunk, Due, Emit, Utterance
from trunkline.inference.voices.piper_model import HUB, PiperModel
from trunkline.media.pcm import Samples
from trunkline.media.resample import resample
from trunkline.settings import VoiceSettings

DEFAULT_VOICE = "en_US-john-medium"  # the clearest on a telephone: see docs/performance.md
_MOST_BUSY = 0.5  # sentences take turns, so a busier voice would keep replies waiting
_SILENCE, _LEAD_S = 0.004, 0.01  # it opens with a silence, for which a caller would wait
_PAUSE_S = 0.15  # Piper leaves hardly any after a sentence
_AWAITED_S = 0.3
_OPENING_FRAMES = 60  # 0.7 s
_SAFETY = 4  # the opening lasts so many times as long as the rest takes to make


class PiperVoice:
    """A sentence that a caller is waiting for comes in two chunks: its opening, and the rest."""

    def __init__(self, settings: VoiceSettings, others: Mapping[str, str] = {}) -> None:
        """`others` are more speakers to load, by the setting that names each."""
        name, threads = settings.name or DEFAULT_VOICE, min(models.cpu_count(), 4)
        self._speakers: dict[str, PiperModel] = {}
        for setting, speaker in {"voice.name": name, **others}.items():
            if speaker not in self._speakers:
                self._speakers[speaker] = PiperModel(
                    settings.model or HUB, speaker, setting, threads
                )
        self._default = self._speakers[name]
        self._costs = {model: _cost(model) for model in self._speakers.values()}
        self._utterances: dict[int, Utterance] = {}
        self._under_way: dict[int, Iterator[Chunk]] = {}
        self.rate_hz = self._default.rate_hz
        self.available = True
        self.about = {
            "voice": f"piper {name}",
            "voice device": "cpu",
            "piper": version("piper-tts"),
            "threads": str(threads),
        }

    def streams(self, share: float) -> float:
        return _MOST_BUSY * share / self._costs[self._default]

    def close(self) -> None:
        pass

    def start(self, key: int, utterance: Utterance) -> bool:
        self._utterances[key] = utterance
        return True

    def stop(self, key: int) -> None:
        del self._utterances[key]
        self._under_way.pop(key, None)

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        if not waiting:
            return False
        slack_s, key = waiting[0]
        if key not in self._under_way:
            self._under_way[key] = self._chunks(key, awaited=slack_s < _AWAITED_S)
        try:
            chunk = next(self._under_way[key])
        except Exception as error:  # one odd sentence must not stop the other calls' voice
            chunk = Chunk(key, np.zeros(0, np.float32), True, error=f"Piper failed: {error}")
        if chunk.last:
            self.stop(key)
        emit([chunk])
        return True

    def _chunks(self, key: int, awaited: bool) -> Iterator[Chunk]:
        utterance = self._utterances[key]
        model = self._speakers.get(utterance.speaker or "", self._default)
        frames = model.frames(utterance.text, utterance.repeatable)
        count, lead = frames.shape[1], _SAFETY * self._costs[model]
        opening = max(_OPENING_FRAMES, int(count * lead / (1 + lead)))
        may_cut = model.in_pieces and model.rate_hz == self.rate_hz and not utterance.repeatable
        if awaited and may_cut and opening < 0.7 * count:
            yield Chunk(key, self._trimmed(model.samples(frames, 0, opening)))
            rest = model.samples(frames, opening, count)
        else:
            whole = model.samples(frames, 0, count)
            rest = self._trimmed(resample(whole, model.rate_hz, self.rate_hz))
        yield Chunk(key, np.pad(rest, (0, int(_PAUSE_S * self.rate_hz))), True)

    def _trimmed(self, samples: Samples) -> Samples:
        sound = np.flatnonzero(np.abs(samples) > _SILENCE)
        return samples[max(sound[0] - int(_LEAD_S * self.rate_hz), 0) if len(sound) else 0 :]


def _cost(model: PiperModel) -> float:
    """Seconds of work for a second of speech."""

    def once() -> float:
        started_s = time.perf_counter()
        length = len(model.reference())
        return (time.perf_counter() - started_s) * model.rate_hz / length

    return min(once(), once())
