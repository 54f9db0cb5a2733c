"""The whole config file, and its tables for running the servers."""

from typing import Annotated, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field

from trunkline.common.network import Address
from trunkline.common.prose.language_tables import by_base_language
from trunkline.settings.agents import AgentSettings
from trunkline.settings.analysis import AnalysisSettings
from trunkline.settings.data import DataSettings
from trunkline.settings.engines import DuplexSettings, RecognizerSettings, VoiceSettings
from trunkline.settings.formats.json_table import json_table
from trunkline.settings.lines import AudioSocketSettings, TwilioSettings, WebRtcSettings
from trunkline.settings.llm import LlmSettings
from trunkline.settings.telephony import MediaSettings, SipSettings, TrunkSettings
from trunkline.settings.value_types import (
    FilePathOrNone,
    HostPort,
    HostPortOrNone,
    Positive,
    PositiveSeconds,
    Seconds,
    Section,
    checked_url,
)

EventType = Literal["call.started", "call.turn", "call.transferred", "call.ended", "call.analysed"]


def _webhook_url(text: str) -> str:
    return checked_url(text, "http", "this must be a URL, such as https://crm.example/hooks/calls")


class TlsSettings(Section):
    """The keys for a server's certificate, and for the authorities that its clients trust."""

    tls_certificate: FilePathOrNone = None
    tls_key: FilePathOrNone = None
    tls_ca: FilePathOrNone = None

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self


class HttpSettings(TlsSettings):
    """`[http]`: a gateway's HTTP API and console."""

    listen: HostPort = Address("127.0.0.1", 8080)
    advertise: HostPortOrNone = None
    token_env: str | None = None


class RedisSettings(Section):
    """`[redis]`: where gateways and workers find each other."""

    url: str | None = None


class WorkerSettings(TlsSettings):
    """`[worker]`: a worker's address and limits."""

    listen: HostPort = Address("127.0.0.1", 8081)
    advertise: HostPortOrNone = None
    token_env: str | None = None
    max_calls: int | None = Field(None, ge=1, le=4096)
    memory_gb: Positive | None = None
    random_weights: bool = False
    languages: Annotated[
        dict[str, list[str]], BeforeValidator(by_base_language), BeforeValidator(json_table)
    ] = {}


class FleetSettings(Section):
    """`[fleet]`: how a server leaves its fleet."""

    drain_s: Seconds = Field(600, ge=0, le=86_400)


class ReloadSettings(Section):
    """`[reload]`: how a running gateway loads this file again."""

    import_s: PositiveSeconds = 30


class LogSettings(Section):
    """`[log]`: the format of log lines."""

    format: Literal["text", "json"] = "text"


class WebhookSettings(Section):
    """`[webhooks.NAME]`: a URL that is sent the events of calls."""

    url: Annotated[str, pydantic.AfterValidator(_webhook_url)]
    secret_env: str
    events: list[EventType] = Field(list(get_args(EventType)), min_length=1)
    retry_s: PositiveSeconds = 86_400


class Settings(Section):
    """The whole config file, with variables and flags laid over it."""

    sip: SipSettings = SipSettings()
    http: HttpSettings = HttpSettings()
    redis: RedisSettings = RedisSettings()
    data: DataSettings = DataSettings()
    fleet: FleetSettings = FleetSettings()
    reload: ReloadSettings = ReloadSettings()
    log: LogSettings = LogSettings()
    media: MediaSettings = MediaSettings()
    webrtc: WebRtcSettings = WebRtcSettings()
    twilio: TwilioSettings | None = None
    audiosocket: AudioSocketSettings | None = None
    worker: WorkerSettings = WorkerSettings()
    voice: VoiceSettings = VoiceSettings()
    recognizer: RecognizerSettings = RecognizerSettings()
    duplex: DuplexSettings | None = None
    llm: LlmSettings | None = None
    analysis: AnalysisSettings = AnalysisSettings()
    agents: dict[str, AgentSettings] = {}
    trunks: dict[str, TrunkSettings] = {}
    webhooks: dict[str, WebhookSettings] = {}

    @pydantic.model_validator(mode="after")
    def _each_llm_is_named(self) -> Self:
        for name, agent in self.agents.items():
            if agent.llm and not ((whole := agent.llm.over(self.llm)).url and whole.model):
                raise ValueError(f"agents.{name}.llm needs a url and a model, here or in [llm]")
        return self

    @pydantic.model_validator(mode="after")
    def _hand_overs_are_to_agents(self) -> Self:
        for name, agent in self.agents.items():
            if unknown := set(agent.hand_overs) - self.agents.keys():
                raise ValueError(f"agents.{name}.hand_overs: there is no agent {min(unknown)!r}")
            if duplex := [other for other in agent.hand_overs if self.agents[other].duplex]:
                raise ValueError(f"agents.{name}.hand_overs: {duplex[0]!r} is a duplex agent")
        return self
