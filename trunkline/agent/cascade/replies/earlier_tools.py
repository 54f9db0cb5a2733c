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
    """Whether any tool may have been run for a turn that has no reply yet, without a trace."""
    asked_again: bool = False
    """Whether the caller's next turn answers the question of a tool that was cut off."""

    def stand_in(self, use: ToolUse, revealed_arguments: str, harmless: bool) -> ToolUse | None:
        """Returns what has the result for a use that must not be run."""
        earlier = [each for each in self.finished if same_request(each, use)]
        earlier += [each for each in self.cut_off if each.name == use.name]
        if earlier:
            return earlier[0]
        if self.maybe_others and not harmless:
            use.result = OUTCOME_UNKNOWN
            self.cut_off.append(use)
            return use
        if any(end in self.cards for end in MASK.findall(revealed_arguments)):
            return ToolUse(use.name, use.arguments, _CARD_LOST)
        return None

    def caller_answers(self, turns: Sequence[Turn]) -> None:
        """A caller who has heard the agent out knows where things stand, and may ask again."""
        last = turns[-1] if turns and not self.asked_again else None
        if last and last.role == "agent" and last.text and not last.interrupted:
            self.cut_off, self.finished, self.maybe_others = [], [], False
        self.asked_again = False
