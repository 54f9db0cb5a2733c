"""Twilio Media Streams: JSON on a WebSocket, to a far end with a playout buffer of its own.

Speech is sent at the pace of the line, and silence not at all, so whatever piles up in that
buffer after a stall has drained by the next reply. Only a mark's return shows what was heard.
"""

import base64
import selectors
import socket
from collections import deque

import msgspec
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side, State

from trunkline.media import control
from trunkline.media.audio.g711 import FRAME
from trunkline.media.channel import Channel
from trunkline.media.events import Played
from trunkline.media.transports.tcp import TcpTransport

_SILENCE = b"\xff" * FRAME
_CUSHION = 3 * _SILENCE  # ahead of each reply, against the network's jitter
_IDLE_TICKS = 25  # a shorter silence is part of the speech
_BEHIND_S = 0.5  # a mark this late shows a backlog, which silence would only keep up
_MARK_S = 3
_MAX_MESSAGE = 2**16


class Start(msgspec.Struct, rename="camel"):
    """The body of Twilio's `start` message."""

    stream_sid: str
    call_sid: str = ""
    custom_parameters: dict[str, str] = {}
    media_format: dict[str, str | int] = {}


class _Body(msgspec.Struct):
    track: str = "inbound"
    payload: bytes = b""
    digit: str = ""
    name: str = ""


class TwilioMessage(msgspec.Struct):
    """A message from Twilio. The field that `event` names has its body."""

    event: str
    start: Start | None = None
    media: _Body | None = None
    dtmf: _Body | None = None
    mark: _Body | None = None


_decode = msgspec.json.Decoder(TwilioMessage).decode


class TwilioMessages:
    """Parses Twilio's WebSocket after its handshake, without I/O."""

    def __init__(self) -> None:
        self.socket = Protocol(Side.SERVER, max_size=_MAX_MESSAGE)
        self.frames = 0  # of any kind, in the last `feed`
        self._parts = bytearray()

    def feed(self, data: bytes) -> list[TwilioMessage | None]:
        """Returns the messages that `data` completes, with None for each malformed one."""
        self.socket.receive_data(data)
        messages: list[TwilioMessage | None] = []
        self.frames = len(frames := self.socket.events_received())
        for frame in frames:
            if isinstance(frame, Frame) and frame.opcode < Opcode.CLOSE:
                self._parts += frame.data
                if frame.fin:
                    try:
                        messages.append(_decode(self._parts))
                    except (msgspec.DecodeError, ValueError, RecursionError):
                        messages.append(None)
                    self._parts = bytearray()
        return messages


class TwilioTransport(TcpTransport):
    """Carries a call over Twilio Media Streams. Audio counts as played when its mark returns."""

    def __init__(
        self, channel: Channel, sock: socket.socket, selector: selectors.BaseSelector
    ) -> None:
        super().__init__(channel, sock, selector)
        self._messages, self._stream = TwilioMessages(), ""
        self._idle_ticks = _IDLE_TICKS
        self._unmarked: list[Played] = []
        self._marked: deque[tuple[str, Played]] = deque()  # until their marks come back
        self._marks = 0
        self._lag_s = 0.0  # from the last returned mark's sending to its return
        self._confirmed: Played | None = None
        channel.on_played = self._unmarked.append

    def send(self, route: control.Route) -> None:
        payload = self._payload(route)
        was_idle = self._idle_ticks >= _IDLE_TICKS
        self._idle_ticks = self._idle_ticks + 1 if payload == _SILENCE else 0
        draining = payload == _SILENCE and self._waited_s() > _BEHIND_S
        if self._idle_ticks < _IDLE_TICKS and not draining:
            audio = base64.b64encode(_CUSHION * was_idle + payload).decode()
            self._send_event("media", media={"payload": audio})
        for played in self._unmarked:
            self._marks += 1
            self._marked.append((str(self._marks), played))
            self._send_event("mark", mark={"name": str(self._marks)})
        self._unmarked.clear()
        while self._waited_s() > _MARK_S:
            self._confirm()
        self._transmit()

    def flush(self) -> None:
        """Clears Twilio's buffer and forgets the open marks, which come back heard or not."""
        super().flush()
        self._send_event("clear")
        self._transmit()
        self._idle_ticks = _IDLE_TICKS
        last, now_s = self._confirmed, self.channel.now_s
        lag_s = max(self._lag_s, self._waited_s())
        heard = {last.clip: last.samples} if last else {}
        for played in (*(played for _, played in self._marked), *self._unmarked):
            unheard_s = max(played.at_s - (now_s - lag_s), 0)
            samples = played.samples - round(unheard_s * self.channel.playout.rate_hz)
            heard[played.clip] = max(samples, heard.get(played.clip, 0))
            if played.ended:
                self.channel.reports.append(Played(now_s, played.clip, heard[played.clip], True))
        self._marked.clear()
        self._unmarked.clear()

    def feed(self, data: bytes) -> None:
        messages = self._messages.feed(data)
        if self._flooded(self._messages.frames):
            return
        for message in messages:
            if message is None:
                self.channel.counts["rtp_malformed"] += 1
            elif message.media and message.media.track == "inbound":
                self._receive_audio(message.media.payload, 1)
            elif message.dtmf:
                self._receive_dtmf(message.dtmf.digit)
            elif message.mark:
                while any(name == message.mark.name for name, _ in self._marked):
                    self._confirm()
            elif message.start:
                self._stream = self._stream or message.start.stream_sid
            elif message.event == "stop":
                self._end("caller_hangup")
        self._transmit()
        if (protocol := self._messages.socket).state is not State.OPEN:
            orderly = protocol.close_rcvd and protocol.close_rcvd.code in (1000, 1005)
            self._end("caller_hangup" if orderly else "connection_lost")

    def close(self) -> None:
        self.flush()
        if self._messages.socket.state is State.OPEN:
            self._messages.socket.send_close(CloseCode.NORMAL_CLOSURE)
        self._transmit()
        super().close()

    def _waited_s(self) -> float:
        """The age of the oldest mark that has not come back."""
        return self.channel.now_s - self._marked[0][1].at_s if self._marked else 0

    def _confirm(self) -> None:
        _, self._confirmed = self._marked.popleft()
        self._lag_s = self.channel.now_s - self._confirmed.at_s
        self.channel.reports.append(self._confirmed)

    def _send_event(self, event: str, **body: object) -> None:
        if self._messages.socket.state is State.OPEN and not self._over:
            message = {"event": event, "streamSid": self._stream, **body}
            self._messages.socket.send_text(msgspec.json.encode(message))

    def _transmit(self) -> None:
        self._write(b"".join(self._messages.socket.data_to_send()))
