"""The `Voice` interface, and what goes into and comes out of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.media.audio.pcm import Samples

SILENT_RMS = 0.008  # Orpheus's opening noise reaches 0.006, and its speech 0.06
NARROWBAND_HZ = 8000


class FixedLength(NamedTuple):
    """An exact length of prompt and speech, as vLLM's `max_tokens` with `ignore_eos` gives."""

    prompt_tokens: int
    frames: int  # of 2048 samples at 24 kHz

    @property
    def seconds(self) -> float:
        return self.frames * 2048 / 24_000


@dataclass(frozen=True)
class Sentence:
    """What a voice is asked to say in one go: at most one sentence."""

    text: str
    seed: int
    length: FixedLength | None = None  # otherwise the model decides when to stop
    speaker: str | None = None  # in place of the configured one
    repeatable: bool = False  # the seed was asked for, so the audio should be the same every time
    language: str | None = None  # without its region. Otherwise a voice goes by the text.
    narrowband: bool = False  # at `NARROWBAND_HZ`, from a voice that offers it

    @property
    def longest_s(self) -> float:
        """Where speech that never stops is cut off: well over twice the usual length."""
        return 2.5 + 2.4 * weight(self.text) / TYPICAL_WEIGHT_PER_S


class Chunk(NamedTuple):
    """A piece of the audio of the sentence `key`."""

    key: int
    samples: Samples
    last: bool = False
    cut_off: bool = False
    error: str | None = None  # on a last chunk: why the sentence failed


class Due(msgspec.Struct, frozen=True, gc=False):  # each pass makes one for every stream
    """A deadline: the sentence `key` runs out of audio in `slack_s`."""

    slack_s: float
    key: int


Emit = Callable[[Sequence[Chunk]], None]


class Voice(Protocol):
    """Speaks many sentences at once, a pass at a time. Only the `VoiceLoop` thread may call it."""

    rate_hz: int
    about: dict[str, str]
    speakers: frozenset[str] | None = frozenset()
    """Those that a gateway may ask for, beside the default. None is any."""
    tries_other_speakers: bool = False
    """Whether it may have more than `speakers`, so that another name is worth passing on."""
    languages: frozenset[str] | None = None
    """Those that a sentence may name. None is any."""
    overhead_s: float = 0.0
    """What each sentence costs beyond its speech, as so much more audio."""
    opening_s: float = 0.0
    """The part of that which is silence, made before a sentence's first sound."""
    offers_narrowband: bool = False
    """Whether it can resample for a telephone on its own device, which spares the host."""

    @property
    def available(self) -> bool:
        """False while a server that it needs is away. It is read from any thread."""
        return True

    def streams(self, share: float) -> float:
        """How many streams it can keep in real time with this share of its device, as measured."""

    def close(self) -> None:
        """Frees what it holds outside this process."""
        return

    def suspect(self) -> None:
        """Is told that its audio for a sentence was bad, and could not be mended."""
        return

    def start(self, key: int, sentence: Sentence) -> bool:
        """Takes on a sentence, which ends with its last chunk. Returns False if it has no room."""

    def stop(self, key: int) -> None: ...

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        """Does one pass for as many of `waiting` as it sees fit, the most urgent first.

        Returns False when there was nothing that it could do.
        """
