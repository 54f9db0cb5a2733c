"""The OpenAI-compatible chat servers: a time limit, another try, and then the fallback."""

import time
from collections.abc import AsyncGenerator, Generator
from typing import Any

import openai

from trunkline.agent.interfaces import BrainError
from trunkline.common.tasks import in_time
from trunkline.settings import EndpointSettings, LlmSettings, secret

Message = dict[str, Any]
_SHUN_S = 30


class LlmError(BrainError):
    def __init__(self, text: str, passing: bool = True) -> None:
        super().__init__(text)
        self.passing = passing  # the same request might succeed


class LlmServer:
    def __init__(self, key: str, settings: EndpointSettings, timeout_s: float) -> None:
        self.shunned_until_s = 0.0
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
        """The time limit is for each piece of the reply, so a server's keep-alives do not count."""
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
    def __init__(self, settings: LlmSettings) -> None:
        self._tries = 1 + settings.retries
        self._all = [LlmServer("llm", settings, settings.timeout_s)]
        if settings.fallback:
            self._all.append(LlmServer("llm.fallback", settings.fallback, settings.timeout_s))

    async def aclose(self) -> None:
        for endpoint in self._all:
            await endpoint.client.close()

    def attempts(self) -> Generator[LlmServer, LlmError, None]:
        """Is sent each one's failure. One that has just failed other calls comes last."""
        for endpoint in sorted(self._all, key=lambda each: each.shunned_until_s > time.monotonic()):
            for _ in range(self._tries):
                if not (error := (yield endpoint)).passing:
                    break
            if error.passing:
                endpoint.shunned_until_s = time.monotonic() + _SHUN_S
