"""Qwen3-TTS on the built-in engine."""

import math

from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.inference.voices.batched.interfaces import Workload
from trunkline.inference.voices.batched.voice import BatchedVoice, SentenceState
from trunkline.inference.voices.interfaces import Sentence
from trunkline.inference.voices.qwen3.codec.codec import PrimedState, Qwen3Codec
from trunkline.inference.voices.qwen3.codec.weights import RATE_HZ
from trunkline.inference.voices.qwen3.config import FRAME_S, Qwen3Config
from trunkline.inference.voices.qwen3.prompt import Prompter
from trunkline.inference.voices.qwen3.talker import Qwen3Talker

USUAL_WORDS, USUAL_FRAMES = 24, 60
"""The text tokens and the frames of a sentence of 4.8 s."""
_SIZES = (1, 8, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 1280, 1536, 2048)
_PAUSES_S = 0.2  # around a sentence's words
_ROWS_PER_FRAME = 7  # prompt rows that cost as much as a frame, with its predictor and its codec


class Qwen3Voice(BatchedVoice[SentenceState]):
    """The `Voice` for Qwen3-TTS. Its codec starts each stream from `primed`, or from silence."""

    rate_hz, offers_narrowband = RATE_HZ, True
    _talker: Qwen3Talker
    _codec: Qwen3Codec

    def __init__(
        self,
        config: Qwen3Config,
        talker: Qwen3Talker,
        codec: Qwen3Codec,
        primed: PrimedState | None,
        prompter: Prompter,
        about: dict[str, str],
        imitates: bool = False,
    ) -> None:
        rows = prompter.fixed_rows + USUAL_WORDS
        work = Workload(FRAME_S, config.codes, config.codebook, rows + USUAL_FRAMES // 2, _SIZES)
        super().__init__(talker, codec, work, about, imitates)
        self.overhead_s = (1 + rows / _ROWS_PER_FRAME) * FRAME_S  # the prompt, and the stop id
        self.languages = frozenset(config.languages)
        self._primed, self._prompter = primed, prompter

    def _begin(self, slot: int, key: int, sentence: Sentence) -> SentenceState | None:
        if sentence.length:
            seconds = sentence.length.seconds
        else:
            seconds = _PAUSES_S + weight(sentence.text) / TYPICAL_WEIGHT_PER_S
        frames, may_stop = math.ceil(seconds / FRAME_S), not (sentence.length or self.imitates)
        if not self._talker.start(slot, self._prompter(sentence), frames, sentence.seed, may_stop):
            return None
        self._codec.start(slot, sentence.seed, self._primed, sentence.narrowband)
        most = math.ceil(sentence.longest_s / FRAME_S) if may_stop else frames
        return SentenceState(key, most, may_stop)
