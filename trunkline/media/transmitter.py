"""One call's audio to the peer: a frame in each tick, and packets out. DTMF goes first."""

from collections import deque

import numpy as np

from trunkline.media.audio.codecs import FORMATS, PTIME_MS, new_codec
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.control import Route
from trunkline.media.detect import dtmf_tones
from trunkline.media.rtp import dtmf, rtp_packet

_PRESS_TICKS, _END_COPIES, _GAP_TICKS = 6, 3, 4
DTMF_DIGIT_S = (_PRESS_TICKS + _END_COPIES - 1 + _GAP_TICKS) * FRAME_S
"""From the start of one DTMF digit to the start of the next."""
_MAX_DIGITS = 256


class Transmitter:
    """Encodes frames as RTP. While DTMF is pending, its events or tones take their place."""

    def __init__(self) -> None:
        self.sender = rtp_packet.RtpSender()
        self.frame: Pcm = np.zeros(0, np.int16)  # the last one, at the codec's rate
        self._coded: Pcm | None = None  # the frame that `_payload` can be sent again for
        self._payload = b""
        self._unsent: Pcm = np.zeros(0, np.int16)  # the start of a packet that is not full yet
        self._use("PCMU", PTIME_MS)
        self._resampler = FrameResampler()
        self.pending_dtmf: deque[str] = deque()
        self._dtmf_tick = self._dtmf_timestamp = 0

    def press(self, digits: str) -> None:
        self.pending_dtmf.extend(digits[: _MAX_DIGITS - len(self.pending_dtmf)])

    def skip(self, route: Route) -> None:
        self._drop_unsent()
        self.sender.skip(round(FRAME_S * FORMATS[route.codec].clock_hz))

    def packet(self, frame: Pcm, route: Route) -> bytes:
        """The tick's packet, on a route whose packets are one tick long."""
        if route.codec != self._name or route.ptime_ms != self._ptime_ms:
            self._use(route.codec, route.ptime_ms)
        elif frame is self._coded and not self.pending_dtmf:
            return self.sender.audio(route.send_type, self._payload, self._step)
        if isinstance(due := self._audio_or_event(frame, route), bytes):
            return due
        self._payload = self._codec.encode(due)
        self._coded = due if self._name in LAWS else None  # the others have a memory
        return self.sender.audio(route.send_type, self._payload, self._step)

    def packets(self, frame: Pcm, route: Route) -> list[bytes]:
        """The packets that this frame completes, whatever their length."""
        if route.codec != self._name or route.ptime_ms != self._ptime_ms:
            self._use(route.codec, route.ptime_ms)
        if isinstance(due := self._audio_or_event(frame, route), bytes):
            return [due]
        audio, size = np.concatenate([self._unsent, due]), self._rate_hz * self._ptime_ms // 1000
        whole = len(audio) - len(audio) % size
        self._unsent = audio[whole:]
        payloads = (self._codec.encode(audio[at : at + size]) for at in range(0, whole, size))
        return [self.sender.audio(route.send_type, each, self._step) for each in payloads]

    def _audio_or_event(self, frame: Pcm, route: Route) -> Pcm | bytes:
        """The tick's audio at the codec's rate, or the DTMF packet that takes its place."""
        if len(frame) != self._size:
            frame = self._resampler.process(frame, self._rate_hz)
        self.frame = frame
        if not self.pending_dtmf:
            return frame
        self._coded = None
        digit, tick = self.pending_dtmf[0], self._dtmf_tick
        self._dtmf_tick = (tick + 1) % round(DTMF_DIGIT_S / FRAME_S)
        if not self._dtmf_tick:
            self.pending_dtmf.popleft()
        if route.send_key_type is not None and tick < _PRESS_TICKS + _END_COPIES - 1:
            return self._event(digit, tick, route.send_key_type, route)
        if tick < _PRESS_TICKS:
            return dtmf_tones.sound(digit, tick * len(frame), len(frame), self._rate_hz)
        return np.zeros_like(frame)

    def _use(self, name: str, ptime_ms: int) -> None:
        self._drop_unsent()
        self._name, self._codec, form = name, new_codec(name, ptime_ms), FORMATS[name]
        self._rate_hz, self._size = form.encode_hz, round(FRAME_S * form.encode_hz)
        self._ptime_ms, self._step = ptime_ms, form.clock_hz * ptime_ms // 1000
        self._coded = None

    def _drop_unsent(self) -> None:
        """Gives up a packet that will not be filled. Its time passes all the same."""
        if len(self._unsent):
            self.sender.skip(len(self._unsent) * FORMATS[self._name].clock_hz // self._rate_hz)
            self._unsent = self._unsent[:0]

    def _event(self, digit: str, tick: int, payload_type: int, route: Route) -> bytes:
        """Makes a DTMF event. The last goes three times, each newly numbered (RFC 4733, 2.5.1)."""
        if not tick:
            self._drop_unsent()
            self._dtmf_timestamp = self.sender.timestamp
        self.skip(route)
        duration = round(min(tick + 1, _PRESS_TICKS) * FRAME_S * route.key_clock_hz)
        payload = dtmf.payload(digit, duration, end=tick + 1 >= _PRESS_TICKS)
        return self.sender.packet(payload_type, payload, self._dtmf_timestamp, marker=not tick)
