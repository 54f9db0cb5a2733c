"""The config file's tables and keys. The others are in the modules beside it."""

from pathlib import Path
from typing import Literal, Self

import pydantic
from pydantic import Field

from trunkline.contracts.network import Address
from trunkline.settings.agents import AgentSettings, LlmSettings
from trunkline.settings.fleet import FleetSettings, LogSettings, WebhookSettings
from trunkline.settings.lines import AudioSocketSettings, TwilioSettings, WebRtcSettings
from trunkline.settings.telephony import MediaSettings, SipSettings, TrunkSettings
from trunkline.settings.values import FilePath, HostPort, Model, Positive, Section


class HttpSettings(Section):
    listen: HostPort = Address("127.0.0.1", 8080)
    advertise: HostPort | None = None
    token_env: str | None = None


class RedisSettings(Section):
    url: str | None = None


class DataSettings(Section):
    dir: FilePath = Path("trunkline-data")
    keep_days: Positive | None = Field(None, le=36_500)


class WorkerSettings(Section):
    listen: HostPort = Address("127.0.0.1", 8081)
    advertise: str | None = None
    token_env: str | None = None
    max_calls: int | None = Field(None, ge=1, le=4096)
    memory_gb: Positive | None = None
    random_weights: bool = False


class VoiceSettings(Section):
    engine: Literal["piper", "orpheus", "replay", "none"] = "piper"
    model: Model | None = None
    name: str | None = None
    codec: Model = "hubertsiuzdak/snac_24khz"
    device: Literal["cuda", "cpu"] = "cuda"
    dtype: Literal["bfloat16", "fp8", "float32"] = "bfloat16"
    temperature: float = Field(0.6, ge=0, le=2)
    top_p: float = Field(0.8, gt=0, le=1)
    repetition_penalty: float = Field(1.1, ge=1, le=2)
    cache_gb: Positive | None = None
    phrase_cache_mb: float = Field(64, ge=0, le=65536)
    talker: Literal["builtin", "vllm"] = "builtin"
    url: str | None = Field(None, pattern="^https?://")
    api_key_env: str | None = None
    server_command: list[str] = []

    @pydantic.model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.talker != "builtin" and self.engine != "orpheus":
            raise ValueError(f'the talker {self.talker} needs engine = "orpheus"')
        if self.talker == "builtin" and (self.url or self.server_command):
            raise ValueError('url and server_command need talker = "vllm"')
        return self


class RecognizerSettings(Section):
    engine: Literal["whisper", "replay", "none"] = "whisper"
    model: Model = "openai/whisper-base"
    device: Literal["cuda", "cpu"] = "cpu"
    language: str = "en"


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
    llm: LlmSettings | None = None
    agents: dict[str, AgentSettings] = {}
    trunks: dict[str, TrunkSettings] = {}
    webhooks: dict[str, WebhookSettings] = {}

    @pydantic.model_validator(mode="after")
    def _hand_overs_are_to_agents(self) -> Self:
        for name, agent in self.agents.items():
            if unknown := set(agent.hand_overs) - self.agents.keys():
                raise ValueError(f"agents.{name}.hand_overs: there is no agent {min(unknown)!r}")
        return self
