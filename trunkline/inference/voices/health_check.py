"""Tells a bad sentence from a bad voice, by trying one of its own. A health page cannot do that."""

import logging
import time
from collections.abc import Callable, Sequence

from trunkline.inference.remote.request_loop import LONGEST_BACKOFF_S
from trunkline.inference.voices.bad_audio import DESCRIPTIONS, AudioCheck, Fault, measure
from trunkline.inference.voices.interfaces import Chunk, Due, Emit, Sentence, Voice

log = logging.getLogger(__name__)

_KEY, _PROBE = -1, "Thank you for waiting."
_MOST_BAD_PROBES = 3  # a sound voice that samples has one now and then
_DOUBT_S, _GONE_S = 2.0, 5.0  # without audio for anyone
_AGAIN_S = 1.0


class CheckedVoice:
    """Wraps a voice, and probes it with a sentence of its own when it seems to fail.

    Only a `remote` one is doubted for being slow. Any other holds up the heartbeats.
    """

    def __init__(
        self, voice: Voice, remote: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.rate_hz, self.about, self.streams = voice.rate_hz, voice.about, voice.streams
        self.speakers, self.tries_other_speakers = voice.speakers, voice.tries_other_speakers
        self.languages, self.offers_narrowband = voice.languages, voice.offers_narrowband
        self.overhead_s, self.opening_s = voice.overhead_s, voice.opening_s
        self.failing = False
        """Whether its own probe has failed, so that calls had better move if they can."""
        self.cause = ""  # of the latest failure
        self._voice, self._remote, self._clock = voice, remote, clock
        self._unanswered: dict[int, float] = {}  # since when, the oldest first
        self._doubted_s: float | None = None
        self._broken = False  # a sentence has failed, and none has been finished since
        self._probing, self._well_s, self._next_probe_s = False, 0.0, 0.0
        self._bad_probes: int | None = None  # since it came under suspicion of bad audio
        self._check = AudioCheck(_PROBE, self.rate_hz)
        self._fault: Fault | None = None  # of the probe

    @property
    def available(self) -> bool:
        since_s = self._doubted_s if self._remote or self.failing else None
        return self._voice.available and (since_s is None or self._clock() < since_s + _GONE_S)

    def close(self) -> None:
        self._voice.close()

    def suspect(self) -> None:
        self._bad_probes = self._bad_probes or 0

    def start(self, key: int, sentence: Sentence) -> bool:
        if started := self._voice.start(key, sentence):
            self._unanswered[key] = self._clock()
        return started

    def stop(self, key: int) -> None:
        self._unanswered.pop(key, None)
        self._voice.stop(key)

    def advance(self, waiting: Sequence[Due], emit: Emit) -> bool:
        now_s = self._clock()
        since_s = max(next(iter(self._unanswered.values()), now_s), self._well_s)
        if self._doubted_s is None and self._remote and now_s > since_s + _DOUBT_S:
            self._doubted_s = since_s
        in_doubt = self._broken or self._doubted_s is not None or self._bad_probes is not None
        if self._probing and not in_doubt:
            self._voice.stop(_KEY)
            self._probing = False
        elif in_doubt and not self._probing and now_s >= self._next_probe_s:
            self._check, self._fault = AudioCheck(_PROBE, self.rate_hz), None
            self._probing = self._voice.start(_KEY, Sentence(_PROBE, self._bad_probes or 0))
        waiting = [*waiting, Due(0, _KEY)] if self._probing else waiting
        return self._voice.advance(waiting, lambda chunks: emit(self._noted(chunks)))

    def _noted(self, chunks: Sequence[Chunk]) -> list[Chunk]:
        now_s = self._clock()
        return [chunk for chunk in chunks if self._note(chunk, now_s)]

    def _note(self, chunk: Chunk, now_s: float) -> bool:
        """Learns from a chunk how the voice is. Returns whether the chunk is a caller's."""
        if chunk.key == _KEY and self._bad_probes is not None and not chunk.error:
            chunk = self._judged(chunk, self._bad_probes + 1)
        if chunk.last or len(chunk.samples):
            self._unanswered.pop(chunk.key, None)
        if chunk.key == _KEY and chunk.last:
            self._probing, self._next_probe_s = False, now_s + self._backoff_s() * bool(chunk.error)
        if chunk.error:
            self.cause = chunk.error
            self._broken = True
            self._doubted_s = now_s if self._doubted_s is None else self._doubted_s
            if chunk.key == _KEY and not self.failing:
                log.warning("The voice fails, so no new calls are taken: %s", chunk.error)
                self.failing = True
        elif chunk.last or len(chunk.samples):
            self._doubted_s, self._well_s = None, now_s
            if chunk.last and self._bad_probes is None:
                if self.failing:
                    log.info("The voice is back")
                self._broken = self.failing = False
        return chunk.key != _KEY

    def _judged(self, chunk: Chunk, number: int) -> Chunk:
        """Clears the suspicion after a good probe, and makes too many bad ones an error."""
        self._fault = self._fault or self._check.fault(chunk, *measure([chunk]))
        if chunk.last:
            self._bad_probes = number if self._fault else None
            if self._fault and number >= _MOST_BAD_PROBES:
                return chunk._replace(error=DESCRIPTIONS[self._fault])
        return chunk

    def _backoff_s(self) -> float:
        """The pause after a failed probe. It doubles once the voice's calls have been given up."""
        gone_s = 0 if self._doubted_s is None else self._clock() - self._doubted_s - _GONE_S
        return min(max(gone_s, _AGAIN_S), LONGEST_BACKOFF_S)
