"""Finds the email address that a caller has said: "j smith at gmail dot com"."""

import re
from collections.abc import Iterator

from trunkline.agent.text import corrections
from trunkline.agent.text.digits import REPEATS, with_numerals
from trunkline.agent.text.spelling import LETTERS, without_examples

_SIGNS = {
    "at sign|at symbol|at the rate(?: of)?": "@",
    "dot|period|full stop|point": ".",
    "under ?score": "_",
    "dash|hyphen|minus": "-",
    "plus": "+",
}
_AT = {"@", "at"}
_PADDING = re.compile(
    r"\b(?:u+[hm]+|erm?|(?:that's )?(?:all )?(?:in )?(?:one word|lower ?case)|no spaces?|capital"
    r"|the (?:letter|number)|(?:and )?then)\b"
)
_LEAD_IN = re.compile(
    r"^[^@]*\b(?:is|it's|that's|be|to|use|me at|spelled|spelt) +(?=[^@ ][^@]*@)"
    r"|^(?: *\b(?:yes|yeah|sure|okay|ok|so|well)\b)+ (?=[^@]*\w[^@]*@)"
)
_DOMAIN = re.compile(r"(?:[a-z0-9 -]+\. *)+?(?:(?:[a-z] +)+[a-z]|[a-z]{2,})\b(?! *\. *[a-z])")
_ADDRESS = re.compile(r"[\w+-]+(?:\.[\w+-]+)*@(?:[a-z0-9-]+\.)+[a-z]{2,}", re.A)


def emails(text: str) -> Iterator[str]:
    """The readings of an address, likeliest first, in small letters."""
    text = _PADDING.sub(" ", without_examples(text.replace("\u2019", "'")).lower())
    parts = [each for part in corrections.attempts(text) if (each := _written(part).split())]
    words: list[str] = []
    for part in parts:  # a correction goes back to the same word, or else replaces the last
        back = words.index(part[0]) if part[0] in words else -1
        if _AT.intersection(words) and _AT.intersection(part[1:]):
            back = 0
        words = words[:back] + part
    if "@" not in words and "at" in words:
        words[len(words) - 1 - words[::-1].index("at")] = "@"
    user, _, rest = _LEAD_IN.sub("", " ".join(words)).partition("@")
    if domain := _DOMAIN.match(rest):
        names = user.split()
        letters = [LETTERS.get(name, name).lower() for name in names]
        spelled = sum(len(each) == 1 for each in letters if each.isalpha()) > 2
        for each in (letters, names) if spelled else (names, letters):
            if _ADDRESS.fullmatch(address := "".join([*each, "@", *domain[0].split()])):
                yield address


def _written(text: str) -> str:
    """With a space between all words and signs, and no punctuation."""
    text = re.sub(r"(?<=\b\w)-(?=\w\b)|[,;:?!\"]|\.(?!\w)", " ", text)  # "j-o-h-n, at"
    for spoken, sign in _SIGNS.items():
        text = re.sub(rf"\b(?:{spoken})\b", sign, text)
    text = re.sub(r"(?<=\d) +oh?\b|\boh(?= +\d)", " 0", with_numerals(text))
    text = re.sub(rf"\b({'|'.join(REPEATS)}) +(\w)\b", lambda m: m[2] * REPEATS[m[1]], text)
    return re.sub(r"[@._+-]", r" \g<0> ", text)
