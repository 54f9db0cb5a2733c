"""An agent, ready to take calls."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trunkline.agent.api import TransferError
from trunkline.agent.interfaces import Brain
from trunkline.agent.tools.functions import Tool
from trunkline.settings.agents import AgentSettings
from trunkline.settings.telephony import TransferSettings

if TYPE_CHECKING:
    from trunkline.agent.lookup import Lookup


@dataclass(frozen=True, eq=False)
class Persona:
    """An agent as calls meet it: its settings and its Python `Agent`, joined, with a brain."""

    name: str
    greeting: str
    brain: Brain
    tools: dict[str, Tool]
    settings: AgentSettings = field(default_factory=AgentSettings)
    hooks: dict[str, Tool] = field(default_factory=dict)  # "start" and "end"
    hold_music: dict[int, bytes] = field(default_factory=dict)  # by rate
    colleagues: dict[str, "Persona"] = field(default_factory=dict)
    instructions: str = ""
    variables: dict[str, str] = field(default_factory=dict)  # their defaults
    lookup: "Lookup | None" = None

    def place_named(self, name: str) -> TransferSettings:
        """Returns one of the agent's `transfers`, or raises `TransferError`."""
        if name not in (places := self.settings.transfers):
            known = ", ".join(places) or "none"
            raise TransferError("failed", f"{name!r} is not one of the agent's transfers: {known}")
        return places[name]
