"""Checks that the hardware that a profile asks for is there, and keeps within its memory."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator

import psutil
from cachetools.func import ttl_cache

from trunkline.common.errors import TrunklineError

_DRIVER_BYTES = 10**9  # what CUDA itself takes, outside torch's allocator
_LEAST_CAPABILITY = {"fp8": (8, 9), "bfloat16": (8, 0)}


def require_torch(section: str, device: str) -> None:
    """Raises TrunklineError unless torch can use the device. Nothing falls back to the CPU."""
    needed = ["torch", "triton"] if device == "cuda" else ["torch"]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise TrunklineError(
            f"[{section}] on {device} needs {' and '.join(missing)}. Install Trunkline with its "
            'gpu extra (pip install ".[gpu]") on a machine with an NVIDIA GPU, or use the CPU '
            "profile."
        )
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        cause = "finds none" if torch.version.cuda else "was built without CUDA"
        raise TrunklineError(
            f'{section}.device = "cuda" needs an NVIDIA GPU, and torch {torch.__version__} '
            f"{cause}. Check the driver with nvidia-smi, or use the CPU profile."
        )


def require_precision(dtype: str, card: str, capability: tuple[int, int]) -> None:
    if capability < _LEAST_CAPABILITY.get(dtype, (0, 0)):
        mend = 'Set voice.dtype = "bfloat16", or serve' if capability >= (8, 0) else "Serve"
        raise TrunklineError(
            f"The {card} has no {dtype}, which takes an "
            f"{'Ada or Hopper' if dtype == 'fp8' else 'Ampere'} card or a later one. "
            f'{mend} a quantised checkpoint with voice.talker = "vllm".'
        )


@contextlib.contextmanager
def memory_cap(memory_gb: float | None) -> Iterator[None]:
    """Holds the process to `memory_gb` of the GPU, and explains running out within the block."""
    import torch

    if memory_gb:
        share = (memory_gb * 1e9 - _DRIVER_BYTES) / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(max(share, 0.0), 1.0))
    try:
        yield
    except torch.OutOfMemoryError:
        raise TrunklineError(
            "The GPU ran out of memory while the models were loading. Stop other programs on it, "
            'raise worker.memory_gb, lower voice.cache_gb, or set voice.dtype = "fp8".'
        ) from None


def free_bytes(memory_gb: float | None) -> int:
    import torch

    torch.cuda.empty_cache()
    free = int(0.95 * torch.cuda.mem_get_info()[0])
    if memory_gb is None:
        return free
    return min(free, int(memory_gb * 1e9) - _DRIVER_BYTES - torch.cuda.memory_reserved())


@ttl_cache(ttl=1)
def memory_mb() -> tuple[int, int]:
    """What this process holds of the host, and what is in use on its GPU."""
    free = total = 0
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        free, total = torch.cuda.mem_get_info()
    return psutil.Process().memory_info().rss // 10**6, (total - free) // 10**6
