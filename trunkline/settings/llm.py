"""The config file's keys for LLM servers."""

from pydantic import Field

from trunkline.settings.value_types import PositiveSeconds, Section


class EndpointSettings(Section):
    """An OpenAI-compatible chat server, as in `[llm.fallback]`."""

    url: str = Field(pattern="^https?://")
    model: str
    api_key_env: str | None = None


class LlmSettings(EndpointSettings):
    """`[llm]`: the chat server that agents with instructions use."""

    timeout_s: PositiveSeconds = 8
    retries: int = Field(1, ge=0, le=5)
    fallback: EndpointSettings | None = None


class LlmOverrides(Section):
    """`[agents.NAME.llm]`: the keys of `[llm]` that differ for one agent."""
