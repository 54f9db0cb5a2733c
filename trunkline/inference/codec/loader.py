"""Builds the batched codec that any talker feeds."""

import torch

from trunkline.inference.codec import plain, weights
from trunkline.inference.codec.model import Decoder, Ops
from trunkline.inference.codec.runner import Codec
from trunkline.inference.codec.weights import Snac
from trunkline.settings import VoiceSettings

DEFAULT_CODEC = "hubertsiuzdak/snac_24khz"


def load_snac(settings: VoiceSettings, random_weights: bool) -> Snac:
    return weights.random() if random_weights else weights.load(settings.codec or DEFAULT_CODEC)


def build_codec(snac: Snac, settings: VoiceSettings, streams: int) -> Codec:
    device, dtype = torch.device(settings.device), torch.float32
    ops: Ops = plain
    if device.type == "cuda":
        from trunkline.inference.codec import kernels

        ops, dtype = kernels, dtype if settings.dtype == "float32" else torch.float16
    return Codec(Decoder(snac, streams + 1, device, dtype), ops, streams)
