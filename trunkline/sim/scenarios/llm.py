"""The simulator's own LLM, which judges calls and plays callers."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import httpx2

from trunkline.agent.brains.analysis.asking import JsonAsker
from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.brains.llm.errors import LlmError
from trunkline.agent.brains.llm.server import LlmServer
from trunkline.agent.brains.llm.traffic import Traffic
from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings

_LIMIT_S = 120


class SimulatorLlm:
    """The `[llm]` of a config. Its fallback is not used, so that one model speaks for a run."""

    def __init__(self, server: LlmServer, retries: int) -> None:
        self._server, self._retries, self.model = server, retries, server.settings.model

    async def ask(self, messages: list[Json], schema: Json) -> str:
        """Asks for JSON, and returns whatever text comes. Raises `TrunklineError`."""
        asker = JsonAsker(self._server, schema, Traffic(), _LIMIT_S)
        retries = self._retries
        while True:
            try:
                return await asker.ask(messages)
            except LlmError as error:
                if not (error.retryable and retries):
                    raise TrunklineError(f"{self.model} gave no answer: {error}.") from None
                retries -= 1


@contextlib.asynccontextmanager
async def simulator_llm(config: Path | None) -> AsyncIterator[SimulatorLlm | None]:
    """Yields None if the config has no `[llm]`."""
    if not (settings := load_settings(config).llm):
        yield None
        return
    unlimited = settings.model_copy(update={"max_tokens": None})  # which is meant for speech
    async with httpx2.AsyncClient(timeout=None) as client:
        yield SimulatorLlm(LlmServer(client, "llm", unlimited), settings.retries)
