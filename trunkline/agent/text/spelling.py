"""Finds the letters and digits that a caller has spelled out: a code, or a name."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from trunkline.agent.text import corrections
from trunkline.agent.text.digits import REPEATS, SOUND_ALIKES, with_numerals

_ALPHABET = (
    "alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett juliette kilo "
    "lima mike november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray "
    "yankee zulu zebra"
)
_NAMES = (
    "ay:A bee:B cee:C dee:D ee:E eff:F gee:G aitch:H haitch:H jay:J kay:K el:L ell:L em:M en:N "
    "pee:P cue:Q ess:S tee:T vee:V ex:X wye:Y zed:Z zee:Z"
)
_HOMOPHONES = "be:B see:C sea:C eye:I pea:P queue:Q are:R tea:T you:U why:Y and:N in:N"
LETTERS = {word: word[0].upper() for word in _ALPHABET.split()} | {
    pair[:-2]: pair[-1] for pair in _NAMES.split()
}
_DOUBTFUL = {pair[:-2]: pair[-1] for pair in _HOMOPHONES.split()} | {
    word: str(digit) for word, digit in SOUND_ALIKES.items()
}
_ALIKE = "BCDEGPTVZ", "MN", "FSX", "AJKH", "IYR", "QU"  # on a telephone
_SIGNS = {"space": " ", "hyphen": "-", "dash": "-", "apostrophe": "'"}
_PADDING = re.compile(
    r"\b(?:u+[hm]+|erm?|ah|capital|(?:upper|lower) ?case|(?:the )?(?:letter|number)|(?:and )?then"
    r"|[Ll]et me (?:see|check|look)|U[hm]+)\b"
)
_CHATTER = re.compile(
    r"\w+'\w+|yes|yeah|yep|sure|ok|okay|so|well|it|its|is|my|the|that|this|name|last|first|spel\w+"
    r"|please|thanks?|hi|hello|bye|goodbye|sorry|pardon|what|no|nope|not|of|on|do|me|was|code|help"
    r"|agent|operator|representative|human|person|repeat|again|stop|cancel|wait|nothing|none|huh|hm+|m+",
    re.I,
)
_AS_IN = re.compile(r"\b(\w+),? (?:as in|as for|like in|like|as) (?:an? )?([a-z]{3,})\b", re.I)
_FOR = re.compile(r"\b(\w+),? (?:is )?(?:for|the) ([a-z]{3,})\b", re.I)
_MOST_DOUBTS, _SHORTEST_REPEAT = 7, 4


class _Symbol(NamedTuple):
    """What one word may stand for, likeliest first. One that is not `sure` is a word too."""

    options: tuple[str, ...]
    sure: bool = True


def without_examples(text: str) -> str:
    """Turns "B as in Bravo" and "B for Bob" into "B". The example is the easier to hear."""

    def initial(found: re.Match[str], strict: bool) -> str:
        name, example = found[1].lower(), found[2].lower()
        letter = name.upper() if len(name) == 1 else LETTERS.get(name) or _DOUBTFUL.get(name, "")
        if example in REPEATS or with_numerals(example) != example or _CHATTER.fullmatch(example):
            return found[0]
        if letter == (first := example[0].upper()):
            return first
        if not letter or name == "i" or (strict and example in LETTERS):
            return found[0]
        misheard = example in LETTERS or any({letter, first} <= set(each) for each in _ALIKE)
        return first if misheard else letter  # "T H, as in blacksmith"

    text = _AS_IN.sub(lambda found: initial(found, False), re.sub(r"(?i)\bx[ -]ray", "xray", text))
    return _FOR.sub(lambda found: initial(found, True), text)


def codes(text: str) -> Iterator[str]:
    """The readings of a code, likeliest first: letters and digits, in capitals."""
    return _readings(text, name=False)


def spellings(text: str) -> Iterator[str]:
    """The readings of a spelled word, likeliest first, in capitals."""
    yield from (spelled for spelled in _readings(text, name=True) if re.search("[^0-9]", spelled))
    words = [word for word in _words(text) if not _CHATTER.fullmatch(word)]
    asks = text.rstrip().endswith("?")
    if (
        len(words) == 1
        and not asks
        and words[0].isalpha()
        and words[0].lower() not in {*_DOUBTFUL, "i"}
    ):
        yield words[0].upper()  # a recogniser often joins the letters up


def _readings(text: str, name: bool) -> Iterator[str]:
    parts = [part for part in corrections.attempts(text) if _runs(part, name)]
    if len(parts) > 1 and all(next(_meanings(_words(part), name)) for part in parts[1:]):
        yield from corrections.corrected([next(_spelled(_runs(p, name), name), "") for p in parts])
    elif parts:
        yield from _spelled([run for part in parts for run in _runs(part, name)], name)


def _spelled(runs: list[list[_Symbol]], name: bool) -> Iterator[str]:
    """A name's parts are spelled one by one, and a code has other numbers beside it."""
    runs = [_once(run) for at, run in enumerate(runs) if run not in runs[:at]]
    if name:  # a lone "Charlie" is a first name
        runs = [run for run in runs if len(run) > 1] or runs
    longest, joined = max(reversed(runs), key=len), list(itertools.chain(*runs))
    for symbols in (joined, longest) if name else (longest, joined):
        doubts = [at for at, each in enumerate(symbols) if len(each.options) > 1][:_MOST_DOUBTS]
        for count in range(len(doubts) + 1):
            for other in itertools.combinations(doubts, count):
                if value := "".join(s.options[at in other] for at, s in enumerate(symbols)).strip():
                    yield value


def _once(run: list[_Symbol]) -> list[_Symbol]:
    half = len(run) // 2
    return run[:half] if half >= _SHORTEST_REPEAT and run[:half] == run[half:] else run


def _words(text: str) -> list[str]:
    text = with_numerals(_PADDING.sub(" ", without_examples(text.replace("\u2019", "'"))))
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", re.sub(r"(?i)\bnew word\b", "space", text))


def _runs(text: str, name: bool) -> list[list[_Symbol]]:
    """Each unbroken series of letters and digits. A doubtful one beside other talk is left out."""
    meanings = list(_meanings(_words(text), name))
    runs, at = [], 0
    for _, group in itertools.groupby(meanings, key=bool):
        run = list(group)
        start, at, symbols = at, at + len(run), [symbol for symbol in run if symbol]
        if not (any(symbol.sure for symbol in symbols) or len(symbols) >= min(3, len(meanings))):
            continue
        for edge, talk in ((0, start > 0), (-1, at < len(meanings))):
            if talk and not symbols[edge].sure:
                likeliest = symbols[edge].options[0]
                letter = edge == 0 and likeliest in ("A", "I")
                symbols[edge] = _Symbol((likeliest, "") if letter else ("", likeliest))
        runs.append(symbols if name else _with_zeros(symbols))
    return runs


def _meanings(words: list[str], name: bool) -> Iterator[_Symbol | None]:
    """None for a word that is no part of the value."""
    repeat = 1
    for at, word in enumerate(words):
        plain, following = word.lower(), words[at + 1 : at + 1 + len(word)]
        if len(word) > 1 and word.isalpha() and list(plain) == [w.lower() for w in following]:
            yield None  # "Mike, M I K E"
            continue
        if plain in REPEATS:
            repeat = REPEATS[plain]
            continue
        if plain in _SIGNS and not name:
            continue
        if plain in ("o", "oh"):
            symbol = _Symbol(("O",), word == "O")
        elif plain in LETTERS or plain in _SIGNS:
            symbol = _Symbol((LETTERS.get(plain) or _SIGNS[plain],))
        elif plain in ("and", "in"):
            symbol = _Symbol(("", "N"), False)
        elif plain in _DOUBTFUL and not word.isupper():
            symbol = _Symbol((_DOUBTFUL[plain],), False)
        elif len(word) > 1 and _CHATTER.fullmatch(word) and (plain == "ok" or not word.isupper()):
            symbol = None
        elif len(word) == 1 or word.isupper() or re.search(r"\d|.[A-Z]", word):
            symbol = _Symbol((word.replace("'", "").upper(),), plain not in ("a", "i", "id"))
        else:
            symbol = _Symbol((word.upper(),), False) if len(word) == 2 else None
        if symbol and repeat > 1 and (first := symbol.options[0]):
            doubled = first[0] * repeat + first[1:]
            symbol = _Symbol(("W", doubled) if doubled == "UU" else (doubled,))
        repeat = 1
        yield symbol


def _with_zeros(symbols: list[_Symbol]) -> list[_Symbol]:
    """People say "oh" for both the letter and the digit. After a digit it is the digit."""
    apart: list[_Symbol] = []
    for symbol in symbols:
        if len(symbol.options) > 1:
            apart.append(symbol)
            continue
        for char in symbol.options[0]:
            after_digit = bool(apart) and apart[-1].options[0].isdigit()
            zero = char == "0" or (char == "O" and after_digit)
            apart.append(_Symbol(("0", "O") if zero else ("O", "0") if char == "O" else (char,)))
    return apart
