"""Parses a TOML file, and finds the line of each key, which `tomllib` does not keep."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trunkline.common.errors import TrunklineError
from trunkline.settings.formats.files import MAX_DEPTH, TOO_DEEP, read_text

Location = tuple[int | str, ...]

_MAX_WORD = 1000  # Python raises on reading or printing a number of over 4,300 digits
_TOKEN = re.compile(  # closing quotes are optional, so that no text is searched twice
    r"""
      "{3} (?: [^\\"]++ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
    | " (?: [^\\"\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]* | [\w-]+ | [^ \t]
    """,
    re.VERBOSE | re.DOTALL,
)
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


class TomlFile:
    """A file's `tree` of values, and its keys' lines. Without a path, it is empty.

    `text` is what the file held, if it has been read already.
    """

    def __init__(self, path: Path | None, what: str, text: str | None = None) -> None:
        if text is None:
            text = read_text(path, what) if path else ""
        self._path, self._text = path, text
        self._lines: dict[Location, int] = {}
        for location, token, line in _locate(self._text):  # first: nesting exhausts `tomllib`
            if len(location) > MAX_DEPTH:
                raise self._past_limit(token, line, TOO_DEEP)
            if len(token[0]) > _MAX_WORD and token[0][0] not in "\"'":
                raise self._past_limit(
                    token, line, f"a key or number is over {_MAX_WORD} characters"
                )
            self._lines.setdefault(location, line)
        try:
            self.tree: dict[str, Any] = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(error) from None

    def line_of(self, location: Sequence[int | str]) -> int | None:
        """The line that sets a key or an array's item, or else that begins its table."""
        prefixes = (tuple(location[:depth]) for depth in range(len(location), 0, -1))
        return next((self._lines[each] for each in prefixes if each in self._lines), None)

    def _past_limit(self, token: re.Match[str], line: int, cause: str) -> TrunklineError:
        """Blames an earlier mistake if there is one: unclosed brackets look like nesting."""
        try:
            tomllib.loads(self._text[: token.start()])
        except tomllib.TOMLDecodeError as error:
            if not str(error).endswith("end of document)"):
                return self._syntax_error(error)
        return TrunklineError(f"{self._path}, line {line}: {cause}.")

    def _syntax_error(self, error: tomllib.TOMLDecodeError) -> TrunklineError:
        """Names the line and the cause. It does not quote the line, which may hold a password."""
        lines, (cause, _, place) = self._text.split("\n"), str(error).rpartition(" (at ")
        number = int(found[0]) if (found := re.search(r"\d+", place)) else len(lines)
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, lines[number - 1]))
        cause = f"{cause[:1].lower()}{cause[1:]}. {next(hints, '')}".strip()
        return TrunklineError(f"{self._path}, line {number}: not valid TOML: {cause}")


def _tokens(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yields every token but comments, with its line."""
    line = 1
    for token in _TOKEN.finditer(text):
        if not token[0].startswith("#"):
            yield token, line
        line += token[0].count("\n")


def _locate(text: str) -> Iterator[tuple[Location, re.Match[str], int]]:
    """Yields each part of a key or a value, with its place in the tree. Any text will do."""
    table: Location = ()
    here, in_key = table, True
    unclosed: list[Location] = []  # arrays and inline tables
    for token, line in _tokens(text):
        match token[0]:
            case "\n" if not unclosed:
                here, in_key = table, True
            case "\n" | ".":
                pass
            case "=":
                in_key = False
            case "[" if in_key:
                here = ()
            case "]" if in_key:
                table = here
            case "[" | "{" as bracket:
                yield here, token, line
                unclosed.append(here)
                here, in_key = (here, True) if bracket == "{" else ((*here, 0), False)
            case "]" | "}" if unclosed:
                here, in_key = unclosed.pop(), False
            case "," if unclosed:
                within = here[len(unclosed[-1]) :]
                if within and isinstance(within[0], int):
                    here = (*unclosed[-1], within[0] + 1)
                else:
                    here, in_key = unclosed[-1], True
            case word:
                here = (*here, _unquoted(word)) if in_key else here
                yield here, token, line


def _unquoted(key: str) -> str:
    if key.startswith('"') and "\\" in key:
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return str(tomllib.loads(f"key = {key}")["key"])
    return key[1:-1] if key.startswith(("'", '"')) else key
