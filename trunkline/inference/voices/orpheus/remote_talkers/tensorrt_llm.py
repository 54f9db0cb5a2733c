"""The Orpheus voice whose talker is `trtllm-serve`: ids go in, and their text comes back."""

import contextlib
import logging
from collections.abc import AsyncGenerator

import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.remote_talkers import loader
from trunkline.inference.voices.orpheus.remote_talkers.model_list import ServedModel, find_model
from trunkline.inference.voices.orpheus.remote_talkers.token_text import TokenText
from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice, ServerInfo
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.loading import token
from trunkline.settings.sections import WorkerSettings

log = logging.getLogger(__name__)


class _Choice(msgspec.Struct):
    text: str
    finish_reason: str | None = None


class _Event(ServerSentEvent):
    choices: list[_Choice] = msgspec.field(default_factory=list)


class _Cache(msgspec.Struct, rename="camel"):
    max_num_blocks: int
    tokens_per_block: int


class _Iteration(msgspec.Struct, rename="camel"):
    kv_cache_stats: _Cache


def load_tensorrt_llm(settings: VoiceSettings, worker: WorkerSettings) -> RemoteTalkerVoice:
    assert settings.url
    key = token("voice.api_key_env", settings.api_key_env)
    endpoint = Endpoint("TensorRT-LLM", settings.url, key)
    model = find_model(endpoint, settings.model or layout.DEFAULT_MODEL)
    client = TensorRtLlm(endpoint, model, loader.tokenizer_for(settings, worker), settings)
    slots = loader.slots_for(settings, worker)
    return loader.serve(client, loader.codec_for(settings, worker, slots), slots, settings, worker)


class TensorRtLlm:
    """The `TalkerClient` for `trtllm-serve`."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: ServedModel,
        tokenize: layout.Tokenize,
        settings: VoiceSettings,
    ) -> None:
        self.endpoint = endpoint
        self._model, self._tokenize, self._warned = model, tokenize, False
        self._options = {  # it refuses a request with any field that it does not know
            "model": model.id,
            "stream": True,
            "skip_special_tokens": False,  # a tokenizer may count the audio tokens as special
            "spaces_between_special_tokens": False,
            "temperature": settings.temperature,
            "top_k": 0 if settings.temperature else 1,  # off, or greedy
            "top_p": settings.top_p,
            "repetition_penalty": settings.repetition_penalty,
        }

    async def healthy(self) -> bool:
        """Asks its health page, since its list of models outlives the engine behind it."""
        return await self.endpoint.status("../health") == 200

    def info(self) -> ServerInfo:
        device = "unknown: the server does not call itself TensorRT-LLM. Check with nvidia-smi"
        if self._model.owned_by == "tensorrt_llm":
            device = "cuda, the only device that TensorRT-LLM runs on"
        cache, tokens = "unknown: start it with enable_iter_perf_stats: true", None
        with contextlib.suppress(TrunklineError, IndexError):
            metrics = self.endpoint.parse(self.endpoint.get("../metrics").content, list[_Iteration])
            stats = metrics[-1].kv_cache_stats
            if tokens := stats.max_num_blocks * stats.tokens_per_block:
                cache = loader.cache_size(tokens)
        # It does not tell its --max_seq_len, but no request can be longer than the whole cache.
        return ServerInfo(self._model.id, device, cache, tokens, "Give its KV cache more memory.")

    async def tokenize(self, text: str) -> list[int]:
        return self._tokenize(text)

    async def generate(
        self, prompt: list[int], most_ids: int, seed: int, stop: int | None
    ) -> AsyncGenerator[list[int], None]:
        stops = [] if stop is None else [stop]
        request = self._options | {
            "prompt": prompt,  # ids are taken as they are, where text would get a second BOS
            "max_tokens": most_ids,
            "seed": seed,
            "stop_token_ids": stops,
            "ignore_eos": not stops,  # which turns them off too
        }
        answer = events(self.endpoint, "completions", request, _Event)
        text, count = TokenText(), 0
        async with contextlib.aclosing(answer):
            async for event in answer:
                choice = event.choices[0] if event.choices else _Choice("")
                ids = text.feed(choice.text)
                count += len(ids)
                # The id that stops it is left out of the text.
                yield ids + stops if choice.finish_reason == "stop" else ids
                if choice.finish_reason == "length" and stops and count < most_ids:
                    self._warn_of_context(len(prompt) + count)
                if choice.finish_reason in ("stop", "length"):
                    return

    def _warn_of_context(self, tokens: int) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                f"{self.endpoint.name} cut a sentence off at about {tokens} tokens, and a long one "
                f"takes {layout.least_context()}. Raise its --max_seq_len."
            )
