"""Reads a SNAC checkpoint, or makes up one of the same shape."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.inference.checkpoints import read_json

_SETTING = "voice.codec"
_FILE = "pytorch_model.bin"
_WEIGHT_NORMS = (  # the names of the gain and the direction, in torch's newer and older spelling
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
    ("weight_g", "weight_v"),
)
_REQUIRED = {
    "vq_strides": [4, 2, 1],
    "codebook_size": 4096,
    "attn_window_size": None,
    "depthwise": True,
}


@dataclass(frozen=True)
class SnacWeights:
    """A SNAC checkpoint. `tensor(name, *shape)` gives a parameter, with weight norm folded in."""

    tensor: Callable[..., Tensor]
    rate_hz: int = 24_000
    latent: int = 768
    width: int = 1024
    strides: tuple[int, ...] = (8, 8, 4, 2)
    code_dim: int = 8
    noise: bool = True


def load(model: str) -> SnacWeights:
    config = read_json(model, "config.json", _SETTING)
    for key, value in _REQUIRED.items():
        if config.get(key, ...) != value:
            raise TrunklineError(
                f"{_SETTING}: {model} is not the 24 kHz SNAC that Orpheus speaks: "
                f"its {key} is not {value}."
            )
    path = downloads.fetch(model, [_FILE], _SETTING) / _FILE
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise TrunklineError(f"{_SETTING}: {path} is damaged ({str(error)[:100]}).") from None

    def tensor(name: str, *shape: int) -> Tensor:
        found = _parameter(state, name)
        if found is None or tuple(found.shape) != shape:
            raise TrunklineError(f"{_SETTING}: {model} has no {name} of shape {shape}.")
        return found

    try:
        return SnacWeights(
            tensor,
            config["sampling_rate"],
            config.get("latent_dim") or config["encoder_dim"] * 2 ** len(config["encoder_rates"]),
            config["decoder_dim"],
            tuple(config["decoder_rates"]),
            config["codebook_dim"],
            config["noise"],
        )
    except KeyError as key:
        raise TrunklineError(f"{_SETTING}: {model} has no {key} in its config.json.") from None


def _parameter(state: Mapping[str, Any], name: str) -> Tensor | None:
    if name in state:
        return torch.as_tensor(state[name]).float()
    layer = name.removesuffix(".weight")
    for names in _WEIGHT_NORMS:
        gain, direction = (f"{layer}.{each}" for each in names)
        if gain in state and direction in state:
            # The norm spans all axes but the first, even where that is the input's (transposed).
            vector = state[direction].float()
            folded: Tensor = vector * state[gain] / vector.norm(dim=(1, 2), keepdim=True)
            return folded
    return None


def random() -> SnacWeights:
    """Weights for timing, scaled so that the output is noise at about the level of speech."""

    def tensor(name: str, *shape: int) -> Tensor:
        generator = torch.Generator().manual_seed(int.from_bytes(name.encode()) % (2**61 - 1))
        values = torch.randn(shape, generator=generator)
        if name.endswith("alpha"):
            return (0.3 * values).exp()
        if name.endswith("codebook.weight"):
            return values
        scale: float = 0.02 if name.endswith("bias") else 0.5 / values[0].numel() ** 0.5
        return values * scale

    return SnacWeights(tensor)
