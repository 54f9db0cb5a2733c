"""CUDA graphs, streams and pinned buffers, with which the models keep a GPU busy."""

import bisect
import contextlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import torch

CODEC, TALKER, RECOGNIZER = -2, -1, 0
"""CUDA stream priorities. The codec's output is what callers wait for, so it goes first."""

_STEPS = ((16, 16, 128), (160, 32, 640), (704, 64, 8192))
_BUCKETS = [1, 2, 4, 8, *(n for first, step, last in _STEPS for n in range(first, last + 1, step))]


def bucket(size: int) -> int:
    """The batch size that `size` rows are padded to."""
    return _BUCKETS[bisect.bisect_left(_BUCKETS, size)]


def buckets(most: int) -> list[int]:
    return [size for size in _BUCKETS if size <= bucket(most)]


class CpuGpuBuffer:
    """A device tensor with a pinned twin on the host, which numpy reads and writes."""

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> None:
        self._pinned = torch.zeros(shape, dtype=dtype, pin_memory=device.type == "cuda")
        self.host = self._pinned.numpy()
        self.device = torch.zeros(shape, dtype=dtype, device=device)

    def upload(self, rows: int | None = None) -> None:
        self.device[:rows].copy_(self._pinned[:rows], non_blocking=True)

    def download(self, rows: int) -> None:
        self._pinned[:rows].copy_(self.device[:rows], non_blocking=True)


class GraphRunner:
    """A CUDA stream with its own graphs. On the CPU, work simply runs when it is queued."""

    def __init__(self, device: torch.device, priority: int) -> None:
        self.device = device
        self.cuda = device.type == "cuda"
        self._graphs: dict[tuple[Callable[[int], None], int], torch.cuda.CUDAGraph] = {}
        if self.cuda:
            self._stream = torch.cuda.Stream(device, priority)  # type: ignore[no-untyped-call]
            self._pool = torch.cuda.graph_pool_handle()

    def buffer(self, *shape: int, dtype: torch.dtype) -> CpuGpuBuffer:
        return CpuGpuBuffer(shape, dtype, self.device)

    def active(self) -> contextlib.AbstractContextManager[None]:
        return torch.cuda.stream(self._stream) if self.cuda else contextlib.nullcontext()

    def capture(self, work: Callable[[int], None], sizes: Sequence[int]) -> None:
        """Records `work(size)` for each size. It may only touch tensors that outlive it."""
        if not self.cuda:
            return
        torch.cuda.synchronize()
        with self.active():  # capturing on our own stream gives us a cuBLAS workspace of our own
            for size in sorted(sizes, reverse=True):
                work(size)  # compiles the kernels
                graph = self._graphs[work, size] = torch.cuda.CUDAGraph()
                graph.capture_begin(self._pool)
                work(size)
                graph.capture_end()
                graph.replay()  # the first replay uploads it, and is slow
        self.wait()
        torch.cuda.empty_cache()

    def run(self, work: Callable[[int], None], size: int) -> None:
        if self.cuda:
            self._graphs[work, size].replay()
        else:
            work(size)

    def wait(self) -> None:
        if self.cuda:
            self._stream.synchronize()


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A copy that kernels read like any CUDA tensor, but from pinned memory, across the bus."""
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
    described = {"shape": (pinned.nbytes,), "typestr": "|u1", "data": (pinned.data_ptr(), False)}
    # The new tensor keeps this object alive, and so the memory.
    owner = SimpleNamespace(pinned=pinned, __cuda_array_interface__=described | {"version": 2})
    return torch.as_tensor(owner, device=tensor.device).view(tensor.dtype).view(tensor.shape)
