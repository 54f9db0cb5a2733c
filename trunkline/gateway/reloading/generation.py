"""One loading of the config: the agents, trunks and webhooks that a call keeps to its end."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.privacy import number_words
from trunkline.agent.verbalization import spoken
from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.common.tasks import first_of
from trunkline.contracts import wire
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.records.webhooks import Webhook
from trunkline.gateway.trunks.dial_plan import plan_for
from trunkline.gateway.workers.needs import Needs
from trunkline.settings.sections import Settings

if TYPE_CHECKING:
    from trunkline.agent.brains.analysis.analyst import Analyst, Analysts

log = logging.getLogger(__name__)


class Generation:
    """Making one blocks, and runs the user's Python. `sip` is the gateway's own address."""

    def __init__(self, settings: Settings, sip: Address, with_demo: bool = True) -> None:
        self.settings = settings
        self.webhooks = {name: Webhook(name, each) for name, each in settings.webhooks.items()}
        self.plan = plan_for(settings, sip)
        self.directory = AgentDirectory(settings, with_demo, sip)
        self.analysts = _analysts_for(settings, self.directory)
        self.stored = StoredSpeech()  # an agent's voice may have changed
        agents = {name: persona.settings for name, persona in self.directory.personas.items()}
        self.needs = {name: Needs.of(agent) for name, agent in agents.items()}
        for language in {tag for agent in agents.values() for tag in agent.language_tags("en")}:
            spoken.load(language)
        number_words.load()
        if any(agent.mcp for agent in agents.values()):  # now, and not on the event loop
            import trunkline.agent.tools.mcp_servers  # noqa: F401
        self._connected, self._released = asyncio.Event(), asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        if not (sip.loopback or settings.trunks):
            log.warning("Off loopback only trunks may call, and there is none. Add [trunks.NAME].")
        for name, agent in settings.agents.items():
            if not agent.timezone and any(place.hours for place in agent.transfers.values()):
                log.warning("agents.%s has no timezone, so its hours follow this machine's.", name)

    @property
    def analyst_by_agent(self) -> "dict[str, Analyst]":
        return self.analysts.by_agent if self.analysts else {}

    def check_workers(
        self, workers: Sequence[wire.Welcome], before: Mapping[str, Needs] = {}
    ) -> None:
        """An agent that needs what it did `before` is let be: its worker may only be away."""
        for name, needs in self.needs.items():
            if needs != before.get(name) and (lack := needs.unmet_by(workers)):
                raise TrunklineError(
                    f"agents.{name}.{lack}. Correct it, or first restart a worker (or serve) with "
                    "this file, since models are loaded at the start."
                )

    async def connect(self) -> None:
        """Starts its MCP servers. It must be closed afterwards, even if this fails."""
        self._holder = holder = asyncio.create_task(self._hold())
        await first_of(self._connected.wait(), asyncio.wait([holder]))
        if holder.done():
            holder.result()

    async def disconnect(self) -> None:
        """Closes what its calls have used. Their analyses can still be made."""
        self._released.set()
        if self._holder:
            if not self._connected.is_set():
                self._holder.cancel()
            await asyncio.wait([self._holder])

    async def aclose(self) -> None:
        await self.disconnect()
        if self.analysts:
            await self.analysts.aclose()

    async def _hold(self) -> None:
        """A task of its own, since generations end in any order and context managers do not."""
        async with self.directory.running():
            self._connected.set()
            await self._released.wait()


def _analysts_for(settings: Settings, directory: AgentDirectory) -> "Analysts | None":
    """Imports the LLM's client only if it is needed, as the directory does."""
    if all(agent.analysis is None for agent in settings.agents.values()):
        return None
    from trunkline.agent.brains.analysis.analyst import Analysts

    return Analysts(settings, directory.llms)
