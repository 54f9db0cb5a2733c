"""The OpenAI-compatible chat servers: a time limit, another try, and then the fallback."""

import time
from collections.abc import AsyncGenerator, Generator
from typing import Any

import openai

from trunkline.agent.interfaces import BrainError
from trunkline.common.tasks import in_time
from trunkline.settings.llm import EndpointSettings, LlmSettings
from trunkline.settings.loading import secret

Message = dict[str, Any]
_AVOID_S = 30


class LlmError(BrainError):
    """A request to an LLM failed."""

    def __init__(self, text: str, retryable: bool = True) -> None:
        super().__init__(text)
        self.retryable = retryable  # the same request might succeed


class LlmServer:
    """One chat endpoint and its model."""

    def __init__(self, key: str, settings: EndpointSettings, timeout_s: float) -> None:
        self.avoided_until_s = 0.0
        self._settings, self._timeout_s = settings, timeout_s
        token = (
            secret(f"{key}.api_key_env", settings.api_key_env) if settings.api_key_env else "none"
        )
        # Always given a key, or the client would send OPENAI_API_KEY to whatever server this is.
        self.client = openai.AsyncOpenAI(base_url=settings.url, api_key=token, max_retries=0)
        self._completions = self.client.chat.completions  # its import is too slow for a first call

    async def deltas(
        self, messages: list[Message], tools: list[Message]
    ) -> AsyncGenerator[Any, None]:
        """Streams a reply. The time limit is for each piece, and keep-alives do not count."""
        settings, limit_s = self._settings, self._timeout_s
        request: Any = {"model": settings.model, "messages": messages} | (
            {"tools": tools} if tools else {}
        )
        try:
            async with await in_time(
                self._completions.create(**request, stream=True), limit_s
            ) as stream:
                while chunk := await in_time(anext(stream, None), limit_s):
                    if chunk.choices and chunk.choices[0].delta:
                        yield chunk.choices[0].delta
        except TimeoutError:
            raise LlmError(f"the LLM said nothing for {limit_s:g} s") from None
        except Exception as error:  # in mid-stream, the HTTP client's own errors come through
            status = error.status_code if isinstance(error, openai.APIStatusError) else 500
            text = f"the LLM at {settings.url} failed: {str(error)[:300]}"
            raise LlmError(text, status in (408, 429) or status >= 500) from None


class LlmServers:
    """The configured LLM and its fallback, in the order in which they are tried."""

    def __init__(self, settings: LlmSettings) -> None:
        self._tries = 1 + settings.retries
        self._all = [LlmServer("llm", settings, settings.timeout_s)]
        if settings.fallback:
            self._all.append(LlmServer("llm.fallback", settings.fallback, settings.timeout_s))

    async def aclose(self) -> None:
        for server in self._all:
            await server.client.close()

    def attempts(self) -> Generator[LlmServer, LlmError, None]:
        """Yields the server for each try, and is sent its failure. One that just failed is last."""
        for server in sorted(self._all, key=lambda each: each.avoided_until_s > time.monotonic()):
            for _ in range(self._tries):
                if not (error := (yield server)).retryable:
                    break
            if error.retryable:
                server.avoided_until_s = time.monotonic() + _AVOID_S
