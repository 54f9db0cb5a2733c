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
    r"\b(?:u+[hm]+|erm?|(?:that's )?(?:all )?(?:in )?(?:one word|lower ?case)|no spaces?"
    r"|capital(?= \w\b)|the (?:letter|number)|(?:and )?then)\b"
)
_LEAD_IN = re.compile(
    r"^[^@]*\b(?:is|it's|that's|be|to|use|me at|spelled|spelt|address|my e ?-? ?mail)"
    r" +(?=[^@ ][^@]*@)"
    r"|^(?: *\b(?:yes|yeah|sure|okay|ok|so|well|oh)\b)+ (?=[^@]*\w[^@]*@)"
)
_DOMAIN = re.compile(r"(?:[a-z0-9 -]+\. *)+?(?:(?:[a-z] +)+[a-z]|[a-z]{2,})\b(?! *\. *[a-z])")
_ADDRESS = re.compile(r"[\w+-]+(?:\.[\w+-]+)*@(?:[a-z0-9-]+\.)+[a-z]{2,}", re.A)


def emails(text: str) -> Iterator[str]:
    """The readings of an address, likeliest first, in small letters."""
    text = without_examples(text.replace("\u2019", "'")).lower()
    parts = [part for part in corrections.attempts(text) if part.strip(" ,.")]
    written = _ADDRESS.search(parts[-1]) if parts else None
    if written and not _LEAD_IN.sub("", f"{_apart(parts[-1][: written.start()])} x @").strip("x @"):
        yield written[0]  # the recogniser has done the work
    words: list[str] = []
    for part in parts:
        words = _corrected(words, _apart(part).split())
    if "@" not in words and "at" in words:
        words[len(words) - 1 - words[::-1].index("at")] = "@"
    user, _, rest = _LEAD_IN.sub("", " ".join(words)).partition("@")
    if domain := _DOMAIN.match(rest):
        for name in _user_names(user):
            if _ADDRESS.fullmatch(address := "".join([name, "@", *domain[0].split()])):
                yield address


def _corrected(old: list[str], new: list[str]) -> list[str]:
    """A correction gives the address again, or its domain, or from some word on, or one word."""
    sign = max((at for at, word in enumerate(old) if word in _AT), default=None)
    if not new or (sign is not None and _AT.intersection(new[1:])):
        return new or old
    if new[0] in old:
        return old[: old.index(new[0])] + new
    return old[: sign + 1] + new if sign is not None and "." in new[1:] else old[:-1] + new


def _user_names(text: str) -> list[str]:
    """Words of the spelling alphabet are letters if there are several, and else names."""
    text = re.sub(r"(?<=\d) +oh?\b|\boh(?= +\d)", " 0", with_numerals(text))
    text = re.sub(rf"\b({'|'.join(REPEATS)}) +(\w)\b", lambda m: m[2] * REPEATS[m[1]], text)
    words = text.split()
    for at in range(1, len(words)):  # "john smith, j o h n s m i t h"
        if "".join(words[:at]) == "".join(words[at:]) and len(words[at:]) > at:
            words = words[:at]
            break
    plain, spelled = "".join(words), "".join(LETTERS.get(word, word) for word in words).lower()
    return [spelled, plain] if sum(word in LETTERS for word in words) > 1 else [plain, spelled]


def _apart(text: str) -> str:
    """With a space between all words and signs, and no punctuation."""
    text = re.sub(r"(?<=\b\w)-(?=\w\b)|[,;:?!\"]|\.(?!\w)", " ", _PADDING.sub(" ", text))
    for spoken, sign in _SIGNS.items():
        text = re.sub(rf"(?<![\w.@])(?:{spoken})(?![\w@]|\.\w)", sign, text)
    return " ".join(re.sub(r"[@._+-]", r" \g<0> ", text).split())
