"""Which agent has a call, as tools hand it from one to another."""

from collections.abc import Callable

from trunkline.agent.persona import Persona
from trunkline.agent.tools.functions import ToolError
from trunkline.agent.tools.running import RunningTools


class ActiveAgent:
    """The agent that has the call. `changed` is told of each, the first one too."""

    def __init__(
        self, persona: Persona, tools: RunningTools, changed: Callable[[Persona], None]
    ) -> None:
        self._tools, self._changed = tools, changed
        self._personas: list[Persona] = []
        self._next: Persona | None = persona
        self._greeted = False
        self.complete_hand_over()

    @property
    def persona(self) -> Persona:
        return self._personas[-1]

    @property
    def so_far(self) -> list[Persona]:
        """Each agent that has had the call, once."""
        return list(dict.fromkeys(self._personas))

    @property
    def has_greeted(self) -> bool:
        return self._greeted

    def note_greeting(self) -> None:
        self._greeted = True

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
            self._changed(self.persona)
