"""Takes clauses from noise to audio, one step of the flow at a time.

The package's sampler runs a fixed batch from the first step to the last. Here each row of a batch
is at its own step, so a clause can join, wait or leave between any two.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from f5_tts.model.modules import MelSpec
from f5_tts.model.utils import convert_char_to_pinyin, get_epss_timesteps
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from x_transformers.x_transformers import apply_rotary_pos_emb

from trunkline.inference.voices.f5.reference import Reference
from trunkline.media.audio.pcm import Samples

HOP, MELS = 256, 100
_GUIDANCE = 2.0
_LEAST_RMS = 0.1  # a quieter reference is raised to this, and the speech lowered to match
_SHORT_BYTES, _SHORT_SPEED = 10, 0.3  # at the reference's pace, a word or two would be clipped


@dataclass(eq=False)
class Clause:
    """One clause on its way from noise to a spectrogram."""

    mel: Tensor  # [frames, MELS], the reference's frames included
    text: Tensor  # [frames, text width]
    no_text: Tensor  # the same for the unguided half of a pass
    step: int = 0

    @property
    def frames(self) -> int:
        return len(self.mel)


class Flow:
    """F5-TTS's flow-matching sampler and its vocoder, for one reference."""

    def __init__(
        self,
        dit: Any,
        vocoder: Any,
        vocabulary: Mapping[str, int],
        reference: Reference,
        steps: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.reference, self.steps = reference, steps
        self._vocabulary, self._dtype = vocabulary, dtype
        # Only the blocks are narrowed: bfloat16 is too coarse for positions, time and the sum.
        dit.transformer_blocks.to(dtype)
        self._dit, self._vocoder = dit.eval().to(device), vocoder.eval().to(device)
        for block in dit.transformer_blocks:
            block.attn.processor = _MaskedAttention(block.attn.processor.pe_attn_head)

        self._gain = min(float(np.sqrt(np.square(reference.samples).mean())) / _LEAST_RMS, 1.0)
        wave = torch.from_numpy(reference.samples / self._gain)
        self._prompt: Tensor = MelSpec()(wave[None])[0].T.to(device)  # [frames, MELS]
        self.device, self.prompt_bytes = self._prompt.device, self._prompt.nbytes
        self._prompt_frames = len(wave) // HOP  # one fewer than the spectrogram has
        even = get_epss_timesteps(steps, "cpu", torch.float32)
        self._times: list[float] = (1 - torch.cos(torch.pi / 2 * even)).tolist()  # a sway of -1

    @torch.inference_mode()
    def begin(self, text: str, seed: int) -> Clause:
        (letters,) = convert_char_to_pinyin([self.reference.text + text])
        ids = torch.tensor([[self._vocabulary.get(x, 0) for x in letters]], device=self.device)
        size, known = len(text.encode()), self._prompt_frames
        speed = _SHORT_SPEED if size < _SHORT_BYTES else 1
        frames = known + int(known / len(self.reference.text.encode()) * size / speed)
        frames = max(frames, len(letters) + 1, len(self._prompt) + 1)
        noise = torch.randn(frames, MELS, generator=torch.Generator().manual_seed(seed))
        # The text's encoder normalises over the whole length, so it must see no batch's padding.
        embed = self._dit.text_embed
        return Clause(
            noise.to(self.device), embed(ids, frames)[0], embed(ids, frames, drop_text=True)[0]
        )

    @torch.inference_mode()
    def step(self, batch: Sequence[Clause]) -> None:
        dit, device = self._dit, self.device
        mel = pad_sequence([clause.mel for clause in batch], batch_first=True)
        longest, mask = mel.shape[1], None
        prompt = pad(self._prompt, (0, 0, 0, longest - len(self._prompt))).expand_as(mel)
        time = torch.tensor([self._times[clause.step] for clause in batch], device=device)
        if any(clause.frames < longest for clause in batch):
            lengths = torch.tensor([clause.frames for clause in batch], device=device)
            mask = torch.arange(longest, device=device) < lengths[:, None]
        try:
            dit.text_cond = pad_sequence([clause.text for clause in batch], batch_first=True)
            dit.text_uncond = pad_sequence([clause.no_text for clause in batch], batch_first=True)
            with torch.autocast(device.type, torch.bfloat16, self._dtype == torch.bfloat16):
                both = dit(mel, prompt, None, time, mask, cfg_infer=True, cache=True)
        finally:
            dit.clear_cache()
        guided, unguided = both.float().chunk(2)
        for clause, slope in zip(batch, guided + _GUIDANCE * (guided - unguided), strict=True):
            span = self._times[clause.step + 1] - self._times[clause.step]
            clause.mel.add_(slope[: clause.frames], alpha=span)
            clause.step += 1
        if device.type == "cuda":  # or passes would queue up ahead of a more urgent clause
            torch.cuda.current_stream(device).synchronize()

    @torch.inference_mode()
    def audio(self, clause: Clause) -> Samples:
        mel = torch.cat([self._prompt, clause.mel[len(self._prompt) :]])[self._prompt_frames :]
        samples: Samples = (self._gain * self._vocoder.decode(mel.T[None])[0]).cpu().numpy()
        return samples


@dataclass(frozen=True)
class _MaskedAttention:
    """Attention with a small mask. The package's sees padding, or masks each head and query."""

    rotated_heads: int | None

    def __call__(self, layer: Any, x: Tensor, mask: Tensor | None, rope: Any) -> Any:
        query, key, value = (  # [rows, heads, frames, head width]
            project(x).unflatten(2, (layer.heads, -1)).transpose(1, 2)
            for project in (layer.to_q, layer.to_k, layer.to_v)
        )
        if layer.q_norm is not None:
            query, key = layer.q_norm(query), layer.k_norm(key)
        for heads in (query[:, : self.rotated_heads], key[:, : self.rotated_heads]):
            heads.copy_(apply_rotary_pos_emb(heads, rope[0]))
        seen = None if mask is None else mask[:, None, None]
        mixed = scaled_dot_product_attention(query, key, value, seen)
        return layer.to_out[0](mixed.transpose(1, 2).flatten(2))
