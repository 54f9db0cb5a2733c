"""Reads YAML as text with line numbers, so that `yes`, `no` and `0123` stay what was typed."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from trunkline.common.errors import TrunklineError
from trunkline.common.text import printable
from trunkline.settings.formats.files import MAX_DEPTH, TOO_DEEP, nearest, read_text

T = TypeVar("T")
_TAB_INDENT = re.compile(r"[ \xa0-]*\t\s*[^\s#]")
_ODD_SPACE = re.compile("[\t\xa0\x85\u2028\u2029]")  # as pasted from a web page
_TAG, _CUT_BY_COMMENT = re.compile(r"!(?!!str )"), re.compile(r"\s*#(\S|\s*$)")
_HINTS = {
    "mapping values are not allowed": "Line the key up under the one before it, or put text "
    "that has a colon in quotes.",
    "could not find expected ':'": "Each key needs a colon and a space after it.",
    "block end": "Check the indentation. Quotes must enclose a whole value.",
    "alias": "Put text that starts with * in quotes.",
    "'`'": "Remove any ``` lines, which are Markdown's, or put the text in quotes.",
    "cannot start any token": "Put the text in quotes.",
    "quoted scalar": "Check the quotes and the backslashes.",
}


class ScenarioError(TrunklineError):
    """A scenario file is wrong. The text names the file, the line and the cause."""


@dataclass
class _TooDeepError(Exception):
    line: int


class _ShallowLoader(yaml.BaseLoader):
    """Stops at `MAX_DEPTH`, where PyYAML would recurse until the stack runs out."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > MAX_DEPTH:
            raise _TooDeepError(parent.start_mark.line + 1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


@dataclass(frozen=True)
class Value:
    """A YAML node that knows its place, so that reading it wrongly gives an error with the line."""

    path: Path
    lines: list[str]
    node: yaml.Node
    key: str = ""

    @property
    def line(self) -> int:
        return self.node.start_mark.line + 1

    @property
    def is_table(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_quoted(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and bool(self.node.style)

    def error(self, cause: str) -> ScenarioError:
        key = f"{self.key}: " if self.key else ""
        return ScenarioError(f"{self.path}, line {self.line}: {key}{cause}")

    def text(self, required: bool = True) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("this must be text. Put it in quotes if it has a colon or brackets.")
        start, end = self.node.start_mark, self.node.end_mark
        if _TAG.match(self.lines[start.line], start.column):
            raise self.error("YAML drops a word that starts with !, and does not read it as 'not'.")
        if not self.node.style and _CUT_BY_COMMENT.match(self.lines[end.line], end.column):
            raise self.error("a # after a space starts a comment. Put the text in quotes.")
        if required and not self.node.value.strip():
            raise self.error("this needs a value.")
        return " ".join(printable(self.node.value).split())

    def plain(self) -> Any:
        """As lists, dicts and texts. Only for a value that has been read without an error."""
        return yaml.BaseLoader("").construct_document(self.node)

    def parsed(self, parse: Callable[[str], T]) -> T:
        text = self.text()
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(f"{error}.") from None

    def items(self) -> list["Value"]:
        if not (self.is_list and self.node.value):
            raise self.error("this must be a list, each item on a line that starts with '- '.")
        return [Value(self.path, self.lines, node) for node in self.node.value]

    def table(self, known: Collection[str]) -> dict[str, "Value"]:
        if not self.is_table:
            raise self.error(f"this must have keys, such as '{next(iter(known))}: ...'.")
        found = {}
        for key_node, node in self.node.value:
            key = Value(self.path, self.lines, key_node)
            if (name := key.choice(known, "key")) in found:
                raise key.error(f"{name} is given twice. A new step starts with '- '.")
            found[name] = Value(self.path, self.lines, node, name)
        return found

    def entries(self) -> dict[str, "Value"]:
        """A table whose keys are the user's own names."""
        if not (self.is_table and self.node.value):
            raise self.error("this must have names and values, each as 'name: value'.")
        found = {}
        for key_node, node in self.node.value:
            key = Value(self.path, self.lines, key_node, self.key)
            if (name := key.text()) in found:
                raise key.error(f"{name} is given twice.")
            if re.fullmatch(r"[\w-]+:\S.*", name):
                raise key.error("put a space after the colon.")
            found[name] = Value(self.path, self.lines, node, name)
        return found

    def choice(self, known: Collection[str], what: str, part: str | None = None) -> str:
        """The one of `known` that its text is, or that `part` of its text."""
        text = self.text() if part is None else part
        if (name := re.sub(r"[ -]", "_", text.lower())) in known:
            return name
        mend = f"The known ones are {', '.join(known)}."
        if re.match(r"\w+:\S", text):
            mend = "Put a space after the colon."
        elif near := nearest(name, known):
            mend = f"Did you mean {near!r}?"
        raise self.error(f"unknown {what} {text!r}. {mend}")


def read(path: Path) -> Value:
    """Parses a scenario file. Errors name its line, and suggest a mend."""
    lines = read_text(path, "scenario").split("\n")
    for number, text in enumerate(lines, 1):
        if _TAB_INDENT.match(text):
            raise ScenarioError(f"{path}, line {number}: YAML forbids tabs. Indent with spaces.")
    lines = [_ODD_SPACE.sub(" ", text) for text in lines]
    try:
        node = yaml.compose("\n".join(lines), _ShallowLoader)
    except _TooDeepError as error:
        raise ScenarioError(f"{path}, line {error.line}: {TOO_DEEP}.") from None
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        unclosed = "quoted scalar" in cause or "simple key" in cause
        mark = error.context_mark if unclosed else error.problem_mark
        hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "")
        place = f"{path}, line {mark.line + 1 if mark else 1}"
        raise ScenarioError(f"{place}: not valid YAML: {cause}. {hint}".strip()) from None
    except yaml.reader.ReaderError as error:
        line = "\n".join(lines).count("\n", 0, error.position) + 1
        raise ScenarioError(f"{path}, line {line}: it has a control character.") from None
    if node is None:
        raise ScenarioError(f"{path}, line 1: the file is empty.")
    return Value(path, lines, node)
