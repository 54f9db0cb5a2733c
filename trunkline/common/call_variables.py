"""The names and values that a call's variables may have, wherever they come from."""

import re
from collections.abc import Mapping
from datetime import date, time
from numbers import Number
from typing import Any

from trunkline.common.text import printable

NAME = re.compile(r"[\w-]{1,64}")
_MOST_CHARS = 4000


def as_text(name: str, value: object) -> str:
    """Raises ValueError for a bad name or value. Its text never quotes the value."""
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise ValueError(
            f"{name!r:.80} cannot be a variable's name, which has up to 64 letters, digits, _ and -"
        )
    if not isinstance(value, str | Number | date | time):
        raise ValueError(f"the variable {name} must be text, a number, true or false")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > _MOST_CHARS:
        raise ValueError(f"the variable {name} is longer than {_MOST_CHARS} characters")
    return printable(text)


def as_texts(given: Mapping[str, Any]) -> dict[str, str]:
    """Leaves out those that are None."""
    return {name: as_text(name, value) for name, value in given.items() if value is not None}


def as_defaults(given: Mapping[str, Any]) -> dict[str, str]:
    """None declares a variable that starts empty."""
    return as_texts({name: "" if value is None else value for name, value in given.items()})
