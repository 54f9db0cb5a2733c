"""One stream of speech at the worker: its sentences, its audio so far, and its deadline."""

import secrets
from collections import deque

from trunkline.common.prose.sentences import speakable, split_sentences
from trunkline.common.text import printable
from trunkline.contracts import wire
from trunkline.inference.scheduling.leading_silence import SilenceTrimmer
from trunkline.inference.voices.bad_audio import AudioCheck, Blocks, Fault
from trunkline.inference.voices.interfaces import NARROWBAND_HZ, Chunk, Sentence, Voice
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import Resampler

_MOST_TRIES = 3
_FAR_S = 0.5  # this is looked at with every report of playout, five times a second
_SEED_STEP = 0x9E3779B9


class Stream:
    """One `Speak` request, from its text to the audio messages that answer it."""

    def __init__(
        self, request: wire.Speak, voice: Voice, now_s: float, default_seed: int | None = None
    ) -> None:
        self.request = request
        self.key: int | None = None  # the sentence that the voice is working on
        self.credit = request.credit
        self.reserve_s = 0.0
        self.made = 0
        self.reseeds = 0  # each gives the sentences that follow other seeds
        self.on_the_line = request.due_s > 0  # it is being played, or follows speech that is
        self.origin_s = now_s + request.due_s  # when sample 0 is, or was, due
        self.sentences = deque(split_sentences(request.text))
        seed = default_seed if request.seed is None else request.seed
        self._repeatable = seed is not None
        self._seed = secrets.randbits(32) if seed is None else seed
        self._narrowband = voice.offers_narrowband and request.rate_hz == NARROWBAND_HZ
        self._voice_hz = NARROWBAND_HZ if self._narrowband else voice.rate_hz
        self._opening_s = voice.opening_s
        self._chars = self._sentence_start = 0
        self._unsent = bytearray()
        self._recording: bytearray | None = None
        self._resampler = Resampler(self._voice_hz, request.rate_hz)
        self._next_sentence()

    @property
    def deadline_s(self) -> float:
        return self.origin_s + self.made / self.request.rate_hz

    def slack_s(self, now_s: float) -> float:
        """How long the voice can leave it. A sentence's opening silence must be made sooner."""
        lead_s = self._opening_s if self.made == self._sentence_start else 0.0
        return self.origin_s + self.made / self.request.rate_hz - lead_s - now_s

    @property
    def playing(self) -> bool:
        """Whether a caller would hear it run dry. One that has yet to begin is merely late."""
        return self.made > 0 and self.on_the_line and not self.request.over_http

    @property
    def finished(self) -> bool:
        return not (self.sentences or self._unsent)

    @property
    def phrase(self) -> bytes:
        """All of its audio, if it was recorded and is complete. Otherwise it is empty."""
        return b"" if self.sentences else bytes(self._recording or b"")

    def sentence(self) -> Sentence:
        seed = (self._seed + self._chars + self.reseeds * _SEED_STEP) % 2**32
        text = printable(self.sentences[0]).strip()
        speaker, language = self.request.speaker, self.request.language
        return Sentence(text, seed, None, speaker, self._repeatable, language, self._narrowband)

    def record(self) -> None:
        self._recording = bytearray()

    def replay(self, pcm: bytes) -> None:
        self.sentences.clear()
        self._unsent, self.made = bytearray(pcm), len(pcm) // 2

    def fault(self, chunk: Chunk, blocks: Blocks) -> Fault | None:
        """What this chunk shows to be wrong with its sentence. If nothing, it is to be accepted."""
        return self._check.fault(chunk, blocks)

    def accept(self, chunk: Chunk) -> tuple[Resampler, Samples, bool]:
        """Returns what is to be resampled of the chunk. The result goes to `add`."""
        samples = self._trimmer.feed(chunk.samples, chunk.last)
        if chunk.last:
            self._chars += len(self.sentences.popleft())
            self._next_sentence()
        return self._resampler, samples, not self.sentences

    def add(self, pcm: bytes, ends_sentence: bool) -> None:
        self.made += len(pcm) // 2
        self._unsent += pcm
        if self._recording is not None:
            self._recording += pcm
        if ends_sentence:
            self._sentence_start = self.made

    def try_again(self) -> bool:
        """Takes the sentence back for a new seed, unless it has had its tries or some was sent."""
        size = 2 * (self.made - self._sentence_start)
        if size > len(self._unsent) or self._tries == _MOST_TRIES:
            return False
        if size:
            del self._unsent[-size:], (self._recording or bytearray())[-size:]
            self.made = self._sentence_start
            self._resampler = Resampler(self._voice_hz, self.request.rate_hz)
        self.reseeds += 1
        self._next_sentence(self._tries + 1)
        return True

    def take(self, now_s: float) -> list[wire.ToGateway]:
        """What is to be sent now. Audio beyond the credit waits here.

        So does audio that is far from due, until the credit is full: a gateway pays by the message.
        """
        number, sent = self.request.stream, self.made - len(self._unsent) // 2
        due_s = self.origin_s + sent / self.request.rate_hz - now_s
        far = due_s > max(_FAR_S, self.reserve_s)
        if far and self.playing and self.sentences and self.made < self.credit:
            return []
        messages: list[wire.ToGateway] = []
        if (size := 2 * (min(self.made, self.credit) - sent)) > 0:
            messages.append(wire.Audio(number, bytes(self._unsent[:size])))
            del self._unsent[:size]
        if self.finished:
            messages.append(wire.Done(number))
        return messages

    def _next_sentence(self, tries: int = 1) -> None:
        while self.sentences and not speakable(self.sentences[0]):
            self._chars += len(self.sentences.popleft())
        self._tries, self._trimmer = tries, SilenceTrimmer(self._voice_hz)
        self._check = AudioCheck(self.sentences[0] if self.sentences else "", self._voice_hz)
