"""Decides who answered a call and when their greeting is over, without I/O or a clock."""

import itertools
from dataclasses import dataclass

from trunkline.agent.answering.actions import (
    ANSWERED_BY,
    AnswerAction,
    Answerer,
    AnswerVerdict,
    GreetingOver,
    GreetingResumed,
    TranscribeGreeting,
)
from trunkline.agent.answering.cues import GreetingCues, find_cues, picks_up
from trunkline.common.prose.sentences import without_sound_notes
from trunkline.media import events

# The silence that ends a greeting. Our first sound takes about another 0.1 s to go out.
_SILENT_ANSWER_S = 1.8
_QUESTION_S, _HELLO_S, _STATEMENT_S, _DOUBT_S = 0.5, 0.75, 0.85, 1.4
_MENU_S = 2.0
_VOICEMAIL_S, _PROMISED_BEEP_S = 3.0, 5.0  # a carrier's instructions may follow a pause
_AFTER_BEEP_S, _BARE_BEEP_S = 0.4, 1.2  # a beep may also be a recorder's, before a person's hello

_WORD_S, _LONG_S, _MONOLOGUE_S = 0.9, 4.5, 8.0  # of talk; nobody keeps up the last unanswered
_ENOUGH = 2  # signs of a recording
_WORDS_S, _AWAITED_WORDS_S = 2.0, 6.0  # for the recogniser, where its words may change what is done
_NOISE_S, _LONGEST_S = 3.0, 90.0  # of sound without words, and of any greeting
_WATCH_S, _WATCH_SILENCE_S, _MOST_WATCH_S = 4.0, 12.0, 30.0  # for a verdict to be corrected
_REPLY_S = 0.7  # nobody replies to us sooner
_MOST_RESTARTS = 2  # of an opening, and of a message


@dataclass
class _Stretch:
    start_s: float
    end_s: float
    text: str | None = None  # until it is recognised


class AnswerDetector:
    """Follows the far end from the answer on. Times are the line's, which start at the answer.

    A menu or a queue leads on to someone else, so what follows its announcement is judged afresh.
    If it `awaits_words`, a slow recogniser delays the verdict `person`, and does not risk it.
    """

    def __init__(self, awaits_words: bool = False) -> None:
        self._awaits_words = awaits_words
        self.answerer: Answerer | None = None
        self.done = False
        """Whether a person is beyond doubt, so that it need hear no more."""
        self._requests = itertools.count()
        self._stretches: dict[int, _Stretch] = {}  # of this greeting, by request
        self._cues = GreetingCues()
        self._speaking_since_s: float | None = None
        self._beep_s: float | None = None  # its end, unless words have followed
        self._began_s: float | None = 0.0  # None between a menu's announcements
        self._over_s: float | None = None  # while it is our turn
        self._recording = False  # our message followed a beep
        self._false_starts = self._restarts = 0
        self._noise_s = 0.0

    def hear(self, now_s: float, event: events.LineEvent) -> list[AnswerAction]:
        if self.done:
            return []
        actions: list[AnswerAction] = []
        match event:
            case events.SpeechStarted(start_s=start_s):
                self._speaking_since_s = start_s
                actions += self._went_on(start_s)
            case events.SpeechEnded(end_s=end_s, pcm=pcm):
                start_s = end_s if self._speaking_since_s is None else self._speaking_since_s
                self._speaking_since_s = None
                if pcm:
                    self._stretches[request := next(self._requests)] = _Stretch(start_s, end_s)
                    self._began_s = start_s if self._began_s is None else self._began_s
                    actions.append(TranscribeGreeting(request, pcm))
            case events.Beeped():
                self._beeped(event)
        return actions + self.tick(now_s)

    def recognised(self, now_s: float, request: int, text: str, voiced: bool) -> list[AnswerAction]:
        """Takes a stretch's words. `voiced` says that it was speech, even if there are none."""
        if self.done or not (stretch := self._stretches.get(request)):
            return []
        stretch.text, actions = without_sound_notes(text).strip(), list[AnswerAction]()
        if not (stretch.text or (voiced and not self._behind_menu)):
            self._drop_noise(request)
        elif self._beep_s is not None and stretch.end_s > self._beep_s + _AFTER_BEEP_S:
            self._beep_s = None
        self._cues = find_cues(self._text)
        if self._leaving_message and stretch.text:
            actions = self._talked_over_message(stretch)
        elif self.answerer == "voicemail" and find_cues(stretch.text).hails:
            actions = self._picked_up(stretch)
        return actions + self.tick(now_s)

    def tick(self, now_s: float) -> list[AnswerAction]:
        """Call it at `deadline_s`."""
        if self.done:
            return []
        due = (deadline_s := self.deadline_s) is not None and now_s >= deadline_s
        if self._over_s is None:
            return self._end_greeting(now_s) if due else self._decide(self._early_verdict)
        if self._leaving_message:
            return [*self._restart(), *self._end_greeting(now_s)] if due else []
        return self._correct(now_s, due)

    @property
    def deadline_s(self) -> float | None:
        """When `tick` is next due, if nothing is heard until then."""
        if self.done or self._began_s is None:
            return None
        if self._over_s is None:
            noisy = self._noise_s >= _NOISE_S and not self._behind_menu
            if noisy and self._verdict in ("person", "silence"):
                return self._began_s
            limit_s = self._began_s + _LONGEST_S
            return min(self._end_s, limit_s) if self._speaking_since_s is None else limit_s
        if self._leaving_message:
            late_beep = not self._recording and self._restarts < _MOST_RESTARTS
            return self._after_beep_s if late_beep else None
        if (after_beep_s := self._after_beep_s) is not None:
            return after_beep_s
        if self._speaking_since_s is not None or self._unrecognised:
            return self._over_s + _MOST_WATCH_S
        quiet_s = self._spoke_s + _WATCH_S if self._stretches else self._over_s + _WATCH_SILENCE_S
        return min(quiet_s, self._over_s + _MOST_WATCH_S)

    def _went_on(self, start_s: float) -> list[AnswerAction]:
        """Speech that starts as ours does is no reply: we took a pause for the greeting's end."""
        if self._over_s is None or self._leaving_message or start_s > self._over_s + _REPLY_S:
            return []
        if self._false_starts >= _MOST_RESTARTS or self._noise_s >= _NOISE_S:
            return []
        self._over_s, self._false_starts = None, self._false_starts + 1
        return [GreetingResumed()]

    def _drop_noise(self, request: int) -> None:
        noise = self._stretches.pop(request)
        self._noise_s += noise.end_s - noise.start_s
        if self._behind_menu:  # its music may go on for any time
            self._began_s = min((each.start_s for each in self._stretches.values()), default=None)
            self._beep_s = self._beep_s if self._stretches else None

    def _beeped(self, beep: events.Beeped) -> None:
        if self._cues.answerer == "person" or self._began_s is None:
            return  # a recorder's warning tone, or one of a menu or of its music
        self._beep_s = beep.end_s

    def _end_greeting(self, now_s: float) -> list[AnswerAction]:
        answerer, text = self._verdict, self._text
        actions = [*self._decide(answerer), GreetingOver(answerer, text)]
        if ANSWERED_BY[answerer] == "menu":
            self._next_greeting()
        else:
            self._over_s, self._recording, self._beep_s = now_s, self._beep_s is not None, None
        return actions

    def _next_greeting(self) -> None:
        self._stretches, self._cues = {}, GreetingCues()
        self._began_s = self._beep_s = None

    def _correct(self, now_s: float, due: bool) -> list[AnswerAction]:
        """Watches someone who is being spoken to. A reply may be long, or hold any hint."""
        if not (self._early_verdict or (due and self._after_beep_s is not None)):
            self.done = due
            return self._decide("person" if any(s.text for s in self._stretches.values()) else None)
        self._over_s = None
        return [GreetingResumed(), *self.tick(now_s)]

    def _talked_over_message(self, stretch: _Stretch) -> list[AnswerAction]:
        assert self._over_s is not None
        if stretch.end_s < self._over_s:
            return []
        if picks_up(stretch.text or ""):
            return [GreetingResumed(), *self._picked_up(stretch)]
        return [] if self._recording or self._restarts >= _MOST_RESTARTS else self._restart()

    def _picked_up(self, hello: _Stretch) -> list[AnswerAction]:
        """Forgets the recording that came before."""
        self._stretches = {n: s for n, s in self._stretches.items() if s.start_s >= hello.start_s}
        self._cues, self._over_s, self._beep_s = find_cues(self._text), None, None
        return self._decide("person")

    def _restart(self) -> list[AnswerAction]:
        self._over_s, self._restarts = None, self._restarts + 1
        return [GreetingResumed()]

    def _decide(self, answerer: Answerer | None) -> list[AnswerAction]:
        if answerer in (None, self.answerer):
            return []
        self.answerer = answerer
        return [AnswerVerdict(answerer)]

    @property
    def _early_verdict(self) -> Answerer | None:
        """A recording is known by its words, before its end."""
        sure = self._cues.answerer
        return None if sure == "person" else sure

    @property
    def _verdict(self) -> Answerer:
        """Who it is, if the greeting ends here."""
        cues = self._cues
        if cues.answerer in ("menu", "queue") and self._beep_s is not None and cues.hints:
            return "voicemail"
        if cues.answerer:
            return cues.answerer
        if self._ends_in_beep or self.answerer == "voicemail":
            return "voicemail"
        if not self._stretches:
            return "silence"
        if self._signs < _ENOUGH:
            return "person"
        advert = self._behind_menu and not cues.unanswered  # between a queue's music
        return "queue" if advert else "voicemail"

    @property
    def _signs(self) -> int:
        """How much speaks for a recording, in what is said and in how long it goes on."""
        cues, talk_s = self._cues, self._talk_s
        if cues.asks or cues.hails:
            return 0
        length = (talk_s >= _LONG_S) + (talk_s >= _MONOLOGUE_S)
        return cues.hints + cues.unanswered + length - _ENOUGH * cues.present

    @property
    def _end_s(self) -> float:
        """When the greeting is over, if the far end stays quiet."""
        if (after_beep_s := self._after_beep_s) is not None:
            return after_beep_s
        cues, verdict, spoke_s = self._cues, self._verdict, self._spoke_s
        match verdict:
            case "silence":
                return _SILENT_ANSWER_S
            case "person" if self._unrecognised and (self._behind_menu or self._awaits_words):
                wait_s = _AWAITED_WORDS_S
            case "person" if self._unrecognised and cues.hints:
                wait_s = _WORDS_S
            case "person" if cues.answerer and cues.asks and not self._unrecognised:
                wait_s = _QUESTION_S
            case "person" if cues.answerer or cues.asks or cues.hails:
                wait_s = _HELLO_S
            case "person" if cues.hints and self._signs > 0:
                wait_s = _DOUBT_S
            case "person":
                wait_s = _HELLO_S if self._talk_s < _WORD_S else _STATEMENT_S
            case "voicemail":
                wait_s = _PROMISED_BEEP_S if cues.promises_beep else _VOICEMAIL_S
            case _:
                wait_s = _MENU_S
        return spoke_s + wait_s

    @property
    def _after_beep_s(self) -> float | None:
        """When a beep is known to have ended the greeting, if no speech is under way."""
        if self._beep_s is None or self._speaking_since_s is not None:
            return None
        if self._unrecognised and (not self._cues.answerer or self._spoke_s > self._beep_s + 0.2):
            return max(self._beep_s, self._spoke_s) + _WORDS_S
        return self._beep_s + (_AFTER_BEEP_S if self._stretches else _BARE_BEEP_S)

    @property
    def _ends_in_beep(self) -> bool:
        """Speech after it counts against that, even while its words are awaited."""
        return self._beep_s is not None and self._spoke_s <= self._beep_s + _AFTER_BEEP_S

    @property
    def _leaving_message(self) -> bool:
        return self._over_s is not None and self.answerer in ("voicemail", "no_mailbox")

    @property
    def _behind_menu(self) -> bool:
        return self.answerer is not None and ANSWERED_BY[self.answerer] == "menu"

    @property
    def _unrecognised(self) -> bool:
        return any(each.text is None for each in self._stretches.values())

    @property
    def _talk_s(self) -> float:
        return sum(each.end_s - each.start_s for each in self._stretches.values())

    @property
    def _spoke_s(self) -> float:
        return max((each.end_s for each in self._stretches.values()), default=0)

    @property
    def _text(self) -> str:
        return " ".join(each.text for each in self._stretches.values() if each.text)
