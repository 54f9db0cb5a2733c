"""What is read sign by sign: web addresses, phone numbers, codes, and numbers that name a thing."""

import re

from trunkline.agent.verbalization.grammar import Grammar, Rule, after, before, ends_with, next_word
from trunkline.agent.verbalization.rules.quantities import counts_something, is_grouped_number

WEB_ADDRESS = re.compile(
    r"(?:https?://|\bwww\.|(?<![\w.+-])[\w.+-]++@)[\w./-]*\w/?"
    r"|(?<![\w.@-])(?:[\w-]++\.){1,4}(?:com|org|net|gov|edu|io|uk|de|fr|es|it|pt|br|mx|eu)\b"
    r"(?:/[\w./-]*\w)?"
)
_SHORTEST_PHONE_NUMBER = 7
_MASK = "[*xX•●]"
_DECIMALS = re.compile(r"\d+\.\d+|\d+(?:\.\d\d?)?[ -]\d+\.\d\d?|\d+\.\d\d?[ -]\d+")
_YEARS_OR_ROUND_NUMBERS = re.compile(r"(?:19|20)\d\d-(?:19|20)\d\d|\d+[05][01]-\d+(?:[05]0|99)")


def say_web_address(g: Grammar, address: str) -> str:
    parts = re.findall(r"\d+|[^\W\d_]+|.", re.sub(r"^https?://(www\.)?", "", address).rstrip("/"))
    return " ".join(g.digits(p) if p.isdecimal() else g.signs.get(p, p) for p in parts)


def digit_group_rules(g: Grammar) -> list[Rule]:
    """These come before ranges, which they look like."""
    start, end = r"(?<![\w:/$€£-])(?<!\d[.,])", r"(?![\w:]|[.,/]\d)"
    masks = rf"(?:{_MASK}{{2,}}+[ -]?){{1,5}}+"
    return [
        Rule(r"(?<!\w)\+\d[\d ().-]{6,24}\d\b", _international_number),
        Rule(rf"(?<![\w*•●])(?:\d{{4,6}}[ -]?(?={_MASK}{{4}}))?{masks}\d{{2,6}}\b", _groups),
        Rule(r"(?<= )(?:\.\.\.|…)\d{4}\b", _groups),
        Rule(r"\b[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: \d{1,3})?\b", _code),  # an IBAN
        Rule(rf"\b[A-Z]{{1,3}}\d{{3,4}}(?: \d{{3,4}}){{1,5}}{end}", _code_in_groups),
        Rule(rf"{start}(?:\d[ -])?\(\d{{2,5}}\) ?\d{{3,8}}(?:[ .-]\d{{2,6}}){{0,3}}{end}", _groups),
        Rule(
            rf"{start}(?!\d\d/20\d\d\b)0\d{{1,4}}(?: ?/ ?| - )\d{{3,}}(?:[ -]\d{{2,}})*{end}",
            _groups,
        ),
        Rule(rf"{start}\d+(?:[ .-]\d{{2,}})+{end}", _groups_that_may_be_numbers),
    ]


def code_rules(g: Grammar) -> list[Rule]:
    cue = rf"(?i:\b(?:{g.names_an_id}|{g.may_name_an_id}))"
    more = rf"(?:(?:,|,? (?:{g.and_}|{g.other_joiners})) \d{{3,}}\b)*"
    return [
        Rule(r"(?<![\w'-])[A-Z\d](?:[ -][A-Z\d]){2,}(?![\w'-])", _spelled_out),
        Rule(r"#(?=[A-Z]+-?\d)", _sign_before_code),
        Rule(r"(?<![\w-])(?<!\d[.,])[A-Za-z\d]++(?:-[A-Za-z\d]++)*+(?!\w)", _code_with_digits),
        Rule(rf"({cue}(?: (?:{g.is_}))?:? )([A-Z]{{4,8}})\b(?!-)", _code_of_letters),
        Rule(r"# ?(\d+)", _after_number_sign),
        Rule(rf"(?<![\w.,-])(\d{{3,}})\b(?![.,]\d|-\w){more}", _named_number),
    ]


def _groups(g: Grammar, m: re.Match[str]) -> str:
    return ", ".join(map(g.digits, re.findall(r"\d+", m[0])))


def _international_number(g: Grammar, m: re.Match[str]) -> str:
    return f"{g.signs['+']} {_groups(g, m)}"


def _groups_that_may_be_numbers(g: Grammar, m: re.Match[str]) -> str | None:
    """Reads "555-0199" and "612 345 678", but leaves "500-1000" and "1 234 567"."""
    priced = re.match(r" ?(?:[$€£%]|[A-Z]{3}\b)", after(m)) or re.search(r"[$€£] $", before(m))
    if priced or re.fullmatch(g.count_nouns, next_word(m), re.I) or _DECIMALS.fullmatch(m[0]):
        return None
    return _groups(g, m) if _is_named(g, m) or _looks_like_an_id(g, m) else None


def _looks_like_an_id(g: Grammar, m: re.Match[str]) -> bool:
    first, *others = re.split(r"\D", m[0])
    if is_grouped_number(g, m[0]):
        three_threes = re.fullmatch(r"\d{3} \d{3} (?!000)\d{3}", m[0])
        return bool(three_threes) and not counts_something(g, m)
    if len(others) > 1:
        ranged = m[0].count("-") == 1 and is_grouped_number(g, m[0].partition("-")[2])
        return len(m[0]) > _SHORTEST_PHONE_NUMBER and not ranged
    if len(first + others[0]) < _SHORTEST_PHONE_NUMBER:
        return False
    if "0" in (first[0], others[0][0]):
        return True
    if " " in m[0]:
        return len(first) == len(others[0]) == 4
    ranged = bool(_YEARS_OR_ROUND_NUMBERS.fullmatch(m[0])) or counts_something(g, m)
    return len(first) > len(others[0]) or not ranged


def _code(g: Grammar, m: re.Match[str]) -> str:
    return ", ".join(_run(g, run) for run in re.findall(r"[A-Za-z]+|\d+", m[0]))


def _code_in_groups(g: Grammar, m: re.Match[str]) -> str | None:
    return None if counts_something(g, m) else _code(g, m)


def _run(g: Grammar, run: str) -> str:
    if run.isdecimal():
        return g.digits(run)
    return run if len(run) > 3 and not run.isupper() else g.spell(run)


def _spelled_out(g: Grammar, m: re.Match[str]) -> str:
    signs = m[0][::2]
    return " ".join(g.each_digit(sign) if sign.isdecimal() else g.spell(sign) for sign in signs)


def _code_with_digits(g: Grammar, m: re.Match[str]) -> str | None:
    if not (re.search(r"\d", m[0]) and re.search("[A-Za-z]", m[0])):
        return None
    if short := re.fullmatch(r"([A-Z])?-?([1-9]\d?)-?([A-Z])?", m[0]):  # a seat, a gate, a flat
        words = g.spell(short[1] or ""), g.cardinal(int(short[2])), g.spell(short[3] or "")
        return " ".join(filter(None, words))
    compound = r"(?:[A-Z]?[a-z]+-)*[1-9]\d*(?:-[A-Z]?[a-z]+|-\d\d?(?=-))*|\d+[a-z]+"
    if re.fullmatch(rf"{compound}|[A-Z]{{5,}}-[1-9]\d?", m[0]):  # "30-day", "COVID-19"
        return None
    return _code(g, m)


def _code_of_letters(g: Grammar, m: re.Match[str]) -> str | None:
    return None if m[1].isupper() and len(m[1]) > 4 else m[1] + g.spell(m[2])


def _sign_before_code(g: Grammar, m: re.Match[str]) -> str:
    return ""


def _after_number_sign(g: Grammar, m: re.Match[str]) -> str:
    named = ends_with(before(m), f"{g.number_sign}|{g.may_name_an_id}|{g.labels}")
    number = g.cardinal(int(m[1])) if len(m[1]) < 3 and int(m[1][0]) else g.digits(m[1])
    return number if named else f"{g.number_sign} {number}"


def _named_number(g: Grammar, m: re.Match[str]) -> str | None:
    """Tells "order 4521" from "order 100 units"."""
    if not _is_named(g, m) or re.fullmatch(g.count_nouns, next_word(m), re.I):
        return None
    if re.search(rf"(?i)\b(?:{g.streets}) .{{2,40}} {g.number_sign} $", before(m)):
        return None
    if not _is_surely_named(g, m):
        could_count = len(m[1]) == 3 or m[1].endswith("0")
        if (could_count and counts_something(g, m)) or g.is_quantity(m[1], before(m), after(m)):
            return None
    return re.sub(r"\d+", lambda number: g.digits(number[0]), m[0])


def _is_surely_named(g: Grammar, m: re.Match[str]) -> bool:
    """Also across a phrase that starts with a short word: "the PIN for your card is"."""
    phrase = r"(?: [^\W\d]{1,4}(?:[ '][^\W\d]+){1,5})?"
    return ends_with(before(m), rf"(?:{g.names_an_id})(?:{phrase}(?: (?:{g.is_})|(?=:)))?")


def _is_named(g: Grammar, m: re.Match[str]) -> bool:
    """A prefix of two capitals may come between: "flight UA 1523"."""
    nearly = ends_with(before(m), rf"(?:{g.may_name_an_id})(?: (?:{g.is_}))?(?-i: [A-Z]{{2}})?")
    return nearly or _is_surely_named(g, m)
