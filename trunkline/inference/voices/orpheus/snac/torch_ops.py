"""The codec's steps in torch ops: the CPU path, and the reference for the kernels."""

import torch
from torch import Tensor

from trunkline.inference.voices.orpheus.snac.decoder import (
    TAPS,
    Conv,
    DecoderBlock,
    LayerState,
    ResidualUnit,
    SnacRows,
)


def convolve(x: Tensor, conv: Conv, rows: SnacRows) -> Tensor:
    return _taps(_recall(x, conv.state, rows), conv) + conv.bias


def pair(x: Tensor, block: DecoderBlock, rows: SnacRows) -> Tensor:
    """Snake, then each input beside the one before it."""
    h = _snake(_recall(x, block.state, rows), block.alpha)
    return torch.cat([h[:, 1:], h[:, :-1]], -1)


def residual(x: Tensor, unit: ResidualUnit, rows: SnacRows) -> Tensor:
    whole = _recall(x, unit.conv.state, rows)
    h = _snake(_taps(whole, unit.conv) + unit.conv.bias, unit.alpha)
    middle = (whole.shape[1] - x.shape[1]) // 2
    return whole[:, middle:-middle] + h @ unit.weight + unit.bias


def finish(x: Tensor, conv: Conv, rows: SnacRows) -> Tensor:
    """The last convolution, which sums its channels into one, and tanh."""
    return (_taps(_recall(x, conv.state, rows), conv).sum(-1) + conv.bias).tanh().float()


def _recall(x: Tensor, state: LayerState, rows: SnacRows) -> Tensor:
    """Puts the kept inputs before `x`, zeroes what is outside the sentence, and keeps the end."""
    size, kept = x.shape[1], state.past.shape[2]
    slots, half = rows.slots.long(), rows.steps.long() % 2
    whole = torch.cat([state.past[slots, half], x], 1)
    time = rows.steps[:, None] * size - state.delay + torch.arange(-kept, size, device=x.device)
    inside = (time >= 0) & (time < rows.frames[:, None] * size)
    whole = torch.where(inside[..., None], whole, 0)
    state.past[slots, 1 - half] = whole[:, size:]
    return whole


def _taps(whole: Tensor, conv: Conv) -> Tensor:
    kept = conv.state.past.shape[2]
    size, dilation = whole.shape[1] - kept, kept // (TAPS - 1)
    h = whole if conv.alpha is None else _snake(whole, conv.alpha)
    out = h[:, :size] * conv.taps[0]
    for tap in range(1, TAPS):
        out.addcmul_(h[:, tap * dilation : tap * dilation + size], conv.taps[tap])
    return out


def _snake(x: Tensor, alpha: Tensor) -> Tensor:
    return (x + torch.sin(alpha * x).square() / (alpha + 1e-9)).to(x.dtype)
