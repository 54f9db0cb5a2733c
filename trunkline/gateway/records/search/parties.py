"""Turns a caller's or callee's address into terms that are equal however it is written.

A number with its country code equals another only if the codes do. One without matches the same
national number of any country, since neither a record nor a request says where it was dialled.
"""

import re
import unicodedata
from urllib.parse import unquote

import phonenumbers
import regex

from trunkline.gateway.records.search.words import ascii_digits

_URI = re.compile(
    r"(?:.*<)?(?:(?:sips?|tel|callto):)?(?P<user>[^@;>]*)[^@>]*(?:@(?P<host>[^;>?]*))?", re.I
)
_CONTEXT = re.compile(r";phone-context=(\+[0-9.-]+)", re.I)
_SEPARATORS = regex.compile(r"""[\s\p{Pd}\p{Cf}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\u2212\u30fc/.·,'"]""")
_NUMBER = re.compile(r"(?P<plus>\+*)(?P<digits>[0-9]+)(?:(?:x|ext|extension)[0-9]+)?", re.I)
_ABROAD = re.compile(r"(?:0011|00|011)(?P<whole>[1-9][0-9]{7,})")
_SHORTEST_NATIONAL = 7  # a shorter one is an extension, whose zeros count
_SHORTEST_WITH_CODE = 11  # so many digits may be a whole number that lacks its plus


def terms_of_party(address: str) -> set[str]:
    terms = set()
    for kind, text in _readings(address):
        if kind == "name":
            return {f"name:{text}", f"name:{text.partition('@')[0]}"}
        terms |= {f"{kind}:{text}", *(f"dialled:{each}" for each in _spellings(kind, text))}
    return terms


def wanted_for_party(address: str) -> list[str]:
    """The terms of which the same party has at least one."""
    terms = []
    for kind, text in _readings(address):
        if kind == "name":
            return [f"name:{text}"]
        terms.append(f"whole:{text}" if kind == "whole" else f"dialled:{text}")
        terms += [f"local:{each}" for each in sorted(_spellings(kind, text))]
    return terms


def _readings(address: str) -> list[tuple[str, str]]:
    """Says if it is a `whole` number, a `local` one or a `name`, and gives its plain form.

    011 may be either: it leads abroad from North America, and is an area code in other places.
    """
    parts = _URI.match(unicodedata.normalize("NFKC", address).strip())
    assert parts  # all of it is optional
    user = unquote(parts["user"]).strip()
    if not (number := _NUMBER.fullmatch(_SEPARATORS.sub("", ascii_digits(user)))):
        host = re.sub(r":\d+$", "", parts["host"] or "")
        return [("name", f"{user}@{host}".removesuffix("@").casefold())]
    digits = number["digits"]
    if not number["plus"] and (context := _CONTEXT.search(address)):
        return [_whole(re.sub(r"\D", "", context[1]) + digits)]
    if abroad := _ABROAD.fullmatch(digits):
        at_home = [("local", digits[1:])] if digits.startswith("011") else []
        return [_whole(abroad["whole"]), *at_home]
    if number["plus"]:
        return [_whole(digits)]
    return [("local", digits.lstrip("0") if len(digits) >= _SHORTEST_NATIONAL else digits)]


def _whole(digits: str) -> tuple[str, str]:
    return "whole", "".join(_split(digits))


def _spellings(kind: str, digits: str) -> set[str]:
    """The number as it may be dialled: with its country's code, its trunk prefix or neither."""
    code, national = _split(digits)
    if not code or len(digits) < (_SHORTEST_WITH_CODE if kind == "local" else _SHORTEST_NATIONAL):
        return {digits}
    region = phonenumbers.region_code_for_country_code(int(code))
    prefix = phonenumbers.ndd_prefix_for_region(region, True) or ""
    return {digits, national, (prefix + national).lstrip("0")}


def _split(digits: str) -> tuple[str, str]:
    """Into the country's code, if it has one, and the rest without leading zeros."""
    for code in (digits[:1], digits[:2], digits[:3]):
        if code[:1] not in ("", "0") and int(code) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
            return code, digits.removeprefix(code).lstrip("0")
    return "", digits
