"""Reads the text files that people write, and finds the line that a fault is on."""

import contextlib
import difflib
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from trunkline.common.errors import TrunklineError

_HINTS = {
    "^```": "Remove the ``` lines, which are Markdown's.",
    "^[^\"'#]*\xa0": "The line has a no-break space. Type an ordinary one.",
    r"=\s*(?i:yes|no|on|off|true|false)\s*(#.*)?$": "Write true or false in small letters, and "
    "text in quotes.",
    "[\u201c\u201d\u2018\u2019]\\s*$": 'Use straight quotes: "like this".',
    r"=[\s\[]*0[0-9]": "A number cannot start with 0. Put a phone number in quotes.",
    r"=\s*[0-9]+,[0-9]": "Write a fraction with a point: 0.5.",
    r"""=\s*[^\s"'\[{]""": 'Text, and a number with a unit, need quotes: "500ms".',
    r'"[^"]*\\': "Between double quotes, write a backslash twice.",
}


def read_text(path: Path, what: str) -> str:
    """Reads a UTF-8 file, with or without a BOM. `what` names its kind in errors."""
    try:
        text = path.read_text("utf-8-sig")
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


def syntax_fault(text: str, error: tomllib.TOMLDecodeError) -> tuple[int, str]:
    """Returns a TOML error's line number and cause, but not the line, which may hold a password."""
    lines, (cause, _, place) = text.split("\n"), str(error).rpartition(" (at ")
    number = int(found[0]) if (found := re.search(r"\d+", place)) else len(lines)
    hints = (hint for sign, hint in _HINTS.items() if re.search(sign, lines[number - 1]))
    return number, f"{cause[:1].lower()}{cause[1:]}. {next(hints, '')}".strip()


def line_of(text: str, location: Sequence[int | str]) -> int | None:
    """Finds the line that sets a key, or else begins its table. `tomllib` keeps no positions."""
    lines, line, depth, start = text.split("\n"), None, 0, 1
    for end in range(1, len(lines) + 1):
        with contextlib.suppress(tomllib.TOMLDecodeError):  # it is cut within a value
            if (reached := _depth(tomllib.loads("\n".join(lines[:end])), location)) > depth:
                line, depth = start, reached
            start = end + 1
        if depth == len(location):
            break
    return line


def _depth(tree: Any, location: Sequence[int | str]) -> int:
    for depth, key in enumerate(location):
        if not (isinstance(tree, dict) and key in tree):
            return depth
        tree = tree[key]
    return len(location)
