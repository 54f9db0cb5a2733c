"""Runs a talker a frame at a time for a batch of streams.

All streams are at the same place in the frame, so a pass is the same work whoever is in it, and
is replayed from graphs. Its first step takes one row from every stream, and new streams' whole
prompts beside them. The rest of the frame is the model's own: more steps of the same transformer,
or the steps of a smaller one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from trunkline.inference.gpu import sampling
from trunkline.inference.gpu.graphs import TALKER, GraphRunner, bucket, buckets
from trunkline.inference.gpu.kv_cache import SPARE, KVCacheManager
from trunkline.inference.gpu.kv_swap import SwappingCache
from trunkline.inference.gpu.sampling import SamplingParams, seeded_uniform
from trunkline.inference.gpu.transformer import Rows, Transformer, TransformerOps

Ids = NDArray[np.int32]
_NEVER = 2**31


class FrameShape(NamedTuple):
    """What one frame is to a talker."""

    codes: int  # sampled
    steps: int  # the rows that it adds to a stream's context
    row_ids: int  # the ids whose embeddings make up one row


@dataclass(frozen=True)
class TalkerLimits:
    """The sizes that a talker's buffers and graphs are made for."""

    streams: int
    cache_bytes: int
    context: int = 4096
    prefill: int = 1024  # prompt tokens in one pass
    page_size: int = 64  # in tokens

    def cache_pages(self, model: Transformer) -> int:
        most = (self.streams + 1) * self.context // self.page_size + 1
        return min(self.cache_bytes // (model.token_bytes * self.page_size), most)


class Talker(ABC):
    """A transformer that emits codec codes for a batch of streams, in slots 1 to `limits.streams`.

    A subclass makes its own tensors, and then calls `_capture`.
    """

    def __init__(
        self,
        model: Transformer,
        ops: TransformerOps,
        frame: FrameShape,
        params: SamplingParams,
        limits: TalkerLimits,
    ) -> None:
        self._model, self._ops, self._frame, self.limits = model, ops, frame, limits
        self._params, self._sample, self._draw = params, sampling.sample, sampling.draw
        if model.device.type == "cuda":
            from trunkline.inference.gpu import sampling_kernel

            self._sample, self._draw = sampling_kernel.sample, sampling_kernel.draw
        slots, batch = limits.streams + 1, bucket(limits.streams)
        most_rows, pages = bucket(batch + limits.prefill), limits.cache_pages(model)
        self._rotations = model.shape.rotations(limits.context).to(model.device)
        self._cache = model.new_cache(pages, limits.page_size)
        self._hidden = self._zeros(most_rows, model.shape.hidden)

        self._runner = runner = GraphRunner(model.device, TALKER)
        # For each row: slot, position, whether it may stop, and its ids.
        self._inputs = runner.buffer(3 + frame.row_ids, most_rows, dtype=torch.int32)
        self._uniforms = runner.buffer(frame.codes, -(-batch // 4) * 4, dtype=torch.float32)
        self._tables = runner.buffer(slots, limits.context // limits.page_size, dtype=torch.int32)
        self._picks = runner.buffer(batch, frame.codes, dtype=torch.int32)
        manager = KVCacheManager(pages, limits.page_size, self._tables.host)
        self._kv_cache = SwappingCache(manager, self._cache, runner, slots)

        self._prompts: dict[int, Ids] = {}  # still to be read, but for the last row
        self._next_ids = np.zeros((slots, frame.row_ids), np.int32)
        self._positions, self._seeds, self._stop_from = np.zeros((3, slots), np.int64)
        self._batch = np.zeros(0, np.int64)

    @abstractmethod
    def frame_bytes(self, tokens: int) -> int:
        """What one pass must read, with this many tokens in its streams' contexts."""

    @abstractmethod
    def _embed(self, ids: torch.Tensor) -> torch.Tensor:
        """Takes [row_ids, rows] to [rows, hidden]."""

    @abstractmethod
    def _rest_of_frame(self, size: int) -> None:
        """Fills `_picks` from the first step's `_hidden`."""

    @abstractmethod
    def _ids_after(self, slots: NDArray[np.int64], picks: Ids) -> Ids:
        """The rows that follow these frames: [slots, row_ids]."""

    def start_dummy(self, slot: int, context: int) -> bool:
        """Adds a stream for calibration, as if it were `context` tokens in."""
        if started := self._kv_cache.admit(slot, context):
            self._positions[slot], self._stop_from[slot] = context, _NEVER
        return started

    def stop(self, slot: int) -> None:
        self._prompts.pop(slot, None)
        self._kv_cache.release(slot)

    def launch(self, wanted: Sequence[int], most: int) -> list[int]:
        """Queues a frame for the first `most` of the `wanted` slots that fit, and returns those."""
        (codes, steps, _), chosen, prefill = self._frame, [], 0
        prompts, most_prefill, grow = self._prompts, self.limits.prefill, self._kv_cache.grow
        self._kv_cache.want(slots := np.array(wanted, np.int64))
        for slot, position in zip(wanted, self._positions[slots].tolist(), strict=True):
            tokens = prefill + len(prompts[slot]) if slot in prompts else prefill
            if tokens <= most_prefill and grow(slot, position + steps):
                prefill = tokens
                chosen.append(slot)
                if len(chosen) == most:
                    break
        self._batch = batch = np.array(chosen, np.int64)
        if not chosen:
            return chosen

        inputs, size = self._inputs.host, bucket(len(batch))
        inputs[:] = SPARE
        positions = self._positions[batch]
        inputs[:3, : len(batch)] = batch, positions, positions >= self._stop_from[batch]
        inputs[3:, : len(batch)] = self._next_ids[batch].T
        end = size
        for slot in self._prompts.keys() & chosen:
            prompt = self._prompts.pop(slot)
            rows = inputs[:, end : (end := end + len(prompt))]
            rows[0], rows[1], rows[3:] = slot, np.arange(len(prompt)), prompt.T
        counters = positions * (codes // steps) + np.arange(codes)[:, None]
        self._uniforms.host[:, : len(batch)] = seeded_uniform(self._seeds[batch], counters)

        with self._runner.active():
            for buffer in (self._inputs, self._uniforms, self._tables):
                buffer.upload()
            self._replay(bucket(end), size)
            self._picks.download(size)
        return chosen

    def collect(self) -> Ids:
        """Waits for the frame: [streams, codes]. The id after a codebook's last is the stop id."""
        self._runner.wait()
        picks: Ids = self._picks.host[: len(self._batch)].copy()
        self._positions[self._batch] += self._frame.steps
        self._next_ids[self._batch] = self._ids_after(self._batch, picks)
        return picks

    def _admit(self, slot: int, prompt: Ids, frames: int, seed: int, least: int | None) -> bool:
        """Adds a stream of about `frames` frames, if the KV cache has room.

        `prompt` is [rows, row_ids]. It may stop after `least` frames, or never if that is None.
        """
        steps, last = self._frame.steps, len(prompt) - 1
        if not self._kv_cache.admit(slot, len(prompt) + frames * steps):
            return False
        self._prompts[slot], self._next_ids[slot] = prompt[:last], prompt[last]
        self._positions[slot], self._seeds[slot] = last, seed
        self._stop_from[slot] = _NEVER if least is None else last + least * steps
        return True

    def _zeros(self, *dims: int, dtype: torch.dtype | None = None) -> torch.Tensor:
        return torch.zeros(dims, dtype=dtype or self._model.dtype, device=self._model.device)

    def _capture(self) -> None:
        self._runner.capture(self._first_step, buckets(len(self._hidden)))
        self._runner.capture(self._rest_of_frame, buckets(self.limits.streams))

    def _replay(self, rows: int, size: int) -> None:
        self._runner.run(self._first_step, rows)
        self._runner.run(self._rest_of_frame, size)

    def _forward(self, ids: torch.Tensor, step: int) -> torch.Tensor:
        slots, positions = self._inputs.device[:2, : ids.shape[1]]
        rows = Rows(slots, positions + step, self._tables.device)
        x = self._embed(ids)
        return self._model.hidden_states(self._ops, x, rows, self._cache, self._rotations)

    def _first_step(self, rows: int) -> None:
        self._hidden[:rows] = self._forward(self._inputs.device[3:, :rows], 0)
