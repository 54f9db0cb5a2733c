"""A config's agents, for calls in text. Nothing here has a store, a webhook or a speech model."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from trunkline.agent import phone_numbers
from trunkline.agent.api import CallDetails
from trunkline.agent.brains.analysis.analyst import Analysts
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization import spoken
from trunkline.common import sip_headers
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records import call_record
from trunkline.settings.sections import Settings
from trunkline.sim.text.call import TextCall


class NeedsAudioError(TrunklineError):
    """The agent cannot be called in text."""


class TextAgents:
    """The agents of a config, or else the demo. Their tools, hooks and lookups really run."""

    def __init__(self, settings: Settings) -> None:
        self._directory, self._language = AgentDirectory(settings), settings.recognizer.language
        self._analysts = Analysts(settings, None)
        for persona in self._directory.personas.values():
            for language in persona.settings.language_tags(self._language):
                spoken.load(language)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["TextAgents"]:
        async with contextlib.aclosing(self._analysts), self._directory.running():
            yield self

    def find(self, dialled: str) -> Persona:
        """The agent of that name or number. For "" it is the one that takes any other call."""
        directory = self._directory
        if not dialled:
            persona = directory.find() or next(iter(directory.personas.values()))
        elif (found := directory.find(dialled)) and (
            phone_numbers.plain(dialled) in directory.numbers or not any(map(str.isalpha, dialled))
        ):
            persona = found
        else:
            known = ", ".join(directory.personas)
            raise TrunklineError(f"No agent answers to {dialled!r}. There are: {known}.")
        if persona.settings.duplex:
            raise NeedsAudioError(f"The agent {persona.name} is a duplex one, so it needs audio.")
        return persona

    @contextlib.asynccontextmanager
    async def call(
        self,
        dialled: str,
        caller: str | None,
        headers: Mapping[str, str],
        variables: Mapping[str, str],
        language: str | None,
    ) -> AsyncIterator[TextCall]:
        """Yields a call whose greeting is over. `language` is the one that the caller speaks."""
        persona = self.find(dialled)
        if unknown := variables.keys() - self._directory.declared:
            raise TrunklineError(f"No agent declares the variable {min(unknown)!r}.")
        try:
            given, headers = Variables(persona.variables, variables), sip_headers.checked(headers)
        except ValueError as error:
            raise TrunklineError(f"The call cannot be placed: {error}.") from None
        call_id = call_record.new_id(call_record.now())
        details = CallDetails(call_id, caller or "caller", dialled or persona.name, headers, given)
        details.private = details.caller == "anonymous"
        if persona.lookup:
            given.add_looked_up(await persona.lookup.find(details, "inbound"))
        call = TextCall(persona, details, self._language, language, self._analysts.by_agent)
        async with call.running():
            yield call
