"""SNAC's decoder, rearranged so that every sample is computed once.

The decoder looks both ways in time. Here each layer keeps its last few inputs and runs late by
as much as it looks ahead. An input from before a sentence's start or after its end is read as
zero, as the one-shot decoder pads it; so a slot needs no clearing between streams, and the end
is flushed by stepping on past it. Tensors are [streams, time, channels].
"""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from trunkline.inference.voices.orpheus.snac.weights import SnacWeights

TAPS = 7
LATENTS = 4  # per frame
_LEVELS = ([0, 0, 0, 0], [1, 1, 4, 4], [2, 3, 5, 6])
"""For each codebook, which of a frame's seven codes each of its four latents takes."""


class SnacRows(NamedTuple):
    """The slot of each stream in a pass, and how far it has come."""

    slots: Tensor  # [streams]
    steps: Tensor  # [streams] passes so far
    frames: Tensor  # [streams] frames so far, this pass's included; flushing adds none


class LayerState(NamedTuple):
    """A layer's last inputs. Steps write the two halves in turn, so no read races a write."""

    past: Tensor  # [slots, 2, kept, channels]
    delay: int  # by how many of its own samples the layer's input is late


class Conv(NamedTuple):
    """Snake (unless `alpha` is None), then a depthwise convolution."""

    state: LayerState
    alpha: Tensor | None
    taps: Tensor  # [TAPS, channels]
    bias: Tensor


class ResidualUnit(NamedTuple):
    """The weights of x + pointwise(snake(conv(x)))."""

    conv: Conv
    alpha: Tensor
    weight: Tensor
    bias: Tensor


class DecoderBlock(NamedTuple):
    """The weights of one upsampling block: Snake, a transposed convolution, noise and units."""

    state: LayerState
    alpha: Tensor
    weight: Tensor  # [this input and the one before, stride * channels out]
    bias: Tensor
    noise: Tensor | None
    units: list[ResidualUnit]


class SnacOps(Protocol):
    """The decoder's steps. `torch_ops` defines them, and `kernels` is the fast way."""

    def convolve(self, x: Tensor, conv: Conv, rows: SnacRows) -> Tensor: ...

    def pair(self, x: Tensor, block: DecoderBlock, rows: SnacRows) -> Tensor: ...

    def residual(self, x: Tensor, unit: ResidualUnit, rows: SnacRows) -> Tensor: ...

    def finish(self, x: Tensor, conv: Conv, rows: SnacRows) -> Tensor: ...


class SnacDecoder:
    """SNAC's decoder with carried state for `slots` streams."""

    def __init__(
        self, snac: SnacWeights, slots: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self.dtype, self.rate_hz = device, dtype, snac.rate_hz
        self.frame = LATENTS * math.prod(snac.strides)
        self.delay = 0
        self.noise_size = sum(
            LATENTS * math.prod(snac.strides[: n + 1]) for n in range(len(snac.strides))
        )
        self._snac, self._slots = snac, slots
        self._levels = torch.tensor(_LEVELS, device=device)
        self._books = [self._book(f"quantizer.quantizers.{n}") for n in range(len(_LEVELS))]

        at, width = "decoder.model", snac.width
        self._stem = self._conv(None, f"{at}.0", snac.latent, 1)
        self._widen = self._pointwise(f"{at}.1", snac.latent, width), self._bias(f"{at}.1", width)
        self._blocks = []
        for index, stride in enumerate(snac.strides, 2):
            self._blocks.append(self._block(f"{at}.{index}.block", width, stride))
            width //= 2
        last = f"{at}.{len(snac.strides) + 3}"
        self._last = Conv(
            self._state(TAPS - 1, width),
            self._alpha(f"{at}.{len(snac.strides) + 2}", width),
            self._keep(snac.tensor(f"{last}.weight", 1, width, TAPS)[0].T),
            self._bias(last, 1),
        )
        self.delay += TAPS // 2

    def step(self, ops: SnacOps, codes: Tensor, noise: Tensor, rows: SnacRows) -> Tensor:
        """Takes [streams, 7] codes and [streams, noise_size] Gaussian noise.

        Returns [streams, frame] samples, `delay` samples late.
        """
        first, second, third = (
            book[codes[:, level]] for book, level in zip(self._books, self._levels, strict=True)
        )
        x = ops.convolve(first + second + third, self._stem, rows) @ self._widen[0] + self._widen[1]
        for block in self._blocks:
            pairs = ops.pair(x, block, rows).flatten(0, 1)
            x = torch.addmm(block.bias, pairs, block.weight).view(len(x), -1, x.shape[2] // 2)
            block_noise, noise = noise[:, : x.shape[1], None], noise[:, x.shape[1] :]
            if block.noise is not None:
                x.addcmul_(x @ block.noise, block_noise)
            for unit in block.units:
                x = ops.residual(x, unit, rows)
        return ops.finish(x, self._last, rows)

    def _block(self, at: str, width: int, stride: int) -> DecoderBlock:
        """Loads a block. Its transposed convolution is a product with two inputs side by side."""
        out = width // 2
        kernel = self._snac.tensor(f"{at}.1.weight", width, out, 2 * stride).transpose(1, 2)
        weight = self._keep(torch.cat([kernel[:, :stride], kernel[:, stride:]]).flatten(1))
        state = self._state(1, width)
        self.delay = self.delay * stride + stride // 2
        noise = self._pointwise(f"{at}.2.linear", out, out) if self._snac.noise else None
        units = []
        for index, dilation in enumerate((1, 3, 9), 2 + self._snac.noise):
            unit = f"{at}.{index}.block"
            conv = self._conv(self._alpha(f"{unit}.0", out), f"{unit}.1", out, dilation)
            mix = self._pointwise(f"{unit}.3", out, out), self._bias(f"{unit}.3", out)
            units.append(ResidualUnit(conv, self._alpha(f"{unit}.2", out), *mix))
        bias = self._bias(f"{at}.1", out).repeat(stride)
        return DecoderBlock(state, self._alpha(f"{at}.0", width), weight, bias, noise, units)

    def _conv(self, alpha: Tensor | None, at: str, width: int, dilation: int) -> Conv:
        taps = self._keep(self._snac.tensor(f"{at}.weight", width, 1, TAPS)[:, 0].T)
        state = self._state((TAPS - 1) * dilation, width)
        self.delay += TAPS // 2 * dilation
        return Conv(state, alpha, taps, self._bias(at, width))

    def _book(self, at: str) -> Tensor:
        snac = self._snac
        codes = snac.tensor(f"{at}.codebook.weight", 4096, snac.code_dim)
        out = snac.tensor(f"{at}.out_proj.weight", snac.latent, snac.code_dim, 1)[..., 0]
        return self._keep(codes @ out.T + snac.tensor(f"{at}.out_proj.bias", snac.latent))

    def _state(self, kept: int, width: int) -> LayerState:
        past = torch.zeros(self._slots, 2, kept, width, device=self.device, dtype=self.dtype)
        return LayerState(past, self.delay)

    def _pointwise(self, at: str, width: int, out: int) -> Tensor:
        return self._keep(self._snac.tensor(f"{at}.weight", out, width, 1)[..., 0].T)

    def _bias(self, at: str, width: int) -> Tensor:
        return self._keep(self._snac.tensor(f"{at}.bias", width))

    def _alpha(self, at: str, width: int) -> Tensor:
        return self._snac.tensor(f"{at}.alpha", 1, width, 1).flatten().to(self.device)

    def _keep(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype).contiguous()
