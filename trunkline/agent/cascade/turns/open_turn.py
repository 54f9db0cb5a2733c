"""The caller's turn while it lasts: its stretches of speech and its DTMF, and their words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trunkline.agent.text.endpointing import OverlapKind
from trunkline.agent.text.language_follower import HeardLanguage
from trunkline.contracts.wire import RECOGNIZER_RATE_HZ

_JOIN_BYTES = 13 * 2 * RECOGNIZER_RATE_HZ  # stretches are heard together while that stays cheap
_OTHER_VOICE_DB, _FAINT_DB = 22, -40
_WITH_A_DIGIT_S = 0.2  # speech that starts so soon after a DTMF digit is no new thought
_A_WORD_LETTERS = 4  # as a cough may be written


@dataclass(frozen=True)
class Said:
    """A caller's turn. `alternatives` are what else the recogniser thinks it may have been."""

    text: str
    start_s: float
    end_s: float
    noticed_s: float  # when its end was, and then when its words were known
    recognised_s: float
    alternatives: tuple[str, ...] = ()
    language: HeardLanguage = field(default_factory=HeardLanguage)  # of its longest part

    @property
    def hypotheses(self) -> tuple[str, ...]:
        return self.text, *self.alternatives


@dataclass
class _Part:
    request: int | None  # None for DTMF
    pcm: bytes = b""
    hypotheses: Sequence[str] = ()  # until it is recognised, those of its first stretches alone
    pending: bool = False
    after_the_room: bool = False  # what came before it was far fainter
    language: HeardLanguage = field(default_factory=HeardLanguage)


class OpenTurn:
    """A caller's turn that has begun and not yet ended."""

    def __init__(self, start_s: float) -> None:
        self.kind: OverlapKind | None = None
        """What its words mean for the agent, once it has some."""
        self.missed = False
        """Whether its last stretch was clear speech that gave no words."""
        self.speculated = False
        self.start_s = self.end_s = self._noticed_s = self._recognised_s = start_s
        self.level_db = -math.inf
        """Of its loudest stretch that added words. A cough says nothing of the caller's voice."""
        self._loudest_db, self._unproven_db = -math.inf, math.inf
        self.longest_pause_s = 0.0
        self._parts: list[_Part] = []
        self._stretch_start_s = start_s

    @property
    def empty(self) -> bool:
        return not self._parts

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def pending(self) -> bool:
        """Whether some of it is still with the recogniser."""
        return any(part.pending for part in self._parts)

    @property
    def last_dtmf(self) -> str:
        """The DTMF digits that it ends in, if it does."""
        pressed = self._parts and self._parts[-1].request is None
        return self._parts[-1].hypotheses[0] if pressed else ""

    @property
    def language(self) -> HeardLanguage:
        """That of its longest part that has words."""
        spoken = [part for part in self._parts if part.pcm and part.hypotheses]
        return max(spoken, key=lambda part: len(part.pcm)).language if spoken else HeardLanguage()

    @property
    def may_be_speculated_on(self) -> bool:
        return self.kind == "turn" and not (self.speculated or self.missed or self.last_dtmf)

    def speech_resumed(self, start_s: float) -> None:
        self.longest_pause_s = max(self.longest_pause_s, start_s - self.end_s)
        self._stretch_start_s = start_s

    def add_speech(
        self, request: int, at_s: float, end_s: float, pcm: bytes, level_db: float
    ) -> tuple[bytes, int | None]:
        """Returns the audio to recognise, and the earlier request that this one replaces."""
        # Speech is reported after its end, so it must not part digits that were pressed meanwhile.
        amid_digits = self.last_dtmf and self._stretch_start_s < self.end_s + _WITH_A_DIGIT_S
        digits = [self._parts.pop()] if amid_digits else []
        louder = self._loudest_db < min(level_db - _OTHER_VOICE_DB, _FAINT_DB)
        part, replaces = _Part(request, pcm, pending=True, after_the_room=louder), None
        last = self._parts[-1].pcm if self._parts and not louder else b""
        if last and len(last + pcm) <= _JOIN_BYTES:
            earlier = self._parts.pop()
            part, replaces = replace(earlier, request=request, pcm=last + pcm), earlier.request
            part.pending = True
        self._parts += [part, *digits]
        self.end_s, self._noticed_s = max(self.end_s, end_s), at_s
        self._loudest_db = max(self._loudest_db, level_db)
        self._unproven_db = level_db if louder else min(self._unproven_db, level_db)
        return part.pcm, replaces

    def add_dtmf(self, at_s: float, digit: str) -> None:
        self.kind, self.missed = "turn", False
        if digits := self.last_dtmf:
            self._parts.pop()
        self._parts.append(_Part(None, hypotheses=[digits + digit]))
        self.end_s = self._noticed_s = self._recognised_s = at_s

    def awaits(self, request: int) -> bool:
        return any(part.request == request for part in self._parts)

    def recognised(
        self, now_s: float, request: int, hypotheses: Sequence[str], language: HeardLanguage
    ) -> None:
        at, part = next(pair for pair in enumerate(self._parts) if pair[1].request == request)
        before, after = (
            sum(map(str.isalnum, "".join(h[:1]))) for h in (part.hypotheses, hypotheses)
        )
        part.hypotheses, part.pending = hypotheses or part.hypotheses, False
        part.language = language if hypotheses else part.language
        self._recognised_s = now_s
        if part.after_the_room and after > _A_WORD_LETTERS:
            self._parts[:at] = [each for each in self._parts[:at] if each.request is None]
        if not self.pending:
            if after > before and self._unproven_db < math.inf:
                self.level_db = max(self.level_db, self._unproven_db)
            self._unproven_db = math.inf

    def said(self) -> Said:
        worded = [part.hypotheses for part in self._parts if part.hypotheses]
        best = [hypotheses[0] for hypotheses in worded]
        others = tuple(
            " ".join([*best[:at], other, *best[at + 1 :]])
            for at, hypotheses in enumerate(worded)
            for other in hypotheses[1:]
        )
        times_s = self.start_s, self.end_s, self._noticed_s, self._recognised_s
        return Said(" ".join(best), *times_s, others, self.language)
