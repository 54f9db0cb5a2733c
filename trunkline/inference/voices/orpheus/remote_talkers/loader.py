"""The steps of loading that are the same for every talker in a server."""

import logging

import torch

from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice, TalkerClient
from trunkline.inference.voices.orpheus.snac.codec import SnacCodec
from trunkline.inference.voices.orpheus.snac.loader import DEFAULT_CODEC, build_codec, load_snac
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

log = logging.getLogger(__name__)

_SLOTS = {"cuda": 256, "cpu": 16}  # unless worker.max_calls says
_SHAPE = layout.SHAPE_3B
_TOKEN_BYTES = _SHAPE.layers * _SHAPE.kv_heads * _SHAPE.head_dim * 2 * 2  # K and V, in 16 bits


def slots_for(settings: VoiceSettings, worker: WorkerSettings) -> int:
    return worker.max_calls or _SLOTS[settings.device]


def tokenizer_for(settings: VoiceSettings, worker: WorkerSettings) -> layout.Tokenize:
    if worker.random_weights:
        return layout.dummy_tokenizer
    return layout.load_tokenizer(settings.model or layout.DEFAULT_MODEL)


def codec_for(settings: VoiceSettings, worker: WorkerSettings, slots: int) -> SnacCodec:
    try:
        return build_codec(load_snac(settings, worker.random_weights), settings, slots)
    except torch.OutOfMemoryError:
        raise TrunklineError(
            "The GPU has no memory left for the codec. Lower worker.max_calls, or give less of "
            "it to a talker's server that shares the card."
        ) from None


def cache_size(tokens: int, size_bytes: int | None = None) -> str:
    if size_bytes:
        return f"{tokens} tokens, {size_bytes / 1e6:.0f} MB"
    return f"{tokens} tokens ({tokens * _TOKEN_BYTES / 1e6:.0f} MB if it is the 3B in 16 bits)"


def serve(
    client: TalkerClient,
    codec: SnacCodec,
    slots: int,
    settings: VoiceSettings,
    worker: WorkerSettings,
) -> RemoteTalkerVoice:
    """Returns a voice that has been timed, and that keeps an eye on its server."""
    random = worker.random_weights
    voice = RemoteTalkerVoice(client, codec, slots, layout.speaker_for(settings.name), random)
    info = voice.info
    voice.about = {
        "voice": f"orpheus {info.model}",
        "talker": client.endpoint.name,
        "voice device": info.device,
        "voice cache": info.cache,
        "voice round trip": client.endpoint.round_trip(),
        "codec": "SNAC, random weights" if random else settings.codec or DEFAULT_CODEC,
        "torch": str(torch.__version__),
        "dtype": f"{codec.dtype} codec",
        "sampling": f"temperature {settings.temperature}, top_p {settings.top_p}, "
        f"repetition penalty {settings.repetition_penalty}",
        "batch": f"up to {slots} streams",
    }
    if settings.device == "cuda":
        voice.about["codec card"] = torch.cuda.get_device_name()
    if info.context and info.context < (least := layout.least_context()):
        voice.about["voice warning"] = warning = (
            f"{client.endpoint.name} has a context of {info.context} tokens for each sentence, "
            f"and a long one takes {least}, so it will be cut off. {info.more_context}"
        )
        log.warning(warning)
    return voice
