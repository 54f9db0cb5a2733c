"""The speech tokenizer's decoder, a frame at a time. It is causal, so nothing comes out late."""

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear

from trunkline.inference.voices.qwen3.codec.folding import FoldedLayers
from trunkline.inference.voices.qwen3.codec.layers import CodecOps, CodecRows, UpsamplingBlock
from trunkline.inference.voices.qwen3.codec.weights import CODES_PER_FRAME, DecoderWeights


class Qwen3Decoder:
    """Codebooks, a transformer, two ConvNeXt blocks, and convolutions up to the sample rate."""

    def __init__(
        self, weights: DecoderWeights, ops: CodecOps, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self.dtype = device, dtype
        self.layers = FoldedLayers(weights, device, dtype)
        self._shape, self._ops = weights.shape, ops
        self._levels = torch.arange(CODES_PER_FRAME, device=device)
        head_dim = self._shape.head_dim
        rates = 1 / self._shape.rope_theta ** (torch.arange(0, head_dim, 2) / head_dim)
        self._rates = torch.cat([-rates, rates]).to(device)  # so the sines carry RoPE's minus sign

    def step(self, codes: Tensor, rows: CodecRows) -> Tensor:
        """Takes [streams, 16] codes, and returns [streams, 1920] samples."""
        ops, layers = self._ops, self.layers
        x = layers.books[self._levels, codes].sum(1, keepdim=True)
        x = self._transformer(ops.convolve(x, layers.first, rows)[:, 0], rows)
        for block in layers.convnext:
            x = linear(x, *block.widen).view(len(x), -1, self._shape.latent_dim)
            inner = gelu(linear(ops.depthwise_norm(x, block, rows), *block.expand))
            x += linear(inner, *block.contract)
        x = ops.convolve(x, layers.stem, rows)
        for upsampling in layers.blocks:
            x = self._upsample(x, upsampling, rows)
        return ops.convolve(x, layers.last, rows)[..., 0].clamp_(-1, 1)

    def narrow(self, audio: Tensor, rows: CodecRows) -> Tensor:
        """Resamples a step's result to 8 kHz. It lags by under 4 ms, which a stream's end loses."""
        blocks = audio.view(len(audio), -1, self.layers.narrow.weight.shape[2])
        return self._ops.convolve(blocks, self.layers.narrow, rows).flatten(1)

    def _transformer(self, x: Tensor, rows: CodecRows) -> Tensor:
        """Takes and returns [streams, hidden]."""
        ops, eps, residual = self._ops, self._shape.rms_norm_eps, torch.zeros_like(x)
        angles = rows.steps[:, None] * self._rates
        cos, sin = angles.cos(), angles.sin()
        for layer in self.layers.transformer:
            x = ops.add_norm(x, residual, layer.attention_norm, eps, False).values
            x = linear(ops.attend(linear(x, layer.qkv), cos, sin, layer.window, rows), layer.out)
            x = ops.add_norm(x, residual, layer.mlp_norm, eps, False).values
            x = linear(ops.gate(linear(x, layer.gate_up), False).values, layer.down)
        return ops.add_norm(x, residual, self.layers.norm, eps, False).values

    def _upsample(self, x: Tensor, block: UpsamplingBlock, rows: CodecRows) -> Tensor:
        """`x` has been through the Snake that begins this block, as the result has the next's."""
        ops, (streams, time, _) = self._ops, x.shape
        skip = x.new_empty(streams, time, len(block.widen.weight))
        x = ops.convolve(x, block.widen, rows, None, skip).view(streams, time * block.rate, -1)
        skip = skip.view_as(x)
        for unit in block.units:
            total = None if unit is block.units[-1] else skip
            x = ops.convolve(ops.convolve(x, unit.dilated, rows), unit.pointwise, rows, skip, total)
        return x
