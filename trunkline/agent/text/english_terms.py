"""Puts a value that is said in another language into the terms that the English readers take."""

import functools
import re
from collections.abc import Mapping

from babel.dates import get_month_names
from num2words import num2words

from trunkline.agent.text.words.lookup import word_lists
from trunkline.common.prose.phrases import sign_names

_WORD = re.compile(r"[^\W\d_]+")


def with_digits(text: str, language: str) -> str:
    """Writes its words for 0 to 100 as digits. A recogniser does so itself for larger numbers."""
    lists = word_lists(language)
    if lists.language == "en":
        return text
    values, number, run = _numbers(lists.language)

    def written(found: re.Match[str]) -> str:
        beside = set(re.findall(r"\w+", found[0].lower())) - set(lists.numbers.ambiguous)
        if not beside and re.search(r"\w", text[: found.start()] + text[found.end() :]):
            return found[0]  # "un moment"
        return number.sub(lambda word: str(values.get(_plain(word[0]), word[0])), found[0])

    return run.sub(written, text)


def as_a_number(text: str, language: str) -> str:
    """Keeps what bears on a number. Other words become "x", lest they sound like English digits."""
    lists = word_lists(language)
    if lists.language == "en":
        return text
    terms = dict.fromkeys(lists.endings.hesitations, "um") | dict(lists.numbers.repeats)
    terms |= dict.fromkeys(lists.numbers.corrections, "no")
    return _WORD.sub(lambda word: terms.get(word[0].lower(), "x"), with_digits(text, language))


def as_a_date(text: str, language: str) -> str:
    if (language := word_lists(language).language) == "en":
        return text
    own, english = (get_month_names(locale=each) for each in (language, "en"))
    months = {own[n].lower(): english[n] for n in own}
    days = {word: str(n) for word, n in word_lists(language).numbers.ambiguous.items()}
    days[num2words(1, lang=language, to="ordinal")] = "1"
    return _replaced(with_digits(text, language), months | days)


def as_an_email(text: str, language: str) -> str:
    if (language := word_lists(language).language) == "en":
        return text
    signs = {name.lower(): sign_names("en")[sign] for sign, name in sign_names(language).items()}
    return _replaced(with_digits(text, language), signs)


def _replaced(text: str, terms: Mapping[str, str]) -> str:
    found = rf"\b(?:{'|'.join(sorted(terms, key=len, reverse=True))})\b"
    return re.sub(found, lambda term: terms[term[0]], text.lower())


@functools.cache
def _numbers(language: str) -> tuple[dict[str, int], re.Pattern[str], re.Pattern[str]]:
    """Each number's value by its words, and the patterns of one number and of a run of them."""
    own = word_lists(language).numbers
    values = {_plain(num2words(n, lang=language)): n for n in range(101)}
    values |= {**own.more, **own.ambiguous}
    words = "|".join(sorted(values, key=len, reverse=True)).replace(" ", "[ -]")
    number = rf"\b(?:{words}|\d\d?)(?:\b|(?=stellig))"  # "fünfstellig"
    return values, re.compile(number, re.I), re.compile(rf"{number}(?:[ ,-]+{number})*", re.I)


def _plain(words: str) -> str:
    return words.lower().replace("-", " ")
