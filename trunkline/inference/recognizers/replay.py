"""A recogniser that costs nothing, for loading a gateway: it hears the same words every time."""

from collections.abc import Sequence

from trunkline.media.pcm import Samples


class ReplayRecognizer:
    available = True

    def __init__(self) -> None:
        self.max_batch = 256
        self.about = {"recognizer": "replay"}

    def transcribe(
        self, utterances: Sequence[Samples], tokens: int | None = None, language: str | None = None
    ) -> list[str]:
        return ["What are your opening hours?"] * len(utterances)
