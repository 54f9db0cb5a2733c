"""Random numbers that depend on a seed and a counter alone, never on who else is in the batch."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def uniform(seeds: Ints, counters: Ints) -> NDArray[np.float32]:
    """Numbers in [0, 1): SplitMix64's output function over (seed, counter)."""
    z = (seeds.astype(np.uint64) << np.uint64(32)) + counters.astype(np.uint64) + np.uint64(1)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray((z >> np.uint64(40)) / 2**24, np.float32)
