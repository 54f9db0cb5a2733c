"""What an agent's calls need of workers."""

from typing import NamedTuple

from trunkline.settings.agents import AgentSettings

CASCADE, DUPLEX = ("speak", "transcribe"), ("duplex",)


class Needs(NamedTuple):
    """The roles that workers must fill for a call, and the voice that it is spoken in."""

    roles: tuple[str, ...] = CASCADE
    speaker: str | None = None  # None is any worker's default

    @classmethod
    def of(cls, agent: AgentSettings) -> "Needs":
        return cls(DUPLEX if agent.duplex else CASCADE, agent.speaker)
