"""The config file's keys for a worker's models."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from trunkline.settings.formats.json_table import JsonTable
from trunkline.settings.value_types import FilePath, Model, Positive, Section, checked_url

# These ignore the other keys, so that a variable can turn off the model of any profile.
_NO_MODEL = ("none", "replay")
_QWEN3_SAMPLING = {"temperature": 0.9, "top_k": 50, "top_p": 1.0, "repetition_penalty": 1.05}
_SPEECH_FIELDS = {
    "model": "voice.model does",
    "voice": "voice.name or an agent's voice does",
    "input": "that is the text to be spoken",
    "response_format": "the speech must come as WAV",
    "stream_format": "the speech must come as WAV",
}
_TRANSCRIPTION_FIELDS = {
    "model": "recognizer.model does",
    "language": "recognizer.language or an agent's language does",
    "prompt": "an agent's vocabulary and questions do",
    "file": "that is the caller's audio",
}


def _base_address(text: str) -> str:
    if not re.fullmatch(r"https?://[^?#]+", text):
        raise ValueError("this must be a URL with no query, such as http://127.0.0.1:8000/v1")
    return text


def _api_address(text: str, info: pydantic.ValidationInfo) -> str:
    """Only an OpenAI-compatible server's may have a query, such as Azure's `?api-version=`."""
    if info.data.get("engine") not in ("openai", *_NO_MODEL):
        return _base_address(text)
    if not re.fullmatch(r"https?://[^?#]+(\?[^#]*)?", text):
        raise ValueError("this must be a URL, such as http://127.0.0.1:8000/v1")
    return text


def _check_extra_body(body: JsonTable, engine: str, taken: dict[str, str]) -> None:
    """`taken` has the fields that may not be set, each with the reason."""
    if body and engine not in ("openai", *_NO_MODEL):
        raise ValueError('extra_body needs engine = "openai"')
    if field := min(body.keys() & taken.keys(), default=None):
        raise ValueError(f"extra_body cannot set {field}, since {taken[field]}. Remove it")


_ApiUrl = Annotated[str, AfterValidator(_api_address)]


def _without_region(language: str) -> str:
    if re.search("[-_]", language):
        raise ValueError("this takes no region. Give that in each agent's language")
    return language


def _socket_address(text: str) -> str:
    example = "ws://127.0.0.1:8998/api/chat"
    return checked_url(text, "ws", f"this must be a WebSocket's URL, such as {example}")


class VoiceSettings(Section):
    """`[voice]`: the text-to-speech engine."""

    engine: Literal["piper", "orpheus", "qwen3-tts", "f5", "openai", "replay", "none"] = "piper"
    model: Model | None = None
    name: str | None = None
    codec: Model | None = None
    device: Literal["cuda", "cpu"] = "cuda"
    dtype: Literal["bfloat16", "fp8", "float32"] = "bfloat16"
    temperature: float = Field(0.6, ge=0, le=2)
    top_k: int = Field(0, ge=0, le=2048)
    top_p: float = Field(0.8, gt=0, le=1)
    repetition_penalty: float = Field(1.1, ge=1, le=2)
    cache_gb: Positive | None = None
    stored_opening: bool = True
    phrase_cache_mb: float = Field(64, ge=0, le=65536)
    seed: int | None = Field(None, ge=0, lt=2**32)
    talker: Literal["builtin", "vllm", "llama.cpp", "tensorrt-llm"] = "builtin"
    url: _ApiUrl | None = None
    api_key_env: str | None = None
    extra_body: JsonTable = {}
    server_command: list[str] = []
    reference: FilePath | None = None
    reference_text: str | None = Field(None, min_length=1)
    steps: int | None = Field(None, ge=1, le=128)

    @property
    def samples_codes(self) -> bool:
        """Whether a talker samples its codes, for a codec in the worker to decode."""
        return self.engine in ("orpheus", "qwen3-tts")

    @property
    def runs_here(self) -> bool:
        """Whether the worker itself runs a torch model for it."""
        return self.samples_codes or (self.engine == "f5" and not self.url)

    @property
    def is_remote(self) -> bool:
        """Whether a server outside the worker makes all or part of the speech."""
        return self.engine not in _NO_MODEL and bool(self.url or self.talker != "builtin")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _makers_sampling(cls, given: Any) -> Any:
        """The fields' own defaults are Orpheus's."""
        qwen3 = isinstance(given, dict) and given.get("engine") == "qwen3-tts"
        return _QWEN3_SAMPLING | given if qwen3 else given

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.engine in _NO_MODEL:
            return self
        if self.talker != "builtin" and self.engine != "orpheus":
            raise ValueError(f'the talker {self.talker} needs engine = "orpheus"')
        if self.server_command and self.talker != "vllm":
            raise ValueError('server_command needs talker = "vllm"')
        if self.url and self.talker == "builtin" and self.engine not in ("f5", "openai"):
            raise ValueError('url needs a talker such as "vllm", or engine = "f5" or "openai"')
        if not self.url and self.talker in ("llama.cpp", "tensorrt-llm"):
            raise ValueError(f"the talker {self.talker} needs a url")
        if self.engine == "openai" and not (self.url and self.model):
            raise ValueError('engine = "openai" needs url and model')
        if self.engine == "f5" and not (self.reference and self.reference_text):
            raise ValueError('engine = "f5" needs reference and reference_text')
        if self.engine not in ("f5", "qwen3-tts") and (self.reference or self.reference_text):
            raise ValueError('reference and reference_text need engine = "f5" or "qwen3-tts"')
        if self.reference_text and not self.reference:
            raise ValueError("reference_text needs reference, the recording of those words")
        if self.engine != "f5" and self.steps:
            raise ValueError('steps needs engine = "f5"')
        if self.engine == "qwen3-tts" and self.dtype == "fp8":
            raise ValueError('Qwen3-TTS does not run in fp8. Set dtype = "bfloat16"')
        _check_extra_body(self.extra_body, self.engine, _SPEECH_FIELDS)
        for key, reason in self._unused_keys().items():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} {reason}. Remove it")
        return self

    def _unused_keys(self) -> dict[str, str]:
        keys = {} if self.is_remote else {"api_key_env": "is for a model in a server"}
        if self.engine == "qwen3-tts":
            keys["codec"] = "is part of a Qwen3-TTS checkpoint"
        else:
            keys["top_k"] = "is for Qwen3-TTS"
        if not self.samples_codes:
            sampling = "temperature", "top_p", "repetition_penalty", "cache_gb"
            keys |= dict.fromkeys(sampling, "is for Orpheus and Qwen3-TTS")
        elif self.url or self.server_command:
            fixed = ["cache_gb", *["dtype"] * (self.dtype == "fp8")]
            keys |= dict.fromkeys(fixed, "is set when the talker's server is started")
        if self.engine != "orpheus" or self.talker != "builtin":
            keys["stored_opening"] = "is for Orpheus with the built-in talker"
        if self.engine == "openai":
            keys["seed"] = "cannot be sent to such a server"
        if self.engine == "f5" and self.url:
            built_in = "is fixed in F5-TTS's Triton server, and cannot be sent to it"
            keys |= dict.fromkeys(("steps", "seed", "codec", "device", "dtype"), built_in)
        elif not self.runs_here:
            keys |= {"codec": "is for Orpheus and F5", "dtype": "is for Orpheus, Qwen3-TTS and F5"}
        return keys


class RecognizerSettings(Section):
    """`[recognizer]`: the speech-to-text engine."""

    engine: Literal["whisper", "openai", "replay", "none"] = "whisper"
    model: Model | None = None
    second_model: Literal[""] | Model | None = None
    device: Literal["cuda", "cpu"] = "cpu"
    language: Annotated[str, AfterValidator(_without_region)] = "en"
    url: _ApiUrl | None = None
    api_key_env: str | None = None
    extra_body: JsonTable = {}

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.engine == "openai" and not (self.url and self.model):
            raise ValueError('engine = "openai" needs url and model')
        if (self.url or self.api_key_env) and self.engine not in ("openai", *_NO_MODEL):
            raise ValueError('url and api_key_env need engine = "openai"')
        elsewhere = self.engine == "openai" or (self.engine, self.device) == ("whisper", "cuda")
        if self.second_model and elsewhere:
            raise ValueError('second_model needs engine = "whisper" and device = "cpu"')
        _check_extra_body(self.extra_body, self.engine, _TRANSCRIPTION_FIELDS)
        form = str(self.extra_body.get("response_format", "json"))
        if self.extra_body.get("stream") or not form.endswith("json"):
            raise ValueError(
                "the transcript must come whole and as JSON, so extra_body cannot set stream, or a "
                "response_format other than json or verbose_json"
            )
        return self


class DuplexSettings(Section):
    """`[duplex]`: the servers of a model that both listens and speaks."""

    engine: Literal["moshi", "nemotron", "nemotron-turns", "realtime"]
    urls: list[str] = Field(min_length=1)
    model: str | None = None
    api_key_env: str | None = None
    calls_per_server: int | None = Field(None, ge=1, le=4096)
    transcriber: str | None = None

    @pydantic.field_validator("urls")
    @classmethod
    def _addresses(cls, urls: list[str], info: pydantic.ValidationInfo) -> list[str]:
        if not (engine := info.data.get("engine")):
            return urls
        return list(map(_base_address if engine == "nemotron-turns" else _socket_address, urls))

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.transcriber and self.engine != "realtime":
            raise ValueError('transcriber needs engine = "realtime"')
        if self.model and self.engine == "moshi":
            raise ValueError("Moshi's server chooses its own model")
        return self
