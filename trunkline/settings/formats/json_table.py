"""A table of the config file that is sent to a server as JSON."""

import datetime
import json
import math
from typing import Annotated

from pydantic import BeforeValidator, JsonValue

from trunkline.settings.formats.files import MAX_DEPTH, TOO_DEEP


def json_table(given: object) -> object:
    """Takes a table, or the JSON of one, as a variable gives it."""
    try:
        given = json.loads(given) if isinstance(given, str) else given
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise ValueError("this must be a table, such as { speed = 1.1 }")
    for key, value in given.items():
        _require_json(key, value)
    return given


def _require_json(key: str, value: object, depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        for name, each in value.items():
            _require_json(f"{key}.{name}", each, depth + 1)
    elif isinstance(value, list):
        for each in value:
            _require_json(key, each, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{key} is {value}, which JSON does not have. Give a finite number")
    elif isinstance(value, datetime.date | datetime.time):
        raise ValueError(f"{key} is a date or a time, which JSON does not have. Put it in quotes")


JsonTable = Annotated[dict[str, JsonValue], BeforeValidator(json_table)]
