"""The config file's keys, and how file, environment and flags become one `Settings`."""

from trunkline.settings.agents import (
    AgentSettings,
    EndpointSettings,
    IntentSettings,
    LlmSettings,
    McpSettings,
)
from trunkline.settings.fleet import EventType, WebhookSettings
from trunkline.settings.lines import AudioSocketSettings, TwilioSettings, WebRtcSettings
from trunkline.settings.loading import load, secret, token, variable_for
from trunkline.settings.sections import (
    HttpSettings,
    RecognizerSettings,
    Settings,
    VoiceSettings,
    WorkerSettings,
)
from trunkline.settings.telephony import MediaSettings, SipSettings, TransferSettings, TrunkSettings

__all__ = [
    "AgentSettings",
    "AudioSocketSettings",
    "EndpointSettings",
    "EventType",
    "HttpSettings",
    "IntentSettings",
    "LlmSettings",
    "McpSettings",
    "MediaSettings",
    "RecognizerSettings",
    "Settings",
    "SipSettings",
    "TransferSettings",
    "TrunkSettings",
    "TwilioSettings",
    "VoiceSettings",
    "WebRtcSettings",
    "WebhookSettings",
    "WorkerSettings",
    "load",
    "secret",
    "token",
    "variable_for",
]
