"""One call's audio from the peer: packets in, and a frame out each tick, at 8 or 16 kHz."""

import functools
from collections import Counter

import numpy as np

from trunkline.common.network import Address
from trunkline.media.audio.codecs import FORMATS, WIDE_HZ, new_codec
from trunkline.media.audio.g711 import FRAME, LAWS
from trunkline.media.audio.jitter_buffer import JitterBuffer
from trunkline.media.audio.pcm import Pcm
from trunkline.media.audio.resample import FrameResampler
from trunkline.media.rtp import rtp_packet

_LOUDEST_NOISE_DB = 45  # below full scale
_RANDOM = np.random.default_rng()


class Receiver:
    """Decodes a peer's audio. It may change among the agreed codecs from packet to packet."""

    def __init__(self, counts: Counter[str]) -> None:
        self.names: dict[int, str] = {}  # by payload type
        self.noise = 0.0
        """The level of the comfort noise that the peer has asked for in place of its silence."""
        self._counts = counts
        self._codec = functools.cache(new_codec)
        self._start(8000)

    def push(self, packet: rtp_packet.Packet) -> None:
        form = FORMATS[self.names[packet.payload_type]]
        if form.decode_hz != self._decode_hz:
            self._start(form.decode_hz)
        if (scale := form.decode_hz // form.clock_hz) != 1:
            packet = packet._replace(timestamp=packet.timestamp * scale & 0xFFFFFFFF)
        self.noise = 0.0
        self.jitter.push(packet)

    def run_from(self, packet: rtp_packet.Packet, source: Address) -> rtp_packet.Run | None:
        """Starts the fast path, if this is the usual packet: one tick of G.711."""
        usual = self.names.get(packet.payload_type) in LAWS and len(packet.payload) == FRAME
        return rtp_packet.Run(packet, source) if usual else None

    def comfort(self, packet: rtp_packet.Packet) -> None:
        """Takes a comfort noise packet (RFC 3389). Only its level is used, not its spectrum."""
        if packet.payload:
            self.noise = 32768 * 10 ** (-max(packet.payload[0] & 127, _LOUDEST_NOISE_DB) / 20)

    def pull(self) -> Pcm:
        frame = self.jitter.pull()
        return self._to_wide.process(frame, WIDE_HZ) if self._decode_hz > WIDE_HZ else frame

    def with_noise(self, frame: Pcm) -> Pcm:
        """Adds comfort noise for a person, to whom dead silence sounds like a lost call."""
        if not self.noise or frame.any():
            return frame
        return _RANDOM.normal(0, self.noise, len(frame)).astype(np.int16)

    def rename(self, names: dict[int, str]) -> None:
        """Takes new payload types. The old stay known, for packets that are still on their way."""
        if any(self.names.get(number, name) != name for number, name in names.items()):
            self._start(self._decode_hz)  # what is waiting would be misread
        self.names |= names

    def _start(self, decode_hz: int) -> None:
        self._decode_hz, self._to_wide = decode_hz, FrameResampler()
        codec, names = self._codec, self.names
        self.jitter = JitterBuffer(decode_hz, lambda kind: codec(names[kind]), self._counts)
