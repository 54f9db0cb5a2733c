"""Reads the tool calls that a model wrote as text, for a server that did not parse them."""

import ast
import contextlib
import json
import re
from collections.abc import Collection, Iterator

Calls = list[tuple[str, str]]
"""The name of each tool, and its arguments as JSON."""

_TAGGED = re.compile(
    r"<function=([\w-]+)>((?>\s*<parameter=.*?</parameter>)*+)\s*</function>", re.S
)
_PARAMETER = re.compile(r"<parameter=([\w-]+)>\n?(.*?)\n?</parameter>", re.S)
_PYTHON = re.compile(r"""\b(\w+)\((?:[^()'"]|'[^']*'|"[^"]*")*+\)""")
_ARGUMENTS = ("arguments", "parameters", "params", "args", "input")
_LONGEST = 20_000


def calls_in(text: str, tools: Collection[str]) -> Calls:
    """Returns no call unless both its name and its arguments can be read."""
    text = text[:_LONGEST]
    for read in (_as_tags, _as_python, _as_json):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if calls := [(name, json.dumps(given)) for name, given in read(text, tools)]:
                return calls
    return []


def _as_tags(text: str, tools: Collection[str]) -> Iterator[tuple[str, object]]:
    for name, parameters in _TAGGED.findall(text):
        yield name, {key: _parsed(value) for key, value in _PARAMETER.findall(parameters)}


def _parsed(value: str) -> object:
    return json.loads(value) if value.startswith(("[", "{")) else value


def _as_python(text: str, tools: Collection[str]) -> Iterator[tuple[str, object]]:
    for found in _PYTHON.finditer(text):
        if found[1] in tools and not text[: found.start()].count('"') % 2:
            call = ast.parse(found[0], mode="eval").body
            if not isinstance(call, ast.Call) or call.args:
                raise ValueError("the arguments have no names")
            yield found[1], {word.arg: ast.literal_eval(word.value) for word in call.keywords}


def _as_json(text: str, tools: Collection[str]) -> Iterator[tuple[str, object]]:
    """The name is in the object, or is the last one before it."""
    end = 0
    while (start := text.find("{", end)) >= 0:
        names = [word for word in re.findall(r"[\w-]+", text[end:start]) if word in tools]
        value, end = json.JSONDecoder().raw_decode(text, start)
        call = value["function"] if isinstance(value.get("function"), dict) else value
        if names:
            yield names[-1], value
        elif (name := str(call.get("name") or call.get("tool_name"))) in tools:
            rest = {k: v for k, v in call.items() if k not in ("name", "tool_name", "type", "id")}
            given: object = next((call[key] for key in _ARGUMENTS if key in call), rest)
            yield name, json.loads(given) if isinstance(given, str) else given
