"""Carries audio between a call's channel and a supervisor's, which may be in two processes.

Each has one end of a socket pair, on which a message is one frame at 16 kHz. Neither end waits
for the other: a frame that does not fit is dropped, and one that has not come is silence.
"""

import contextlib
import socket
from collections import deque

import numpy as np

from trunkline.media import control
from trunkline.media.audio.codecs import WIDE_HZ
from trunkline.media.audio.pcm import FRAME_S, Pcm, from_bytes, quiet_start
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.channel import BridgeEnd, Channel

_SILENCE: Pcm = np.zeros(round(FRAME_S * WIDE_HZ), np.int16)
_MOST_FRAMES = 8  # that wait here, since the two processes do not tick together
_LOOK_AHEAD_TICKS = 4  # in which a DTMF tone is found, so that its start can be hidden too
_STALE_S = 0.5
_UNHEARD_TICKS = round(2 / FRAME_S)


class MonitorEnd(BridgeEnd):
    """One end of the pair. Each tick, `receive` is called before its channel, and `send` after."""

    def __init__(self, channel: Channel, sock: socket.socket) -> None:
        super().__init__()
        self.channel, self._socket = channel, sock
        self._frames: deque[Pcm] = deque(maxlen=_MOST_FRAMES)
        self._frame, self._empty_ticks = _SILENCE, 0
        self._far_end = FrameResampler()
        sock.setblocking(False)

    def voice(self) -> Pcm:
        return self._frame

    def receive(self) -> None:
        frames = self._frames
        with contextlib.suppress(OSError):
            while data := self._socket.recv(_SILENCE.nbytes):
                frames.append(from_bytes(data))
        if len(frames) > 2 and quiet_start(frames[0]) == len(_SILENCE):
            frames.popleft()  # a backlog is delay, and a pause is where it can go unheard
        self._empty_ticks = 0 if frames else self._empty_ticks + 1
        self._frame = frames.popleft() if frames else _SILENCE

    def send(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._socket.close()

    def _write(self, frame: Pcm) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(frame.tobytes())


class SupervisorEnd(MonitorEnd):
    """The browser's end. Its microphone is passed on for as long as packets come."""

    def __init__(self, channel: Channel, sock: socket.socket) -> None:
        super().__init__(channel, sock)
        channel.bridge(self)

    def send(self) -> None:
        if self.channel.route and self.channel.quiet_s < _STALE_S:
            self._write(self._far_end.process(self.channel.heard, WIDE_HZ))


class CallEnd(MonitorEnd):
    """The call's end. What comes to it goes nowhere, until the call is bridged to it."""

    def __init__(self, channel: Channel, sock: socket.socket) -> None:
        super().__init__(channel, sock)
        self._near_end = FrameResampler()
        self._ahead = deque([_SILENCE] * _LOOK_AHEAD_TICKS, _LOOK_AHEAD_TICKS)

    def receive(self) -> None:
        super().receive()
        if self.bridged and self._empty_ticks >= _UNHEARD_TICKS:
            self._empty_ticks = 0
            self.channel.reports.append(control.SupervisorLost())

    def send(self) -> None:
        """A listener gets both sides. One who talks gets the caller alone, and without delay."""
        channel = self.channel
        caller = self._far_end.process(channel.heard, WIDE_HZ)
        if channel.now_s < channel.private_until_s:
            caller = _SILENCE
            self._ahead.extend([_SILENCE] * _LOOK_AHEAD_TICKS)
        both = self._ahead[0].astype(np.int32) + self._near_end.process(channel.sent, WIDE_HZ)
        self._ahead.append(caller)
        self._write(caller if self.bridged else both.clip(-32768, 32767).astype(np.int16))
