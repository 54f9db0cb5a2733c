"""The `Recognizer` interface that the worker uses, and the `RecognizerModel` behind it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from trunkline.contracts.wire import NO_HINT, Hint
from trunkline.media.audio.pcm import Samples

Detection = Literal["never", "in_doubt", "first", "only"]
"""When a model detects the language, in order to write in it: once its words are in doubt, or
before it writes any. With `only`, it need write nothing in the language that it was given."""


@dataclass(frozen=True)
class Utterance:
    """A stretch of a caller's speech, to be transcribed."""

    samples: Samples  # at 16 kHz, and at most 30 s
    language: str = ""  # the worker's own
    hint: Hint = NO_HINT
    output_tokens: int | None = None  # decode so many, whatever is heard, as with `ignore_eos`


@dataclass(frozen=True)
class Recognition:
    """What was heard in an utterance."""

    texts: list[str]  # likeliest first, and none for an utterance without words
    voiced: bool = False  # someone spoke clearly
    language: str = ""  # of the texts
    chances: Mapping[str, float] = field(default_factory=dict)  # by language, if it was detected


class _Batched(Protocol):
    max_batch: int
    about: dict[str, str]

    @property
    def available(self) -> bool:
        """False while a server that it needs is away."""


class Recognizer(_Batched, Protocol):
    """Turns a batch of utterances into words."""

    def transcribe(self, utterances: Sequence[Utterance]) -> list[Recognition]: ...


@dataclass(frozen=True)
class Query:
    """A model's input for one try at an utterance."""

    samples: Samples
    language: str = "en"
    prompt: str = ""  # the text that seems to come before it
    alternatives: bool = False  # whether more texts than the likeliest are wanted
    full_window: bool = False  # whether to take no short cut
    output_tokens: int | None = None  # as in `Utterance`
    other_languages: tuple[str, ...] = ()  # that are expected too
    detect: Detection = "never"
    rivals: tuple[str, ...] = ()  # as in `Hint`


@dataclass(frozen=True)
class Decoded:
    """A model's output for one `Query`."""

    texts: list[str]  # likeliest first, and at least one
    logprob: float = 0  # the mean over the likeliest's tokens, if the model tells
    cut_off: bool = False  # it had not ended at the most tokens that its audio may take
    margin: float = math.inf  # with alternatives: the logprob by which its closest call was won
    language: str = ""  # of the texts, if it is not the query's
    chances: Mapping[str, float] = field(default_factory=dict)  # as in `Recognition`


class RecognizerModel(_Batched, Protocol):
    """A model that writes something for any sound. `CheckedRecognizer` decides what to believe."""

    def decode(self, queries: Sequence[Query]) -> list[Decoded]: ...
