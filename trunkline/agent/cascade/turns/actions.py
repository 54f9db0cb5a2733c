"""What turn-taking asks the conversation to do."""

from dataclasses import dataclass

from trunkline.agent.cascade.turns.open_turn import Said


@dataclass(frozen=True)
class PausePlayout:
    """Holds the agent's speech while the caller may be saying something, or lets it go on."""

    paused: bool


@dataclass(frozen=True)
class Recognise:
    """Asks for the words of some audio. `replaces` is an earlier request that this includes."""

    request: int
    pcm: bytes
    replaces: int | None = None


@dataclass(frozen=True)
class BargeIn:
    """The caller has the floor: whatever the agent was saying is dropped."""


@dataclass(frozen=True)
class Speculate:
    """The turn has probably ended. Either `DropSpeculation` or `TurnEnded` follows."""

    said: Said


@dataclass(frozen=True)
class DropSpeculation:
    """The caller has gone on speaking."""


@dataclass(frozen=True)
class TurnEnded:
    """The caller has finished, and is to be answered."""

    said: Said


@dataclass(frozen=True)
class Silence:
    """The caller has said nothing for too long."""

    count: int  # since the last turn


@dataclass(frozen=True)
class Missed:
    """The caller spoke clearly, but no words were made out."""


Action = (
    PausePlayout | Recognise | BargeIn | Speculate | DropSpeculation | TurnEnded | Silence | Missed
)
