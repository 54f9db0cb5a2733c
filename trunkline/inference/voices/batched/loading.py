"""Chooses the kernels for a device, and sizes a talker and its codec to the memory that is free."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch

from trunkline.common.errors import TrunklineError
from trunkline.inference.gpu import devices, torch_ops
from trunkline.inference.gpu.talker import TalkerLimits
from trunkline.inference.gpu.transformer import Transformer, TransformerOps
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

Codec = TypeVar("Codec")

_CPU_CACHE_BYTES, _CPU_STREAMS = 2 * 10**9, 8
_TALKER_BYTES = 600 * 10**6  # left free for the heads, the graphs and their working memory


def choose_ops(settings: VoiceSettings) -> tuple[TransformerOps, dict[str, str]]:
    """The ops for the device, and what to report of it."""
    about = {"torch": str(torch.__version__)}
    if settings.device == "cpu":
        return torch_ops, about
    import triton

    from trunkline.inference.gpu import kernels

    card = torch.cuda.get_device_name()
    devices.require_precision(settings.dtype, card, torch.cuda.get_device_capability())
    return kernels, about | {"card": card, "triton": triton.__version__}


def fit(
    model: Transformer,
    build_codec: Callable[[int], Codec],
    settings: VoiceSettings,
    worker: WorkerSettings,
    largest: TalkerLimits,
    sentence_tokens: int,
    stream_bytes: int = 0,
    codec_bytes: int = 0,
) -> tuple[TalkerLimits, Codec]:
    """Builds the codec for as many of `largest.streams` as fit, and gives the KV cache the rest.

    A stream takes `sentence_tokens` of the cache, `stream_bytes` of the talker's beside it, and
    about `codec_bytes` of the codec's.
    """
    on_cpu = settings.device == "cpu"

    def limits_for(most: int, other_bytes: int) -> TalkerLimits:
        if settings.cache_gb:
            cache_bytes = int(settings.cache_gb * 1e9)
        elif on_cpu:
            cache_bytes = _CPU_CACHE_BYTES
        else:
            free = max(devices.free_bytes(worker.memory_gb) - _TALKER_BYTES, 0)
            most = min(most, free // (sentence_tokens * model.token_bytes + other_bytes))
            cache_bytes = free - most * other_bytes
        kept_back = largest.context + largest.page_size  # for the oldest stream and padding
        sentences = (cache_bytes // model.token_bytes - kept_back) // sentence_tokens
        return replace(largest, streams=max(min(most, sentences), 1), cache_bytes=cache_bytes)

    wanted = worker.max_calls or (_CPU_STREAMS if on_cpu else largest.streams)
    limits = limits_for(min(wanted, largest.streams), stream_bytes + codec_bytes)
    codec = build_codec(limits.streams)
    limits = limits_for(limits.streams, stream_bytes)  # the codec has taken its part
    if limits.cache_pages(model) * limits.page_size <= limits.context:
        raise TrunklineError(
            f"The KV cache of {limits.cache_bytes / 1e9:.2f} GB cannot hold one long sentence. "
            "Raise voice.cache_gb or worker.memory_gb, or free memory on the device."
        )
    return limits, codec


def describe(model: Transformer, limits: TalkerLimits) -> dict[str, str]:
    tokens = limits.cache_pages(model) * limits.page_size
    return {
        "voice device": str(torch.empty(0, device=model.device).device),  # with its number
        "voice cache": f"{tokens} tokens in pages of {limits.page_size}, "
        f"{tokens * model.token_bytes // 10**6} MB",
        "batch": f"up to {limits.streams} streams and {limits.prefill} prompt tokens a pass",
    }
