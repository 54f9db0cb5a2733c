"""The config file's keys for LLM servers."""

from typing import Annotated, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, Field

from trunkline.settings.formats.json_table import JsonTable
from trunkline.settings.value_types import PositiveSeconds, Section, checked_url

_OWN_FIELDS = {"messages", "model", "n", "stream", "tools"}
_CREDENTIALS = ("api_key_env", "extra_headers", "extra_headers_env")


def _url(text: str) -> str:
    return checked_url(text, "http", "this must be a URL, such as http://127.0.0.1:8000/v1")


def _request_fields(fields: JsonTable) -> JsonTable:
    if taken := fields.keys() & _OWN_FIELDS:
        raise ValueError(f"{min(taken)} cannot be set here, since Trunkline sets it")
    return fields


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
            raise ValueError(f"{name!r} cannot be the name of a header")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


_Url = Annotated[str, AfterValidator(_url)]
HttpHeaders = Annotated[dict[str, str], AfterValidator(_headers)]


class EndpointSettings(Section):
    """An OpenAI-compatible chat server and its requests, as in `[llm.fallback]`."""

    url: _Url
    model: str
    api_key_env: str | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)
    context_tokens: int | None = Field(None, ge=512)
    extra_body: Annotated[JsonTable, AfterValidator(_request_fields)] = {}
    extra_headers: HttpHeaders = {}
    extra_headers_env: HttpHeaders = {}


class LlmSettings(EndpointSettings):
    """`[llm]`: the chat server that agents with instructions use."""

    timeout_s: PositiveSeconds = 8
    retries: int = Field(1, ge=0, le=5)
    fallback: EndpointSettings | None = None


class LlmOverrides(LlmSettings):
    """`[agents.NAME.llm]`: the keys of `[llm]` that differ for one agent. `false` unsets one."""

    url: _Url = ""
    model: str = ""

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _false_unsets(cls, given: object, info: pydantic.ValidationInfo) -> object:
        return cls.model_fields[str(info.field_name)].default if given is False else given

    def leaves(self, other: LlmSettings) -> bool:
        """Whether it names another server than `other`'s."""
        return bool(self.url) and urlsplit(self.url)[:2] != urlsplit(other.url)[:2]

    def over(self, shared: LlmSettings | None) -> Self:
        """Takes the other keys from `shared`, whose credentials go to its own server alone."""
        kept = dict(shared or {})
        if shared and self.leaves(shared):
            kept = {key: value for key, value in kept.items() if key not in _CREDENTIALS}
        own = {key: getattr(self, key) for key in self.model_fields_set}
        return self.model_copy(update=kept | own)
