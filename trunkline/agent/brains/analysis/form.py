"""The fields of an analysis: how they are asked for, and how an answer is checked. No I/O."""

import json
import re
from typing import Annotated, Any, NamedTuple

import pydantic
from pydantic import Field, TypeAdapter

from trunkline.agent.brains.llm.completion import Json
from trunkline.common.prose.language_tables import language_name
from trunkline.common.text import printable
from trunkline.settings.analysis import AnalysisField, AnalysisFields

SUMMARY = "summary"
_SUMMARY = "Two or three sentences in {}: what the caller wanted, and the end."
_END_OF_REASONING = re.compile(r"</think(?:ing)?>|\[/THINK\]", re.I)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_STARTS = 50  # each may cost a pass over the text, on the event loop
_TYPES: dict[str, TypeAdapter[Any]] = {
    "string": TypeAdapter(str, config=pydantic.ConfigDict(coerce_numbers_to_str=True)),
    "boolean": TypeAdapter(bool),
    "integer": TypeAdapter(Annotated[int, Field(gt=-(2**53), lt=2**53)]),
    "number": TypeAdapter(Annotated[float, Field(allow_inf_nan=False)]),
}


class Findings(NamedTuple):
    """Every field's value. One that is named in `faults` is None."""

    values: Json
    faults: dict[str, str]

    @property
    def complaint(self) -> str:
        return "; ".join(f"{name} must be {kind}" for name, kind in self.faults.items())


class Form:
    """The summary and an agent's own fields. Any of those may be null, for "not known"."""

    def __init__(self, fields: AnalysisFields, language: str = "en") -> None:
        summary = AnalysisField(description=_SUMMARY.format(language_name(language)))
        self._fields = {SUMMARY: summary} | fields

    @property
    def schema(self) -> Json:
        properties = {}
        for name, field in self._fields.items():
            kind: Json = {"type": field.type} | ({"enum": field.choices} if field.choices else {})
            properties[name] = kind if name == SUMMARY else {"anyOf": [kind, {"type": "null"}]}
        whole = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **whole}

    @property
    def in_words(self) -> str:
        """A server holds a model to a schema, but need not show it to the model."""
        fields = self._fields.items()
        return "\n".join(f'- "{n}" ({_kind(f)}) {f.description}'.strip() for n, f in fields)

    def read(self, text: str) -> Findings:
        given, findings = _last_object(text), Findings({}, {})
        for name, field in self._fields.items():
            try:
                findings.values[name] = _checked(field, given[name])
            except (KeyError, ValueError):
                findings.values[name], findings.faults[name] = None, _kind(field)
        if not findings.values[SUMMARY]:
            findings.faults[SUMMARY] = "text"
        return findings


def _kind(field: AnalysisField) -> str:
    if field.choices:
        return f"one of {json.dumps(field.choices, ensure_ascii=False)}"
    words = {"boolean": "true or false", "integer": "a whole number", "number": "a number"}
    return words.get(field.type, "text")


def _checked(field: AnalysisField, value: object) -> object:
    """Takes "true" for true and "3" for 3, as models without a schema write them."""
    if value is None:
        return None
    if isinstance(value, bool) and field.type != "boolean":
        raise ValueError(value)
    value = printable(value).strip() if isinstance(value, str) else value
    value = _TYPES[field.type].validate_python(value)
    if not field.choices or value in field.choices:
        return value
    return {choice.casefold(): choice for choice in field.choices}[str(value).casefold()]


def _last_object(text: str) -> Json:
    """Finds the answer amid reasoning, prose or a code fence."""
    found: Json = {}
    reasoning = None if text.lstrip().startswith("{") else _END_OF_REASONING.search(text)
    at, decoder = reasoning.end() if reasoning else 0, json.JSONDecoder(strict=False)
    for _ in range(_MOST_STARTS):
        if not (start := _OBJECT_START.search(text, at)):
            break
        try:
            value, at = decoder.raw_decode(text, start.start())
            found = value if SUMMARY in value else found
        except ValueError:
            at = start.end()
        except RecursionError:
            break
    return found
