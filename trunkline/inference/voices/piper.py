"""Piper: a small voice for the CPU. It is GPL-3.0, and only a worker's process loads it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

import numpy as np

from trunkline.common import downloads
from trunkline.common.errors import TrunklineError, listed
from trunkline.common.prose.emotion_tags import without_tags
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice
from trunkline.inference.voices.piper_model import HUB, PiperModel
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import resample
from trunkline.settings.engines import VoiceSettings

DEFAULT_VOICE = "en_US-john-medium"  # benchmarks/speech/voices.py compares the voices
_MOST_BUSY = 0.5  # sentences take turns, so a busier voice would keep replies waiting
_SILENCE, _LEAD_S = 0.004, 0.01  # it opens with a silence, for which a caller would wait
_PAUSE_S = 0.15  # Piper leaves hardly any after a sentence
_LONGEST_PAUSE_S, _PAUSE_RMS = 0.15, 0.006
_WINDOW, _SOFT_WINDOWS = 256, 9
_AWAITED_S = 0.3
_OPENING_FRAMES = 60  # 0.7 s
_SAFETY = 4  # the opening lasts so many times as long as the rest takes to make


class PiperVoice(Voice):
    """The `Voice` for Piper, which makes one sentence at a time.

    One that a caller is waiting for comes in two chunks: its opening, and the rest. No other
    sentence is made between the two, or the first could run dry in mid-word.
    """

    def __init__(self, settings: VoiceSettings, others: Mapping[str, str] = {}) -> None:
        """Loads the configured voice, and `others`, given by the setting that names each.

        A voice is `MODEL`, or `MODEL:SPEAKER`. Every speaker of a loaded model can be asked for.
        """
        name, threads = settings.name or DEFAULT_VOICE, min(downloads.cpu_count(), 4)
        self._speakers: dict[str, tuple[PiperModel, int]] = {}
        for setting, voice in {"voice.name": name, **others}.items():
            if (stem := voice.partition(":")[0]) not in self._speakers:
                model = PiperModel(settings.model or HUB, stem, setting, threads)
                self._speakers |= _speakers_of(stem, model)
            if voice not in self._speakers:
                raise _no_such_speaker(setting, voice, self._speakers[stem][0])
            model, speaker = self._speakers[voice]
            model.gain(speaker)  # now, and not while its first caller waits
        self.speakers, self._default = frozenset(self._speakers), self._speakers[name]
        self._costs = {model: _cost(model) for model in {m for m, _ in self._speakers.values()}}
        self._sentences: dict[int, Sentence] = {}
        self.rate_hz = self._default[0].rate_hz
        self.about = {
            "voice": f"piper {name}",
            "voice device": "cpu",
            "piper": version("piper-tts"),
            "threads": str(threads),
        }

    def streams(self, share: float) -> float:
        return _MOST_BUSY * share / self._costs[self._default[0]]

    def start(self, key: int, sentence: Sentence) -> bool:
        self._sentences[key] = sentence
        return True

    def stop(self, key: int) -> None:
        del self._sentences[key]

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        if not waiting:
            return False
        key, awaited = waiting[0].key, waiting[0].slack_s < _AWAITED_S
        chunks, last = self._chunks(key, self._sentences.pop(key), awaited), False
        while not last:
            try:
                chunk = next(chunks)
            except Exception as error:  # one odd sentence must not stop the other calls' voice
                chunk = Chunk(key, np.zeros(0, np.float32), True, error=f"Piper failed: {error}")
            emit([chunk])
            last = chunk.last
        return True

    def _chunks(self, key: int, sentence: Sentence, awaited: bool) -> Iterator[Chunk]:
        model, speaker = self._speakers[sentence.speaker] if sentence.speaker else self._default
        frames = model.frames(without_tags(sentence.text), speaker, sentence.repeatable)
        count, lead = frames.shape[1], _SAFETY * self._costs[model]
        opening = max(_OPENING_FRAMES, int(count * lead / (1 + lead)))
        may_cut = model.in_pieces and model.rate_hz == self.rate_hz and not sentence.repeatable
        shorten = _PauseLimit(model.rate_hz).shorten
        if awaited and may_cut and opening < 0.7 * count:
            yield Chunk(key, self._trimmed(shorten(model.samples(frames, speaker, 0, opening))))
            rest = shorten(model.samples(frames, speaker, opening, count))
        else:
            whole = shorten(model.samples(frames, speaker, 0, count))
            rest = self._trimmed(resample(whole, model.rate_hz, self.rate_hz))
        yield Chunk(key, np.pad(rest, (0, int(_PAUSE_S * self.rate_hz))), True)

    def _trimmed(self, samples: Samples) -> Samples:
        sound = np.flatnonzero(np.abs(samples) > _SILENCE)
        return samples[max(sound[0] - int(_LEAD_S * self.rate_hz), 0) if len(sound) else 0 :]


class _PauseLimit:
    """Shortens pauses. A voice from audiobooks rests so long at a comma that callers speak."""

    def __init__(self, rate_hz: int) -> None:
        self._most, self._quiet = int(_LONGEST_PAUSE_S * rate_hz) // _WINDOW, 0

    def shorten(self, samples: Samples) -> Samples:
        """Takes a sentence's chunks in order. The end of a pause stays, for a soft first sound."""
        windows = np.pad(samples, (0, -len(samples) % _WINDOW)).reshape(-1, _WINDOW)
        loud, kept = windows.std(1) > _PAUSE_RMS, []
        for at in range(len(windows)):
            self._quiet = 0 if loud[at] else self._quiet + 1
            if self._quiet <= self._most or loud[at : at + _SOFT_WINDOWS].any():
                kept.append(at)
        return windows[kept].ravel()


def _speakers_of(stem: str, model: PiperModel) -> dict[str, tuple[PiperModel, int]]:
    """Every name for a speaker of the model. LibriTTS's names are numbers too, and come first."""
    ids = {str(number): number for number in range(model.speaker_count)} | model.speaker_ids
    named = {f"{stem}:{name}": (model, number) for name, number in ids.items()}
    default = {stem: (model, model.default_speaker)}
    return default | named if model.speaker_count > 1 else default


def _no_such_speaker(setting: str, voice: str, model: PiperModel) -> TrunklineError:
    stem, _, speaker = voice.partition(":")
    if model.speaker_count == 1:
        return TrunklineError(f"{setting}: {stem} has only one speaker. Remove ':{speaker}'.")
    names = f", or a name: {listed(model.speaker_ids, speaker)}" if model.speaker_ids else ""
    return TrunklineError(
        f"{setting}: {stem} has no speaker {speaker!r}. Give a number from 0 to "
        f"{model.speaker_count - 1}{names}."
    )


def _cost(model: PiperModel) -> float:
    """Seconds of work for a second of speech."""
    costs = []
    for _ in range(2):
        started_s = time.perf_counter()
        speech_s = len(model.reference(model.default_speaker)) / model.rate_hz
        costs.append((time.perf_counter() - started_s) / speech_s)
    return min(costs)
