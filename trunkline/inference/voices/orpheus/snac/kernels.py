"""The codec's steps as Triton kernels. `torch_ops` says what each one computes.

A program handles a tile of one stream's samples. Both Snakes of a residual unit and the depthwise
convolution between them are one kernel. Its pointwise product is left to cuBLAS, because as part
of the kernel it takes so many registers that the whole runs slower.
"""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from trunkline.inference.voices.orpheus.snac import torch_ops
from trunkline.inference.voices.orpheus.snac.decoder import (
    Conv,
    DecoderBlock,
    LayerState,
    ResidualUnit,
    SnacRows,
)

convolve = torch_ops.convolve  # only the first layer, on four latents: not worth a kernel


def pair(x: Tensor, block: DecoderBlock, rows: SnacRows) -> Tensor:
    out = x.new_empty(*x.shape[:2], 2 * x.shape[2])
    _pair[_grid(x)](out, block.alpha, *_source(x, block.state, rows))
    return out


def residual(x: Tensor, unit: ResidualUnit, rows: SnacRows) -> Tensor:
    out, inner, conv = torch.empty_like(x), torch.empty_like(x), unit.conv
    weights = conv.alpha, conv.taps, conv.bias, unit.alpha, unit.bias
    _residual[_grid(x)](out, inner, *weights, *_source(x, conv.state, rows))
    out.flatten(0, 1).addmm_(inner.flatten(0, 1), unit.weight)
    return out


def finish(x: Tensor, conv: Conv, rows: SnacRows) -> Tensor:
    out = x.new_empty(x.shape[:2], dtype=torch.float32)
    _finish[_grid(x)](out, conv.alpha, conv.taps, conv.bias, *_source(x, conv.state, rows))
    return out


def _tile(x: Tensor) -> int:
    values = 2048 if x.is_cuda else 32768  # the interpreter's time goes by programs, not values
    return min(values // x.shape[2], x.shape[1])


def _grid(x: Tensor) -> tuple[int, int]:
    return x.shape[1] // _tile(x), len(x)


def _source(x: Tensor, state: LayerState, rows: SnacRows) -> tuple[Tensor | int | bool, ...]:
    # The hardware's own sine is good to about 1e-6 here, far below the rounding of 16-bit floats.
    quick_sine = x.is_cuda and x.dtype != torch.float32
    sizes = state.delay, state.past.shape[2], *x.shape[1:]
    return x, state.past, *rows, *sizes, quick_sine, _tile(x)


@triton.jit
def _open(
    x: tl.tensor, past: tl.tensor, slots: tl.tensor, steps: tl.tensor, frames: tl.tensor,
    delay: int, kept: int, SIZE: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """Keeps this pass's last inputs, and returns a view for `_read`."""
    row = tl.program_id(1)
    step, slot = tl.load(steps + row), tl.load(slots + row)
    first = delay - step * SIZE  # where the sentence starts and ends, counted from x[0]
    end = first + tl.load(frames + row) * SIZE
    old_end = past + ((slot * 2 + step % 2) * kept + kept) * WIDTH
    view = (x + row.to(tl.int64) * SIZE * WIDTH, old_end, first, end)
    if tl.program_id(0) == 0:
        new = past + (slot * 2 + 1 - step % 2) * kept * WIDTH
        channel = tl.arange(0, WIDTH)[None, :]
        for start in range(0, kept, 8):
            index = start + tl.arange(0, 8)[:, None]
            last = _read(view, tl.minimum(SIZE - kept + index, SIZE - 1), channel, WIDTH)
            tl.store(new + index * WIDTH + channel, last, index < kept)
    return view


@triton.jit
def _read(view: tl.tuple, time: tl.tensor, channel: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """The input at `time`; a negative one is in the kept inputs."""
    x, old_end, first, end = view
    start = tl.where(time < 0, old_end, x) + time * WIDTH
    return tl.load(start + channel, (time >= first) & (time < end), 0.0).to(tl.float32)


@triton.jit
def _snake(x: tl.tensor, alpha: tl.tensor, QUICK: tl.constexpr) -> tl.tensor:
    if QUICK:
        sine = tl.inline_asm_elementwise(
            "sin.approx.ftz.f32 $0, $1;", "=r,r", [alpha * x], tl.float32, True, 1
        )
    else:
        sine = tl.sin(alpha * x)
    return x + sine * sine * (1 / (alpha + 1e-9))


@triton.jit
def _taps(
    view: tl.tuple, time: tl.tensor, channel: tl.tensor, alpha: tl.tensor, taps: tl.tensor,
    kept: int, WIDTH: tl.constexpr, QUICK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    bend = tl.load(alpha + channel)
    total = tl.zeros([time.shape[0], channel.shape[1]], tl.float32)
    for tap in tl.static_range(7):
        h = _snake(_read(view, time - kept + tap * (kept // 6), channel, WIDTH), bend, QUICK)
        total += h * tl.load(taps + tap * WIDTH + channel).to(tl.float32)
    return total


@triton.jit(do_not_specialize=["delay", "kept"])
def _pair(
    out: tl.tensor, alpha: tl.tensor,
    x: tl.tensor, past: tl.tensor, slots: tl.tensor, steps: tl.tensor, frames: tl.tensor,
    delay: int, kept: int, SIZE: tl.constexpr, WIDTH: tl.constexpr,
    QUICK: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    view = _open(x, past, slots, steps, frames, delay, kept, SIZE, WIDTH)
    time = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    channel = tl.arange(0, WIDTH)[None, :]
    bend = tl.load(alpha + channel)
    at = out + (tl.program_id(1).to(tl.int64) * SIZE + time) * 2 * WIDTH + channel
    tl.store(at, _snake(_read(view, time, channel, WIDTH), bend, QUICK))
    tl.store(at + WIDTH, _snake(_read(view, time - 1, channel, WIDTH), bend, QUICK))


@triton.jit(do_not_specialize=["delay", "kept"])
def _residual(
    out: tl.tensor, inner: tl.tensor, alpha: tl.tensor, taps: tl.tensor, taps_bias: tl.tensor,
    second_alpha: tl.tensor, bias: tl.tensor,
    x: tl.tensor, past: tl.tensor, slots: tl.tensor, steps: tl.tensor, frames: tl.tensor,
    delay: int, kept: int, SIZE: tl.constexpr, WIDTH: tl.constexpr,
    QUICK: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Writes the pointwise convolution's input to `inner`, and what it is added to, to `out`."""
    view = _open(x, past, slots, steps, frames, delay, kept, SIZE, WIDTH)
    time = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    channel = tl.arange(0, WIDTH)[None, :]
    at = (tl.program_id(1).to(tl.int64) * SIZE + time) * WIDTH + channel
    h = _taps(view, time, channel, alpha, taps, kept, WIDTH, QUICK)
    h += tl.load(taps_bias + channel).to(tl.float32)
    skip = _read(view, time - kept // 2, channel, WIDTH) + tl.load(bias + channel).to(tl.float32)
    tl.store(inner + at, _snake(h, tl.load(second_alpha + channel), QUICK))
    tl.store(out + at, skip)


@triton.jit(do_not_specialize=["delay", "kept"])
def _finish(
    out: tl.tensor, alpha: tl.tensor, taps: tl.tensor, bias: tl.tensor,
    x: tl.tensor, past: tl.tensor, slots: tl.tensor, steps: tl.tensor, frames: tl.tensor,
    delay: int, kept: int, SIZE: tl.constexpr, WIDTH: tl.constexpr,
    QUICK: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    view = _open(x, past, slots, steps, frames, delay, kept, SIZE, WIDTH)
    time = tl.program_id(0) * TILE + tl.arange(0, TILE)
    h = _taps(view, time[:, None], tl.arange(0, WIDTH)[None, :], alpha, taps, kept, WIDTH, QUICK)
    total = tl.sum(h, 1) + tl.load(bias).to(tl.float32)
    tl.store(out + tl.program_id(1) * SIZE + time, 2 * tl.sigmoid(2 * total) - 1)  # tanh
