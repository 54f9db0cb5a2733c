"""Street addresses in English, and the titles that share their abbreviations."""

import re

from trunkline.agent.verbalization.grammar import (
    Grammar,
    Rule,
    after,
    any_of,
    before,
    ends_with,
    table,
)

_STREETS = table(
    "St = Street; Ave = Avenue; Rd = Road; Blvd = Boulevard; Dr = Drive; Ln = Lane; Ct = Court; "
    "Pl = Place; Hwy = Highway; Pkwy = Parkway; Sq = Square; Ter = Terrace; Cir = Circle; "
    "Cres = Crescent; Trl = Trail; Expy = Expressway; Fwy = Freeway"
)
_TITLES = table("St = Saint; Dr = Doctor; Ft = Fort; Ste = Sainte")
_PARTS = table(
    "Ste = Suite; Apt = Apartment; Bldg = Building; Fl = Floor; Rm = Room; Rte = Route; "
    "Hwy = Highway; Suite = Suite; Apartment = Apartment; Unit = Unit; Route = Route; "
    "Highway = Highway"
)
_COMPASS = table(
    "N = North; S = South; E = East; W = West; "
    "NE = Northeast; NW = Northwest; SE = Southeast; SW = Southwest"
)
_STATES = table(
    "AL = Alabama; AK = Alaska; AZ = Arizona; AR = Arkansas; CA = California; CO = Colorado; "
    "CT = Connecticut; DE = Delaware; DC = D C; FL = Florida; GA = Georgia; HI = Hawaii; "
    "ID = Idaho; IL = Illinois; IN = Indiana; IA = Iowa; KS = Kansas; KY = Kentucky; "
    "LA = Louisiana; ME = Maine; MD = Maryland; MA = Massachusetts; MI = Michigan; "
    "MN = Minnesota; MS = Mississippi; MO = Missouri; MT = Montana; NE = Nebraska; NV = Nevada; "
    "NH = New Hampshire; NJ = New Jersey; NM = New Mexico; NY = New York; NC = North Carolina; "
    "ND = North Dakota; OH = Ohio; OK = Oklahoma; OR = Oregon; PA = Pennsylvania; "
    "PR = Puerto Rico; RI = Rhode Island; SC = South Carolina; SD = South Dakota; TN = Tennessee; "
    "TX = Texas; UT = Utah; VT = Vermont; VA = Virginia; WA = Washington; WV = West Virginia; "
    "WI = Wisconsin; WY = Wyoming"
)
_NAME = r"(?:[A-Z][\w']+|\d+(?:st|nd|rd|th))"
_KIND = any_of({*_STREETS, *_STREETS.values(), "Way"})
_POINT = any_of(_COMPASS)
_POSTCODE = r"[A-Z]{1,2}\d[A-Z\d]? \d(?![GT]B)[ABD-HJLNP-UW-Z]{2}"  # not "PS5 1TB"
_NUMBER_PLATE = r"[A-Z]{2}\d\d [A-Z]{3}"
_NOT_A_STREET = r"\w+day|(?:Call|See|Ask|Visit|Contact|Hello|Hi|Dear|Thanks|Yes|No|The|With|And)"


def _in_pairs(g: Grammar, digits: str) -> str:
    """As house numbers are said: "one twenty-three", "sixteen hundred", "twelve oh five"."""
    if len(digits) > 4 or not int(digits[0]):
        return g.digits(digits)
    high, low = divmod(int(digits), 100)
    if not high or (not low and high % 10 == 0):
        return g.cardinal(int(digits))
    return f"{g.cardinal(high)} {'oh ' * (0 < low < 10)}{g.cardinal(low) if low else 'hundred'}"


def _house(g: Grammar, m: re.Match[str]) -> str | None:
    if m[4].split()[0].lower().rstrip(".") in (*g.month_names, *g.weekday_names, "am", "pm"):
        return None
    if m[5] in _TITLES and _is_before_a_name(m.string[m.end(5) :]):
        return None
    words = _in_pairs(g, m[1]), g.spell(m[2]), _COMPASS.get(m[3] or "")
    return " ".join(filter(None, words)) + " "


def _house_number(g: Grammar, m: re.Match[str]) -> str:
    return _in_pairs(g, m[0])


def _is_before_a_name(rest: str) -> bool:
    name = re.match(r"\.? ([A-Z]\w*)", rest)
    return bool(name and name[1] not in (*_COMPASS, *_COMPASS.values(), *_PARTS))


def _street_or_title(g: Grammar, m: re.Match[str]) -> str | None:
    lead, rest = before(m), m.string[m.end(1) :]
    named = re.search(rf"{_NAME} $", lead) and not ends_with(lead, _NOT_A_STREET)
    if m[1] in _TITLES and _is_before_a_name(rest):
        housed = re.search(rf"\b(?:\d+|at|on|[a-z]+(?:ty|teen|red)) (?:{_NAME} ){{1,3}}$", lead)
        if not (named and housed) or m[1] not in _STREETS:
            return _TITLES[m[1]] + m[0][len(m[1]) :].removeprefix(".")
    if m[1] not in _STREETS or (m[1] == "Dr" and not named):
        return _TITLES[m[1]] if m[1] == "Dr" else None
    return _STREETS[m[1]] + (f" {_COMPASS[m[2]]}" if m[2] else "")


def _compass_point(g: Grammar, m: re.Match[str]) -> str | None:
    return _COMPASS[m[1]] if ends_with(before(m), "on|at|to|of|and|from") else None


def _part_of_building(g: Grammar, m: re.Match[str]) -> str | None:
    if not m[2]:
        named = re.match(r" [A-Z]\d*\b", after(m)) or re.search(r"\d(?:st|nd|rd|th) $", before(m))
        return _PARTS[m[1].title()] if named else None
    return f"{_PARTS[m[1].title()]} {_in_pairs(g, m[2])} {g.spell(m[3])}".rstrip()


def _state(g: Grammar, m: re.Match[str]) -> str | None:
    """Without a ZIP code, only after a town and a comma, and if it is not a word as well."""
    if m[3] and (m[1] or m[2] != "ID"):
        return f"{m[1]} {_STATES[m[2]]}, " + ", ".join(map(g.digits, m[3].split("-")))
    sure = m[1] and m[2] not in ("OK", "ID", "MD", "HI") and not m[3]
    placed = re.search(r"(?:\bin|\bto|\bfrom|,)(?: [A-Z][a-z]+){1,3}$", before(m))
    return f", {_STATES[m[2]]}" if sure and placed else None


def _post_box(g: Grammar, m: re.Match[str]) -> str:
    return "P O Box"


def _postcode_or_plate(g: Grammar, m: re.Match[str]) -> str:
    runs = re.findall(r"[A-Z]+|\d+", m[0])
    return ", ".join(g.digits(run) if run.isdecimal() else g.spell(run) for run in runs)


RULES = [
    Rule(rf"(?<![\w-])(?:{_POSTCODE}|{_NUMBER_PLATE})\b", _postcode_or_plate),
    Rule(
        rf"(?<![\w$€£:#/-])(?<!\d[.,])(\d{{1,5}})([A-Z]?) (?:({_POINT})\.? )?"
        rf"(?=((?:St\. )?(?:{_NAME} ){{1,3}}?)({_KIND})\b)",
        _house,
    ),
    Rule(r"(?<![\w$.,-])\d{3,4}(?= Broadway)", _house_number),
    Rule(rf"\b({_POINT})\.?(?= (?:{_NAME} ){{1,2}}(?:{_KIND})\b)", _compass_point),
    Rule(rf"\b((?i:{any_of(_PARTS)}))\b\.?(?: #?(\d+)-?([A-Z]?)\b(?![.,:]\d))?", _part_of_building),
    Rule(
        rf"\b({any_of({*_STREETS, *_TITLES})})\b\.?(?: ({_POINT})\b(?!\. [A-Z][a-z]|'))?",
        _street_or_title,
    ),
    Rule(rf"(?<=[a-z])(,?) ({any_of(_STATES)})\b(?: (\d{{5}}(?:-\d{{4}})?)\b)?", _state),
    Rule(r"\bP\.? ?O\.? Box\b", _post_box),
]
