"""What an agent's calls need of workers."""

from typing import NamedTuple

from trunkline.settings.agents import AgentSettings

CASCADE, DUPLEX = ("speak", "transcribe"), ("duplex",)
Speakers = tuple[str | None, ...]
"""The names of voices. None is any worker's default."""


class Needs(NamedTuple):
    """The roles that workers must fill for a call, and the voices that it is spoken in."""

    roles: tuple[str, ...] = CASCADE
    speakers: Speakers = (None,)
    setting: str = "voice"  # that names them

    @classmethod
    def of(cls, agent: AgentSettings) -> "Needs":
        if agent.languages:
            speakers = dict.fromkeys(voice or None for voice in agent.languages.values())
            return cls(CASCADE, tuple(speakers), "languages")
        return cls(DUPLEX if agent.duplex else CASCADE, (agent.speaker,))
