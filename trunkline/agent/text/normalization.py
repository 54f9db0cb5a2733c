"""Makes written text speakable: no Markdown, and numbers, money, dates and ids as words."""

import re
import unicodedata
from collections.abc import Callable

from num2words import CONVERTER_CLASSES, num2words

_MARKDOWN = [
    (r"```[\w+-]*|</?(?:b|i|u|p|br|em|strong|code|ul|ol|li) ?/?>", " "),
    (r"!?\[([^\[\]]*)\]\([^()\s]*\)", r"\1"),
    (r"^\s*(?:#{1,6}|[-*+•>]|(?:\d|10)[.)])\s+(?=\S)", ""),
    (r"^[\s|:=*_-]{3,}$", ""),
    (r"^\s*\||\|\s*$", ""),
    (r"\s*\|\s*", ", "),
    (r"\*{2,}|~~|`|(?<![\w*])\*(?=[^\s\d]|\S+\*)|(?<=[^\s*])\*(?![\w*])|(?<!\w)_+|_+(?!\w)", ""),
]
_YEAR = "January February March April May June July August September October November December"
MONTHS = _YEAR.split()
_MONTH = rf"({'|'.join(MONTHS)}|{'|'.join(name[:3] for name in MONTHS)}|Sept)"
_NUMBER = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+"
_MONEY = {
    "$": ("dollar", "cent", "cents"),
    "€": ("euro", "cent", "cents"),
    "£": ("pound", "penny", "pence"),
    "₹": ("rupee", "paisa", "paise"),
}
_CODES = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_UNITS = {
    "kg": "kilogram",
    "km": "kilometre",
    "cm": "centimetre",
    "mm": "millimetre",
    "lb": "pound",
    "lbs": "pound",
    "GB": "gigabyte",
    "MB": "megabyte",
    "min": "minute",
    "°C": "degree Celsius",
    "°F": "degree Fahrenheit",
}
_NAMES_AN_ID = (
    "order|number|no\\.|code|id|pin|ref|reference|confirmation|ticket|account|invoice|extension"
    "|zip|ending in|call|dial"
)
_SIGNS = {
    "@": " at ",
    ".": " dot ",
    "_": " underscore ",
    "-": " dash ",
    "/": " slash ",
    "+": " plus ",
}
_LONGEST_CARDINAL = 15
_PLURAL = re.compile(
    r" (?!was|has|ships|arrives|leaves|needs|includes)[a-z]{2,}[^\Wisu]s\b| people\b"
)


def plain(sentence: str) -> str:
    """As it is written in the transcript: without markup or pictures."""
    text = "".join(
        c
        for c in sentence
        if c == "°" or (unicodedata.category(c) != "So" and c not in "\ufe0f\u200d")
    )
    for pattern, replacement in _MARKDOWN:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return " ".join(text.split())


def say_as(text: str, language: str) -> str:
    """Other languages have ids read out by the digit, and leave the rest to the voice."""
    if language != "en":
        return re.sub(
            r"(?<![\d.,])(?:0\d{2,}|\d{5,})(?![.,]?\d)", lambda m: _digits(m[0], language), text
        )
    for pattern, say in _ENGLISH:
        text = pattern.sub(say, text)
    return " ".join(text.split())


def _digits(text: str, language: str = "en") -> str:
    """In groups, as people read them."""
    digits = [int(c) for c in text if c.isdecimal()]
    size = 5 if len(digits) < 6 else 4 if len(digits) % 4 == 0 else 3
    cuts = list(range(0, max(len(digits) - 1, 1), size))
    groups = [digits[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    known = language in CONVERTER_CLASSES
    return ", ".join(
        " ".join(num2words(d, lang=language) if known else str(d) for d in g) for g in groups
    )


def _cardinal(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    words = (
        _digits(whole) if len(whole) > _LONGEST_CARDINAL else num2words(int(whole)).replace(",", "")
    )
    return f"{words} point {_digits(fraction).replace(',', '')}" if fraction else words


def _money(sign: str, whole: str, fraction: str | None, scale: str | None) -> str:
    unit, one, many = _MONEY[_CODES.get(sign, sign)]
    if scale or len(fraction or "") > 2:
        amount = _cardinal(f"{whole}.{fraction or ''}")
        return f"{amount} {_SCALES.get((scale or '').lower(), scale or '')} {unit}s"
    small, large = int((fraction or "0").ljust(2, "0")), _cardinal(whole)
    parts = [f"{large} {unit}{'s' * (large != 'one')}"] if large != "zero" or not small else []
    return " and ".join(parts + [f"{num2words(small)} {one if small == 1 else many}"] * bool(small))


def _date(month: int, day: str, year: str | None, written: str) -> str:
    if not (1 <= month <= 12 and 1 <= int(day) <= 31):
        return written
    return f"{MONTHS[month - 1]} {num2words(int(day), to='ordinal')}" + (
        f", {_year(year)}" if year else ""
    )


def _month(name: str) -> int:
    return next(n for n, month in enumerate(MONTHS, 1) if month.startswith(name))


def _slashed(m: re.Match[str]) -> str:
    """The month comes first, as in the US, unless it cannot."""
    month, day = (m[2], m[1]) if int(m[1]) > 12 else (m[1], m[2])
    return _date(int(month), day, f"20{m[3]}"[-4:], m[0])


def _year(text: str) -> str:
    return str(num2words(int(text), to="year"))


def _time(m: re.Match[str]) -> str:
    minutes, half = int(m[2] or 0), f" {m[3].upper()} M" if m[3] else ""
    on_the_hour = "" if half else " o'clock" if 0 < int(m[1]) <= 12 else " hundred"
    rest = f" {'oh ' * (minutes < 10)}{num2words(minutes)}" if minutes else on_the_hour
    return f"{num2words(int(m[1]))}{rest}{half}"


def _spelled(text: str) -> str:
    runs = re.findall(r"[A-Za-z]+|\d+", text)
    short = (
        _digits(r)
        if r[0].isdigit()
        else r
        if len(r) > 3 and not r.isupper()
        else " ".join(r.upper())
        for r in runs
    )
    return ", ".join(short)


def _address(m: re.Match[str]) -> str:
    text = re.sub(r"^https?://(www\.)?", "", m[0]).rstrip("/")
    return re.sub(r"\d+", lambda n: f" {_digits(n[0])} ", "".join(_SIGNS.get(c, c) for c in text))


def _measure(m: re.Match[str]) -> str:
    name, _, kind = _UNITS[m[2]].partition(" ")
    return f"{_cardinal(m[1])} {name}{'s' * (m[1] != '1')} {kind}".strip()


def _bare(m: re.Match[str]) -> str:
    counts = len(m[0]) < 7 and _PLURAL.match(m.string, m.end())
    long = len(m[0]) > 4 and not (counts or m[0].endswith("000"))
    is_id = m[0].isdigit() and (long or (m[0][0] == "0" and len(m[0]) > 1))
    return _apart(m, _digits(m[0]) if is_id else _cardinal(m[0]))


def _apart(m: re.Match[str], words: str) -> str:
    """Keeps the words from running into a letter beside what they replace."""
    before, after = m.string[: m.start()][-1:], m.string[m.end() :][:1]
    return " " * before.isalpha() + words + " " * after.isalpha()


_AMOUNT, _SCALE = rf"({_NUMBER})(?:\.(\d+))?", r"(?: ?(thousand|million|billion|[kKmMB]|bn)\b)?"
_SIGN = rf"([{''.join(_MONEY)}]|\b(?:{'|'.join(_CODES)})\b)"
_HALF = r" ?([ap])\.?m\b(?:\.(?=[, ]))?"
_RULES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (r"(?:https?://|www\.|(?<![\w.+-])[\w.+-]+@)[\w./-]*\w/?", _address),
    (r"(?<![\w.])\.(?=\d)", lambda m: "0."),
    (r"(?<![\w*])\*(\d+)|(?<=[Pp]ress )\*()", lambda m: f"star {_digits(m[1] or '')}".strip()),
    (r"(?<=[Pp]ress )#(?!\d)|(?<= or )#(?!\d)", lambda m: "pound"),
    (r"(?<=\d)/(?=month|year|week|day|hour|night|person)", lambda m: " per "),
    (r"(?<=\d)([ap]m|:\d\d) ?[-\u2013] ?(?=\d\d?(?::|\.\d| ?[ap]m))", lambda m: f"{m[1]} to "),
    (r"([$€£₹][\d,.]+) ?[-\u2013] ?([$€£₹])?(?=\d)", lambda m: f"{m[1]} to {m[2] or m[1][0]}"),
    (
        r"(?<=€)\d+(?:\.\d{3})*,\d\d\b|\b\d+(?:\.\d{3})*,\d\d(?= ?€)",
        lambda m: m[0].replace(".", "").replace(",", "."),
    ),
    (r"(?<![\w)])[-\u2212](?=[$€£₹]?\d)", lambda m: "minus "),
    (rf"{_SIGN} ?{_AMOUNT}{_SCALE}", lambda m: _apart(m, _money(m[1], m[2], m[3], m[4]))),
    (rf"\b{_AMOUNT} ?{_SIGN}", lambda m: _money(m[3], m[1], m[2], None)),
    (
        r"\b(\d{4})-(\d\d)-(\d\d)(?:\b|T(?=\d))",
        lambda m: _date(int(m[2]), m[3], m[1], m[0]) + " " * m[0].endswith("T"),
    ),
    (r"\b(\d\d?)/(\d\d?)/(\d{4}|\d\d)\b", _slashed),
    (
        rf"\b{_MONTH}\.? (\d\d?)(?:st|nd|rd|th)?\b(?!:)(?:,? (\d{{4}})\b)?",
        lambda m: _date(_month(m[1]), m[2], m[3], m[0]),
    ),
    (
        rf"\b(?:the )?(\d\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}\b(?:,? (\d{{4}})\b)?",
        lambda m: _date(_month(m[2]), m[1], m[3], m[0]),
    ),
    (rf"(?i)\b([01]?\d|2[0-3])(?:[:.]([0-5]\d))?{_HALF}", _time),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d)?\b()", _time),
    (r"\+\d[\d ()-]{6,}\d", lambda m: "plus " + ", ".join(map(_digits, re.findall(r"\d+", m[0])))),
    (
        r"\(\d{3}\) ?\d{3}[ .-]\d{4}\b|\b\d+(?:[.-]\d{3,}){2,}\b|\b\d{3}-\d{4}\b|\b\d{3} 0\d{3}\b"
        r"|\b\d{3,5}(?: \d{3,6}){2,}\b",
        lambda m: _spelled(m[0]),
    ),
    (r"\b(\d{1,15})(?:st|nd|rd|th)\b", lambda m: num2words(int(m[1]), to="ordinal")),
    (rf"\b((?:{_NUMBER})(?:\.\d+)?) ?({'|'.join(_UNITS)})\b", _measure),
    (
        r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Z]|[a-z]*\d+[a-z]+\d|[a-z]+\d)(?!\d+-[A-Z]?[a-z])[A-Za-z\d]+(?:-[A-Za-z\d]+)*",
        lambda m: _spelled(m[0]),
    ),
    (r"(?i)(\b(?:number|order) )?#(\d+)", lambda m: (m[1] or "number ") + _digits(m[2])),
    (
        rf"(?i)(\b(?:{_NAMES_AN_ID})(?: is|:)? )(\d{{3,}})(?![.,]?\d)",
        lambda m: m[1] + _digits(m[2]),
    ),
    (
        rf"\b((?:[Ii]n|[Ss]ince|[Uu]ntil|year|{'|'.join(MONTHS)}) )((?:19|20)\d\d)\b",
        lambda m: m[1] + _year(m[2]),
    ),
    (r"\b((?:19|20)\d0)s\b", lambda m: f"{_year(m[1])}s".replace("ys", "ies")),
    (r"\b24/7\b", lambda m: "twenty-four seven"),
    (r"(?<![\d-])(\d{1,3}) ?[-\u2013] ?(?=\d{1,3}\b(?!-))", lambda m: f"{m[1]} to "),
    (r"(?<=\d) ?%", lambda m: " percent"),
    (rf"(?:{_NUMBER})(?:\.\d+)?", _bare),
    (r" & ", lambda m: " and "),
]
_ENGLISH = [(re.compile(pattern, re.A), say) for pattern, say in _RULES]
