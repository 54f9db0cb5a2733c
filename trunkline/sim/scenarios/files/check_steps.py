"""Reads what a scenario file expects: phrases, tools, endings and the analysis."""

import re

from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files.document import Value

_ENDINGS = (
    *("agent_hangup", "caller_hangup", "transferred", "caller_silent", "not_understood"),
    *("api_hangup", "max_length", "media_timeout"),
)
_MOST_VALUES = 200  # since a few lines of YAML's aliases can stand for billions


def tool(value: Value, arguments: Value | None, line: int) -> steps.ExpectTool:
    if value.is_table or not re.fullmatch(r"[^\s(){}|,]+", name := value.text()):
        raise value.error("this takes one tool's name. Its arguments go below it, under 'with:'.")
    return steps.ExpectTool(name=name, arguments=_fields(arguments) if arguments else {}, line=line)


def ending(value: Value, line: int) -> steps.ExpectEnding:
    texts = value.text().split("|")
    reasons = tuple(value.choice(_ENDINGS, "ending", text.strip()) for text in texts)
    return steps.ExpectEnding(reasons=reasons, line=line)


def analysis(value: Value, line: int) -> steps.ExpectAnalysis:
    return steps.ExpectAnalysis(fields=_fields(value), line=line)


def _fields(value: Value) -> dict[str, steps.WantedValue]:
    seen: list[Value] = []
    return {name: _wanted(each, seen) for name, each in value.entries().items()}


def _wanted(value: Value, seen: list[Value]) -> steps.WantedValue:
    seen.append(value)
    if len(seen) > _MOST_VALUES:
        raise seen[0].error("this has too many values, or holds itself.")
    if value.is_list:
        return [_wanted(each, seen) for each in value.items()] if value.node.value else []
    if not value.is_table:
        return value.text(required=not value.is_quoted)
    if list(entries := value.entries()) == ["contains"]:
        return steps.Containing(entries["contains"].parsed(phrase))
    return {name: _wanted(each, seen) for name, each in entries.items()}


def words(text: str) -> str:
    if not any(c.isalnum() for c in text):
        raise ValueError(f"{text!r} has no words")
    if step := re.search(r" - (hang_up|expect_hang_up|expect_transfer)\b", text):
        raise ValueError(f"the step {step[1]} below it is indented too far")
    return text


def phrase(text: str) -> str:
    return "|".join(words(each.strip()) for each in text.split("|"))


def phrases(value: Value) -> tuple[str, ...]:
    return tuple(each.parsed(phrase) for each in (value.items() if value.is_list else [value]))


def forbidden_phrases(value: Value) -> tuple[str, ...]:
    """A list that was taken for one phrase would never be said, and so always pass."""
    if not (value.is_list or value.is_quoted) and re.search(r"[,;](?!\d)", value.text()):
        raise value.error("write several phrases as [one, two], or put one phrase in quotes.")
    return phrases(value)
