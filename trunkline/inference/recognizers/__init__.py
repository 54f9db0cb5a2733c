"""The `Recognizer` seam, and the engines behind it. Each is imported only when chosen."""

from collections.abc import Sequence
from typing import Protocol

from trunkline.inference.devices import free_bytes
from trunkline.media.pcm import Samples
from trunkline.settings import Settings

_CRAMPED_BYTES = 14 * 10**9  # for Whisper, Orpheus and its cache together


class Recognizer(Protocol):
    max_batch: int
    about: dict[str, str]

    @property
    def available(self) -> bool:
        """False while a server that it needs is away."""

    def transcribe(
        self, utterances: Sequence[Samples], tokens: int | None = None, language: str | None = None
    ) -> list[str]:
        """Takes 16 kHz audio of at most 30 s each. An utterance without words gives "".

        For a benchmark, `tokens` is how many to decode, whatever is heard.
        """


def load_recognizer(settings: Settings) -> Recognizer | None:
    if settings.recognizer.engine == "whisper" and not settings.worker.random_weights:
        from trunkline.inference.recognizers.whisper_format import check_language

        for name, agent in settings.agents.items():
            if agent.language:
                check_language(settings.recognizer.model, agent.language, f"agents.{name}.language")
    match settings.recognizer.engine:
        case "whisper" if settings.recognizer.device == "cuda":
            from trunkline.inference.recognizers.whisper_torch import load_whisper

            voice = settings.voice
            shared = voice.engine == "orpheus" and voice.device == "cuda" and not voice.url
            cramped = shared and free_bytes(settings.worker.memory_gb) < _CRAMPED_BYTES
            return load_whisper(settings.recognizer, settings.worker.random_weights, cramped)
        case "whisper":
            from trunkline.inference.recognizers.whisper_ct2 import Whisper

            return Whisper(settings.recognizer)
        case "openai":
            from trunkline.inference.recognizers.openai import OpenAiRecognizer

            return OpenAiRecognizer(settings.recognizer)
        case "replay":
            from trunkline.inference.recognizers.replay import ReplayRecognizer

            return ReplayRecognizer()
        case "none":
            return None
