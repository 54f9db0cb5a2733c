"""The messages between the control process and a media process.

Each frame on their socket is a 32-bit length and a msgpack list of (channel, message) pairs.
"""

import struct
from collections.abc import Sequence
from typing import Literal

import msgspec

from trunkline.common.network import Address
from trunkline.media.events import LineEvent
from trunkline.media.rtp.rtp_packet import COMFORT_NOISE

LENGTH = struct.Struct("!I")
NOWHERE = Address("0.0.0.0", 9)
"""In the route of a wire that knows its own way."""


class MediaMessage(msgspec.Struct, frozen=True, tag=True, array_like=True):
    pass


class SrtpKeys(msgspec.Struct, frozen=True):
    suite: str
    ours: bytes
    theirs: bytes

    def __repr__(self) -> str:
        return f"Keys({self.suite})"


class Route(MediaMessage, frozen=True):
    """Where and how RTP flows. The first one that is not `early` starts the line's clock."""

    host: str
    port: int
    codec: str
    send_type: int
    audio_types: dict[int, str]
    key_types: tuple[int, ...]
    sending: bool
    receiving: bool
    signalling_host: str = ""
    send_key_type: int | None = None  # without one, keys are sent as tones
    key_clock_hz: int = 8000
    noise_types: tuple[int, ...] = (COMFORT_NOISE,)
    rtcp_port: int = 0  # the same as `port` when the two share it
    rtcp_host: str = ""
    keys: SrtpKeys | None = None
    symmetric: bool | None = None  # None: only for a peer that is plainly behind a NAT
    early: bool = False  # before the answer: the peer is listened to, and gets silence
    keys_by_info: bool = False


class IceServer(msgspec.Struct, frozen=True, omit_defaults=True):
    """As a browser takes it."""

    urls: str
    username: str = ""
    credential: str = ""


class WebRtc(MediaMessage, frozen=True):
    offer: str
    host: str  # to listen on
    advertise: str
    servers: list[IceServer]


class StreamSocket(MediaMessage, frozen=True):
    """Its socket has been handed over just before."""

    kind: Literal["twilio", "audiosocket"]
    received: bytes  # what has been read from it already


Order = WebRtc | StreamSocket | None
"""The wire to open. None is RTP over UDP."""


class Open(MediaMessage, frozen=True):
    rate_hz: int  # of what will be played
    order: Order = None


class Tell(MediaMessage, frozen=True):
    text: str


class SendDtmf(MediaMessage, frozen=True):
    keys: str


class SignalledDtmf(MediaMessage, frozen=True):
    """The peer has sent a key outside RTP."""

    key: str


class Loop(MediaMessage, frozen=True):
    pcm: bytes


class StartRecording(MediaMessage, frozen=True):
    path: str


class MuteRecording(MediaMessage, frozen=True):
    """Keeps the far end out of the recording."""

    concealed: bool


class Tap(MediaMessage, frozen=True):
    """Whether all that the far end sends is to be reported."""

    tapped: bool


class IgnoreBelow(MediaMessage, frozen=True):
    """Speech that is fainter than this is not the caller's."""

    level_db: float


class Bridge(MediaMessage, frozen=True):
    """From now on, the two channels hear each other and nothing else."""

    other: int


class Play(MediaMessage, frozen=True):
    clip: int
    pcm: bytes
    last: bool


class Pause(MediaMessage, frozen=True):
    paused: bool


class Flush(MediaMessage, frozen=True):
    pass


class Close(MediaMessage, frozen=True):
    pass


class Ready(MediaMessage, frozen=True):
    """The process's first message, on channel 0. With an `error` it is also the last."""

    error: str | None = None


class MediaHeartbeat(MediaMessage, frozen=True):
    """Once a second, on channel 0: what has happened since the last."""

    lateness_s: list[float]  # of each tick
    stalls: int


class Opened(MediaMessage, frozen=True):
    port: int = 0
    answer: str = ""  # to a WebRTC offer


class Reached(MediaMessage, frozen=True):
    """A browser is connected, and audio can flow by this route."""

    route: Route
    path: str


class Broken(MediaMessage, frozen=True):
    """The channel is of no more use, or could not be opened."""

    reason: str
    detail: str = ""


class EarlySpeech(MediaMessage, frozen=True):
    pcm: bytes  # at 16 kHz


class Relay(MediaMessage, frozen=True):
    """A key has crossed the bridge, and must go on by signalling."""

    key: str


class Quality(msgspec.Struct, frozen=True):
    """Of what we received, and of what the peer says that it did. It is part of a call's record."""

    loss: float | None = None
    jitter_ms: float | None = None
    peer_loss: float | None = None
    peer_jitter_ms: float | None = None
    round_trip_ms: float | None = None


class Closed(MediaMessage, frozen=True):
    counts: dict[str, int] = {}
    quality: Quality = Quality()
    one_way: str | None = None


Command = (
    Open
    | Route
    | Play
    | Pause
    | Flush
    | Tell
    | SendDtmf
    | SignalledDtmf
    | Loop
    | StartRecording
    | MuteRecording
    | Tap
    | IgnoreBelow
    | Bridge
    | Close
)
Report = (
    Ready | MediaHeartbeat | Opened | Reached | Broken | EarlySpeech | Relay | Closed | LineEvent
)

decode_commands = msgspec.msgpack.Decoder(list[tuple[int, Command]]).decode
decode_reports = msgspec.msgpack.Decoder(list[tuple[int, Report]]).decode


def frame(messages: Sequence[tuple[int, Command | Report]]) -> bytes:
    body = msgspec.msgpack.encode(messages)
    return LENGTH.pack(len(body)) + body
