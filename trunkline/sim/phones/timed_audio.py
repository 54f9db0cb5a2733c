"""One direction of a call, as frames with their times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.media.rtp import rtp_packet

AUDIBLE_RMS = 200  # about -44 dBFS
_LATE, _EARLY = RATE_HZ // 5, 5 * RATE_HZ


class TimedFrame(NamedTuple):
    """A frame of audio, and when it was sent or arrived."""

    at_s: float
    pcm: Pcm
    audible: bool
    packet: rtp_packet.Packet | None = None

    @classmethod
    def of(cls, at_s: float, pcm: Pcm, packet: rtp_packet.Packet | None = None) -> "TimedFrame":
        loud = len(pcm) and np.square(pcm, dtype=np.float32).mean() > AUDIBLE_RMS**2
        return cls(at_s, pcm, bool(loud), packet)

    @property
    def end_s(self) -> float:
        return self.at_s + len(self.pcm) / RATE_HZ


def track(frames: Sequence[TimedFrame], start_s: float | None = None) -> Pcm:
    """Puts packets in order, and silence where none came. By default it starts with the first."""
    start_s = start_s or (frames[0].at_s if frames else 0)
    places, end, before = list[int](), 0, None
    for frame in frames:
        arrival, place = max(round((frame.at_s - start_s) * RATE_HZ), 0), end
        if before and before.packet and frame.packet:
            step = rtp_packet.distance(frame.packet.timestamp, before.packet.timestamp, 32)
            place = places[-1] + step
        if not (before and max(arrival - _LATE, 0) <= place <= arrival + _EARLY):
            place = max(arrival, end)
        places.append(place)
        end, before = max(end, place + len(frame.pcm)), frame
    pcm = np.zeros(end, np.int16)
    for place, frame in zip(places, frames, strict=True):
        pcm[place : place + len(frame.pcm)] = frame.pcm
    return pcm


class Stretch(NamedTuple):
    """When a stretch of sound starts and ends."""

    start_s: float
    end_s: float


def stretches(frames: Sequence[TimedFrame], quiet_s: float) -> list[Stretch]:
    """The sounds that silences of `quiet_s` keep apart."""
    found: list[Stretch] = []
    for frame in frames:
        if frame.audible:
            joins = found and frame.at_s - found[-1].end_s < quiet_s
            found.append(Stretch(found.pop().start_s if joins else frame.at_s, frame.end_s))
    return found
