"""Talks to a vLLM server's completions API, with token ids both ways."""

import contextlib
import re
from collections.abc import AsyncGenerator

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.inference.voices.orpheus.remote_talkers.loader import Facts, cache_size
from trunkline.inference.voices.orpheus.remote_talkers.model_list import Model
from trunkline.inference.voices.orpheus.snac.codec import CODES_PER_FRAME
from trunkline.inference.voices.orpheus.token_layout import Tokenize
from trunkline.settings import VoiceSettings


class _Choice(msgspec.Struct):
    token_ids: list[int] | None = None
    finish_reason: str | None = None


class _Event(ServerSentEvent):
    choices: list[_Choice] = msgspec.field(default_factory=list)


class Vllm:
    def __init__(
        self, endpoint: Endpoint, model: Model, tokenize: Tokenize, settings: VoiceSettings
    ) -> None:
        self.name, self.endpoint = endpoint.name, endpoint
        self._model, self._tokenize = model, tokenize
        self._options = {
            "model": model.id,
            "stream": True,
            "stream_interval": CODES_PER_FRAME,  # one event a frame, not one a token
            "return_token_ids": True,
            "ignore_eos": True,  # the config's eos ends text, not speech
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "repetition_penalty": settings.repetition_penalty,
            "top_k": 0,  # off. Left out, these two come from the checkpoint's generation config
            "min_p": 0,
        }

    async def answers(self) -> bool:
        return await self.endpoint.status("models") == 200

    def facts(self) -> Facts:
        device = "unknown: look for vLLM among the processes that nvidia-smi lists"
        context = self._model.max_model_len
        return Facts(self._model.id, device, self._cache(), context, "Raise its --max-model-len.")

    async def tokenize(self, text: str) -> list[int]:
        return self._tokenize(text)

    async def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        if context := self._model.max_model_len:  # vLLM refuses a request that could outgrow it
            most_ids = max(min(most_ids, context - len(prompt)), 1)
        request = self._options | {
            "prompt": prompt,
            "max_tokens": most_ids,
            "seed": seed,
            "stop_token_ids": [] if stop is None else [stop],
        }
        answer = events(self.endpoint, "completions", request, _Event)
        async with contextlib.aclosing(answer):
            async for event in answer:
                choice = event.choices[0] if event.choices else _Choice([])
                if choice.token_ids is None and not choice.finish_reason:
                    raise TrunklineError(
                        f"{self.name} sends text without token ids. Use a vLLM that has "
                        "return_token_ids."
                    )
                yield choice.token_ids or []
                if choice.finish_reason in ("stop", "length"):
                    return

    def _cache(self) -> str:
        with contextlib.suppress(TrunklineError, KeyError):
            metrics = self.endpoint.get("../metrics").text
            labels = "".join(re.findall(r"^vllm:cache_config_info\{.*", metrics, re.M))
            told = {name: int(value) for name, value in re.findall(r'(\w+)="(\d+)"', labels)}
            tokens = told["num_gpu_blocks"] * told["block_size"]  # so named on any device
            return cache_size(tokens, told.get("kv_cache_memory_bytes"))
        return 'unknown: look for "KV cache size" in its log'
