"""Moves the KV pages of streams that are on hold to the host's memory, when others need them."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike

from trunkline.inference.gpu.graphs import GraphRunner
from trunkline.inference.gpu.kv_cache import KVCacheManager

_IDLE_S = 1.0  # a sentence that has used its credit may wait so long for the one before it to end


class SwappingCache:
    """A `KVCacheManager`, and the tensor that it manages: [layers, 2, pages, ...]."""

    def __init__(
        self,
        manager: KVCacheManager,
        cache: torch.Tensor,
        runner: GraphRunner,
        slots: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.clock = clock
        self._manager, self._runner = manager, runner
        self._bytes = cache.view(torch.uint8)  # torch cannot index fp8
        self._wanted_s = np.zeros(slots)
        self._swapped: dict[int, torch.Tensor] = {}

    def admit(self, slot: int, expected_tokens: int) -> bool:
        """Books pages for a new stream, but not while one that was swapped out waits for some."""
        self.want([slot])
        if any(self._wanted_s[other] > self.clock() - _IDLE_S for other in self._swapped):
            return False
        return self._swapping_for(lambda: self._manager.admit(slot, expected_tokens))

    def want(self, slots: ArrayLike) -> None:
        """Notes the streams that would go on if they could."""
        self._wanted_s[np.asarray(slots)] = self.clock()

    def grow(self, slot: int, tokens: int) -> bool:
        return self._grow(slot, tokens) or self._swapping_for(partial(self._grow, slot, tokens))

    def release(self, slot: int) -> None:
        self._swapped.pop(slot, None)
        self._manager.release(slot)

    def _grow(self, slot: int, tokens: int) -> bool:
        if slot not in self._swapped:
            return self._manager.grow(slot, tokens)
        self._manager.admit(slot, tokens, insist=True)
        if not self._manager.grow(slot, tokens):
            self._manager.release(slot)
            return False
        saved = self._swapped.pop(slot)
        with self._runner.active():
            pages = self._manager.pages(slot)[: saved.shape[2]]
            self._bytes[:, :, pages] = saved.to(self._bytes.device)
        return True

    def _swapping_for(self, attempt: Callable[[], bool]) -> bool:
        """Swaps out the streams that have been idle for longest, until the attempt succeeds."""
        while not attempt():
            slot = min(self._manager.slots, key=self._wanted_s.item, default=None)
            if slot is None or self._wanted_s[slot] > self.clock() - _IDLE_S:
                return False
            with self._runner.active():
                self._swapped[slot] = self._bytes[:, :, self._manager.pages(slot)].cpu()
            self._manager.release(slot)
        return True
