"""Builds the batched codec that any talker feeds."""

import torch

from trunkline.inference.voices.orpheus.snac import torch_ops, weights
from trunkline.inference.voices.orpheus.snac.codec import SnacCodec
from trunkline.inference.voices.orpheus.snac.decoder import SnacDecoder, SnacOps
from trunkline.inference.voices.orpheus.snac.weights import SnacWeights
from trunkline.settings.engines import VoiceSettings

DEFAULT_CODEC = "hubertsiuzdak/snac_24khz"


def load_snac(settings: VoiceSettings, random_weights: bool) -> SnacWeights:
    return weights.random() if random_weights else weights.load(settings.codec or DEFAULT_CODEC)


def build_codec(snac: SnacWeights, settings: VoiceSettings, streams: int) -> SnacCodec:
    device, dtype = torch.device(settings.device), torch.float32
    ops: SnacOps = torch_ops
    if device.type == "cuda":
        from trunkline.inference.voices.orpheus.snac import kernels

        ops, dtype = kernels, dtype if settings.dtype == "float32" else torch.float16
    return SnacCodec(SnacDecoder(snac, streams + 1, device, dtype), ops, streams)
