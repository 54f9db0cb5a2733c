"""Builds the agents that the settings describe, and finds the one for a dialled number."""

import contextlib
import functools
import importlib.util
import logging
import sys
import traceback
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trunkline.agent import builtin_tools, phone_numbers
from trunkline.agent.api import Agent
from trunkline.agent.brains.intents import IntentBrain, check_tool
from trunkline.agent.brains.system_prompt import local_time
from trunkline.agent.interfaces import Brain
from trunkline.agent.persona import Persona
from trunkline.agent.tools.functions import Tool
from trunkline.agent.variables import names_in
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.common.prose.language_tables import language_name
from trunkline.common.prose.languages import base_language
from trunkline.common.prose.phrases import PHRASE_LANGUAGES
from trunkline.media.audio import wav
from trunkline.settings.agents import AgentSettings, Translation
from trunkline.settings.formats.files import nearest
from trunkline.settings.loading import load_settings
from trunkline.settings.sections import Settings

if TYPE_CHECKING:
    import httpx2

    from trunkline.agent.brains.knowledge.search import KnowledgeBase
    from trunkline.agent.brains.llm.failover import LlmPool
    from trunkline.agent.lookup import Lookup

log = logging.getLogger(__name__)

_DEMO = Path(__file__).with_name("demo") / "shop.toml"
_MOST_MUSIC_S = 300
MODULE_PREFIX = "_agent_"


class AgentDirectory:
    """All of a gateway's agents, by name and by number. `sip` is the address that it has got."""

    def __init__(
        self, settings: Settings, with_demo: bool = True, sip: Address | None = None
    ) -> None:
        self.demo = with_demo and not settings.agents
        self.numbers: dict[str, Persona] = {}
        self.declared: set[str] = set()
        """Every agent's variables, since a call may be handed to any of them."""
        self._default: Persona | None = None
        self._read_music = functools.cache(_read_music)  # agents share a file, of up to 14 MB
        self._read_knowledge = functools.cache(_read_knowledge)
        self._usual_language = settings.recognizer.language
        self._http: httpx2.AsyncClient | None = None
        self.llms: LlmPool | None = None
        if settings.llm or any(agent.llm for agent in settings.agents.values()):
            from trunkline.agent.brains.llm import failover

            self.llms = failover.LlmPool(settings.llm)
        agents = _demo_agents(sip or settings.sip.listen) if self.demo else settings.agents
        self.personas: dict[str, Persona] = {}
        for name, described in agents.items():
            self.personas[name] = persona = self._build(name, described)
            self.declared.update(persona.variables)
            _warn_of_undeclared(persona)
            _warn_of_english_phrases(persona)
            if not persona.settings.mcp:
                _check_tools(persona)
            if not described.numbers:
                self._default = self._default or persona
            for number in (name, *described.numbers):
                if (
                    owner := self.numbers.setdefault(phone_numbers.plain(number), persona)
                ) is not persona:
                    raise TrunklineError(
                        f"agents.{name} and agents.{owner.name} both have {number}."
                    )
        self._by_ending: dict[str, list[str]] = {}
        for number in self.numbers:
            self._by_ending.setdefault(phone_numbers.ending(number), []).append(number)

    def find(self, *dialled: str) -> Persona | None:
        """Finds an agent by number or name. The first without numbers takes all other calls."""
        for number in map(phone_numbers.plain, dialled):
            if number in self.numbers:
                return self.numbers[number]
            known = self._by_ending.get(phone_numbers.ending(number), [])
            alike = [self.numbers[n] for n in phone_numbers.but_for_country(number, known)]
            if len({persona.name for persona in alike}) == 1:
                return alike[0]
        return self._default

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Connects the agents to their MCP servers."""
        async with contextlib.AsyncExitStack() as stack:
            if self.llms:
                stack.push_async_callback(self.llms.aclose)
            if self._http:
                stack.push_async_callback(self._http.aclose)
            for persona in self.personas.values():
                for name, described in persona.settings.mcp.items():
                    from trunkline.agent.tools.mcp_servers import McpServer

                    key = f"agents.{persona.name}.mcp.{name}"
                    for tool in await stack.enter_async_context(
                        McpServer(key, described).running()
                    ):
                        if persona.tools.setdefault(tool.name, tool) is not tool:
                            raise TrunklineError(
                                f"{key}: the agent already has a tool {tool.name}."
                            )
                _check_tools(persona)
            yield

    def _build(self, name: str, described: AgentSettings) -> Persona:
        agent = import_agent(name, described.python) if described.python else Agent()
        languages = described.languages or ({} if described.language else agent.languages)
        try:
            described = described.with_languages(languages)
        except ValueError as error:
            raise TrunklineError(f"agents.{name}: {error}.") from None
        greeting = agent.greeting if described.greeting is None else described.greeting
        instructions = (
            agent.instructions if described.instructions is None else described.instructions
        )
        builtin = builtin_tools.offered(described)
        if described.intents and (taken := builtin.keys() & agent.tools.keys()):
            raise TrunklineError(
                f"agents.{name}: rename the tool {min(taken)}. Intents need that name."
            )
        tools = builtin | agent.tools
        self._add_http_tools(name, described, tools)
        knowledge = self._knowledge_of(name, described)
        if described.intents or described.duplex or not instructions:
            brain: Brain = IntentBrain(described, tools, knowledge, self._usual_language)
        elif not (self.llms and (servers := self.llms.servers_for(name, described.llm))):
            raise TrunklineError(
                f"agents.{name} has instructions, which need an LLM. Add an [llm] table with its "
                "url and model, or give the agent intents."
            )
        else:
            from trunkline.agent.brains.llm.brain import LlmBrain

            brain = LlmBrain(
                servers,
                instructions,
                tools,
                described.headers,
                functools.partial(local_time, described.timezone),
                knowledge,
            )
        try:
            music = self._read_music(described.hold_music)
        except TrunklineError as error:
            raise TrunklineError(f"agents.{name}.hold_music: {error}") from None
        return Persona(
            name,
            greeting,
            brain,
            tools,
            described,
            agent.hooks,
            music,
            self.personas,
            instructions,
            agent.variables | described.variables,
            self._lookup_of(name, described),
            agent.voicemail if described.voicemail is None else described.voicemail,
        )

    def _knowledge_of(self, agent: str, described: AgentSettings) -> "dict[str, KnowledgeBase]":
        """Its folder, indexed for each of its languages."""
        if not described.knowledge:
            return {}
        codes = map(base_language, described.language_tags(self._usual_language))
        try:
            return {code: self._read_knowledge(described.knowledge, code) for code in codes}
        except TrunklineError as error:
            raise TrunklineError(f"agents.{agent}.knowledge: {error}") from None

    def _lookup_of(self, agent: str, described: AgentSettings) -> "Lookup | None":
        if not described.lookup:
            return None
        from trunkline.agent.lookup import Lookup

        return Lookup(agent, described.lookup, self.declared, self._http_client())

    def _http_client(self) -> "httpx2.AsyncClient":
        from trunkline.agent.tools.http_endpoints import new_client

        self._http = self._http or new_client()
        return self._http

    def _add_http_tools(self, agent: str, described: AgentSettings, tools: dict[str, Tool]) -> None:
        for name, endpoint in described.tools.items():
            from trunkline.agent.tools.http_endpoints import HttpTool

            key = f"agents.{agent}.tools.{name}"
            if name in tools:
                raise TrunklineError(f"{key}: the agent already has a tool {name}.")
            tools[name] = HttpTool(key, name, endpoint, self._http_client())


def _demo_agents(sip: Address) -> dict[str, AgentSettings]:
    """The shop transfers to its own gateway, and not to whatever else may have port 5060."""
    agents = load_settings(_DEMO, environ={}).agents
    places = agents["demo"].transfers
    places["counter"] = places["counter"].model_copy(update={"to": f"sip:counter@{sip}"})
    return agents


def _warn_of_english_phrases(persona: Persona) -> None:
    settings = persona.settings
    for place, code in enumerate(map(base_language, settings.languages)):
        own = settings.translations.get(code, Translation()).phrases if place else settings.phrases
        if code not in PHRASE_LANGUAGES and not own.model_fields_set:
            key = f"translations.{code}.phrases" if place else "phrases"
            words = "agents.%s: no phrases come in %s, so they are English. Set %s."
            log.warning(words, persona.name, language_name(code), key)


def _check_tools(persona: Persona) -> None:
    """Checks the settings that name a tool."""
    for code, translation in persona.settings.translations.items():
        if stray := translation.tool_fillers.keys() - persona.tools.keys():
            key = f"agents.{persona.name}.translations.{code}.tool_fillers"
            raise TrunklineError(f"{key}: the agent has no tool {min(stray)!r}.")
    for key, intent in persona.settings.intents.items():
        check_tool(f"agents.{persona.name}.intents.{key}.tool", intent, persona.tools)


def _warn_of_undeclared(persona: Persona) -> None:
    """It is no error: instructions may show an LLM such braces on purpose."""
    for key, text in _templates(persona):
        for name in sorted(set(names_in(text)) - persona.variables.keys()):
            near = nearest(name, list(persona.variables))
            hint = f"Did you mean {{{{{near}}}}}?" if near else "Give it a default there."
            words = "agents.%s.%s has {{%s}}, which is not in the agent's variables. %s"
            log.warning(words, persona.name, key, name, hint)


def _templates(persona: Persona) -> Iterator[tuple[str, str]]:
    """Each text of an agent's settings that variables are filled into, with its key."""
    settings = persona.settings
    yield from (("instructions", persona.instructions), ("greeting", persona.greeting))
    yield "fallback", settings.fallback
    yield "voicemail", str(persona.voicemail)
    for name, phrase in settings.phrases:
        yield f"phrases.{name}", "\n".join(phrase) if isinstance(phrase, list) else phrase
    for name, intent in settings.intents.items():
        yield f"intents.{name}.reply", intent.reply
        yield f"intents.{name}.ask_number", intent.ask_number.prompt if intent.ask_number else ""
    yield from ((f"tools.{name}.filler", tool.filler) for name, tool in persona.tools.items())
    yield from ((f"mcp.{name}.filler", server.filler) for name, server in settings.mcp.items())
    for code, translation in settings.translations.items():
        yield f"translations.{code}", translation.model_dump_json()


def _read_knowledge(folder: Path, language: str) -> "KnowledgeBase":
    from trunkline.agent.brains.knowledge.search import KnowledgeBase

    return KnowledgeBase.of_folder(folder, language)


def _read_music(path: Path | None) -> dict[int, bytes]:
    return {hz: wav.read(path, hz, _MOST_MUSIC_S).tobytes() for hz in (8000, 16_000) if path}


def import_agent(name: str, target: str) -> Agent:
    """Imports the FILE:NAME of an agent's `python`, unless that file has been imported."""
    file, _, variable = target.rpartition(":")
    path, setting = Path(file), f"agents.{name}.python"
    module_name = f"{MODULE_PREFIX}{path.stem}_{abs(hash(file)):x}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not (path.is_file() and spec and spec.loader):
            raise TrunklineError(f"{setting}: there is no Python file {path}.")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import the files beside it
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            place = place_in(path, traceback.extract_tb(error.__traceback__))
            raise TrunklineError(f"{setting}: {place}: {type(error).__name__}: {error}") from None
    agent = getattr(sys.modules[module_name], variable, None)
    if not isinstance(agent, Agent):
        raise TrunklineError(f"{setting}: {path} has no Agent named {variable!r}.")
    return agent


def place_in(path: Path, frames: traceback.StackSummary) -> str:
    """The line that an import of `path` had reached, in that file or in one beside it."""
    files = [(Path(frame.filename), frame.lineno) for frame in frames]
    start = next((n for n, (file, _) in enumerate(files) if file == path), len(files))
    theirs = [
        f"{file}, line {line}"
        for file, line in files[start:]
        if file.is_relative_to(path.parent) and "site-packages" not in file.parts
    ]
    return theirs[-1] if theirs else str(path)
