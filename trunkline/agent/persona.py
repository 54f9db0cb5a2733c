"""An agent, ready to take calls."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trunkline.agent.api import TransferError
from trunkline.agent.interfaces import Brain
from trunkline.agent.tools.functions import Tool
from trunkline.common.prose.languages import base_language
from trunkline.settings.agents import AgentSettings, Translation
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
    voicemail: str | bool = True  # which is the greeting
    _by_language: dict[str, AgentSettings] = field(default_factory=dict, init=False)

    @property
    def has_llm(self) -> bool:
        return bool(self.instructions and not self.settings.intents)

    @property
    def can_converse(self) -> bool:
        """False for one that has nothing to say but what its start hook does."""
        return bool(self.instructions or self.settings.intents or self.settings.knowledge)

    def settings_in(self, language: str) -> AgentSettings:
        """Its settings for one of its languages, with that one's voice and phrases."""
        if language not in self._by_language:
            self._by_language[language] = self.settings.in_language(language)
        return self._by_language[language]

    def greeting_in(self, language: str) -> str | None:
        """Returns None for a further language into which it has not been translated."""
        if self._is_first(language):
            return self.greeting
        return self._translation(language).greeting

    def voicemail_in(self, language: str) -> tuple[str, str]:
        """The message for a machine, "" for none, and the language that it could be had in."""
        if self.voicemail is False:
            return "", language
        if not self._is_first(language):
            own = self._translation(language)
            usual = own.greeting if self.voicemail is True else None
            if (text := usual if own.voicemail is None else own.voicemail) is not None:
                return text.strip(), language
        text = self.greeting if self.voicemail is True else self.voicemail
        return text.strip(), self.settings.starting_language(language)

    def filler_in(self, language: str, tool: Tool) -> str:
        """A tool's filler. For one that has not been translated, the language's own stands in."""
        if self._is_first(language):
            return tool.filler
        usual = self.settings_in(language).phrases.fillers[:1] if tool.filler else []
        return self._translation(language).tool_fillers.get(tool.name, "".join(usual))

    def place_named(self, name: str) -> TransferSettings:
        """Returns one of the agent's `transfers`, or raises `TransferError`."""
        if name not in (places := self.settings.transfers):
            known = ", ".join(places) or "none"
            raise TransferError("failed", f"{name!r} is not one of the agent's transfers: {known}")
        return places[name]

    def _is_first(self, language: str) -> bool:
        return language == self.settings.starting_language(language)

    def _translation(self, language: str) -> Translation:
        return self.settings.translations.get(base_language(language)) or Translation()
