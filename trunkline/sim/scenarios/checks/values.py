"""Whether a JSON value is the one that a scenario wants, which is written as text."""

import json
from decimal import Decimal, InvalidOperation

from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.steps import Containing, WantedValue

_WORDS = {True: ("true", "yes"), False: ("false", "no"), None: ("null",)}


def fits(value: object, wanted: WantedValue, language: str) -> bool:
    """A table may have more keys than are wanted. Text must be whole, in any case."""
    match wanted:
        case Containing(phrase):
            return isinstance(value, str) and has_phrase(value, phrase, language)
        case dict():
            return isinstance(value, dict) and all(
                fits(value.get(key), each, language) for key, each in wanted.items()
            )
        case list():
            if not (isinstance(value, list) and len(value) == len(wanted)):
                return False
            return all(fits(v, w, language) for v, w in zip(value, wanted, strict=True))
    return any(_equals(value, each.strip().casefold()) for each in wanted.split("|"))


def _equals(value: object, text: str) -> bool:
    if value is None or isinstance(value, bool):
        return text in _WORDS[value]
    if isinstance(value, int | float):
        try:
            return Decimal(text) == Decimal(str(value))
        except InvalidOperation:
            return False
    return isinstance(value, str) and " ".join(value.casefold().split()) == text


def in_words(wanted: object) -> str:
    return json.dumps(wanted, ensure_ascii=False, default=lambda each: f"…{each.phrase}…")
