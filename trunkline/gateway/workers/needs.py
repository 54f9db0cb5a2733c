"""What an agent's calls need of workers."""

from collections.abc import Sequence
from typing import NamedTuple

from trunkline.common.errors import listed
from trunkline.common.prose.languages import base_language
from trunkline.contracts import wire
from trunkline.settings.agents import AgentSettings

CASCADE, DUPLEX = ("speak", "transcribe"), ("duplex",)
Speakers = tuple[str | None, ...]
"""The names of voices. None is any worker's default."""


class Needs(NamedTuple):
    """The roles that workers must fill for a call, and the voices that it is spoken in."""

    roles: tuple[str, ...] = CASCADE
    speakers: Speakers = (None,)
    setting: str = "voice"  # that names them
    languages: tuple[str, ...] = ()  # that the config has the voice speak

    @classmethod
    def of(cls, agent: AgentSettings) -> "Needs":
        if agent.languages:
            speakers = dict.fromkeys(voice or None for voice in agent.languages.values())
            codes = tuple(map(base_language, agent.languages))
            return cls(CASCADE, tuple(speakers), "languages", codes)
        if agent.duplex:
            return cls(DUPLEX, (agent.speaker,))
        codes = (agent.base_language,) if agent.base_language else ()
        return cls(CASCADE, (agent.speaker,), "voice", codes)

    def unmet_by(self, workers: Sequence[wire.Welcome]) -> str | None:
        """What these workers lack, after the name of the key that asks for it."""
        if self.roles == DUPLEX:
            lacking = workers and not any("duplex" in each.capabilities for each in workers)
            return "duplex: no worker has a duplex model" if lacking else None
        if not (voices := [each for each in workers if "speak" in each.capabilities]):
            return None
        if not (able := [each for each in voices if all(map(each.has_speaker, self.speakers))]):
            named = list(filter(None, self.speakers))
            absent = [name for name in named if not any(v.has_speaker(name) for v in voices)]
            known = {name for each in voices for name in each.speakers or ()}
            wanted = " and ".join(map(repr, absent or named))
            others = listed(known, wanted) or "a default"
            return f"{self.setting}: no worker has the voice {wanted}, only {others}"
        for code in self.languages:
            if not any(each.speaks(code) for each in able):
                key = "languages" if self.setting == "languages" else "language"
                return f"{key}: no worker's voice speaks {code!r}"
        return None
