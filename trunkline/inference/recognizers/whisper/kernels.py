"""Whisper's residual sum and layer norm as one Triton kernel."""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor


def add_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Computes `model.add_norm`, for contiguous tensors."""
    out, width = torch.empty_like(residual), len(weight)
    block = triton.next_power_of_2(width)
    _add_norm[(x.numel() // width,)](x, residual, weight, bias, out, width, block)
    return out


@triton.jit
def _add_norm(
    x: tl.tensor, residual: tl.tensor, weight: tl.tensor, bias: tl.tensor, out: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.arange(0, BLOCK)
    inside, at = column < WIDTH, tl.program_id(0) * WIDTH + column
    total = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(residual + at, inside, 0.0)
    total = tl.clamp(total, -65504.0, 65504.0)  # the large checkpoints can overflow fp16
    tl.store(residual + at, total, inside)
    centred = tl.where(inside, total - tl.sum(total) / WIDTH, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / WIDTH + 1e-5)
    scaled = normal * tl.load(weight + column, inside) + tl.load(bias + column, inside)
    tl.store(out + at, scaled, inside)
