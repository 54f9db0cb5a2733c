"""What the rules ask of a language. Names of months, units and currencies come from the CLDR."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_name, get_decimal_symbol, get_territory_currencies
from babel.units import format_unit
from num2words import num2words

LONGEST_CARDINAL = 15
DASH = r" ?[-\u2013\u2014] ?"
START = r"(?<![\w/])(?<!\d[.,:])(?<![A-Z\d]-)"
"""Where a number may start: not inside a word, a code or another number."""


@dataclass(frozen=True)
class Rule:
    """A written form, and a function that gives its words, or None to leave it to later rules."""

    pattern: str
    say: Callable[[Any, re.Match[str]], str | None]


class Grammar:
    """A language as one region speaks it. Each language fills in the tables, and its own forms.

    A table that is a `str` is a regular expression, unless it is a word to say. "one/many" gives
    a noun's singular and plural.
    """

    # Words to say.
    and_: str
    to: str
    to_time: str
    to_day: str
    from_weekday = ""
    to_weekday: str
    at_time: str
    out_of: str
    per: str
    by: str
    times: str
    always: str
    """How "24/7" is said."""
    percent: str
    minus: str
    comma: str
    point: str
    number_sign: str
    and_cents: str
    date_form: str
    year_form: str
    month_year_form = "{month} {year}"
    signs: Mapping[str, str]
    comparisons: Mapping[str, str]
    letters: Mapping[str, str] = {}
    """Only those that a voice would take for a word, or name as another region does."""
    abbreviations: Mapping[str, str]
    currencies: Mapping[str, str]
    """Their everyday names and those of their hundredths: "euro/euros, cent/cents"."""
    scales: Mapping[str, str]
    fractions: Mapping[str, str]
    """With a half as "masculine/feminine"."""
    and_a_half: str
    own_units: Mapping[str, str] = {}

    # What shows the meaning of a number.
    between: str
    other_joiners: str
    periods: str
    names_an_id: str
    """Words after which a number is an identifier, even some words later: "PIN"."""
    may_name_an_id: str
    """Words after which it is one unless it counts something: "order"."""
    is_: str
    labels: str
    """Words after which a number is a name, and agrees with nothing: "option"."""
    function_words: str
    plural: str
    count_nouns: str
    feminine: str = "(?!)"
    streets = "(?!)"
    measures: str
    before_date: str
    after_date = before_weekday = before_month = not_months = "(?!)"
    before_score: str
    after_score: str
    before_duration: str = "(?!)"
    before_expiry: str
    before_time: str = "(?!)"
    """Words after which "14.30" is a time."""
    after_time: str = "(?!)"
    day_prefix = ""
    day_suffix = ""
    of_month = ""
    writes_month_first = False
    ordinal_suffix: str
    more_months: Mapping[str, int] = {}
    more_weekdays: Mapping[str, int] = {}
    never_words: str = "(?!)"
    """Abbreviated months and weekdays that can be nothing else."""

    def __init__(self, language: str, region: str) -> None:
        self.language, self.region = language, region
        try:
            self.locale = Locale(language, region or None)
        except UnknownLocaleError:
            self.locale = Locale(language)
        self.decimal_sign = get_decimal_symbol(self.locale)
        self.day_first = True
        self.months: dict[int, str] = dict(self.locale.months["format"]["wide"])
        self.weekdays: dict[int, str] = dict(self.locale.days["format"]["wide"])
        self.month_names = _names(self.locale.months) | dict(self.more_months)
        self.weekday_names = _names(self.locale.days) | dict(self.more_weekdays)
        self._digit_names = [self.cardinal(digit) for digit in range(10)]
        self._local_currency = "".join(get_territory_currencies(region)[:1])

    def own_rules(self) -> Sequence[Rule]:
        """Forms that only this language has. They are read before all others."""
        return ()

    def finishing_rules(self) -> Sequence[Rule]:
        """Corrections to the finished words."""
        return ()

    def cardinal(self, number: int) -> str:
        """As it is said when counting."""
        return str(num2words(number, lang=self.language)).replace(",", "")

    def count(self, number: int, noun: str, before: str = "") -> str:
        """The number as it is said before the noun, and after the text `before`."""
        return self.cardinal(number)

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        return str(num2words(number, lang=self.language, to="ordinal")).replace(",", "")

    def year(self, number: int) -> str:
        return self.cardinal(number)

    def day(self, number: int, before: str) -> str:
        return self.ordinal(1) if number == 1 else self.cardinal(number)

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        """`half` is "a", "p", or "" on a 24-hour clock."""
        raise NotImplementedError

    def at(self, hour: int) -> str:
        """What stands between a date and its time."""
        return f"{self.at_time} "

    def half_day(self, hour: int) -> str:
        """The `half` in which to say an hour that is known to be of a 24-hour clock."""
        return ""

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str:
        """A fraction, perhaps after a whole number. `noun` is the word after it, if any."""
        written = f"{top}/{bottom}"
        words = self.fractions.get(written)
        words = words or f"{self.cardinal(top)} {self.out_of} {self.cardinal(bottom)}"
        if whole is not None:
            part = self.and_a_half if written == "1/2" else f"{self.and_} {words}"
            return f"{self.cardinal(whole)} {part}"
        return form(words, not self.is_feminine(noun))

    def is_quantity(self, digits: str, before: str, after: str) -> bool:
        """Whether a number after one of `may_name_an_id` is an amount, though no noun follows."""
        return digits.endswith("00") and (len(digits) == 3 or ends_with(before, self.is_))

    def decimals(self, digits: str) -> str:
        as_number = len(digits) <= 2 and int(digits[0])
        return self.cardinal(int(digits)) if as_number else self.each_digit(digits)

    def each_digit(self, digits: str) -> str:
        return " ".join(self._digit_names[int(digit)] for digit in digits)

    def digits(self, digits: str) -> str:
        """One by one, in groups."""
        return ", ".join(map(self.each_digit, digit_groups(digits)))

    def spell(self, letters: str) -> str:
        return " ".join(self.letters.get(letter, letter) for letter in letters.upper())

    def of_millions(self, noun: str) -> str:
        """The noun as it follows "two million"."""
        return noun

    def is_attribute(self, before: str, after: str) -> bool:
        """Whether an amount describes the noun after it, and so is singular: "a $5 fee"."""
        return False

    def is_feminine(self, noun: str) -> bool:
        return bool(re.fullmatch(self.feminine, noun.partition(" ")[0], re.I))

    def is_noun(self, word: str) -> bool:
        return word.islower() and not re.fullmatch(self.function_words, word)

    def unit(self, name: str) -> str:
        """The forms of a unit that the CLDR calls `name`."""
        forms = (format_unit(n, name, "long", locale=self.locale) for n in (1, 2))
        return "/".join(" ".join(form[1:].split()) for form in forms)

    def currency(self, code: str) -> tuple[str, str]:
        """The forms of a currency and of its hundredth. "$" is the region's peso or dollar."""
        if code == "$":
            pesos = self._local_currency in ("MXN", "ARS", "CLP", "COP", "DOP", "UYU")
            code = "peso" if pesos and "peso" in self.currencies else "USD"
        cents = self.currencies["USD"].partition(", ")[2]
        if code not in self.currencies:
            return "/".join(get_currency_name(code, n, self.locale) for n in (1, 2)), cents
        unit, _, own_cents = self.currencies[code].partition(", ")
        return unit, own_cents or cents


def digit_groups(digits: str) -> list[str]:
    """As people group them, with no digit left alone at the end."""
    size = 5 if len(digits) < 6 else 4 if len(digits) % 4 == 0 else 3
    cuts = list(range(0, max(len(digits) - 1, 1), size))
    return [digits[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=True)]


def form(forms: str, singular: bool) -> str:
    """Picks from "one/many"."""
    return forms.split("/")[0 if singular else -1]


def table(text: str) -> dict[str, str]:
    """Reads "a = b; c = d"."""
    return dict(entry.split(" = ") for entry in text.split("; "))


def any_of(texts: Iterable[str]) -> str:
    """A pattern for any of the texts, the longest first."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def before(m: re.Match[str]) -> str:
    return m.string[max(m.start() - 60, 0) : m.start()]


def after(m: re.Match[str]) -> str:
    return m.string[m.end() : m.end() + 40]


def ends_with(text: str, words: str) -> bool:
    """Whether the text ends in one of the words and then a space, perhaps after a colon."""
    return bool(re.search(rf"(?i)\b(?:{words})(?:[:,]? |(?<='))$", text))


def next_word(m: re.Match[str]) -> str:
    word = re.match(r" ([^\W\d]+)", after(m))
    return word[1] if word else ""


def _names(calendar: Any) -> dict[str, int]:
    """Full and short names in lower case, with their numbers."""
    widths = calendar["format"]["wide"], calendar["format"]["abbreviated"]
    return {name.rstrip(".").lower(): n for names in widths for n, name in names.items()}
