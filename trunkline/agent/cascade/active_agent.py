"""Which agent has a call and in which language, as tools hand it on and the caller speaks."""

from collections.abc import Callable, Sequence

from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.persona import Persona
from trunkline.agent.text.language_follower import LanguageFollower, has_words
from trunkline.agent.tools.functions import ToolError
from trunkline.agent.tools.running import RunningTools
from trunkline.settings.agents import AgentSettings


class ActiveAgent:
    """The agent that has the call. `changed` is told of each agent and language, the first too.

    `usual_language` is that of an agent that names none.
    """

    def __init__(
        self,
        persona: Persona,
        usual_language: str,
        tools: RunningTools,
        changed: Callable[["ActiveAgent"], None],
    ) -> None:
        self._tools, self._changed = tools, changed
        self._usual_language, self._follower = usual_language, LanguageFollower([usual_language])
        self._last_words: Said | None = None
        self._personas: list[Persona] = []
        self._next: Persona | None = persona
        self._greeted = False
        self.complete_hand_over()

    @property
    def persona(self) -> Persona:
        return self._personas[-1]

    @property
    def languages(self) -> list[str]:
        return self.persona.settings.language_tags(self._usual_language)

    @property
    def language(self) -> str:
        return self._follower.language

    @property
    def candidates(self) -> tuple[str, ...]:
        """The languages for a recogniser to choose among."""
        return self._follower.candidates

    @property
    def settings(self) -> AgentSettings:
        """The agent's, in the call's language."""
        return self.persona.settings_in(self.language)

    @property
    def so_far(self) -> list[Persona]:
        """Each agent that has had the call, once."""
        return list(dict.fromkeys(self._personas))

    @property
    def names(self) -> list[str]:
        """Of those, with the one that has the call now once more at the end."""
        return [persona.name for persona in (*self.so_far, self.persona)]

    def restore(self, names: Sequence[str], language: str, greeted: bool) -> None:
        """Takes the past of a call that has moved. Agents that the config has lost are left out."""
        known = self.persona.colleagues
        self._personas[:0] = [known[name] for name in names if name in known]
        self._follower.turn_to(language)
        self._greeted = greeted
        self._changed(self)

    @property
    def has_greeted(self) -> bool:
        return self._greeted

    def note_greeting(self) -> None:
        self._greeted = True

    def language_after(self, said: Said) -> str:
        """The language that `follow` would turn to."""
        return self._follower.language_after(said.text, said.language)

    def follow(self, said: Said) -> None:
        """Takes a caller's turn that has ended, which may change the language."""
        before = self.language
        self._last_words = said if has_words(said.text) else self._last_words
        if self._follower.follow(said.text, said.language) != before:
            self._changed(self)

    def hand_over(self, name: str) -> None:
        """Gives the call to another agent, as soon as no tool is running."""
        colleagues = self.persona.colleagues
        if name not in colleagues:
            raise ToolError(f"There is no agent {name!r}. There are: {', '.join(colleagues)}.")
        if colleagues[name].settings.duplex:
            raise ToolError(f"The agent {name!r} is a duplex agent, which cannot take a call over.")
        if colleagues[name] is not self.persona:
            self._next = colleagues[name]
            self.complete_hand_over()

    def complete_hand_over(self) -> None:
        if self._next and not self._tools:
            self._personas.append(self._next)
            self._next, self._greeted = None, False
            self._carry_language_over()
            self._changed(self)

    def _carry_language_over(self) -> None:
        """The last words may be in a language that only the new agent speaks."""
        before, self._follower = self.language, LanguageFollower(self.languages)
        if said := self._last_words:
            self._follower.turn_to(before)
            self._follower.follow(said.text, said.language)
