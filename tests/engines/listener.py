"""Has a voice say several things at once, and keeps what it hears."""

from collections import defaultdict

import numpy as np

from trunkline.inference.voices.interfaces import Due


class Listener:
    def __init__(self, voice, utterances):
        self.voice, self.going = voice, set(range(len(utterances)))
        self.parts, self.last = defaultdict(list), {}
        for key, utterance in enumerate(utterances):
            assert voice.start(key, utterance)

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
