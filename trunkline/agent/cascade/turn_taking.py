"""Turn-taking, without I/O: the caller's events and the time go in, actions come out.

Any speech pauses the agent. Each stretch of it is recognised at once, and its words set how long
a silence ends the turn. Over the agent, only words that mean it interrupt; after others it goes on.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trunkline.agent.cascade.caller_level import CallerLevel
from trunkline.agent.cascade.open_turn import OpenTurn, Said
from trunkline.agent.text import endpointing
from trunkline.agent.text.questions import Questions
from trunkline.agent.text.stalling import time_asked_s
from trunkline.agent.text.values import Wanted

END_OF_KEYS_S, ALL_KEYS_S, MORE_KEYS_S = 2.0, 1.0, 5.0
_GUESS_S = 0.7  # before the end of the wait
_LAST_WORDS_S, _QUESTION_S, _INSISTING_S = 0.5, 2.0, 3.0
LONGEST_TALK_S = 30
"""After so long without room for the agent to speak, it answers, and talks over the caller."""
_LONGEST_DICTATION_S = 120
_ROOM_TO_SPEAK_S, _MUTTER_S = 2.5, 1.2
_MAX_KEYS = 64

Floor = Literal["listening", "thinking", "speaking", "away"]
"""What the agent is doing. While it is away, as on hold, a silence means nothing."""


@dataclass(frozen=True)
class PausePlayout:
    paused: bool


@dataclass(frozen=True)
class Recognise:
    """`replaces` is an earlier request whose audio this one includes."""

    request: int
    pcm: bytes
    replaces: int | None = None


@dataclass(frozen=True)
class BargeIn:
    pass


@dataclass(frozen=True)
class Speculate:
    """The turn has probably ended. Either `DropSpeculation` or `TurnEnded` follows."""

    said: Said


@dataclass(frozen=True)
class DropSpeculation:
    pass


@dataclass(frozen=True)
class TurnEnded:
    said: Said


@dataclass(frozen=True)
class Silence:
    count: int  # since the last turn


@dataclass(frozen=True)
class Missed:
    """The caller spoke clearly, but no words were made out."""


Action = (
    PausePlayout | Recognise | BargeIn | Speculate | DropSpeculation | TurnEnded | Silence | Missed
)


@dataclass(frozen=True)
class Expectation:
    silence_s: float  # 0 for no limit
    wanted: Wanted | None = None  # by a tool that has asked
    secure: bool = False


@dataclass(frozen=True)
class _Aside:
    """Words that did not stop the agent, but may be the answer to what it is saying."""

    said: Said
    kind: endpointing.Kind
    resumed_s: float
    after_question: bool  # one had been asked in full, and the agent had gone on
    in_question: bool

    def is_a_turn(self, finished_s: float, last_sentence: str) -> bool:
        since_s = finished_s - self.resumed_s
        asked = (
            self.after_question or self.in_question or endpointing.invites_an_answer(last_sentence)
        )
        return (
            since_s <= _LAST_WORDS_S
            or (self.in_question and since_s <= _QUESTION_S)
            or (self.after_question and endpointing.agrees(self.said.text))
            or (self.kind == "unclear" and asked)
        )


class TurnTaker:
    def __init__(self, expectation: Expectation) -> None:
        self._wait_s = functools.lru_cache(1)(endpointing.wait_s)  # it is asked at every event
        self.expectation = expectation
        self.questions, self._level = Questions(), CallerLevel()
        self._floor: Floor = "away"
        self._sentence = ""  # the agent's latest
        self._asked = False  # by an earlier sentence of this reply
        self._turn: OpenTurn | None = None
        self._aside: _Aside | None = None
        self._kind: endpointing.Kind | None = None
        self._requests = self._silences = 0
        self._speaking = self._guessed = self._missed = False
        self._missed_earlier = False  # over the agent, who says so once it has finished
        self._talking_over = False  # a caller who would not stop, until the reply has been said
        self._talk_start_s = self._talk_end_s = -math.inf  # of talk that leaves the agent no room
        self._idle_s = self._patient_until_s = 0.0

    @property
    def open(self) -> bool:
        """Whether the caller is in the middle of something."""
        return self._turn is not None

    @property
    def has_words(self) -> bool:
        return self._kind is not None

    @property
    def wanted(self) -> Wanted | None:
        """The value that a tool waits for. Where the tool has not said, the question may."""
        given, asked = self.expectation.wanted, self.questions.wanted
        vague = not given or given == Wanted("text") or (asked and given == Wanted(asked.kind))
        return asked if vague and not self.expectation.secure else given

    @property
    def _value_wanted(self) -> bool:
        return bool(self.wanted and self.wanted.expected)

    @property
    def faintest_db(self) -> float:
        """Speech below this level is not the caller's."""
        level_db = self._turn.level_db if self._turn and self._kind == "turn" else -math.inf
        return self._level.faintest_db(self._floor != "listening" and not self._kind, level_db)

    @property
    def deadline_s(self) -> float | None:
        """When `tick` next has something to do."""
        if not (turn := self._turn):
            if not (self.expectation.silence_s and self._floor == "listening"):
                return None
            return max(self._idle_s + self.expectation.silence_s, self._patient_until_s)
        if turn.pending or (self._speaking and not self._endless(turn)):
            return None
        return self._due_s(turn) - _GUESS_S * self._may_guess(turn)

    def expect(self, expectation: Expectation) -> None:
        """Nothing that was said so far answers it."""
        self.expectation, self._aside, self._silences = expectation, None, 0
        self._patient_until_s, self._missed_earlier = 0, False

    def forget_turn(self) -> None:
        """The agent counts as away until its floor is told again."""
        self._floor, self._silences = "away", 0
        self._turn = self._kind = self._aside = None
        self._speaking = self._guessed = self._missed = self._talking_over = False

    def floor(self, now_s: float, floor: Floor, sentence: str) -> list[Action]:
        if floor != "speaking":
            self._asked = False
        elif self._floor != "speaking":
            self.questions.agent_said(sentence)
        elif sentence != self._sentence:
            self._asked |= endpointing.invites_an_answer(self._sentence)
            self.questions.agent_said(sentence)
        was, self._floor, self._sentence = self._floor, floor, sentence
        if floor != "listening":
            return []
        if was == "speaking" and not self.open:
            self._talk_end_s = -math.inf  # the agent has had its say
        talked_over, self._talking_over = self._talking_over, False
        actions = self._begin(now_s) if talked_over and self._speaking else []
        if was == "listening":
            return actions
        aside, self._aside, self._idle_s = self._aside, None, now_s
        if aside and not self.open and was == "speaking" and aside.is_a_turn(now_s, sentence):
            return [self._end(now_s, aside.said)]
        missed, self._missed_earlier = self._missed_earlier and not self.open, False
        return [Missed()] if missed else actions

    def speech_started(self, start_s: float) -> list[Action]:
        self._speaking = True
        self._talking_over &= start_s - self._talk_end_s < _ROOM_TO_SPEAK_S
        if self._turn:
            self._turn.speech_resumed(start_s)
        return [] if self._talking_over else self._begin(start_s)

    def speech_ended(
        self, at_s: float, end_s: float, pcm: bytes, level_db: float = 0
    ) -> list[Action]:
        self._speaking = False
        if pcm:
            self._talk_end_s = end_s
        if not (pcm and (turn := self._turn)) or self._endless(turn):
            return []
        self._requests += 1
        pcm, replaces = turn.add_speech(self._requests, at_s, end_s, pcm, level_db)
        return [Recognise(self._requests, pcm, replaces)]

    def recognised(
        self, now_s: float, request: int, hypotheses: Sequence[str], voiced: bool = False
    ) -> list[Action]:
        """`voiced` says that the audio held clear speech."""
        if not ((turn := self._turn) and turn.awaits(request)):
            return []
        texts = [endpointing.spoken_words(text) for text in hypotheses]
        text = texts[0] if texts else ""
        self._missed = voiced and not text
        if patience_s := time_asked_s(text, self._value_wanted):
            self._patient_until_s = now_s + patience_s
        if text and self.expectation.wanted:
            texts, self._idle_s = [_answer(each, self.expectation.wanted) for each in texts], now_s
        turn.recognised(now_s, request, list(filter(None, texts)) if text and texts[0] else ())
        if self._kind == "turn" or not (said := turn.said()).text:
            return []
        self._kind = self._judge(said)
        return [BargeIn()] if self._kind == "turn" else []

    def key_pressed(self, at_s: float, key: str) -> list[Action]:
        """Keys are a turn like any other. The hash key ends it at once."""
        actions = self._begin(at_s) + [BargeIn()] * (self._kind != "turn")
        assert self._turn
        self._turn.add_key(at_s, key)
        self._kind, self._talking_over, self._missed = "turn", False, False
        return actions

    def tick(self, now_s: float) -> list[Action]:
        if (deadline_s := self.deadline_s) is None or now_s < deadline_s:
            return []
        if not (turn := self._turn):
            self._idle_s, self._silences = now_s, self._silences + 1
            self._level.forget()
            return [Silence(self._silences)]
        said = self._likeliest(turn.said())
        if now_s < self._due_s(turn):
            self._guessed = True
            return [Speculate(said)]
        kind, endless, listening = self._kind, self._endless(turn), self._floor == "listening"
        if self._missed and self._value_wanted:
            kind = None  # the part that was heard would pass for the whole value
        # A brief sound is a mutter while the caller looks for something, and a hum over the agent.
        may_be_brief = listening and now_s >= self._patient_until_s
        missed = (self._missed or endless) and (may_be_brief or turn.length_s >= _MUTTER_S)
        self._turn, self._kind, self._guessed, self._missed = None, None, False, False
        self._talking_over = endless
        if kind == "turn" or (kind and listening):
            if turn.level_db > -math.inf:
                self._level.learn(turn.level_db)
            return [self._end(now_s, said), PausePlayout(False)]
        if kind:
            asking = self._floor == "speaking" and endpointing.invites_an_answer(self._sentence)
            self._aside = _Aside(said, kind, now_s, self._asked, asking)
        if missed and not kind and listening:
            self._silences = 0
            return [Missed(), PausePlayout(False)]
        self._missed_earlier |= missed and not kind
        return [PausePlayout(False)]

    def _begin(self, at_s: float) -> list[Action]:
        if not self.open:
            if at_s - self._talk_end_s > _ROOM_TO_SPEAK_S:
                self._talk_start_s = at_s
            self._turn = OpenTurn(at_s)
            return [PausePlayout(True)]
        guessed, self._guessed = self._guessed, False
        return [DropSpeculation()] if guessed else []

    def _end(self, now_s: float, said: Said) -> TurnEnded:
        self._aside, self._silences, self._idle_s = None, 0, now_s
        self._missed_earlier = False
        if (self.wanted or Wanted("digits")).progress(
            endpointing.without_stalling(said.text)
        ) != "none":
            self._patient_until_s = 0  # they have found it
        if now_s >= self._patient_until_s:
            self.questions.caller_answered()
        return TurnEnded(said)

    def _judge(self, said: Said) -> endpointing.Kind:
        if self._floor in ("listening", "away"):
            return "turn"
        speaking, earlier = self._floor == "speaking", self._aside
        kind = endpointing.over_the_agent(
            said.text, said.end_s - said.start_s, self._sentence * speaking
        )
        again = earlier and earlier.kind == kind and said.start_s - earlier.resumed_s < _INSISTING_S
        return "turn" if kind == "unclear" and (again or not speaking) else kind

    def _likeliest(self, said: Said) -> Said:
        """Where the value's length or pattern is known, a hypothesis that has it comes first."""
        wanted = self.wanted
        if not (wanted and said.alternatives and (wanted.count or wanted.pattern)):
            return said
        text, *others = sorted(said.hypotheses, key=lambda each: not wanted.values([each]))
        return dataclasses.replace(said, text=text, alternatives=tuple(others))

    def _endless(self, turn: OpenTurn) -> bool:
        talked_s, wanted = turn.end_s - self._talk_start_s, self.wanted
        if turn.empty or turn.last_keys or talked_s < LONGEST_TALK_S:
            return False
        dictating = wanted and wanted.expected and wanted.progress(turn.said().text) != "none"
        return talked_s >= _LONGEST_DICTATION_S or not dictating

    def _may_guess(self, turn: OpenTurn) -> bool:
        return self._kind == "turn" and not (self._guessed or self._missed or turn.last_keys)

    def _due_s(self, turn: OpenTurn) -> float:
        if turn.empty or self._endless(turn):
            return turn.end_s
        if keys := turn.last_keys:
            if keys.endswith("#") or len(keys) >= _MAX_KEYS:
                return turn.end_s
            progress = self.wanted.progress(keys) if self.wanted else "open"
            return turn.end_s + {"whole": ALL_KEYS_S, "short": MORE_KEYS_S}.get(
                progress, END_OF_KEYS_S
            )
        if self._kind != "turn" and self._floor != "listening":
            return turn.end_s + endpointing.QUESTION_S
        text, secure = turn.said().text, self.expectation.secure
        return turn.end_s + self._wait_s(text, self.wanted, turn.longest_pause_s, secure)


def _answer(text: str, wanted: Wanted) -> str:
    """The words as an answer to a tool's question. A request for time is none."""
    if not wanted.expected:
        return "" if endpointing.only_asks_for_time(text) else text
    rest = endpointing.without_stalling(text)
    return "" if time_asked_s(text, True) and wanted.progress(rest) == "none" else rest
