"""A recogniser that costs nothing, for loading a gateway: it hears the same words every time."""

from collections.abc import Sequence

from trunkline.inference.recognizers.interfaces import Recognition, Utterance


class ReplayRecognizer:
    """A `Recognizer` that hears one English question in everything, and detects no language."""

    available = True

    def __init__(self) -> None:
        self.max_batch = 256
        self.about = {"recognizer": "replay"}

    def transcribe(self, utterances: Sequence[Utterance]) -> list[Recognition]:
        texts = ["What are your opening hours?"]
        return [Recognition(texts, language=each.language) for each in utterances]
