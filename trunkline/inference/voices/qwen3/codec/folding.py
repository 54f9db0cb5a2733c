"""Turns a checkpoint's parameters into layers, and folds together whatever is linear."""

import torch
from torch import Tensor
from torch.nn import functional

from trunkline.inference.voices.interfaces import NARROWBAND_HZ
from trunkline.inference.voices.qwen3.codec.layers import (
    CONVNEXT_TAPS,
    Carried,
    CausalConv,
    ConvNextBlock,
    SnakeUnit,
    UpsamplingBlock,
    WindowLayer,
)
from trunkline.inference.voices.qwen3.codec.weights import (
    CODES_PER_FRAME,
    RATE_HZ,
    DecoderWeights,
    codebook,
)
from trunkline.media.audio import resample

_TAPS, _DILATIONS = 7, (1, 3, 9)
_ALIGNMENT = 64  # values, so that each layer's state starts on a cache line


class FoldedLayers:
    """The decoder's layers on a device, in the order in which they run. Folding is in fp32."""

    def __init__(self, weights: DecoderWeights, device: torch.device, dtype: torch.dtype) -> None:
        self._shape, self._tensor = shape, tensor = weights
        self._device, self._dtype = device, dtype
        self.state_size = 0
        latent, width, last = shape.latent_dim, shape.decoder_dim, len(shape.upsample_rates)

        self.books = torch.stack([self._keep(self._book(n)) for n in range(CODES_PER_FRAME)])
        self.first = self._first()
        self.transformer = [self._layer(n) for n in range(shape.num_hidden_layers)]
        self.norm = self._keep(tensor("pre_transformer.norm.weight", shape.hidden_size))
        self.convnext = [self._convnext(n, rate) for n, rate in enumerate(shape.upsampling_ratios)]
        snakes = [*(f"decoder.{n + 1}.block.0" for n in range(last)), f"decoder.{last + 1}"]
        self.stem = self._conv("decoder.0", width, latent, _TAPS, snakes[0])
        self.blocks = [
            self._block(f"decoder.{n + 1}.block", width >> n, rate, snakes[n + 1])
            for n, rate in enumerate(shape.upsample_rates)
        ]
        self.last = self._conv(f"decoder.{last + 2}", 1, width >> last, _TAPS, None)
        self.narrow = self._narrow()

    def _narrow(self) -> CausalConv:
        """The host's resampling filter, as a convolution whose channels are a block's samples."""
        f = resample.design(RATE_HZ, NARROWBAND_HZ)
        matrix = functional.pad(torch.from_numpy(f.matrix.T), (-f.history % f.block_in, 0))
        return self._causal(
            matrix.view(f.block_out, -1, f.block_in), torch.zeros(f.block_out), None
        )

    def _book(self, level: int) -> Tensor:
        """A codebook, after its quantizer's output projection."""
        size, width = self._shape.codebook_size, self._shape.codebook_dim
        quantizer = "quantizer.rvq_rest" if level else "quantizer.rvq_first"
        at = f"{quantizer}.vq.layers.{max(level - 1, 0)}._codebook"
        sums = self._tensor(f"{at}.embedding_sum", size, width // 2)
        out = self._tensor(f"{quantizer}.output_proj.weight", width, width // 2, 1)[..., 0]
        return codebook(sums, self._tensor(f"{at}.cluster_usage", size)) @ out.T

    def _first(self) -> CausalConv:
        """The first convolution, with the transformer's input projection."""
        shape = self._shape
        weight, bias = self._read("pre_conv.conv", shape.latent_dim, shape.codebook_dim, 3)
        into, shift = self._read("pre_transformer.input_proj", shape.hidden_size, shape.latent_dim)
        return self._causal(torch.einsum("hl,lct->htc", into, weight), into @ bias + shift, None)

    def _layer(self, index: int) -> WindowLayer:
        """A transformer layer, with each layer scale in the product before it."""
        shape, at = self._shape, f"pre_transformer.layers.{index}"
        width, inner = shape.hidden_size, shape.intermediate_size
        heads = shape.num_attention_heads * shape.head_dim

        def weight(name: str, *size: int) -> Tensor:
            return self._tensor(f"{at}.{name}.weight", *size)

        def scale(name: str) -> Tensor:
            return self._tensor(f"{at}.{name}_layer_scale.scale", width)[:, None]

        return WindowLayer(
            self._keep(weight("input_layernorm", width)),
            self._keep(torch.cat([weight(f"self_attn.{n}_proj", heads, width) for n in "qkv"])),
            self._carry(shape.sliding_window, heads),
            self._keep(scale("self_attn") * weight("self_attn.o_proj", width, heads)),
            self._keep(weight("post_attention_layernorm", width)),
            self._keep(torch.cat([weight(f"mlp.{n}_proj", inner, width) for n in ("gate", "up")])),
            self._keep(scale("mlp") * weight("mlp.down_proj", width, inner)),
        )

    def _convnext(self, index: int, rate: int) -> ConvNextBlock:
        """The first block takes in the transformer's output projection."""
        at, width = f"upsample.{index}", self._shape.latent_dim
        widen, shift = self._read(f"{at}.0.conv", width, width, rate)  # [in, out, rate]
        widen, shift = widen.permute(2, 1, 0).flatten(0, 1), shift.repeat(rate)
        if index == 0:
            out, out_shift = self._read(
                "pre_transformer.output_proj", width, self._shape.hidden_size
            )
            widen, shift = widen @ out, widen @ out_shift + shift
        taps, bias = self._read(f"{at}.1.dwconv.conv", width, 1, CONVNEXT_TAPS)
        gain, norm_shift = self._read(f"{at}.1.norm", width)
        expand, expand_shift = self._read(f"{at}.1.pwconv1", 4 * width, width)
        contract, contract_shift = self._read(f"{at}.1.pwconv2", width, 4 * width)
        gamma = self._tensor(f"{at}.1.gamma", width)
        return ConvNextBlock(
            (self._keep(widen), self._keep(shift)),
            self._keep(taps[:, 0].T),
            self._keep(bias),
            self._carry(CONVNEXT_TAPS - 1, width),
            (self._keep(expand * gain), self._keep(expand @ norm_shift + expand_shift)),
            (self._keep(gamma[:, None] * contract), self._keep(gamma * contract_shift)),
        )

    def _block(self, at: str, width: int, rate: int, next_snake: str) -> UpsamplingBlock:
        out = width // 2
        snakes = [*(f"{at}.{n + 2}.act1" for n in range(len(_DILATIONS))), next_snake]
        # An input gives the kernel's first half to its own outputs, and the second to the next's.
        kernel = self._tensor(f"{at}.1.conv.weight", width, out, 2 * rate)
        weight = kernel.view(width, out, 2, rate).flip(2).permute(3, 1, 2, 0).flatten(0, 1)
        bias = self._tensor(f"{at}.1.conv.bias", out).repeat(rate)
        widen = self._causal(weight, bias, self._snake(snakes[0], out).repeat(1, rate))
        units = [
            SnakeUnit(
                self._conv(f"{at}.{n + 2}.conv1", out, out, _TAPS, f"{at}.{n + 2}.act2", dilation),
                self._conv(f"{at}.{n + 2}.conv2", out, out, 1, snakes[n + 1]),
            )
            for n, dilation in enumerate(_DILATIONS)
        ]
        return UpsamplingBlock(rate, widen, units)

    def _conv(
        self, at: str, out: int, width: int, taps: int, snake: str | None, dilation: int = 1
    ) -> CausalConv:
        weight, bias = self._read(f"{at}.conv", out, width, taps)
        return self._causal(weight.mT, bias, self._snake(snake, out) if snake else None, dilation)

    def _causal(
        self, weight: Tensor, bias: Tensor, snake: Tensor | None, dilation: int = 1
    ) -> CausalConv:
        past = self._carry((weight.shape[1] - 1) * dilation, weight.shape[2])
        return CausalConv(self._keep(weight), bias.to(self._device), snake, past, dilation)

    def _snake(self, at: str, width: int) -> Tensor:
        alpha, beta = (self._tensor(f"{at}.{name}", width).exp() for name in ("alpha", "beta"))
        return torch.stack([alpha, 1 / (beta + 1e-9)]).to(self._device)

    def _carry(self, kept: int, width: int) -> Carried:
        carried = Carried(self.state_size, kept)
        self.state_size += -(-2 * kept * width // _ALIGNMENT) * _ALIGNMENT
        return carried

    def _read(self, at: str, *size: int) -> tuple[Tensor, Tensor]:
        return self._tensor(f"{at}.weight", *size), self._tensor(f"{at}.bias", size[0])

    def _keep(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, self._dtype).contiguous()
