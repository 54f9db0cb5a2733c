"""The audio codecs, each behind the same three methods. G.722 and Opus are FFmpeg's."""

import contextlib
from typing import NamedTuple, Protocol

import numpy as np

from trunkline.media.audio import g711
from trunkline.media.audio.pcm import Pcm, from_bytes

WIDE_HZ = 16_000
PTIME_MS = 20
"""A packet's length unless the peer asks for another. It is also one tick."""
_OPUS_BITS_PER_S = 24_000
_NOTHING: Pcm = np.zeros(0, np.int16)


class Format(NamedTuple):
    """A codec's RTP payload type and sample rates."""

    payload_type: int  # in our offers
    clock_hz: int  # of its timestamps. G.722's is half of its real rate (RFC 3551, 4.5.2).
    encode_hz: int
    decode_hz: int


FORMATS = {
    "PCMU": Format(0, 8000, 8000, 8000),
    "PCMA": Format(8, 8000, 8000, 8000),
    "G722": Format(9, 8000, WIDE_HZ, WIDE_HZ),
    "opus": Format(111, 48_000, WIDE_HZ, 48_000),
    "slin": Format(0, 8000, 8000, 8000),  # AudioSocket's, which no SDP names
}
SDP_CODECS = ("PCMU", "PCMA", "G722", "opus")


class Codec(Protocol):
    """An encoder and a decoder for one stream."""

    def encode(self, pcm: Pcm) -> bytes: ...

    def decode(self, payload: bytes) -> Pcm:
        """Decodes a payload. One that is malformed gives no samples."""

    def samples(self, payload: bytes) -> int:
        """Says how many samples `decode` will give."""


def ptime_for(codec: str, ptime: int = PTIME_MS, maxptime: int = 120) -> int:
    """The longest packet of the codec that is within both of a peer's wishes, or the shortest."""
    lengths_ms = (10, 20, 40, 60) if codec == "opus" else range(10, 121, 10)
    return max((ms for ms in lengths_ms if ms <= min(ptime, maxptime)), default=10)


def new_codec(name: str, ptime_ms: int = PTIME_MS) -> Codec:
    """Makes a codec for one stream. G.722 and Opus keep state, so they cannot be shared."""
    return _Linear() if name == "slin" else g711.LAWS.get(name) or _Ffmpeg(name, ptime_ms)


class _Linear:
    def encode(self, pcm: Pcm) -> bytes:
        return pcm.tobytes()

    def decode(self, payload: bytes) -> Pcm:
        return from_bytes(payload[: len(payload) // 2 * 2])

    def samples(self, payload: bytes) -> int:
        return len(payload) // 2


class _Ffmpeg:
    def __init__(self, name: str, ptime_ms: int) -> None:
        import av  # not above, since the control process needs only the formats

        self._av, self._opus, self._sent = av, name == "opus", 0
        if self._opus:
            self._encoder = av.CodecContext.create("libopus", "w")
            self._decoder = av.CodecContext.create("libopus", "r")
            self._encoder.bit_rate = _OPUS_BITS_PER_S
            self._encoder.options = {"application": "voip", "compression_level": "5"}
            self._encoder.options["frame_duration"] = str(ptime_ms)
        else:
            self._encoder = av.AudioCodecContext.create("g722", "w")
            self._decoder = av.AudioCodecContext.create("g722", "r")
            self._encoder.options = {"frame_size": str(WIDE_HZ * ptime_ms // 1000)}
        self._encoder.sample_rate = FORMATS[name].encode_hz
        self._decoder.sample_rate = FORMATS[name].decode_hz
        for context in (self._encoder, self._decoder):
            context.layout, context.format, context.thread_count = "mono", "s16", 1

    def encode(self, pcm: Pcm) -> bytes:
        frame = self._av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
        frame.sample_rate, frame.pts = self._encoder.sample_rate, self._sent
        self._sent += len(pcm)
        return b"".join(map(bytes, self._encoder.encode(frame)))

    def decode(self, payload: bytes) -> Pcm:
        with contextlib.suppress(self._av.FFmpegError):
            frames = self._decoder.decode(self._av.Packet(payload)) if payload else []
            return np.concatenate([_NOTHING, *(frame.to_ndarray()[0] for frame in frames)])
        return _NOTHING

    def samples(self, payload: bytes) -> int:
        return _opus_samples(payload) if self._opus else 2 * len(payload)


def _opus_samples(payload: bytes) -> int:
    """From the packet's table of contents (RFC 6716, 3.1)."""
    config, code = payload[0] >> 3, payload[0] & 3
    if config < 12:
        size = (480, 960, 1920, 2880)[config % 4]
    else:
        size = 480 << config % 2 if config < 16 else 120 << config % 4
    return size * (1, 2, 2, int.from_bytes(payload[1:2]) & 63)[code]
