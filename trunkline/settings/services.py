"""The config file's keys for the servers that an agent calls: MCP, HTTP tools and its lookup."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from trunkline.settings.formats.json_table import JsonTable
from trunkline.settings.llm import HttpHeaders
from trunkline.settings.value_types import (
    FilePath,
    PositiveSeconds,
    Section,
    checked_url,
)

PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
"""Where an HTTP tool's argument goes in its URL or in a header."""


class McpSettings(Section):
    """`[agents.NAME.mcp.SERVER]`: an MCP server whose tools an agent may use."""

    command: list[str] = []
    folder: FilePath = Field(Path(), validate_default=True)
    env: list[str] = []
    url: str | None = Field(None, pattern="^https?://")
    token_env: str | None = None
    tools: list[str] | None = None
    filler: str = ""

    @pydantic.model_validator(mode="after")
    def _is_one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
        if self.env if self.url else self.token_env:
            raise ValueError("env is for a command, and token_env for a url")
        return self


def _service_url(text: str, example: str) -> str:
    url = checked_url(text, "http", f"this must be a URL, such as {example}")
    if "@" in urlsplit(url).netloc:
        raise ValueError("give credentials with token_env or headers_env, not in the URL")
    return url


def _lookup_url(text: str) -> str:
    if re.search("[{}]", text):
        raise ValueError("nothing is filled into this URL. The call's details are in the body")
    return _service_url(text, "https://crm.example/caller")


def _tool_url(text: str) -> str:
    if re.match(r"[^/]*//[^/?]*[{}]", text):
        raise ValueError("a parameter may be in the URL's path or query, but not in its host")
    url = _service_url(text, "https://shop.example/orders/{id}")
    if re.search("[{}]", PLACEHOLDER.sub("", url)):
        raise ValueError("a parameter's name goes in one pair of braces, as in /orders/{id}")
    return url


def _object_schema(given: dict[str, Any]) -> dict[str, Any]:
    """Takes a whole JSON Schema, or a description or a schema for each parameter."""
    if given.get("type") == "object" or isinstance(given.get("required"), list):
        return {"type": "object", "properties": {}} | given
    fields = {}
    for name, field in given.items():
        if not isinstance(field, str | dict):
            raise ValueError(f'{name} must be a description, or a table: {{ type = "integer" }}')
        fields[name] = {"type": "string", "description": field} if isinstance(field, str) else field
    required = [name for name, field in fields.items() if "default" not in field]
    return {"type": "object", "properties": fields, "required": required}


class ServiceSettings(Section):
    """The headers for a team's own HTTP server."""

    token_env: str | None = None
    headers: HttpHeaders = {}
    headers_env: HttpHeaders = {}


class LookupSettings(ServiceSettings):
    """`[agents.NAME.lookup]`: the server that is asked for a call's variables."""

    url: Annotated[str, AfterValidator(_lookup_url)]
    timeout_s: PositiveSeconds = Field(2, le=10)


class HttpToolSettings(ServiceSettings):
    """`[agents.NAME.tools.TOOL]`: an HTTP endpoint. Its `parameters` become a JSON Schema."""

    url: Annotated[str, AfterValidator(_tool_url)]
    description: str = ""
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())
    ] = "GET"
    parameters: Annotated[JsonTable, AfterValidator(_object_schema)] = _object_schema({})
    timeout_s: PositiveSeconds = Field(10, le=30)
    filler: str = ""

    @property
    def placeholders(self) -> set[str]:
        """The parameters that go into the URL or a header."""
        return set(PLACEHOLDER.findall(" ".join([self.url, *self.headers.values()])))

    @pydantic.model_validator(mode="after")
    def _placeholders_get_values(self) -> Self:
        if any(k.lower() == "host" and PLACEHOLDER.search(v) for k, v in self.headers.items()):
            raise ValueError("the header Host cannot have a parameter")
        fields, required = self.parameters["properties"], self.parameters.get("required", [])
        if not (isinstance(fields, dict) and isinstance(required, list)):
            raise ValueError("in parameters, properties must be a table, and required a list")
        for name in sorted(self.placeholders):
            if not isinstance(field := fields.get(name), dict):
                raise ValueError(f"{{{name}}} needs to be in parameters")
            if name not in required and "default" not in field:
                raise ValueError(f"{{{name}}} needs to be required, or to have a default")
        return self
