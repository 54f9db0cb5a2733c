"""The voice of a worker that only recognises."""

from collections.abc import Sequence

from trunkline.inference.voices.interfaces import Due, Emit, Sentence, Voice


class NoVoice(Voice):
    """A `Voice` that takes no sentence."""

    def __init__(self) -> None:
        self.rate_hz, self.about = 24_000, {"voice": "none"}

    def streams(self, share: float) -> float:
        return 4096  # so that the recogniser alone sets the capacity

    def start(self, key: int, sentence: Sentence) -> bool:
        return False

    def stop(self, key: int) -> None:
        pass

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        return False
