"""Turns a caller's or callee's address into terms that are equal however it is written.

A number with its country code equals another only if the codes do. One without matches the same
national number of any country, since neither a record nor a request says where it was dialled.
"""

import re
import unicodedata
from urllib.parse import unquote

import phonenumbers
import regex

from trunkline.agent.phone_numbers import plain

_URI = re.compile(r"(?:.*<)?(?:sips?:|tel:)?(?P<user>[^@;>]*)[^@>]*(?:@(?P<host>[^;>?]*))?", re.I)
_CONTEXT = re.compile(r";phone-context=(\+[0-9.-]+)", re.I)
_SEPARATORS = regex.compile(r"[\s\p{Pd}\p{Cf}\u2212/]")
_SHORTEST_NATIONAL = 7  # a shorter one is an extension, whose zeros count
_SHORTEST_WITH_CODE = 11  # so many digits may be a whole number that lacks its plus


def terms_of_party(address: str) -> set[str]:
    kind, text = _read(address)
    if kind == "name":
        return {f"name:{text}", f"name:{text.partition('@')[0]}"}
    return {f"{kind}:{text}", *(f"dialled:{each}" for each in _spellings(kind, text))}


def wanted_for_party(address: str) -> list[str]:
    """The terms of which the same party has at least one."""
    kind, text = _read(address)
    if kind == "name":
        return [f"name:{text}"]
    same = f"whole:{text}" if kind == "whole" else f"dialled:{text}"
    return [same, *(f"local:{each}" for each in sorted(_spellings(kind, text)))]


def _read(address: str) -> tuple[str, str]:
    """Says if it is a `whole` number, a `local` one or a `name`, and gives its plain form."""
    parts = _URI.match(unicodedata.normalize("NFKC", address).strip())
    assert parts  # all of it is optional
    user = unquote(parts["user"]).strip()
    number = re.sub(r"\d", lambda digit: str(int(digit[0])), _SEPARATORS.sub("", user))
    if not re.fullmatch(r"[+(]*[0-9][0-9().]*", number):
        host = re.sub(r":\d+$", "", parts["host"] or "")
        return "name", f"{user}@{host}".removesuffix("@").casefold()
    if "+" not in number and (context := _CONTEXT.search(address)):
        number = context[1] + number
    digits = plain(number)
    if "+" in number or digits != re.sub(r"\D", "", number):
        return "whole", "".join(_split(digits))
    return "local", digits.lstrip("0") if len(digits) >= _SHORTEST_NATIONAL else digits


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
