"""The config file's keys, and how file, environment and flags become one `Settings`."""

from trunkline.settings.agents import AgentSettings as AgentSettings
from trunkline.settings.agents import EndpointSettings as EndpointSettings
from trunkline.settings.agents import IntentSettings as IntentSettings
from trunkline.settings.agents import LlmSettings as LlmSettings
from trunkline.settings.agents import McpSettings as McpSettings
from trunkline.settings.engines import DuplexSettings as DuplexSettings
from trunkline.settings.engines import RecognizerSettings as RecognizerSettings
from trunkline.settings.engines import VoiceSettings as VoiceSettings
from trunkline.settings.lines import AudioSocketSettings as AudioSocketSettings
from trunkline.settings.lines import TwilioSettings as TwilioSettings
from trunkline.settings.lines import WebRtcSettings as WebRtcSettings
from trunkline.settings.loading import load as load
from trunkline.settings.loading import secret as secret
from trunkline.settings.loading import token as token
from trunkline.settings.loading import variable_for as variable_for
from trunkline.settings.sections import EventType as EventType
from trunkline.settings.sections import Settings as Settings
from trunkline.settings.sections import WebhookSettings as WebhookSettings
from trunkline.settings.sections import WorkerSettings as WorkerSettings
from trunkline.settings.telephony import MediaSettings as MediaSettings
from trunkline.settings.telephony import SipSettings as SipSettings
from trunkline.settings.telephony import TransferSettings as TransferSettings
from trunkline.settings.telephony import TrunkSettings as TrunkSettings
