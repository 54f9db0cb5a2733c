"""The results of tools that the caller has yet to hear of, because a reply was interrupted."""

import json
from dataclasses import dataclass

from trunkline.agent.cascade.speaker import Clip
from trunkline.agent.transcript import ToolUse


@dataclass(eq=False)
class _Result:
    use: ToolUse
    reply: object
    telling: Clip | None = None  # the first sentence after it

    @property
    def told(self) -> bool:
        return bool(self.telling and self.telling.heard == self.telling.text)


class UnheardResults:
    """Remembers such results, so that a later reply that asks again does not run the tool twice."""

    def __init__(self) -> None:
        self._results: list[_Result] = []

    @property
    def uses(self) -> list[ToolUse]:
        return [result.use for result in self._results if not result.told]

    def note(self, use: ToolUse, reply: object) -> ToolUse | None:
        """Returns the earlier use that this one repeats."""
        self._results = [result for result in self._results if not result.told]
        earlier = [r for r in self._results if r.reply is not reply and _repeats(use, r.use)]
        self._results = [*(r for r in self._results if r not in earlier[:1]), _Result(use, reply)]
        return earlier[0].use if earlier else None

    def said(self, sentence: Clip) -> None:
        for result in self._results:
            if not result.telling or (result.telling.over.is_set() and not result.told):
                result.telling = sentence

    def reply_finished(self) -> None:
        self._results = [result for result in self._results if result.telling]


def same_request(one: ToolUse, other: ToolUse) -> bool:
    return one.name == other.name and _parsed(one.arguments) == _parsed(other.arguments)


def _repeats(use: ToolUse, earlier: ToolUse) -> bool:
    return earlier.ok and same_request(use, earlier)


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments
