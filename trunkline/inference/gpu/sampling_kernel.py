"""`sampling.sample` as one Triton kernel."""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from trunkline.inference.gpu.sampling import SamplingParams


def sample(
    logits: Tensor,
    seen: Tensor,
    slots: Tensor,
    may_stop: Tensor,
    uniforms: Tensor,
    params: SamplingParams,
) -> Tensor:
    picks = torch.empty(len(logits), dtype=torch.int32, device=logits.device)
    _sample[(len(logits),)](
        logits, seen, slots, may_stop, uniforms, picks, logits.stride(0), seen.stride(0),
        params.temperature, params.top_p, params.repetition_penalty, seen.shape[1], num_warps=8,
    )  # fmt: skip
    return picks


@triton.jit
def _sample(
    logits: tl.tensor, seen: tl.tensor, slots: tl.tensor, may_stop: tl.tensor, uniforms: tl.tensor,
    picks: tl.tensor, LOGITS_STRIDE: tl.constexpr, SEEN_STRIDE: tl.constexpr,
    TEMPERATURE: tl.constexpr, TOP_P: tl.constexpr, PENALTY: tl.constexpr, CODES: tl.constexpr,
) -> None:  # fmt: skip
    row, code = tl.program_id(0), tl.arange(0, CODES)
    marks = seen + tl.load(slots + row) * SEEN_STRIDE
    z = tl.load(logits + row * LOGITS_STRIDE + code).to(tl.float32)
    z = tl.where(tl.load(marks + code) != 0, tl.where(z > 0, z / PENALTY, z * PENALTY), z)
    stop = tl.load(logits + row * LOGITS_STRIDE + CODES).to(tl.float32)
    stop = tl.where(tl.load(may_stop + row) != 0, stop, -float("inf"))
    if TEMPERATURE == 0:
        pick = tl.where(stop > tl.max(z), CODES, tl.argmax(z, 0))
    else:
        top = tl.maximum(tl.max(z), stop)
        p, p_stop = tl.exp((z - top) / TEMPERATURE), tl.exp((stop - top) / TEMPERATURE)
        wanted = TOP_P * (tl.sum(p) + p_stop)
        # The highest threshold that keeps enough mass, bit by bit, in place of a sort: positive
        # floats are ordered like their bit patterns, and none here is above 1.
        bits = tl.full([], 0, tl.int32)
        for bit in range(29, -1, -1):
            guess = bits | (1 << bit)
            level = guess.to(tl.float32, bitcast=True)
            mass = tl.sum(tl.where(p >= level, p, 0.0)) + tl.where(p_stop >= level, p_stop, 0.0)
            bits = tl.where(mass >= wanted, guess, bits)
        least = bits.to(tl.float32, bitcast=True)
        p, p_stop = tl.where(p >= least, p, 0.0), tl.where(p_stop >= least, p_stop, 0.0)
        running = tl.cumsum(p, 0)
        target = tl.load(uniforms + row) * (tl.max(running) + p_stop)
        pick = tl.min(tl.where((running > target) & (p > 0), code, CODES))
        if (pick == CODES) & (p_stop == 0):  # rounding took the target past the last code
            pick = tl.max(tl.where(p > 0, code, 0))
    tl.store(marks + pick, 1, pick < CODES)
    tl.store(picks + row, pick)
