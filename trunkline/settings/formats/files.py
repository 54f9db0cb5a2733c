"""Reads the text files that people write, within limits, and suggests a word for a misspelt one."""

import difflib
import io
from collections.abc import Iterable
from pathlib import Path

from trunkline.common.errors import TrunklineError

MAX_DEPTH = 64
TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep"
_MAX_MB = 10


def read_text(path: Path, what: str) -> str:
    """Reads a UTF-8 file, with or without a BOM. `what` names its kind in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_MB * 10**6 + 1)
        if len(data) > _MAX_MB * 10**6:
            raise TrunklineError(f"{path} is over {_MAX_MB} MB, the limit for a {what}.")
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except OSError as error:
        raise TrunklineError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TrunklineError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise TrunklineError(f"{path} has NUL bytes, as UTF-16 does. Save the file as UTF-8.")
    return text


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word, known, 1, cutoff)), None)
