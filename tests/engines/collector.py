"""Has a voice say several things at once, and keeps what it hears."""

from collections import defaultdict

import numpy as np

from trunkline.inference.voices.interfaces import Due


class Collector:
    def __init__(self, voice, sentences):
        self.voice, self.going = voice, set(range(len(sentences)))
        self.parts, self.last = defaultdict(list), {}
        for key, sentence in enumerate(sentences):
            assert voice.start(key, sentence)

    def run(self, until=lambda: False):
        while self.going and not until():
            self.voice.advance([Due(0, key) for key in sorted(self.going)], self._hear)
        return self

    def audio(self, key):
        assert self.last[key].error is None
        return np.concatenate(self.parts[key])

    def _hear(self, chunks):
        for chunk in chunks:
            self.parts[chunk.key].append(chunk.samples.copy())
            if chunk.last:
                self.going.remove(chunk.key)
                self.last[chunk.key] = chunk
