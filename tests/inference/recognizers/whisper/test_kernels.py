"""The kernel against the plain path: on the GPU if there is one, else in Triton's interpreter."""

import torch

from trunkline.inference.recognizers.whisper import kernels, model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_add_norm():
    def run(ops):
        torch.manual_seed(0)
        x, residual = 3 + torch.randn(2, 2, 3, 96, device=DEVICE)
        return ops.add_norm(x, residual, *torch.randn(2, 96, device=DEVICE)), residual

    torch.testing.assert_close(run(kernels), run(model))


def test_a_sum_too_large_for_fp16_stays_finite():
    x, residual, weight, bias = torch.ones(4, 96, dtype=torch.float16, device=DEVICE)
    x[0] = residual[0] = 60_000
    assert kernels.add_norm(x, residual, weight, bias).isfinite().all()
    assert residual[0] == 65504
