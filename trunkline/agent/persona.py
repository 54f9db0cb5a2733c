"""An agent, ready to take calls."""

from dataclasses import dataclass, field

from trunkline.agent.interfaces import Brain
from trunkline.agent.tools.functions import Tool
from trunkline.settings import AgentSettings


@dataclass(frozen=True, eq=False)
class Persona:
    name: str
    greeting: str
    brain: Brain
    tools: dict[str, Tool]
    settings: AgentSettings = field(default_factory=AgentSettings)
    hooks: dict[str, Tool] = field(default_factory=dict)  # "start" and "end"
    hold_music: dict[int, bytes] = field(default_factory=dict)  # by rate
    colleagues: dict[str, "Persona"] = field(default_factory=dict)
    instructions: str = ""
