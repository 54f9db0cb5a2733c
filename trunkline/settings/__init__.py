"""The config file's keys, and how file, environment and flags become one `Settings`."""

from trunkline.settings.agents import (
    AgentSettings,
    EndpointSettings,
    IntentSettings,
    LlmSettings,
    McpSettings,
)
from trunkline.settings.engines import DuplexSettings, RecognizerSettings, VoiceSettings
from trunkline.settings.lines import AudioSocketSettings, TwilioSettings, WebRtcSettings
from trunkline.settings.loading import load, secret, token, variable_for
from trunkline.settings.sections import EventType, Settings, WebhookSettings, WorkerSettings
from trunkline.settings.telephony import MediaSettings, SipSettings, TransferSettings, TrunkSettings

__all__ = [
    "AgentSettings",
    "AudioSocketSettings",
    "DuplexSettings",
    "EndpointSettings",
    "EventType",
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
