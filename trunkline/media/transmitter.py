"""One call's audio to the peer: a frame in each tick, and a packet out. Key presses go first."""

from collections import deque

import numpy as np

from trunkline.media.audio.codecs import FORMATS, new_codec
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.control import Route
from trunkline.media.detect import dtmf_tones
from trunkline.media.rtp import dtmf, rtp_packet

_PRESS_TICKS, _END_COPIES, _GAP_TICKS = 6, 3, 4
KEY_S = (_PRESS_TICKS + _END_COPIES - 1 + _GAP_TICKS) * FRAME_S
"""From the start of one key to the start of the next."""
_MAX_KEYS = 256


class Transmitter:
    def __init__(self) -> None:
        self.sender = rtp_packet.RtpSender()
        self.frame: Pcm = np.zeros(0, np.int16)  # the last one, at the codec's rate
        self._coded: Pcm | None = None  # the frame that `_payload` can be sent again for
        self._payload = b""
        self._use("PCMU")
        self._resampler = FrameResampler()
        self.keys: deque[str] = deque()  # still to be pressed
        self._key_tick = self._key_timestamp = 0

    def press(self, keys: str) -> None:
        self.keys.extend(keys[: _MAX_KEYS - len(self.keys)])

    def skip(self, route: Route) -> None:
        self.sender.skip(round(FRAME_S * FORMATS[route.codec].clock_hz))

    def packet(self, frame: Pcm, route: Route) -> bytes:
        if route.codec != self._name:
            self._use(route.codec)
        elif frame is self._coded and not self.keys:
            return self.sender.audio(route.send_type, self._payload, self._step)
        if len(frame) != self._size:
            frame = self._resampler.process(frame, self._rate_hz)
        self.frame = frame
        if self.keys:
            self._coded = None
            key, tick = self.keys[0], self._key_tick
            self._key_tick = (tick + 1) % round(KEY_S / FRAME_S)
            if not self._key_tick:
                self.keys.popleft()
            if route.send_key_type is not None and tick < _PRESS_TICKS + _END_COPIES - 1:
                return self._event(key, tick, route.send_key_type, route)
            frame = np.zeros_like(frame)
            if tick < _PRESS_TICKS:
                frame = dtmf_tones.sound(key, tick * len(frame), len(frame), self._rate_hz)
        self._payload = self._codec.encode(frame)
        self._coded = frame if self._name in LAWS else None  # the others have a memory
        return self.sender.audio(route.send_type, self._payload, self._step)

    def _use(self, name: str) -> None:
        self._name, self._codec, form = name, new_codec(name), FORMATS[name]
        self._rate_hz, self._size = form.encode_hz, round(FRAME_S * form.encode_hz)
        self._step = round(FRAME_S * form.clock_hz)
        self._coded = None

    def _event(self, key: str, tick: int, payload_type: int, route: Route) -> bytes:
        """The last packet goes three times, each with a number of its own (RFC 4733, 2.5.1)."""
        if not tick:
            self._key_timestamp = self.sender.timestamp
        self.skip(route)
        duration = round(min(tick + 1, _PRESS_TICKS) * FRAME_S * route.key_clock_hz)
        payload = dtmf.payload(key, duration, end=tick + 1 >= _PRESS_TICKS)
        return self.sender.packet(payload_type, payload, self._key_timestamp, marker=not tick)
