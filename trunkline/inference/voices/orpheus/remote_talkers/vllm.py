"""Builds the Orpheus voice whose talker is a vLLM server: a running one, or one started here."""

import contextlib
import importlib.util
import json
import re
import sys
import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path

import msgspec
import torch

from trunkline.common.errors import TrunklineError
from trunkline.inference.checkpoints import read_json
from trunkline.inference.gpu.devices import free_bytes
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.remote_talkers import loader
from trunkline.inference.voices.orpheus.remote_talkers.model_list import ServedModel, find_model
from trunkline.inference.voices.orpheus.remote_talkers.vllm_server import VllmServer
from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice, ServerInfo
from trunkline.inference.voices.orpheus.snac.codec import CODES_PER_FRAME
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.loading import token
from trunkline.settings.sections import WorkerSettings

_CONTEXT = 4096  # holds the longest sentence, where the checkpoint asks for 131,072
_SPARE_BYTES = 2 * 10**9  # for the recogniser's working memory, and vLLM's own CUDA context
_CPU_CACHE_GB = 2


class _Choice(msgspec.Struct):
    token_ids: list[int] | None = None
    finish_reason: str | None = None


class _Event(ServerSentEvent):
    choices: list[_Choice] = msgspec.field(default_factory=list)


def load_vllm(settings: VoiceSettings, worker: WorkerSettings) -> RemoteTalkerVoice:
    key = token("voice.api_key_env", settings.api_key_env)
    name = settings.model or layout.DEFAULT_MODEL
    if not (settings.url or settings.server_command or importlib.util.find_spec("vllm")):
        raise TrunklineError(
            'voice.talker = "vllm" needs vLLM. Install Trunkline with its vllm extra (pip install '
            '".[vllm]"), name a running server in voice.url, or set voice.server_command.'
        )
    random, slots = worker.random_weights, loader.slots_for(settings, worker)
    tokenize = loader.tokenizer_for(settings, worker)
    codec = loader.codec_for(settings, worker, slots)  # first: the server takes what memory is left

    with contextlib.ExitStack() as stack:
        if settings.url:
            endpoint = Endpoint("vLLM", settings.url, key)
        else:
            if random:
                name = stack.enter_context(tempfile.TemporaryDirectory(prefix="trunkline-"))
                Path(name, "config.json").write_text(json.dumps(_random_config()))
            command = settings.server_command or default_command(settings, worker, name)
            if random:
                command = [*command, "--load-format", "dummy", "--skip-tokenizer-init"]
            server = VllmServer(command, name, key)
            stack.callback(server.close)
            endpoint = server.endpoint
        client = Vllm(endpoint, find_model(endpoint, name), tokenize, settings)
        voice = loader.serve(client, codec, slots, settings, worker)
        voice.resources.push(stack.pop_all())
    if random and not settings.url:
        voice.about["voice"] = "orpheus, random weights at the 3B shape"
    return voice


class Vllm:
    """The `TalkerClient` for vLLM's completions API, with token ids both ways."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: ServedModel,
        tokenize: layout.Tokenize,
        settings: VoiceSettings,
    ) -> None:
        self.endpoint = endpoint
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

    async def healthy(self) -> bool:
        return await self.endpoint.status("models") == 200

    def info(self) -> ServerInfo:
        device = "unknown: look for vLLM among the processes that nvidia-smi lists"
        context, more = self._model.max_model_len, "Raise its --max-model-len."
        return ServerInfo(self._model.id, device, self._cache(), context, more)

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
                        f"{self.endpoint.name} sends text without token ids. Use a vLLM that has "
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
            return loader.cache_size(tokens, told.get("kv_cache_memory_bytes"))
        return 'unknown: look for "KV cache size" in its log'


def default_command(settings: VoiceSettings, worker: WorkerSettings, model: str) -> list[str]:
    config = read_json(model, "config.json", "voice.model")
    context = min(config.get("max_position_embeddings", _CONTEXT), _CONTEXT)
    # Not `vllm serve`, which fails in builds that are packaged under another name.
    command = [sys.executable, "-Pm", "vllm.entrypoints.launchers.api_server.entry"]
    command += ["--max-model-len", str(context)]
    command += ["--max-num-seqs", str(loader.slots_for(settings, worker))]
    command += ["--disable-uvicorn-access-log"]
    # Otherwise vLLM picks: a quantised checkpoint or an older card may need float16.
    if settings.dtype == "float32":
        command += ["--dtype", "float32"]
    elif settings.dtype == "fp8":
        command += ["--quantization", "fp8"]
    if settings.device == "cuda":
        free, total = free_bytes(worker.memory_gb), torch.cuda.mem_get_info()[1]
        if (share := (free - _SPARE_BYTES) / total) < 0.01:
            raise TrunklineError(
                f"The GPU has only {free / 1e9:.1f} GB free for vLLM. Stop other programs on it, "
                "or raise worker.memory_gb."
            )
        command += ["--gpu-memory-utilization", f"{share:.2f}"]
    elif not torch.accelerator.is_available():
        command += ["--enforce-eager"]  # compiling for a CPU needs a C++ compiler
    if cache_gb := settings.cache_gb or (settings.device == "cpu" and _CPU_CACHE_GB):
        command += ["--kv-cache-memory-bytes", str(int(cache_gb * 1e9))]
    return command


def _random_config() -> dict[str, object]:
    shape = layout.SHAPE_3B
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.mlp,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "vocab_size": shape.vocabulary,
        "rms_norm_eps": shape.eps,
        "rope_parameters": shape.rope,
        "max_position_embeddings": 131_072,
        "tie_word_embeddings": True,
    }
