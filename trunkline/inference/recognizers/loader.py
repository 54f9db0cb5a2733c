"""Loads the recogniser that the settings name. Whisper is imported only when chosen."""

from trunkline.common.prose.languages import base_language
from trunkline.inference.gpu.devices import free_bytes
from trunkline.inference.recognizers.checked import CheckedRecognizer
from trunkline.inference.recognizers.interfaces import Recognizer, RecognizerModel
from trunkline.inference.recognizers.openai import OpenAiRecognizer
from trunkline.inference.recognizers.random_weights import StockWords
from trunkline.inference.recognizers.replay import ReplayRecognizer
from trunkline.media.detect import vad
from trunkline.media.detect.silero import Silero
from trunkline.settings.engines import RecognizerSettings
from trunkline.settings.sections import Settings

ENGLISH_MODEL, MULTILINGUAL_MODEL = "openai/whisper-base.en", "openai/whisper-base"
SECOND_MODEL = "openai/whisper-small"
_LOW_MEMORY_BYTES = 14 * 10**9  # for Whisper, the voice and its cache together


def load_recognizer(settings: Settings) -> Recognizer | None:
    if settings.recognizer.engine == "none":
        return None
    if settings.recognizer.engine == "replay":
        return ReplayRecognizer()
    model, second = _load_model(settings), None
    if name := _second_model(settings.recognizer):
        from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper

        second = Ct2Whisper(name, "recognizer.second_model", _languages(settings))
    vad_model = Silero(settings.media.vad_model or vad.fetch_model())
    on_gpu = (settings.recognizer.engine, settings.recognizer.device) == ("whisper", "cuda")
    return CheckedRecognizer(model, vad_model, settings.recognizer.language, second, on_gpu)


def _load_model(settings: Settings) -> RecognizerModel:
    if settings.recognizer.engine == "openai":
        return OpenAiRecognizer(settings.recognizer)
    languages, random = _languages(settings), settings.worker.random_weights
    english = set(languages.values()) == {"en"}
    name = settings.recognizer.model or (ENGLISH_MODEL if english else MULTILINGUAL_MODEL)
    if settings.recognizer.device == "cpu":
        from trunkline.inference.recognizers.whisper.ct2 import Ct2Whisper

        return Ct2Whisper(name, languages={} if random else languages)
    from trunkline.inference.recognizers.whisper.batched import load_whisper

    voice = settings.voice
    shared = voice.samples_codes and voice.device == "cuda" and not voice.url
    low_memory = shared and free_bytes(settings.worker.memory_gb) < _LOW_MEMORY_BYTES
    model = load_whisper(name, "cuda", languages, random, low_memory)
    return StockWords(model) if random else model


def _second_model(settings: RecognizerSettings) -> str:
    if settings.second_model is None:
        by_default = (settings.engine, settings.device, settings.model) == ("whisper", "cpu", None)
        return SECOND_MODEL if by_default else ""
    return settings.second_model


def _languages(settings: Settings) -> dict[str, str]:
    """The languages that a model must know, by the setting that names each."""
    agents = settings.agents.items()
    named = {f"agents.{name}.language": a.language for name, a in agents if a.language}
    named |= {f"agents.{name}.languages.{tag}": tag for name, a in agents for tag in a.languages}
    named |= {f"worker.languages.{code}": code for code in settings.worker.languages}
    codes = {setting: base_language(tag) for setting, tag in named.items()}
    return {"recognizer.language": settings.recognizer.language} | codes
