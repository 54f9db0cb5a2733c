"""The results of tools that the caller has yet to hear of, because a reply was interrupted."""

import json
from dataclasses import dataclass

from trunkline.agent.cascade.speaker import Clip
from trunkline.agent.transcript import ToolUse


@dataclass(eq=False)
class _Debt:
    use: ToolUse
    reply: object
    telling: Clip | None = None  # the first sentence after it

    @property
    def told(self) -> bool:
        return bool(self.telling and self.telling.heard == self.telling.text)


class UnheardResults:
    """Asked for again by a later reply, such a tool is not run twice."""

    def __init__(self) -> None:
        self._debts: list[_Debt] = []

    def note(self, use: ToolUse, reply: object) -> ToolUse | None:
        """Returns the earlier use that this one repeats."""
        self._debts = [debt for debt in self._debts if not debt.told]
        earlier = [d for d in self._debts if d.reply is not reply and _repeats(use, d.use)]
        self._debts = [*(d for d in self._debts if d not in earlier[:1]), _Debt(use, reply)]
        return earlier[0].use if earlier else None

    def said(self, sentence: Clip) -> None:
        for debt in self._debts:
            if not debt.telling or (debt.telling.over.is_set() and not debt.told):
                debt.telling = sentence

    def reply_finished(self) -> None:
        self._debts = [debt for debt in self._debts if debt.telling]


def _repeats(use: ToolUse, earlier: ToolUse) -> bool:
    same = use.name == earlier.name and _parsed(use.arguments) == _parsed(earlier.arguments)
    return same and earlier.ok


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments
