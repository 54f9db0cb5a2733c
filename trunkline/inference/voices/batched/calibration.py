"""Times the talker and the codec at start-up, to learn how many streams this card can hold."""

import time
from dataclasses import dataclass

import numpy as np

from trunkline.inference.gpu.talker import Ids, Talker
from trunkline.inference.voices.batched.interfaces import FrameCodec, Workload

_LONGEST_PASS_S = 0.07  # any longer, and one late pass would stall a stream that has just begun
_USABLE = 0.8  # the rest goes on prompts, flushes, the host's turn and a margin


@dataclass(frozen=True)
class PassCalibration:
    """How long a pass takes on this card."""

    pass_s: dict[int, float]  # by batch size
    frame_s: float
    summary: str

    def streams(self, share: float) -> float:
        """How many streams stay in real time, if passes have only a `share` of the card."""
        passes = [(size, seconds / share) for size, seconds in self.pass_s.items()]
        held = [
            size * self.frame_s / seconds * _USABLE
            for size, seconds in passes
            if seconds <= _LONGEST_PASS_S
        ]
        return max(held, default=0.0)


def calibrate(talker: Talker, codec: FrameCodec, work: Workload) -> PassCalibration:
    slots: list[int] = []
    pass_s: dict[int, float] = {}
    for size in sorted({min(size, talker.limits.streams) for size in work.sizes}):
        while len(slots) < size and talker.start_dummy(len(slots) + 1, work.context):
            slots.append(len(slots) + 1)
            codec.start(slots[-1], 0)
        codes = np.zeros((len(slots), work.codes), np.int32)
        pass_s[len(slots)] = min(_time_a_pass(talker, codec, slots, codes) for _ in range(3))
        for slot in slots:
            talker.stop(slot)
            codec.stop(slot)
        full, slots = len(slots) < size, []
        if full or pass_s[max(pass_s)] > _LONGEST_PASS_S:
            break

    def describe(size: int) -> str:
        rate = talker.frame_bytes(size * work.context) / pass_s[size]
        return f"{size} in {1000 * pass_s[size]:.1f} ms ({rate / 1e12:.2f} TB/s)"

    shown = [size for size in pass_s if size in (1, 64, 128, 256, 512, 1024, max(pass_s))]
    return PassCalibration(pass_s, work.frame_s, ", ".join(map(describe, shown)))


def _time_a_pass(talker: Talker, codec: FrameCodec, slots: list[int], codes: Ids) -> float:
    started_s = time.perf_counter()
    codec.launch(slots, codes)
    talker.launch(slots, len(slots))
    talker.collect()
    elapsed_s = time.perf_counter() - started_s
    codec.collect()
    return elapsed_s
