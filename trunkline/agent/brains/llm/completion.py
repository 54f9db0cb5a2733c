"""One message of a model's, put together from the deltas of its stream."""

import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

_STREAMED = {"arguments", "reasoning", "reasoning_content", "summary", "text", "thinking"}
"""These come in pieces that may repeat. Another value that comes again is the same value."""


@dataclass(eq=False)
class Completion:
    """A model's message, with all that its server attached: reasoning, signatures and the like."""

    author: tuple[str, str]  # the server's URL, and the model
    said: str = ""  # the part that was given to the voice
    attached: Json = field(default_factory=dict)
    parts: list[Json] = field(default_factory=list)  # of the content, other than text
    tool_calls: list[Json] = field(default_factory=list)
    wanted: list[tuple[str, str]] = field(default_factory=list)
    """The tools to run, by their own names, and the arguments. They may have come as text."""

    def add(self, delta: Json) -> str:
        """Takes in a delta, and returns its text. A refusal is text for the caller too."""
        rest = {key: value for key, value in delta.items() if key != "role"}
        for piece in rest.pop("tool_calls", None) or ():
            self._add_to_call(piece)
        text, refusal = rest.pop("content", None) or "", rest.pop("refusal", None) or ""
        if isinstance(text, list):
            _merge_items(self.parts, [part for part in text if part.get("type") != "text"])
            text = "".join(part.get("text") or "" for part in text if part.get("type") == "text")
        _merge(self.attached, rest)
        return "".join((text, refusal))

    @property
    def calls(self) -> list[tuple[str, str]]:
        """The name and the arguments of each tool call."""
        functions = (call["function"] for call in self.tool_calls)
        return [(str(each.get("name", "")), each.get("arguments", "")) for each in functions]

    def _add_to_call(self, piece: Json) -> None:
        """A call's pieces share an index. Some servers give none, or one to all."""
        function = dict(piece.get("function") or {})
        if not isinstance(function.get("arguments"), str | None):
            function["arguments"] = json.dumps(function["arguments"])
        alike = [c for c in reversed(self.tool_calls) if c.get("index") == piece.get("index")]
        call = next((c for c in alike if c.get("id") == piece.get("id")), next(iter(alike), None))
        if call is None or (function.get("name") and _is_another(call, piece)):
            self.tool_calls.append(call := {"index": piece.get("index"), "function": {}})
        _merge(call, piece | {"id": call.get("id") or piece.get("id"), "function": function})


def _is_another(call: Json, named_piece: Json) -> bool:
    if named_piece.get("id"):
        return bool(call.get("id") and named_piece["id"] != call["id"])
    opens = bool(named_piece["function"].get("arguments"))
    return opens and is_json_object(call["function"].get("arguments", ""))


def is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _merge(whole: Json, delta: Json) -> None:
    for key, new in delta.items():
        old = whole.get(key)
        if isinstance(new, dict):
            _merge(old if isinstance(old, dict) else whole.setdefault(key, {}), new)
        elif isinstance(new, list) and new:
            _merge_items(whole.setdefault(key, []), new)
        elif isinstance(new, str) and isinstance(old, str) and (key in _STREAMED or new != old):
            whole[key] = old + new
        elif new not in (None, []):
            whole[key] = new


def _merge_items(items: list[Any], delta: list[Any]) -> None:
    for new in delta:
        if items and _continues(items[-1], new):
            _merge(items[-1], new)
        else:
            items.append(new)


def _continues(old: object, new: object) -> bool:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    alike = all(old.get(key) == new.get(key) for key in ("type", "index"))
    in_pieces = "index" in new or new.get("type") in _STREAMED
    return alike and in_pieces and new.get("id") in (None, old.get("id")) and "data" not in old
