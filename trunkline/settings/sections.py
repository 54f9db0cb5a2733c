"""The config file's tables and keys. The others are in the modules beside it."""

from pathlib import Path
from typing import Self

import pydantic
from pydantic import Field

from trunkline.common.network import Address
from trunkline.settings.agents import AgentSettings, LlmSettings
from trunkline.settings.engines import DuplexSettings, RecognizerSettings, VoiceSettings
from trunkline.settings.fleet import FleetSettings, LogSettings, WebhookSettings
from trunkline.settings.lines import AudioSocketSettings, TwilioSettings, WebRtcSettings
from trunkline.settings.telephony import MediaSettings, SipSettings, TrunkSettings
from trunkline.settings.value_types import FilePath, HostPort, HostPortOrNone, Positive, Section


class HttpSettings(Section):
    listen: HostPort = Address("127.0.0.1", 8080)
    advertise: HostPortOrNone = None
    token_env: str | None = None


class RedisSettings(Section):
    url: str | None = None


class DataSettings(Section):
    dir: FilePath = Path("trunkline-data")
    keep_days: Positive | None = Field(None, le=36_500)


class WorkerSettings(Section):
    listen: HostPort = Address("127.0.0.1", 8081)
    advertise: HostPortOrNone = None
    token_env: str | None = None
    max_calls: int | None = Field(None, ge=1, le=4096)
    memory_gb: Positive | None = None
    random_weights: bool = False


class Settings(Section):
    sip: SipSettings = SipSettings()
    http: HttpSettings = HttpSettings()
    redis: RedisSettings = RedisSettings()
    data: DataSettings = DataSettings()
    fleet: FleetSettings = FleetSettings()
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
    agents: dict[str, AgentSettings] = {}
    trunks: dict[str, TrunkSettings] = {}
    webhooks: dict[str, WebhookSettings] = {}

    @pydantic.model_validator(mode="after")
    def _hand_overs_are_to_agents(self) -> Self:
        for name, agent in self.agents.items():
            if unknown := set(agent.hand_overs) - self.agents.keys():
                raise ValueError(f"agents.{name}.hand_overs: there is no agent {min(unknown)!r}")
            if duplex := [other for other in agent.hand_overs if self.agents[other].duplex]:
                raise ValueError(f"agents.{name}.hand_overs: {duplex[0]!r} is a duplex agent")
        return self
