"""What a caller's words say about the turn: whether it is finished, and whether it is one at all.

The lists are in `words`. In a language that has none, punctuation, digits and length decide alone.
"""

import re
from typing import Literal

from trunkline.agent.text import stalling
from trunkline.agent.text.digits import NUMBER_WORDS, SOUND_ALIKES, find_number
from trunkline.agent.text.english_terms import with_digits
from trunkline.agent.text.values import Wanted
from trunkline.agent.text.words.lists import WordLists
from trunkline.agent.text.words.lookup import word_lists
from trunkline.common.prose.emotion_tags import without_tags
from trunkline.common.prose.sentences import without_sound_notes

QUESTION_S, STATEMENT_S, UNSURE_S, UNFINISHED_S = 0.3, 0.45, 0.7, 1.6
"""The silence that ends a turn. 1.6 s holds a pause of 1.2 s, and the time to notice its end."""
DICTATION_S, MORE_DIGITS_S = 2.4, 3.0
FLUENT_S = 0.9  # after a number that came without pauses
_USUAL_LENGTHS, _LONG_NUMBER = (5, 7), 10  # 6, 8 and 9 digits are often the first groups of more
_BRIEF_S, _BRIEF_WORDS = 0.7, 3
END_OF_DTMF_S, ALL_DTMF_S, MORE_DTMF_S = 2.0, 1.0, 5.0
_MOST_DTMF = 64
_ECHO_S = 1.2  # the agent pauses, so its echo does not last

OverlapKind = Literal["turn", "backchannel", "unclear"]
"""What the caller's words mean while the agent has the floor."""


def spoken_words(text: str, language: str = "en") -> str:
    """Returns the text without the recogniser's descriptions of noises."""
    words, noises = without_sound_notes(text), word_lists(language).overlaps.noises
    return "" if noises.issuperset(_words(words)) else " ".join(words.split())


def without_hesitations(text: str, language: str = "en") -> str:
    hesitations = word_lists(language).endings.hesitations
    return " ".join(each for each in text.split() if not hesitations.issuperset(_words(each)))


def invites_an_answer(sentence: str, language: str = "en") -> bool:
    sentence = without_tags(sentence)
    return sentence.endswith("?") or bool(_prompt(word_lists(language)).search(sentence))


def agrees(text: str, language: str = "en") -> bool:
    return not word_lists(language).overlaps.agreements.isdisjoint(_words(text))


def without_stalling(text: str, language: str = "en") -> str:
    """Returns what is left of an answer that should hold a value: of "Sure, one second.", none."""
    rest, lists = stalling.without_requests(text, language), word_lists(language)
    idle = lists.overlaps.backchannels | _goes_on(lists)
    return "" if idle.issuperset(_words(rest)) else rest


def as_an_answer(text: str, wanted: Wanted, language: str = "en") -> str:
    """Returns the words as an answer to a tool's question. A request for time is none."""
    if not wanted.expected:
        return "" if only_asks_for_time(text, language) else text
    rest, stalls = without_stalling(text, language), stalling.time_asked_s(text, True, language)
    return "" if stalls and wanted.progress(rest, language) == "none" else rest


def only_asks_for_time(text: str, language: str = "en") -> bool:
    return stalling.plainly_asks(text, language) and not without_stalling(text, language)


def wait_s(
    text: str,
    wanted: Wanted | None = None,
    longest_pause_s: float = 0,
    secure: bool = False,
    language: str = "en",
) -> float:
    """The silence that ends a turn of these words, which should hold the `wanted` value.

    Someone who has only begun a number, or gives it bit by bit, is reading it from somewhere.
    Someone who has rattled off a whole number's worth has likely finished. That is not risked with
    a `secure` one, whose rest would be heard in the clear.
    """
    lists, progress = word_lists(language), wanted.progress(text, language) if wanted else "none"
    words = _words(text := with_digits(text, language))
    if wanted and progress == "whole" and words[-1] not in _goes_on(lists):
        return UNSURE_S if wanted.kind in ("date", "email") else STATEMENT_S
    if progress == "short":
        return MORE_DIGITS_S
    asked, digits = bool(wanted and wanted.expected), len(find_number(text, language=language))
    if (usual_s := _usual_s(text, asked, lists)) != UNFINISHED_S:
        return usual_s
    begun = 0 < digits < 3 or (asked and len(words) < 3 and not digits and progress == "none")
    dictating = begun or (longest_pause_s and (asked or digits) and digits < _LONG_NUMBER)
    most_s = DICTATION_S if dictating else UNFINISHED_S
    enough = (digits in _USUAL_LENGTHS or digits >= _LONG_NUMBER) and not secure
    in_a_number = enough and (words[-1].isdigit() or words[-1] in NUMBER_WORDS)
    if in_a_number and not (wanted and wanted.kind in ("date", "email")):
        return min(max(FLUENT_S, 0.5 + 1.7 * longest_pause_s), most_s)
    return most_s


def dtmf_wait_s(digits: str, wanted: Wanted | None) -> float:
    """The silence that ends a turn of these DTMF digits. The hash key ends it at once."""
    if digits.endswith("#") or len(digits) >= _MOST_DTMF:
        return 0
    progress = wanted.progress(digits) if wanted else "open"
    return {"whole": ALL_DTMF_S, "short": MORE_DTMF_S}.get(progress, END_OF_DTMF_S)


def _usual_s(text: str, digits_asked: bool, lists: WordLists) -> float:
    words, ending = _words(text), text.rstrip("\"') ")
    if not words:
        return UNFINISHED_S if digits_asked else QUESTION_S
    last = words[-1]
    spelling = len(last) == 1 and last.isascii()
    in_digits = last in NUMBER_WORDS or last[-1].isdigit()
    asked = ending.endswith(("?", "\uff1f"))
    if last in _never_last(lists) or ending.endswith((",", "...", "…", "-", ":")):
        return UNFINISHED_S
    if not asked and re.fullmatch(lists.endings.opener, " ".join(words)):
        return UNFINISHED_S
    if (in_digits or spelling) and not (asked and len(words) > 3 and not digits_asked):
        return UNFINISHED_S
    if words[0] in lists.endings.whole_answers and len(words) == 1:
        return STATEMENT_S
    # A digit that is said alone is often misheard, as "to" or as anything at all.
    numeric = any(word in NUMBER_WORDS or word.isdigit() for word in words[-4:])
    if digits_asked and (numeric or len(words) <= _BRIEF_WORDS or not asked):
        return UNFINISHED_S
    if asked and len(words) > 1:
        return UNSURE_S if in_digits else QUESTION_S  # "Where is order four, five?" may go on
    a_digit = lists.language == "en" and last in SOUND_ALIKES and (numeric or len(words) == 1)
    if last in lists.endings.seldom_last or a_digit:
        return UNFINISHED_S
    return STATEMENT_S if ending.endswith((".", "!", "。")) and len(words) > 1 else UNSURE_S


def over_the_agent(
    text: str, length_s: float, agent_said: str, language: str = "en"
) -> OverlapKind:
    """What words mean that come while the agent has the floor.

    A hum is often recognised as some word or other, so a brief unknown one is only `unclear`.
    """
    words, own, lists = _words(text), set(_words(agent_said)), word_lists(language)
    offered = set(_words("".join(_prompt(lists).split(agent_said, maxsplit=1)[1:])))
    if len(words) == 1 and words[0] in offered - _never_last(lists) - lists.endings.seldom_last:
        return "turn"  # as in "say yes or no"
    hums = len(words) <= 5 and lists.overlaps.backchannels.issuperset(words)
    if hums and not (len(words) > 2 and "?" in text):
        return "backchannel"
    asks = len(words) > 1 and "?" in text
    new = [word for word in words if word not in own]
    if (
        lists.overlaps.objections.intersection(new if len(words) > 1 else words)
        or find_number(" ".join(new), language=language)
        or (asks and (new or "?" not in agent_said))
    ):
        return "turn"
    if length_s <= _ECHO_S and len(new) <= len(words) // 3:
        return "backchannel"  # most likely an echo that got through
    return "unclear" if length_s <= _BRIEF_S and len(words) <= _BRIEF_WORDS else "turn"


def _never_last(lists: WordLists) -> frozenset[str]:
    return lists.endings.never_last | lists.endings.hesitations


def _goes_on(lists: WordLists) -> frozenset[str]:
    return _never_last(lists) | lists.endings.second_thoughts


def _prompt(lists: WordLists) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{lists.questions.prompt})\b", re.I)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", text.lower().replace("\u2019", "'"))
