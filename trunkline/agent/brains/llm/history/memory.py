"""What an LLM brain keeps of one call, beside its transcript. None of it is stored."""

from dataclasses import dataclass, field

from trunkline.agent.brains.llm.completion import Completion


@dataclass
class Window:
    """The part of a call that fits one model's context."""

    most_chars: float = float("inf")
    first_turn: int = 0
    notes: str = ""  # on the turns before that one


@dataclass
class Changes:
    """A text at each caller's turn where it had changed, by that turn's number."""

    at: dict[int, str] = field(default_factory=dict)

    def note(self, place: int, text: str) -> None:
        """Earlier turns keep their texts, so that each request starts as the last one did."""
        self.at = {number: told for number, told in self.at.items() if number < place}
        if self.before(place) != text:
            self.at[place] = text

    def before(self, place: int) -> str:
        return next((told for number, told in reversed(self.at.items()) if number < place), "")


@dataclass
class LlmMemory:
    """The models' own messages, by their place in the transcript, and each model's window."""

    answers: dict[int, Completion] = field(default_factory=dict)
    """By the number of the turn after the caller's that each answers."""
    rounds: dict[int, Completion] = field(default_factory=dict)
    """Those with tool calls, by the number of the call's tool uses that came before each."""
    windows: dict[tuple[str, str], Window] = field(default_factory=dict)
    times: Changes = field(default_factory=Changes)
    """The local time."""
    languages: Changes = field(default_factory=Changes)
    """The note on which language to answer in."""
    passages: dict[int, str] = field(default_factory=dict)
    """What the knowledge has on the caller's latest turn, by that turn's number."""
