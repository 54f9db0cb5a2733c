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
class LlmMemory:
    """The models' own messages, by their place in the transcript, and each model's window."""

    answers: dict[int, Completion] = field(default_factory=dict)
    """By the number of the turn after the caller's that each answers."""
    rounds: dict[int, Completion] = field(default_factory=dict)
    """Those with tool calls, by the number of the call's tool uses that came before each."""
    windows: dict[tuple[str, str], Window] = field(default_factory=dict)
