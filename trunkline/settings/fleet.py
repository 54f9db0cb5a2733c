"""The config file's keys for running many processes, and for what operators get from them."""

from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from trunkline.settings.value_types import PositiveSeconds, Seconds, Section

EventType = Literal["call.started", "call.turn", "call.transferred", "call.ended"]


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("this must be a URL, such as https://crm.example/hooks/calls")
    return text.strip()


class FleetSettings(Section):
    drain_s: Seconds = Field(600, ge=0, le=86_400)


class LogSettings(Section):
    format: Literal["text", "json"] = "text"


class WebhookSettings(Section):
    url: Annotated[str, AfterValidator(_web_address)]
    secret_env: str
    events: list[EventType] = Field(list(get_args(EventType)), min_length=1)
    retry_s: PositiveSeconds = 86_400
