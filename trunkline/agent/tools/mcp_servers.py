"""The tools of an MCP server, through the official SDK. All calls share one connection."""

import asyncio
import base64
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from trunkline.agent.tools.functions import Tool, ToolError, call_facts, json_arguments
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, first_of, in_time
from trunkline.settings.loading import secret
from trunkline.settings.services import McpSettings

log = logging.getLogger(__name__)

_START_S, _WAIT_S, _PAUSE_S, _CHECK_S = 60, 5, 1, 5


class McpServer:
    """The connection to one MCP server, which is made again whenever it breaks."""

    def __init__(self, key: str, settings: McpSettings) -> None:
        self._key, self._settings = key, settings
        self._token = settings.token_env and secret(f"{key}.token_env", settings.token_env)
        self._variables = {name: secret(f"{key}.env", name) for name in settings.env}
        self._client: mcp.Client | None = None
        self._connected, self._broken = asyncio.Event(), asyncio.Event()
        self._listed: asyncio.Future[list[mcp.Tool]] = asyncio.get_running_loop().create_future()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[list[Tool]]:
        async with background(self._keep()):
            try:
                listed = {tool.name: tool for tool in await in_time(self._listed, _START_S)}
            except Exception as error:
                raise TrunklineError(
                    f"{self._key}: the server cannot be used: {_cause(error)}."
                ) from None
            wanted = list(listed) if self._settings.tools is None else self._settings.tools
            if missing := [name for name in wanted if name not in listed]:
                raise TrunklineError(
                    f"{self._key}.tools: {missing[0]} is not among {', '.join(listed)}."
                )
            yield [_McpTool(self, listed[name], self._settings.filler) for name in wanted]

    async def call(self, name: str, arguments: dict[str, Any], meta: Any) -> str:
        """Runs a tool. The request is never sent twice, since it may have been carried out."""
        with contextlib.suppress(TimeoutError):
            await in_time(self._connected.wait(), _WAIT_S)
        if not (client := self._client):
            raise ToolError("The tool cannot be reached just now.")
        try:
            result = await client.call_tool(name, arguments, meta=meta)
        except Exception as error:
            if isinstance(error, mcp.ConnectionClosedError) or not isinstance(error, mcp.MCPError):
                self._connected.clear()
                self._broken.set()
            raise
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        if result.structured_content and all(part.type != "text" for part in result.content):
            text = f"{json.dumps(result.structured_content, ensure_ascii=False)}\n{text}".strip()
        return text

    async def _keep(self) -> None:
        """Stays connected. The SDK must be entered and left in one task."""
        while True:
            try:
                async with self._connection() as self._client:
                    if not self._listed.done():
                        self._listed.set_result(await _all_tools(self._client))
                    self._broken.clear()
                    self._connected.set()
                    await first_of(self._broken.wait(), _watch(self._client))
            except Exception as error:
                if not self._listed.done():
                    return self._listed.set_exception(error)
                if self._connected.is_set() or self._broken.is_set():
                    log.warning("%s is away: %s", self._key, _cause(error))
            self._client = None
            self._connected.clear()
            self._broken.clear()
            await asyncio.sleep(_PAUSE_S)

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[mcp.Client]:
        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            if settings.url:
                headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
                timeout = httpx2.Timeout(10, read=None)
                http = await stack.enter_async_context(
                    httpx2.AsyncClient(headers=headers, timeout=timeout)
                )
                server: Any = streamable_http_client(settings.url, http_client=http)
            else:
                program, *arguments = settings.command
                server = mcp.StdioServerParameters(
                    command=program, args=arguments, env=self._variables, cwd=settings.folder
                )
            yield await stack.enter_async_context(mcp.Client(server))


class _McpTool(Tool):
    def __init__(self, server: McpServer, listed: mcp.Tool, filler: str) -> None:
        super().__init__(listed.name, listed.description or "", listed.input_schema, filler)
        self._server = server

    async def _result(self, arguments: str, call: object) -> object:
        meta = {f"trunkline.{name}": value for name, value in call_facts(call).items()}
        return await self._server.call(self.name, json_arguments(arguments), meta)


def _as_text(part: mcp.types.ContentBlock) -> str:
    """What cannot be text is named, so that the LLM knows that something came."""
    if part.type == "text":
        return part.text
    if part.type == "resource_link":
        return " ".join(
            filter(None, (f"[{part.title or part.name}: {part.uri}]", part.description))
        )
    if part.type != "resource":
        return f"[{part.type}, which cannot be shown]"
    if isinstance(resource := part.resource, mcp.types.TextResourceContents):
        return resource.text
    if re.match(r"text/|application/(.*\+)?(json|xml)", resource.mime_type or ""):
        return base64.b64decode(resource.blob).decode(errors="replace")
    return f"[{resource.uri}, which cannot be shown]"


async def _watch(client: mcp.Client) -> None:
    """Raises once the server has gone, so that no caller has to find that out. MCP has no ping."""
    while True:
        await asyncio.sleep(_CHECK_S)
        await client.list_tools(cache_mode="bypass")


async def _all_tools(client: mcp.Client) -> list[mcp.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
