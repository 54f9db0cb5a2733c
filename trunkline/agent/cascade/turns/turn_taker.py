"""Turn-taking, without I/O: the caller's events and the time go in, actions come out.

Any speech pauses the agent. Each stretch of it is recognised at once, and its words set how long
a silence ends the turn. Over the agent, only words that mean it barge in; after others it goes on.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trunkline.agent.cascade.turns.actions import (
    Action,
    BargeIn,
    DropSpeculation,
    Missed,
    PausePlayout,
    Recognise,
    Silence,
    Speculate,
    TurnEnded,
)
from trunkline.agent.cascade.turns.caller_level import CallerLevel
from trunkline.agent.cascade.turns.monologue import LONGEST_DICTATION_S, LONGEST_TALK_S, Monologue
from trunkline.agent.cascade.turns.open_turn import OpenTurn, Said
from trunkline.agent.cascade.turns.overlap import Overlap
from trunkline.agent.cascade.turns.silence_timer import SilenceTimer
from trunkline.agent.text import endpointing
from trunkline.agent.text.language_follower import HeardLanguage
from trunkline.agent.text.questions import QuestionTracker
from trunkline.agent.text.stalling import time_asked_s
from trunkline.agent.text.values import Wanted

_SPECULATE_S = 0.7  # before the end of the wait
_MUTTER_S = 1.2
_ROUND_TRIP_S = 0.04  # to the caller's ear and back, on the shortest line: a frame each way

Floor = Literal["listening", "thinking", "speaking", "away"]
"""What the agent is doing. While it is away, as on hold, a silence means nothing."""


@dataclass(frozen=True)
class Expectation:
    """What the agent is waiting for, and for how long."""

    silence_s: float  # 0 for no limit
    wanted: Wanted | None = None  # by a tool that has asked
    secure: bool = False


class TurnTaker:
    """The state machine that says when the caller has barged in, and when they have finished."""

    def __init__(self, expectation: Expectation) -> None:
        self.language = "en"
        """The call's. The caller's words are judged in their own language, if that is known."""
        self.questions = QuestionTracker()
        self._wait_s = functools.lru_cache(1)(endpointing.wait_s)  # it is asked at every event
        self._expectation = expectation
        self._level, self.silence, self._monologue = CallerLevel(), SilenceTimer(), Monologue()
        self._floor: Floor = "away"
        self._listened_until_s = self._audible_since_s = -math.inf
        self._sentence = ""  # the agent's latest
        self._asked = False  # by an earlier sentence of this reply
        self._turn: OpenTurn | None = None
        self._overlap: Overlap | None = None
        self._requests = 0
        self._speaking = False
        self._missed_earlier = False  # over the agent, who says so once it has finished

    @property
    def open(self) -> bool:
        """Whether the caller is in the middle of something."""
        return self._turn is not None

    @property
    def has_words(self) -> bool:
        return bool(self._turn and self._turn.kind)

    @property
    def wanted(self) -> Wanted | None:
        """The value that a tool waits for. Where the tool has not said, the question may."""
        given, asked = self._expectation.wanted, self.questions.wanted
        vague = not given or given == Wanted("text") or (asked and given == Wanted(asked.kind))
        return asked if vague and not self._expectation.secure else given

    @property
    def _value_wanted(self) -> bool:
        return bool(self.wanted and self.wanted.expected)

    @property
    def faintest_db(self) -> float:
        """The level below which speech is not the caller's."""
        level_db = self._turn.level_db if self._turn and self._turn.kind == "turn" else -math.inf
        return self._level.faintest_db(self._floor != "listening" and not self.has_words, level_db)

    @property
    def deadline_s(self) -> float | None:
        """When `tick` next has something to do."""
        if not (turn := self._turn):
            if not (self._expectation.silence_s and self._floor == "listening"):
                return None
            return self.silence.deadline_s(self._expectation.silence_s)
        if turn.pending or (self._speaking and not self._endless(turn)):
            return None
        return self._due_s(turn) - _SPECULATE_S * turn.may_be_speculated_on

    def expect(self, expectation: Expectation) -> None:
        """Starts to wait for something new. Nothing that was said so far answers it."""
        self._expectation, self._overlap, self._missed_earlier = expectation, None, False
        self.silence.reset_count()
        self.silence.be_patient_until(0)

    def forget_turn(self) -> None:
        """Drops what the caller was saying. The agent counts as away until its floor is told."""
        self._floor, self._turn, self._overlap = "away", None, None
        self._speaking = self._monologue.talking_over = False
        self.silence.reset_count()

    def floor(self, now_s: float, floor: Floor, sentence: str) -> list[Action]:
        """Takes what the agent is doing, and the last sentence that it has begun."""
        if floor != "speaking":
            self._asked = False
        elif self._floor != "speaking":
            self._audible_since_s = now_s + _ROUND_TRIP_S
            self.questions.agent_said(sentence, self.language)
        elif sentence != self._sentence:
            self._asked |= endpointing.invites_an_answer(self._sentence, self.language)
            self.questions.agent_said(sentence, self.language)
        was, self._floor, self._sentence = self._floor, floor, sentence
        if floor != "listening":
            self._listened_until_s = now_s if was == "listening" else self._listened_until_s
            return []
        if was == "speaking" and not self.open:
            self._monologue.agent_had_its_say()
        talked_over, self._monologue.talking_over = self._monologue.talking_over, False
        actions = self._begin(now_s) if talked_over and self._speaking else []
        if was == "listening":
            return actions
        self.silence.restart(now_s)
        overlap, self._overlap = self._overlap, None
        finished = was == "speaking" and not self.open
        if overlap and finished and overlap.is_a_turn(now_s, sentence, self.language):
            return [self._end(now_s, overlap.said)]
        missed, self._missed_earlier = self._missed_earlier and not self.open, False
        return [Missed()] if missed else actions

    def speech_started(self, start_s: float) -> list[Action]:
        self._speaking = True
        self._monologue.speech_started(start_s)
        if self._turn:
            self._turn.speech_resumed(start_s)
        return [] if self._monologue.talking_over else self._begin(start_s)

    def speech_ended(
        self, at_s: float, end_s: float, pcm: bytes, level_db: float = 0
    ) -> list[Action]:
        """Takes a stretch that ended at `end_s`. It has no audio if it was only an echo."""
        self._speaking = False
        if pcm:
            self._monologue.speech_ended(end_s)
        if not (pcm and (turn := self._turn)) or self._endless(turn):
            return []
        self._requests += 1
        pcm, replaces = turn.add_speech(self._requests, at_s, end_s, pcm, level_db)
        return [Recognise(self._requests, pcm, replaces)]

    def recognised(
        self,
        now_s: float,
        request: int,
        hypotheses: Sequence[str],
        voiced: bool = False,
        heard: HeardLanguage | None = None,
    ) -> list[Action]:
        """Takes the result of a `Recognise`. `voiced` says that the audio held clear speech."""
        if not ((turn := self._turn) and turn.awaits(request)):
            return []
        heard = heard or HeardLanguage()
        language = heard.code or self.language
        texts = [endpointing.spoken_words(text, language) for text in hypotheses]
        text = texts[0] if texts else ""
        turn.missed = voiced and not text
        if patience_s := time_asked_s(text, self._value_wanted, language):
            self.silence.be_patient_until(now_s + patience_s)
        if text and (wanted := self._expectation.wanted):
            texts = [endpointing.as_an_answer(each, wanted, language) for each in texts]
            self.silence.restart(now_s)
        worded = list(filter(None, texts)) if text and texts[0] else []
        turn.recognised(now_s, request, worded, heard)
        if turn.kind == "turn" or not (said := turn.said()).text:
            return []
        turn.kind = self._judge(said)
        return [BargeIn()] if turn.kind == "turn" else []

    def dtmf_received(self, at_s: float, digit: str) -> list[Action]:
        """Takes a DTMF digit. Digits are a turn like any other."""
        actions = self._begin(at_s)
        assert self._turn
        actions += [BargeIn()] * (self._turn.kind != "turn")
        self._turn.add_dtmf(at_s, digit)
        self._monologue.talking_over = False
        return actions

    def tick(self, now_s: float) -> list[Action]:
        if (deadline_s := self.deadline_s) is None or now_s < deadline_s:
            return []
        if not (turn := self._turn):
            self._level.forget()
            return [Silence(self.silence.expire(now_s))]
        said = self._likeliest(turn.said())
        if now_s < self._due_s(turn):
            turn.speculated = True
            return [Speculate(said)]
        return [*self._close(now_s, turn, said), PausePlayout(False)]

    def _begin(self, at_s: float) -> list[Action]:
        if not self._turn:
            self._monologue.turn_began(at_s)
            self._turn = OpenTurn(at_s)
            return [PausePlayout(True)]
        speculated, self._turn.speculated = self._turn.speculated, False
        return [DropSpeculation()] if speculated else []

    def _close(self, now_s: float, turn: OpenTurn, said: Said) -> list[Action]:
        kind, endless, listening = turn.kind, self._endless(turn), self._floor == "listening"
        if turn.missed and self._value_wanted:
            kind = None  # the part that was heard would pass for the whole value
        self._turn, self._monologue.talking_over = None, endless
        if kind == "turn" or (kind and listening):
            if turn.level_db > -math.inf:
                self._level.learn(turn.level_db)
            return [self._end(now_s, said)]
        if kind:
            asking = self._floor == "speaking" and endpointing.invites_an_answer(
                self._sentence, self.language
            )
            self._overlap = Overlap(said, kind, now_s, self._asked, asking)
            return []
        # A brief sound is a mutter while the caller looks for something, and a hum over the agent.
        may_be_brief = listening and not self.silence.patient(now_s)
        missed = (turn.missed or endless) and (may_be_brief or turn.length_s >= _MUTTER_S)
        if missed and listening:
            self.silence.reset_count()
            return [Missed()]
        self._missed_earlier |= missed
        return []

    def _end(self, now_s: float, said: Said) -> TurnEnded:
        self._overlap, self._missed_earlier = None, False
        self.silence.reset_count()
        self.silence.restart(now_s)
        language = self._language_of(said)
        answer = endpointing.without_stalling(said.text, language)
        if (self.wanted or Wanted("digits")).progress(answer, language) != "none":
            self.silence.be_patient_until(0)  # they have found it
        if not self.silence.patient(now_s):
            self.questions.caller_answered()
        return TurnEnded(said)

    def _judge(self, said: Said) -> endpointing.OverlapKind:
        """Goes by what the caller knew as they began, since speech is reported a little late."""
        if self._floor in ("listening", "away") or said.start_s < self._listened_until_s:
            return "turn"
        speaking = self._floor == "speaking" and said.start_s >= self._audible_since_s
        length_s, language = said.end_s - said.start_s, self._language_of(said)
        kind = endpointing.over_the_agent(said.text, length_s, self._sentence * speaking, language)
        insists = self._overlap and self._overlap.is_repeated_by(said, kind)
        return "turn" if kind == "unclear" and (insists or not speaking) else kind

    def _language_of(self, said: Said) -> str:
        return said.language.code or self.language

    def _likeliest(self, said: Said) -> Said:
        """Where the value's length or pattern is known, a hypothesis that has it comes first."""
        wanted = self.wanted
        if not (wanted and said.alternatives and (wanted.count or wanted.pattern)):
            return said
        language = self._language_of(said)
        text, *others = sorted(said.hypotheses, key=lambda t: not wanted.values([t], language))
        return dataclasses.replace(said, text=text, alternatives=tuple(others))

    def _endless(self, turn: OpenTurn) -> bool:
        talked_s, wanted = self._monologue.length_s(turn.end_s), self.wanted
        if turn.empty or turn.last_dtmf or talked_s < LONGEST_TALK_S:
            return False
        if talked_s >= LONGEST_DICTATION_S or not (wanted and wanted.expected):
            return True
        return wanted.progress((said := turn.said()).text, self._language_of(said)) == "none"

    def _due_s(self, turn: OpenTurn) -> float:
        if turn.empty or self._endless(turn):
            return turn.end_s
        if digits := turn.last_dtmf:
            return turn.end_s + endpointing.dtmf_wait_s(digits, self.wanted)
        if turn.kind != "turn" and self._floor != "listening":
            return turn.end_s + endpointing.QUESTION_S
        said, pause_s, secure = turn.said(), turn.longest_pause_s, self._expectation.secure
        language = self._language_of(said)
        return turn.end_s + self._wait_s(said.text, self.wanted, pause_s, secure, language)
