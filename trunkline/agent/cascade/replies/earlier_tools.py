"""Keeps a brain from running again what was begun on the gateway that had the call before."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trunkline.agent.cascade.replies.unheard_results import same_request
from trunkline.agent.interfaces import OUTCOME_UNKNOWN
from trunkline.agent.privacy.card_masker import MASK
from trunkline.agent.transcript import ToolUse, Turn

_CARD_LOST = "Not run. The card's number is no longer known, so ask the caller for it again."


@dataclass
class EarlierTools:
    """What stands in for a tool after a move. It is empty on a call that has not moved."""

    cut_off: list[ToolUse] = field(default_factory=list)
    """Were running, so their tools are not run with any arguments."""
    finished: list[ToolUse] = field(default_factory=list)
    """Belong to the reply that is being made again, which gets their results."""
    cards: Sequence[str] = ()
    """The last four digits of those whose other digits stayed behind."""
    maybe_others: bool = False
    """Whether any tool may have been run for the caller's last turn, without a trace."""

    def stand_in(self, use: ToolUse, revealed_arguments: str, repeatable: bool) -> ToolUse | None:
        """Returns what has the result for a use that must not be run."""
        earlier = [each for each in self.cut_off if each.name == use.name]
        earlier += [each for each in self.finished if same_request(each, use)]
        if earlier:
            return earlier[0]
        if self.maybe_others and not repeatable:
            return ToolUse(use.name, use.arguments, OUTCOME_UNKNOWN)
        if any(end in self.cards for end in MASK.findall(revealed_arguments)):
            return ToolUse(use.name, use.arguments, _CARD_LOST)
        return None

    def caller_answers(self, turns: Sequence[Turn]) -> None:
        """A caller who has heard the agent out knows where things stand, and may ask again."""
        self.maybe_others = False
        if turns and turns[-1].role == "agent" and turns[-1].text and not turns[-1].interrupted:
            self.cut_off, self.finished = [], []
