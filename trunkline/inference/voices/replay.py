"""A voice that costs nothing, for loading a gateway: a hum for as long as the text would take."""

from collections.abc import Sequence

import numpy as np

from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice

_FRAME = 2048
_FRAMES_PER_PASS = 4


class ReplayVoice(Voice):
    """A `Voice` that hums."""

    speakers = None  # so that any agent's calls can be load-tested

    def __init__(self) -> None:
        self.rate_hz, self.about = 24_000, {"voice": "replay"}
        self._frames_left: dict[int, int] = {}
        phase = 2 * np.pi * np.arange(_FRAME * _FRAMES_PER_PASS) / _FRAME
        self._hum = (0.2 * np.sin(32 * phase) + 0.1 * np.sin(64 * phase)).astype(np.float32)

    def streams(self, share: float) -> float:
        return 4096  # only the sockets limit it

    def start(self, key: int, sentence: Sentence) -> bool:
        samples = weight(sentence.text) * self.rate_hz // TYPICAL_WEIGHT_PER_S
        length = sentence.length
        self._frames_left[key] = length.frames if length else samples // _FRAME + 1
        return True

    def stop(self, key: int) -> None:
        del self._frames_left[key]

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        chunks = []
        for key in [due.key for due in waiting]:
            left = self._frames_left.pop(key)
            if left > _FRAMES_PER_PASS:
                self._frames_left[key] = left - _FRAMES_PER_PASS
            chunks.append(Chunk(key, self._hum[: left * _FRAME], left <= _FRAMES_PER_PASS))
        emit(chunks)
        return bool(chunks)
