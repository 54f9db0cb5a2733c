"""Orpheus: the batched talker, with the batched SNAC decoder one pass behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trunkline.inference.voices.batched.interfaces import FrameCodec, Workload
from trunkline.inference.voices.batched.voice import BatchedVoice, SentenceState
from trunkline.inference.voices.interfaces import Chunk, Emit, Sentence
from trunkline.inference.voices.orpheus import token_layout as layout
from trunkline.inference.voices.orpheus.opening_noise import USUAL_FRAMES, QuietStart
from trunkline.inference.voices.orpheus.talker import OrpheusTalker, Prefix
from trunkline.media.audio.pcm import Samples

PRIMING_FRAMES = 3
"""How much of a stored opening is decoded anew. The decoder looks two and a half frames back."""
_END_FRAMES = 1.5  # what a sentence's prompt and its last, broken frame cost
_WORK = Workload(
    layout.FRAME_S,
    codes=len(layout.BANDS.starts),
    codebook=layout.BANDS.codes,
    context=280,
    sizes=(1, 8, 16, 32, 64, 96, 128, 192, 256, 320, 384, 448, 512, 640),
)


class SilentOpening(NamedTuple):
    """The frames with which a speaker once began a sentence, and how they sounded."""

    codes: NDArray[np.int32]  # [frames, steps]
    samples: Samples


@dataclass
class _Sequence(SentenceState):
    opening: SilentOpening | None  # until the codec has had it
    quiet_start: QuietStart | None


class OrpheusVoice(BatchedVoice[_Sequence]):
    """The `Voice` for Orpheus with the built-in talker.

    Random weights neither open with silence nor stop, so it `imitates` real ones in both.
    """

    rate_hz = 24_000
    _talker: OrpheusTalker

    def __init__(
        self,
        talker: OrpheusTalker,
        codec: FrameCodec,
        tokenize: layout.Tokenize,
        speaker: str,
        about: dict[str, str],
        imitates: bool = False,
    ) -> None:
        super().__init__(talker, codec, _WORK, about, imitates)
        self.expect_silence(USUAL_FRAMES * layout.FRAME_S)
        self._openings: dict[str, tuple[SilentOpening, Prefix]] = {}  # by speaker
        self._tokenize, self._speaker = tokenize, speaker

    def store_opening(self, speaker: str | None, opening: SilentOpening | None) -> None:
        """Has a speaker's sentences begin after these frames of silence, or after none."""
        self._openings.pop(speaker or self._speaker, None)
        if opening:
            self._openings[speaker or self._speaker] = opening, self._talker.prefix(opening.codes)

    def expect_silence(self, seconds: float) -> None:
        """Notes how much silence is made for each sentence."""
        self.opening_s, self.overhead_s = seconds, seconds + _END_FRAMES * layout.FRAME_S

    def _begin(self, slot: int, key: int, sentence: Sentence) -> _Sequence | None:
        natural = sentence.length is None
        stored = self._openings.get(sentence.speaker or self._speaker) if natural else None
        opening, prefix = stored or (None, None)
        given = len(opening.codes) if opening else 0
        prompt = layout.prompt(self._tokenize, self._speaker, sentence)
        frames, may_stop = layout.expected_frames(sentence) - given, natural and not self.imitates
        if not self._talker.start(slot, prompt, frames, sentence.seed, may_stop, prefix):
            return None
        self._codec.start(slot, sentence.seed)
        most = layout.most_frames(sentence) - given if may_stop else frames
        quiet_start = QuietStart(USUAL_FRAMES, sentence.seed) if natural and self.imitates else None
        return _Sequence(key, most, may_stop, opening, quiet_start)

    def _beside_talker(self, batch: Sequence[int], emit: Emit) -> None:
        """Decodes the end of new streams' openings, while the talker makes their first frame.

        All of an opening is emitted, since its noise is what tells a soft first sound.
        """
        fresh = {slot: opening for slot in batch if (opening := self._sequences[slot].opening)}
        if not fresh:
            return
        emit(
            [self._chunk(s, o.samples[: -PRIMING_FRAMES * layout.FRAME]) for s, o in fresh.items()]
        )
        for back in range(-PRIMING_FRAMES, 0):
            self._codec.launch(list(fresh), np.array([o.codes[back] for o in fresh.values()]))
            emit(self._take_audio())
        for slot in fresh:
            self._sequences[slot].opening = None

    def _chunk(self, slot: int, samples: Samples, last: bool = False) -> Chunk:
        if quiet_start := self._sequences[slot].quiet_start:
            samples = quiet_start.over(samples)
        return super()._chunk(slot, samples, last)
