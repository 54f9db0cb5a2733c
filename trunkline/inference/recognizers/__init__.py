"""The `Recognizer` seam, and the engines behind it. Each is imported only when chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from trunkline.contracts.wire import NO_HINT, Hint
from trunkline.inference.gpu.devices import free_bytes
from trunkline.media.audio.pcm import Samples
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero
from trunkline.settings import Settings
from trunkline.settings.engines import RecognizerSettings

ENGLISH_MODEL, MULTILINGUAL_MODEL = "openai/whisper-base.en", "openai/whisper-base"
SECOND_MODEL = "openai/whisper-small"
_CRAMPED_BYTES = 14 * 10**9  # for Whisper, Orpheus and its cache together


@dataclass(frozen=True)
class Utterance:
    samples: Samples  # at 16 kHz, and at most 30 s
    language: str = ""  # the worker's own
    hint: Hint = NO_HINT
    output_tokens: int | None = None  # decode so many, whatever is heard, as with `ignore_eos`


@dataclass(frozen=True)
class Recognition:
    texts: list[str]  # likeliest first, and none for an utterance without words
    voiced: bool = False  # someone spoke clearly


class Recognizer(Protocol):
    max_batch: int
    about: dict[str, str]

    @property
    def available(self) -> bool:
        """False while a server that it needs is away."""

    def transcribe(self, utterances: Sequence[Utterance]) -> list[Recognition]: ...


@dataclass(frozen=True)
class Query:
    """One try at an utterance."""

    samples: Samples
    language: str = "en"
    prompt: str = ""  # the text that seems to come before it
    alternatives: bool = False  # whether more texts than the likeliest are wanted
    full_window: bool = False  # whether to take no short cut
    output_tokens: int | None = None  # as in `Utterance`


@dataclass(frozen=True)
class Decoded:
    texts: list[str]  # likeliest first, and at least one
    log_chance: float = 0  # the mean over the likeliest's tokens, if the engine tells
    cut_off: bool = False  # it had not ended at the most tokens that its audio may take
    margin: float = math.inf  # with alternatives: the log chance by which its closest call was won


class RecognizerModel(Protocol):
    """A model that writes something for any sound. `CheckedRecognizer` decides what to believe."""

    max_batch: int
    about: dict[str, str]

    @property
    def available(self) -> bool: ...

    def decode(self, queries: Sequence[Query]) -> list[Decoded]: ...


def load_recognizer(settings: Settings) -> Recognizer | None:
    if settings.recognizer.engine == "none":
        return None
    if settings.recognizer.engine == "replay":
        from trunkline.inference.recognizers.replay import ReplayRecognizer

        return ReplayRecognizer()
    from trunkline.inference.recognizers.checked import CheckedRecognizer

    engine, second = _load_engine(settings), None
    if second_model := _second_model(settings.recognizer):
        from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper

        _check_languages(second_model, settings, "recognizer.second_model")
        second = Ct2Whisper(second_model, "recognizer.second_model")
    vad_model = Silero(settings.media.vad_model or vad.fetch_model())
    return CheckedRecognizer(engine, vad_model, settings.recognizer.language, second)


def _load_engine(settings: Settings) -> RecognizerModel:
    if settings.recognizer.engine == "openai":
        from trunkline.inference.recognizers.openai import OpenAiRecognizer

        return OpenAiRecognizer(settings.recognizer)
    english = set(_languages(settings).values()) == {"en"}
    model = settings.recognizer.model or (ENGLISH_MODEL if english else MULTILINGUAL_MODEL)
    if not settings.worker.random_weights:
        _check_languages(model, settings, "recognizer.model")
    if settings.recognizer.device == "cpu":
        from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper

        return Ct2Whisper(model)
    from trunkline.inference.recognizers.whisper.batched import load_whisper

    voice = settings.voice
    shared = voice.engine == "orpheus" and voice.device == "cuda" and not voice.url
    cramped = shared and free_bytes(settings.worker.memory_gb) < _CRAMPED_BYTES
    return load_whisper(model, "cuda", settings.worker.random_weights, cramped)


def _second_model(settings: RecognizerSettings) -> str:
    if settings.second_model is None:
        by_default = (settings.engine, settings.device, settings.model) == ("whisper", "cpu", None)
        return SECOND_MODEL if by_default else ""
    return settings.second_model


def _languages(settings: Settings) -> dict[str, str]:
    """By the setting that names each."""
    agents = settings.agents.items()
    named = {f"agents.{name}.language": a.language for name, a in agents if a.language}
    return {"recognizer.language": settings.recognizer.language} | named


def _check_languages(model: str, settings: Settings, model_setting: str) -> None:
    from trunkline.inference.recognizers.whisper.model_format import read_format

    format_ = read_format(model, model_setting)
    for setting, language in _languages(settings).items():
        format_.language_id(language, setting)
