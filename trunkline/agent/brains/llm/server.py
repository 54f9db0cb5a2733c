"""One OpenAI-compatible chat server: its URL, its headers, and the stream of a reply."""

import contextlib
import json
import re
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec

from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.brains.llm.dialect import Dialect
from trunkline.agent.brains.llm.errors import LlmError, StatusError
from trunkline.agent.brains.llm.traffic import Traffic
from trunkline.agent.brains.llm.usage import RequestMeter, UsageOption
from trunkline.common.logs import without_secrets
from trunkline.settings.llm import EndpointSettings
from trunkline.settings.loading import token

DONE = "done"
"""Stands for the finish reason when the server says only that its stream is over."""

_MOST_EVENT_BYTES, _MOST_BYTES, _MOST_ERROR_BYTES = 2**21, 2**24, 2**16
_FOR_TOOLS = ("tool_choice", "parallel_tool_calls")  # refused in a request without tools


class Choice(msgspec.Struct):
    """One step of a streamed reply."""

    delta: Json | None = None
    finish_reason: str | None = None


class _Event(msgspec.Struct):
    choices: list[Choice] | None = None
    error: Json | str | None = None
    usage: Any = None  # of any shape, since it must not cost a reply


class LlmServer:
    """One chat endpoint and its model. `key` is the name of its table in the config."""

    def __init__(self, client: httpx2.AsyncClient, key: str, settings: EndpointSettings) -> None:
        self.key, self.settings, self.dialect = key, settings, Dialect()
        self.avoided_until_s = self.barred_until_s = 0.0
        self.thinks_unopened = False
        """Whether its last reply began in reasoning that had no opening tag."""
        url = urlsplit(settings.url)
        base = url.path.rstrip("/").removesuffix("/chat/completions")
        self._client, self._url = client, url._replace(path=f"{base}/chat/completions").geturl()
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{base}"  # which has no secret
        self.host, self.traffic = url.netloc.rpartition("@")[2], Traffic()
        self.author = self.name, settings.model
        self.usage_option = UsageOption(self.name)
        own: dict[str, str] = {}
        hidden = {
            name: token(f"{key}.extra_headers_env.{name}", variable) or ""
            for name, variable in settings.extra_headers_env.items()
        }
        if secret := token(f"{key}.api_key_env", settings.api_key_env):
            own["Authorization"] = f"Bearer {secret}"
            if "/openai/deployments/" in url.path or "api-version=" in url.query:
                own["api-key"] = secret  # Azure
        self._headers = httpx2.Headers(own | {"Content-Type": "application/json"})
        self._headers.update(settings.extra_headers | hidden)

    def request(self, messages: list[Json], tools: list[Json]) -> Json:
        settings = self.settings
        given = {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
        request = {"model": settings.model, "messages": messages, "stream": True, "tools": tools}
        request |= {key: value for key, value in given.items() if value is not None}
        unwanted = () if tools else ("tools", *_FOR_TOOLS)
        return {k: v for k, v in (request | settings.extra_body).items() if k not in unwanted}

    async def stream(
        self, request: Json, meter: RequestMeter | None = None
    ) -> AsyncGenerator[Choice, None]:
        try:
            async with (
                self.traffic.request() as note_token,
                contextlib.aclosing(await self._post(json.dumps(request))) as response,
            ):
                if not response.is_success:
                    # Some servers quote a key that they refuse.
                    text = without_secrets(await _start_of(response))
                    raise StatusError(self.name, response.status_code, text, response.headers)
                if not re.search("html|json", response.headers.get("content-type", "")):
                    response.headers["content-type"] = "text/event-stream"  # some leave it out
                async for event in httpx2.EventSource(response, _MOST_EVENT_BYTES):
                    if response.num_bytes_downloaded > _MOST_BYTES:
                        raise LlmError(f"the LLM at {self.name} failed: its reply has no end")
                    if choice := self._choice(event.data.strip(), meter):
                        # Some servers send the role at once, to a request that is still queued.
                        if any(v for k, v in (choice.delta or {}).items() if k != "role"):
                            note_token()
                            if meter:
                                meter.note_token()
                        yield choice
        except (httpx2.HTTPError, httpx2.InvalidURL, msgspec.MsgspecError) as error:
            cause = str(error)[:300] or type(error).__name__
            raise LlmError(f"the LLM at {self.name} failed: {cause}") from None

    async def _post(self, body: str) -> httpx2.Response:
        request = self._client.build_request("POST", self._url, content=body, headers=self._headers)
        # Only Authorization is dropped when a redirect leads to another host.
        follows = set(self._headers) <= {"authorization", "content-type"}
        # llama.cpp closes a connection just after a stream, as the next request is on its way.
        with contextlib.suppress(httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            return await self._client.send(request, stream=True, follow_redirects=follows)
        return await self._client.send(request, stream=True, follow_redirects=follows)

    def _choice(self, data: str, meter: RequestMeter | None) -> Choice | None:
        if data in ("", "[DONE]"):
            return Choice(finish_reason=DONE) if data else None
        event = _decode(data)
        if meter and event.usage and isinstance(event.usage, dict):
            meter.note_usage(event.usage)
        if event.error:
            raise StatusError(self.name, 500, str(event.error), {})
        return event.choices[0] if event.choices else None


def _decode(data: str) -> _Event:
    """msgspec's own decoder refuses half of a surrogate pair, which a delta may end in."""
    try:
        return msgspec.convert(json.loads(data), _Event)
    except (ValueError, RecursionError) as error:
        raise msgspec.DecodeError(f"it sent what is no chat completion: {error}") from None


async def _start_of(response: httpx2.Response) -> str:
    text = ""
    async with contextlib.aclosing(response.aiter_text()) as parts:  # type: ignore[type-var]
        async for part in parts:
            if len(text := text + part) > _MOST_ERROR_BYTES:
                break
    return text
