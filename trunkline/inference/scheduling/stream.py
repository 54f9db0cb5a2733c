"""One stream of speech at the worker: its sentences, its audio so far, and its deadline."""

import math
import secrets
from collections import deque

import numpy as np

from trunkline.common.sentences import speakable, split_sentences
from trunkline.common.text import printable
from trunkline.contracts import wire
from trunkline.inference.scheduling.leading_silence import SilenceTrimmer
from trunkline.inference.voices.interfaces import Chunk, Sentence
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.audio.resample import Resampler


class Stream:
    """One `Speak` request, from its text to the audio messages that answer it."""

    def __init__(
        self, request: wire.Speak, voice_hz: int, now_s: float, default_seed: int | None = None
    ) -> None:
        self.request = request
        self.key: int | None = None  # the sentence that the voice is working on
        self.credit = request.credit
        self.made = 0
        self.on_the_line = request.due_s > 0  # it is being played, or follows speech that is
        self.origin_s = now_s + request.due_s  # when sample 0 is, or was, due
        self.sentences = deque(split_sentences(request.text))
        seed = default_seed if request.seed is None else request.seed
        self._repeatable = seed is not None
        self._seed = secrets.randbits(32) if seed is None else seed
        self._voice_hz = voice_hz
        self._chars = 0
        self._cut_off = False
        self._unsent = bytearray()
        self._recording: bytearray | None = None
        self._resampler = Resampler(voice_hz, request.rate_hz)
        self._next_sentence()

    @property
    def deadline_s(self) -> float:
        return self.origin_s + self.made / self.request.rate_hz

    @property
    def playing(self) -> bool:
        """Whether a caller would hear it run dry. One that has yet to begin is merely late."""
        return self.made > 0 and self.on_the_line and not self.request.over_http

    @property
    def finished(self) -> bool:
        return not (self.sentences or self._unsent)

    @property
    def phrase(self) -> bytes:
        """All of its audio, if it was recorded and came out whole. Otherwise it is empty."""
        return b"" if self.sentences or self._cut_off else bytes(self._recording or b"")

    def sentence(self) -> Sentence:
        seed = (self._seed + self._chars) % 2**32
        text = printable(self.sentences[0]).strip()
        return Sentence(text, seed, speaker=self.request.speaker, repeatable=self._repeatable)

    def record(self) -> None:
        self._recording = bytearray()

    def replay(self, pcm: bytes) -> None:
        self.sentences.clear()
        self._unsent, self.made = bytearray(pcm), len(pcm) // 2

    def add(self, chunk: Chunk) -> None:
        samples = chunk.samples
        if not math.isfinite(samples.sum()):  # a codec in 16-bit floats can overflow
            samples = np.nan_to_num(samples).clip(-1, 1)
        samples = self._trimmer.feed(samples, chunk.last)
        if chunk.last:
            self._cut_off |= chunk.cut_off
            self._chars += len(self.sentences.popleft())
            self._next_sentence()
        pcm = to_pcm(self._resampler.process(samples, last=not self.sentences))
        self.made += len(pcm)
        self._unsent += pcm.data
        if self._recording is not None:
            self._recording += pcm.data

    def take(self) -> list[wire.ToGateway]:
        """What may be sent now. Audio beyond the credit waits here."""
        number = self.request.stream
        messages: list[wire.ToGateway] = []
        if (size := len(self._unsent) - 2 * max(self.made - self.credit, 0)) > 0:
            messages.append(wire.Audio(number, bytes(self._unsent[:size])))
            del self._unsent[:size]
        if self.finished:
            messages.append(wire.Done(number, self._cut_off))
        return messages

    def _next_sentence(self) -> None:
        self._trimmer = SilenceTrimmer(self._voice_hz)
        while self.sentences and not speakable(self.sentences[0]):
            self._chars += len(self.sentences.popleft())
