"""The messages between the control process and a media process.

Each frame on their socket is a 32-bit length and a msgpack list of (channel, message) pairs.
"""

import math
import struct
from collections.abc import Sequence
from typing import Literal

import msgspec

from trunkline.common.network import Address
from trunkline.media.events import LineEvent

LENGTH = struct.Struct("!I")
NOWHERE = Address("0.0.0.0", 9)
"""The address in the route of a transport that is not plain UDP."""


class MediaMessage(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """The base of all commands and reports."""


class SrtpKeys(msgspec.Struct, frozen=True):
    """The SRTP suite and master keys of a call. Its repr leaves the keys out."""

    suite: str
    ours: bytes
    theirs: bytes

    def __repr__(self) -> str:
        return f"SrtpKeys({self.suite})"


class Route(MediaMessage, frozen=True):
    """Where and how RTP flows. The first one that is not `early` starts the line's clock."""

    host: str
    port: int
    codec: str
    send_type: int
    audio_types: dict[int, str]
    key_types: tuple[int, ...]  # the payload types of DTMF events
    sending: bool
    receiving: bool
    signalling_host: str = ""
    send_key_type: int | None = None  # without one, DTMF is sent as tones
    key_clock_hz: int = 8000
    noise_types: tuple[int, ...] = (13,)  # comfort noise's static type (RFC 3389)
    rtcp_port: int = 0  # the same as `port` when the two share it
    rtcp_host: str = ""
    keys: SrtpKeys | None = None
    symmetric: bool | None = None  # None: only for a peer that is plainly behind a NAT
    early: bool = False  # before the answer: the peer is listened to, and gets silence
    keys_by_info: bool = False  # DTMF is sent in SIP INFO requests
    ptime_ms: int = 20  # how much audio each of our packets holds
    answered: bool = False  # early only since the ACK has yet to come, so the peer's keys are kept
    leaving: bool = False  # another gateway is about to take the peer's stream
    moved: bool = False  # another gateway had the peer's stream before us


class IceServer(msgspec.Struct, frozen=True, omit_defaults=True):
    """A STUN or TURN server, with the fields of a browser's RTCIceServer."""

    urls: str
    username: str = ""
    credential: str = ""


class WebRtc(MediaMessage, frozen=True):
    """Asks for a WebRTC transport that answers a browser's offer."""

    offer: str
    host: str  # to listen on
    advertise: str
    servers: list[IceServer]


class StreamSocket(MediaMessage, frozen=True):
    """Asks for a TCP transport, on the socket that was handed over just before."""

    kind: Literal["twilio", "audiosocket"]
    received: bytes  # what has been read from it already


Order = WebRtc | StreamSocket | None
"""The transport to open. None is RTP over UDP."""


class Open(MediaMessage, frozen=True):
    """Opens a channel. The reply is `Opened` or `Broken`."""

    rate_hz: int  # of what will be played
    order: Order = None


class Tell(MediaMessage, frozen=True):
    """Sends text to a far end that can show it."""

    text: str


class SendDtmf(MediaMessage, frozen=True):
    """Sends DTMF digits to the far end, ahead of any speech."""

    digits: str


class SignalledDtmf(MediaMessage, frozen=True):
    """Passes on a DTMF digit that the peer has sent outside RTP."""

    digit: str


class Loop(MediaMessage, frozen=True):
    """Repeats audio in place of the clips. Empty audio ends that."""

    pcm: bytes


class StartRecording(MediaMessage, frozen=True):
    """Records the channel to a stereo WAV file."""

    path: str


class StopRecording(MediaMessage, frozen=True):
    """Adds no more to the recording."""


class MuteRecording(MediaMessage, frozen=True):
    """Keeps the far end out of the recording, and from any monitor."""

    muted: bool


class SilenceRecording(MediaMessage, frozen=True):
    """Erases the far end's side of the recording between two of the line's times, or both sides."""

    from_s: float
    until_s: float
    both_sides: bool


class Tap(MediaMessage, frozen=True):
    """Starts or stops the `Sound` events, which have all that the far end sends."""

    tapped: bool


class IgnoreBelow(MediaMessage, frozen=True):
    """Sets the level below which speech is not the caller's."""

    level_db: float


class DetectBeeps(MediaMessage, frozen=True):
    """Starts or stops the `Beeped` events."""

    wanted: bool


class Bridge(MediaMessage, frozen=True):
    """Joins two channels, so that they hear each other and nothing else."""

    other: int


class StartMonitor(MediaMessage, frozen=True):
    """Joins a call's channel, or a supervisor's, to the socket that was handed over just before."""

    name: str
    supervisor: bool


class StopMonitor(MediaMessage, frozen=True):
    """Parts a call's channel from one of its monitors."""

    name: str


class TakeOver(MediaMessage, frozen=True):
    """Bridges a call's channel to the monitor of that name. None ends that."""

    name: str | None


class Play(MediaMessage, frozen=True):
    """Adds audio to a clip. `last` completes it."""

    clip: int
    pcm: bytes
    last: bool
    cushion_s: float | None = None


class Pause(MediaMessage, frozen=True):
    """Pauses or resumes the playout of clips."""

    paused: bool


class Flush(MediaMessage, frozen=True):
    """Drops all audio that has not been played."""


class Tenure(MediaMessage, frozen=True):
    """Says, on channel 0, until when no other gateway can have claimed our calls."""

    until_s: float = math.inf  # by `time.monotonic`
    cut_off: bool = False  # the control process runs, but cannot learn whether one has


class HangUp(MediaMessage, frozen=True):
    """Says that the call has ended, so no more audio is due from the far end."""


class Close(MediaMessage, frozen=True):
    """Closes a channel. The reply is `Closed`."""


class Ready(MediaMessage, frozen=True):
    """The process's first message, on channel 0. With an `error` it is also the last."""

    error: str | None = None


class MediaHeartbeat(MediaMessage, frozen=True):
    """A process's health since its last heartbeat. It comes once a second, on channel 0."""

    lateness_s: list[float]  # of each tick
    stalls: int


class Ticked(MediaMessage, frozen=True):
    """Ends each tick's reports, on channel 0, while the process has calls."""

    due_s: float  # by `time.monotonic`: all that was heard until then has been reported


class Opened(MediaMessage, frozen=True):
    """Reports that a channel is open."""

    port: int = 0
    answer: str = ""  # to a WebRTC offer


class Reached(MediaMessage, frozen=True):
    """Reports that a browser is connected, and audio can flow by this route."""

    route: Route
    path: str


class Broken(MediaMessage, frozen=True):
    """Reports that a channel is of no more use, or could not be opened."""

    reason: str
    detail: str = ""


class Deserted(MediaMessage, frozen=True):
    """Reports whether RTP is withheld, since the peer seems to have turned to another gateway."""

    deserted: bool


class EarlySpeech(MediaMessage, frozen=True):
    """Reports speech from before the answer, such as a carrier's announcement."""

    pcm: bytes  # at 16 kHz


class Relay(MediaMessage, frozen=True):
    """Reports a DTMF digit that has crossed the bridge, and must go on by signalling."""

    digit: str


class SupervisorLost(MediaMessage, frozen=True):
    """Reports that no audio comes from the monitor that has taken the call over."""


class Quality(msgspec.Struct, frozen=True):
    """Loss and delay, as we saw them and as the peer reports. It is part of a call's record."""

    loss: float | None = None
    jitter_ms: float | None = None
    peer_loss: float | None = None
    peer_jitter_ms: float | None = None
    round_trip_ms: float | None = None


class Closed(MediaMessage, frozen=True):
    """A channel's last report, with its statistics."""

    counts: dict[str, int] = {}
    quality: Quality = Quality()
    one_way: str | None = None


_PlayoutCommand = Play | Pause | Flush | Loop
_RecordingCommand = StartRecording | StopRecording | MuteRecording | SilenceRecording
_ListeningCommand = _RecordingCommand | Tap | IgnoreBelow | DetectBeeps | SignalledDtmf
_LifeCommand = Open | Route | Bridge | Tenure | HangUp | Close
_MonitorCommand = StartMonitor | StopMonitor | TakeOver
Command = _LifeCommand | Tell | SendDtmf | _PlayoutCommand | _ListeningCommand | _MonitorCommand
_ChannelReport = (
    Opened | Reached | Broken | Deserted | EarlySpeech | Relay | SupervisorLost | Closed
)
Report = Ready | MediaHeartbeat | Ticked | _ChannelReport | LineEvent

decode_commands = msgspec.msgpack.Decoder(list[tuple[int, Command]]).decode
decode_reports = msgspec.msgpack.Decoder(list[tuple[int, Report]]).decode


def frame(messages: Sequence[tuple[int, Command | Report]]) -> bytes:
    body = msgspec.msgpack.encode(messages)
    return LENGTH.pack(len(body)) + body
