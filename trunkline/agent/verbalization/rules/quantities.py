"""Numbers that count or measure: ranges, money, fractions, ordinals, units and decimals."""

import re

from trunkline.agent.verbalization.grammar import (
    DASH,
    LONGEST_CARDINAL,
    START,
    Grammar,
    Rule,
    after,
    any_of,
    before,
    ends_with,
    form,
    next_word,
    table,
)
from trunkline.agent.verbalization.rules import calendar

_SYMBOLS = table(
    "$ = $; US$ = USD; R$ = BRL; C$ = CAD; CA$ = CAD; A$ = AUD; AU$ = AUD; NZ$ = NZD; MX$ = MXN; "
    "€ = EUR; £ = GBP; ₹ = INR; ¥ = JPY; ₩ = KRW"
)
_CODES = (
    "USD|EUR|GBP|INR|BRL|MXN|CAD|AUD|NZD|CHF|JPY|CNY|KRW|HKD|SGD|SEK|NOK|DKK|PLN|CZK|ZAR|AED|ARS"
    "|CLP|COP|PEN"
)
_UNITS = table(
    "kg = kilogram; g = gram; mg = milligram; lb = pound; lbs = pound; oz = ounce; "
    "km = kilometer; m = length-meter; cm = centimeter; mm = millimeter; mi = length-mile; "
    "ft = length-foot; m² = square-meter; m³ = cubic-meter; l = volume-liter; L = volume-liter; "
    "ml = milliliter; mL = milliliter; km/h = kilometer-per-hour; mph = mile-per-hour; "
    "kB = kilobyte; KB = kilobyte; MB = megabyte; GB = gigabyte; TB = terabyte; GHz = gigahertz; "
    "kW = kilowatt; kWh = kilowatt-hour; h = duration-hour; min = duration-minute; "
    "°C = celsius; ºC = celsius; °F = fahrenheit; ° = angle-degree"
)
_CURRENCY = rf"(?:(?<![A-Z])(?:{any_of(_SYMBOLS)})|(?<![A-Za-z])(?:{_CODES})(?![A-Za-z]))"
_UNSIGNED = r"(?<![$€£])(?<![$€£] )"
_ANY_AMOUNT = r"\d{1,3}(?:[.,' ]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)?"


def range_rules(g: Grammar) -> list[Rule]:
    unit = rf"(?i: ?[ap]\.? ?m\b\.?| ?h(?:\d\d)?| ?%| ?{_CURRENCY}|k|{g.ordinal_suffix})"
    amount = rf"(?:{_CURRENCY} ?)?(?:\d+(?:[:/]\d\d?)+|{_number(g)})"
    last = rf"(?=({amount})({unit}(?!\w)| (?:{g.after_time})\b)?(?![/-]?\d))"
    return [Rule(rf"{START}({amount})({unit}| (?:{g.after_time}))?({DASH}){last}", _range)]


def money_rules(g: Grammar) -> list[Rule]:
    spaced = _ANY_AMOUNT if g.decimal_sign == "," else _ANY_AMOUNT.replace("' ]", "']")
    amount = rf"(?P<amount>{spaced})(?:[.,][-\u2013]{{1,2}})?"
    scale = rf"(?: ?(?P<scale>{any_of(g.scales)})(?![^\W\d]))?"
    names = any_of(_currency_names(g))
    again = rf"(?: ?(?P<code>{_CODES})\b| (?:{g.of_month})?(?P<name>{names})\b)?"
    signed_after = rf"{START}{amount}{scale} ?(?:de |di )?(?P<sign>{_CURRENCY})"
    signed = rf"(?:{_CURRENCY} ?)?\d"
    return [
        Rule(r"(?<![\w.)])\.(?=\d)", _leading_point),
        Rule(rf"(?<![\w)%])({_CURRENCY} ?)[-\u2212](?=\d)", _minus_after_currency),
        Rule(rf"(?<![\w)%])[-\u2212\u2013](?=(?:{_CURRENCY} ?)?\d)", _minus),
        Rule(rf"(?<![\w+])[+<>](?={signed})|(?<= )[+<>=](?= {signed})", _sign),
        Rule(rf"(?<=\d) [x\u00d7] (?={_CURRENCY})", _times),
        Rule(rf"(?:(?<=[\d$€£¢])/|\b{g.per} )(?=\w\w|m[²³])({_units(g)})(?![\w'/])", _per_unit),
        Rule(rf"/ ?(?=(?:{g.periods})\b)", _per),
        Rule(rf"{_UNSIGNED}{signed_after}(?! ?\d){again}", _money),
        Rule(rf"(?P<sign>{_CURRENCY}) ?{amount}{scale}{again}", _money),
        Rule(signed_after + again, _money),
        Rule(rf"{START}(?P<amount>(?:{spaced})(?<=[.,]\d\d)) (?P<name>{names})\b", _money),
    ]


def fraction_rules(g: Grammar) -> list[Rule]:
    return [
        Rule("[½¼¾⅓⅔]", _fraction_sign),
        Rule(rf"{START}(\d[.,]\d\d?)/(?=(?:5|10)\b(?![.,/]\d))", _rating),
        Rule(rf"{START}(20(\d\d))/(?=(?:20)?(\d\d)\b(?!/))", _two_years),
        Rule(rf"{START}(?:(\d{{1,3}}) )?([1-9])/([2-8]|16) ?({_units(g)})(?![\w'])", _part_of_unit),
        Rule(rf"{START}(?:(\d{{1,3}}) (?=[1-7]/[2-8]\b))?(\d{{1,3}})/(\d{{1,3}})\b(?!/)", _slash),
    ]


def unit_rules(g: Grammar) -> list[Rule]:
    return [
        Rule(rf"{START}(\d{{1,3}}(?:,\d{{3}})*|\d{{1,6}})({g.ordinal_suffix})(?!\w)", _ordinal),
        Rule(r"(?<![\w-])[\d.,]+(?: ?[x\u00d7] ?[\d.,]+){1,2}(?![A-Z\d-])", _dimensions),
        Rule(rf"{START}({_number(g)})([ -]?)({_units(g)})(?![\w'/]|-\d)\.?", _measure),
        Rule(r"(?<=\d) ?%", _percent),
    ]


def number_rules(g: Grammar) -> list[Rule]:
    """These read whatever is left."""
    return [
        Rule(r"(?<![\d.,])\d++(?:\.\d++){2,}+(?!,\d)", _version),
        Rule(r"(?<![\d.,])\d{1,2}(?:,\d{1,2}){2,}(?!\d)", _enumeration),
        Rule(_number(g), _bare_number),
    ]


def is_grouped_number(g: Grammar, written: str) -> bool:
    return bool(re.fullmatch(rf"[1-9]\d{{0,2}}(?:{_group_sign(g)}\d{{3}})+", written))


def counts_something(g: Grammar, m: re.Match[str]) -> bool:
    """Whether a plural noun follows."""
    word = next_word(m)
    known = re.fullmatch(g.count_nouns, word, re.I)
    return bool(known or (g.is_noun(word) and re.fullmatch(g.plural, word)))


def _units(g: Grammar) -> str:
    return any_of({*_UNITS, *g.own_units})


def _unit(g: Grammar, written: str) -> str:
    return g.own_units.get(written) or g.unit(_UNITS[written])


def _group_sign(g: Grammar) -> str:
    return "[,']" if g.decimal_sign == "." else "[.' ]"


def _number(g: Grammar) -> str:
    """As the region writes it, or in a form that can mean only one thing."""
    decimal = "[.,]" if g.language != "en" else r"\."
    return (
        r"\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:,\d{3}){2,}(?!\d)"
        rf"|[1-9]\d{{0,2}}(?:{_group_sign(g)}\d{{3}})+(?!\d)(?:{decimal}\d+)?|\d+(?:{decimal}\d+)?"
    )


def _parts(g: Grammar, written: str) -> tuple[str, str, str]:
    """The digits before the decimal sign, that sign, and the digits after it."""
    split = re.fullmatch(r"(.*)([.,])(\d+)", written)
    if not split or split[2] in split[1] or is_grouped_number(g, written):
        return re.sub(r"\D", "", written), "", ""
    return re.sub(r"\D", "", split[1]), split[2], split[3]


def _amount(g: Grammar, written: str, noun: str = "", lead: str = "") -> str:
    whole, sign, decimals = _parts(g, written)
    if len(whole) > LONGEST_CARDINAL:
        words = g.digits(whole)
    else:
        words = g.count(int(whole), noun, lead) if noun and not sign else g.cardinal(int(whole))
    return (
        f"{words} {g.comma if sign == ',' else g.point} {g.decimals(decimals)}" if sign else words
    )


def _counted(g: Grammar, written: str, forms: str, lead: str, singular: bool = False) -> str:
    whole, sign, _ = _parts(g, written)
    noun = form(forms, singular or (not sign and whole.lstrip("0") == "1"))
    in_millions = not sign and len(whole) > 6 and whole.endswith("000000")
    return f"{_amount(g, written, noun, lead)} {g.of_millions(noun) if in_millions else noun}"


def _range(g: Grammar, m: re.Match[str]) -> str | None:
    first, unit, dash, last, last_unit = m[1], m[2] or "", m[3], m[4], m[5] or ""
    clock = rf"(?i):|h|[ap]\.? ?m|{g.after_time}"
    timed = bool(re.search(clock, first + unit) or re.search(clock, last_unit))
    dated = "/" in first
    low, high = (_parts(g, re.sub(r"^\D+", "", number))[0] for number in (first, last))
    rising = (len(low), low) <= (len(high), high)
    wraps = " " not in dash and (len(low) < 3 or (len(low), len(high)) == (4, 2))  # 9-5, 2020-21
    if not (timed or dated or rising or wraps or unit == "k"):
        return None
    sign, last_sign = (re.split(r"\d", number)[0] for number in (first, last))
    if last_sign and not sign:
        return None
    hours = timed and not ends_with(before(m), g.before_duration)
    to = g.to_time if hours else g.to_day if dated else g.to
    to = g.and_ if ends_with(before(m), g.between) else to
    if sign and not last_sign:  # "$1-2 million" is not from one dollar
        cents = _parts(g, first.removeprefix(sign))[1] and first[-3:-2] in (".", ",")
        return f"{first if cents else first.removeprefix(sign)}{unit} {to} {sign}"
    return f"{first}{unit} {to} "


def _leading_point(g: Grammar, m: re.Match[str]) -> str:
    return "0."


def _minus(g: Grammar, m: re.Match[str]) -> str:
    return f"{g.minus} "


def _minus_after_currency(g: Grammar, m: re.Match[str]) -> str | None:
    return None if re.search(r"\d $", before(m)) else f"{g.minus} {m[1]}"


def _sign(g: Grammar, m: re.Match[str]) -> str:
    return g.signs[m[0]] if m[0] == "+" else g.comparisons[m[0]]


def _times(g: Grammar, m: re.Match[str]) -> str:
    return f" {g.times} "


def _per_unit(g: Grammar, m: re.Match[str]) -> str:
    return f" {g.per} {form(_unit(g, m[1]), singular=True)}"


def _per(g: Grammar, m: re.Match[str]) -> str | None:
    return f" {g.per} " if re.search(r"\d[^/]{0,8}(?:/\w+)?$", before(m)) else None


def _currency_names(g: Grammar) -> dict[str, str]:
    """Those that follow an amount in words, but for the pound, which may be a weight."""
    codes = g.currencies.keys() - {"GBP"}
    return {name: code for code in codes for name in g.currency(code)[0].split("/")}


def _money(g: Grammar, m: re.Match[str]) -> str:
    found, lead = m.groupdict(), before(m)
    written, sign, scale = found["amount"], found.get("sign"), found.get("scale")
    named = _currency_names(g).get(found["name"] or "")
    unit, cent = g.currency(found.get("code") or named or _SYMBOLS.get(sign or "") or sign or "")
    if sign == "$" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        written = written.replace(",", "")
    singular = g.is_attribute(lead, after(m))
    if scale:
        size = _counted(g, written, g.scales[scale], lead)
        noun = form(unit, singular)
        return f"{size} {g.of_millions(noun) if '/' in g.scales[scale] else noun}"
    whole, _, decimals = _parts(g, written)
    if len(decimals) > 2:
        return _counted(g, written, unit, lead)
    if not (cents := int(decimals.ljust(2, "0"))):
        return _counted(g, whole, unit, lead, singular)
    large = _counted(g, whole, unit, lead)
    small = _counted(g, str(cents), cent, "")
    return f"{large} {g.and_cents} {small}" if whole.strip("0") else small


def _fraction_sign(g: Grammar, m: re.Match[str]) -> str:
    written = table("½ = 1/2; ¼ = 1/4; ¾ = 3/4; ⅓ = 1/3; ⅔ = 2/3")[m[0]]
    return " " * before(m)[-1:].isdecimal() + written


def _rating(g: Grammar, m: re.Match[str]) -> str:
    return f"{m[1]} {g.out_of} "


def _two_years(g: Grammar, m: re.Match[str]) -> str | None:
    return f"{m[1]} {g.to} " if int(m[3]) == int(m[2]) + 1 else None


def _part_of_unit(g: Grammar, m: re.Match[str]) -> str:
    noun = form(_unit(g, m[4]), singular=not m[1])
    return f"{g.fraction(int(m[1]) if m[1] else None, int(m[2]), int(m[3]), noun)} {noun}"


def _slash(g: Grammar, m: re.Match[str]) -> str:
    """Tells a short date from a fraction and a score, by the words around it."""
    whole, top, bottom, lead = m[1], int(m[2]), int(m[3]), before(m)
    written, word = f"{m[2]}/{m[3]}", next_word(m)
    measured = re.match(rf"[ -](?i:{g.measures})\b", after(m))
    if top < bottom <= 16 and int(m[2][0]) and (whole or measured):
        return g.fraction(int(whole) if whole else None, top, bottom, word)
    if whole:
        return f"{whole} {g.cardinal(top)} {g.signs['/']} {g.cardinal(bottom)}"
    dated = ends_with(lead, f"{g.before_date}|{any_of(g.weekdays.values())}")
    if written == "24/7" and not (g.day_first and dated):
        return g.always
    if ends_with(lead, g.before_expiry) and len(written) == 5 and 1 <= top <= 12 and bottom > 24:
        return calendar.say_month(g, top, m[3])
    scored = ends_with(lead, g.before_score) or re.fullmatch(g.after_score, word)
    if written in g.fractions and not (dated or scored or re.fullmatch(g.after_date, word)):
        return g.fraction(None, top, bottom, "")
    date = calendar.say_date(g, *calendar.day_and_month(g, top, bottom), None, lead)
    if date and not scored:
        return date
    joiner = g.out_of if top < bottom or scored else g.signs["/"]
    return f"{g.cardinal(top)} {joiner} {g.cardinal(bottom)}"


def _ordinal(g: Grammar, m: re.Match[str]) -> str | None:
    number = re.sub(r"\D", "", m[1])
    if len(number) > 6 or not int(number):
        return None
    return g.ordinal(int(number), m[2], next_word(m), before(m))


def _measure(g: Grammar, m: re.Match[str]) -> str | None:
    if m[3] == "L" and not m[2] and ends_with(before(m), f"{g.labels}|{g.names_an_id}"):
        return None
    singular = m[2] == "-" or g.is_attribute(before(m), after(m))
    return _counted(g, m[1], _unit(g, m[3]), before(m), singular)


def _percent(g: Grammar, m: re.Match[str]) -> str:
    return f" {g.percent}"


def _dimensions(g: Grammar, m: re.Match[str]) -> str:
    return re.sub(r" ?[x\u00d7] ?", f" {g.by} ", m[0])


def _version(g: Grammar, m: re.Match[str]) -> str | None:
    if is_grouped_number(g, m[0]):
        return None
    return f" {g.point} ".join(_amount(g, part) for part in m[0].split("."))


def _enumeration(g: Grammar, m: re.Match[str]) -> str:
    return m[0].replace(",", ", ")


def _bare_number(g: Grammar, m: re.Match[str]) -> str:
    """One with a leading zero is an identifier, and so is a long one that counts nothing."""
    written, lead, word = m[0], before(m), next_word(m)
    if written.isdecimal():
        counts = len(written) < 8 and counts_something(g, m)
        long = len(written) > 4 and not (counts or written.endswith("000"))
        if long or (len(written) > 1 and not int(written[0])):
            return g.digits(written)
        if len(written) == 4 and 1900 <= int(written) < 2050 and not counts:
            return g.year(int(written))
    if ranged := re.match(rf" {g.to} \d+ ([a-zà-ÿ]+)", after(m)):  # "1 a 2 semanas"
        word = ranged[1] if g.is_feminine(ranged[1]) else word
    if g.is_noun(word) and not ends_with(lead, g.labels):
        return _counted(g, written, word, lead).removesuffix(word).rstrip()
    return _amount(g, written)
