"""Tells a recogniser what to expect, in a prompt, and notices when that prompt comes back.

Whisper goes on in the style of the text before. After digits that stand apart it writes each digit
as it was said, where it would otherwise guess at a phone number or a word.
"""

import re
from difflib import SequenceMatcher

from trunkline.contracts.wire import MAX_VOCABULARY_BYTES, Expected, Hint

_EXAMPLES: dict[Expected | None, str] = {
    "digits": "3 9 0 0 6 4 7 7 1 8 5 2.",
    "code": "Q X R R 7 4. M W Z V J 9 0 0 3.",
    "spelling": "W H I T T L O C K. V A Z Q U E Z.",
}
_ENGLISH_EXAMPLES: dict[Expected | None, str] = _EXAMPLES | {
    "date": "April 9th, 1907.",
    "email": "K Q dot voss 7 at mailhaven dot org.",
}
_TELLING_RUN = 4  # of the example's symbols in a row
_ONE_NAME_ALIKE, _NAMES_ALIKE = 0.45, 0.7


def prompt(hint: Hint, language: str) -> str:
    names = ", ".join(hint.vocabulary).encode()[:MAX_VOCABULARY_BYTES].decode(errors="ignore")
    return f"{names + '.' * bool(names)} {_example(hint, language)}".strip()


def proof_needed(text: str, hint: Hint, language: str) -> float:
    """How well the text must resemble what is heard without the prompt. 0 if it is no echo."""
    said, example = symbols(text), symbols(_example(hint, language))
    run = SequenceMatcher(None, said, example, autojunk=False).find_longest_match().size
    if run >= _TELLING_RUN or run == len(said) > 1:
        return 1
    rest, names = f" {' '.join(said)} ", 0
    for term in sorted(hint.vocabulary, key=len, reverse=True):
        if words := " ".join(symbols(term)):
            rest, count = re.subn(rf"(?<= ){re.escape(words)}(?= )", "", rest)
            names += count
    if names > 1:
        return _NAMES_ALIKE
    return _ONE_NAME_ALIKE if names and not rest.strip() else 0


def resemblance(text: str, other: str) -> float:
    """How alike two texts are by their letters, from 0 to 1."""
    return SequenceMatcher(None, "".join(symbols(text)), "".join(symbols(other))).ratio()


def symbols(text: str) -> list[str]:
    """The text's words in small letters, with each digit as a word of its own."""
    return re.findall(r"\d|[^\W\d_]+", text.lower())


def _example(hint: Hint, language: str) -> str:
    return (_ENGLISH_EXAMPLES if language == "en" else _EXAMPLES).get(hint.expected, "")
