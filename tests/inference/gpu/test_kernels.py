"""The kernels against the torch ops: on the GPU if there is one, else in Triton's interpreter."""

import pytest
import torch

from trunkline.inference.gpu import kernels, sampling, sampling_kernel, torch_ops
from trunkline.inference.gpu.sampling import SamplingParams
from trunkline.inference.gpu.transformer import Rows

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def both(run, fast=kernels, reference=torch_ops):
    for got, wanted in zip(run(fast), run(reference), strict=True):
        torch.testing.assert_close(got, wanted, atol=2e-5, rtol=1e-4)


def test_add_norm():
    def run(ops):
        residual = random(3, 96).flip(0)
        return ops.add_norm(random(3, 96), residual, random(96), 1e-5, False).values, residual

    both(run)


def test_gate():
    both(lambda ops: [ops.gate(random(3, 2 * 1100), False).values])


def test_attention_over_scattered_pages_with_a_prompt_beside_decoding():
    tables = ints([[0, 0, 0], [5, 2, 7], [4, 1, 0], [3, 6, 0]])
    rows = Rows(ints([1, 2, *[3] * 18]), ints([40, 16, *range(18)]), tables)
    angles = random(48, 16)

    def run(ops):
        cache = random(2, 8, 2, 16, 32)
        rotations = torch.stack([angles.cos(), angles.sin()], 1)
        return ops.attend(random(20, 10 * 32), rotations, cache, rows).values, cache

    both(run)


@pytest.mark.parametrize(
    "params", [SamplingParams(0, 1, 1.3), SamplingParams(0.6, 0.8, 1.1), SamplingParams(1.2, 1, 1)]
)
def test_sampling(params):
    logits = 2 * random(24, 72)
    logits[::3, 64] = 5
    uniforms = torch.linspace(0, 0.999, 24, device=DEVICE)
    slots, may_stop = ints([*range(23, -1, -1)]), ints([1, 1, 0, 1] * 6)

    def run(ops):
        seen = (random(24, 7, 64) > 0).to(torch.int8)
        picks = ops.sample(logits, seen[:, 2], slots, may_stop, uniforms, params)
        assert (picks == 64).any() and (picks[may_stop == 0] < 64).all()
        return picks, seen

    both(run, sampling_kernel, sampling)
