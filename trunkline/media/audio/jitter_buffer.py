"""The inbound jitter buffer: packets go in whenever they come, one frame comes out each tick.

Time is counted in samples, and moves only when a frame is pulled. A packet's *transit* is its
arrival time less its timestamp. Audio is played at the worst transit of the last few seconds, so
the delay is as short as the line allows: it grows by waiting for a packet that is missing, and
shrinks by skipping a quiet one.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable

import numpy as np

from trunkline.media.audio.codecs import Codec
from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.media.audio.plc import Plc
from trunkline.media.rtp.rtp_packet import Packet, distance

MAX_DELAY_S = 0.2
_MEMORY_S = 4
_JUMP_S = 1.0
_MAX_PACKETS = 200
_MAX_SKIP_S = 0.5  # in one tick: what is skipped is decoded too, while the other calls wait
_QUIET = 300  # about -40 dBFS


class JitterBuffer:
    """Puts one stream's packets in order, and decodes them at a steady pace."""

    def __init__(self, rate_hz: int, codec: Callable[[int], Codec], counts: Counter[str]) -> None:
        self.delay_s = 0.0
        """Of the audio last played, from an arbitrary start: only its changes mean anything."""
        self._rate_hz = rate_hz
        self._frame = round(FRAME_S * rate_hz)
        self._max_delay = round(MAX_DELAY_S * rate_hz)
        self._codec = codec  # of a payload type
        self._counts = counts
        self._plc = Plc(rate_hz)
        self._queue: list[tuple[int, Packet]] = []  # a heap, by position on our own timeline
        self._decoded: Pcm = np.zeros(0, np.int16)
        self._now = 0
        self._cursor = 0  # the position of the next sample to decode
        self._newest: tuple[int, Packet] | None = None
        self._played: Packet | None = None
        self._not_audio: deque[int] = deque(maxlen=_MAX_PACKETS)  # their sequence numbers
        self._transits: deque[list[int]] = deque(maxlen=_MEMORY_S)  # [second, least, most]
        self._least = self._target = 0  # of those
        self._gaps = 0  # that went before restarts: they add to transits, and not to the delay
        self._second_ends = 0
        self._in_order = False  # whether the last packet pushed is the newest

    def pass_over(self, packet: Packet) -> None:
        """Notes a DTMF or comfort noise packet, so that its sequence number is not counted lost."""
        self._not_audio.append(packet.sequence)

    def push(self, packet: Packet) -> None:
        position = self._place(packet)
        self._in_order = self._newest is not None and self._newest[1] is packet
        if len(self._queue) >= _MAX_PACKETS:
            self._counts["rtp_overflow"] += 1
        elif self._queue and any(position == queued for queued, _ in self._queue):
            self._counts["rtp_duplicate"] += 1
        else:
            self._note_transit(self._now - position)
            if position < self._cursor:
                self._counts["rtp_late"] += 1
            else:
                heapq.heappush(self._queue, (position, packet))

    def push_next(self, packet: Packet) -> None:
        """A fast `push` for the packet that is one frame after the last one pushed."""
        if self._in_order and self._newest and self._now < self._second_ends:
            position, (_, least, most) = self._newest[0] + self._frame, self._transits[-1]
            room = position >= self._cursor and len(self._queue) < _MAX_PACKETS
            if room and least <= self._now - position <= most:
                self._newest = entry = position, packet
                return heapq.heappush(self._queue, entry)
        return self.push(packet)

    def pull(self) -> Pcm:
        """The next 20 ms: what arrived, PLC where it did not, then silence."""
        due = self._now - self._target
        self._now += self._frame
        if self._queue and self._queue[0][0] == self._cursor == due and not len(self._decoded):
            self._played = packet = heapq.heappop(self._queue)[1]  # on time, as it nearly always is
            pcm = self._codec(packet.payload_type).decode(packet.payload)
            self._cursor += (size := len(pcm))
            self.delay_s = (self._target - self._gaps) / self._rate_hz
            if size == self._frame:
                return self._plc.real(pcm)
            self._decoded = pcm
        may_skip = _MAX_SKIP_S * self._rate_hz
        while len(self._decoded) < self._frame and self._queue and may_skip > 0:
            position, packet = self._queue[0]
            at = due + len(self._decoded)
            if position > max(self._cursor, at):
                break  # what belongs before it may still come
            heapq.heappop(self._queue)
            pcm = self._play(position, packet)
            behind = at - self._cursor
            if behind >= 0 and self._queue and (behind > self._max_delay or _quiet(pcm)):
                may_skip -= len(pcm)
                continue
            self.delay_s = (self._target - self._gaps + at - position) / self._rate_hz
            self._decoded = np.concatenate([self._decoded, pcm]) if len(self._decoded) else pcm
        frame, self._decoded = self._decoded[: self._frame], self._decoded[self._frame :]
        if len(frame):
            frame = self._plc.real(frame)
        if len(frame) < self._frame:
            frame = np.concatenate([frame, self._plc.missing(self._frame - len(frame))])
        return frame

    def _play(self, position: int, packet: Packet) -> Pcm:
        pcm = self._codec(packet.payload_type).decode(packet.payload)
        before = self._played
        if before and before.ssrc == packet.ssrc and position > self._cursor and not packet.marker:
            # Without missing numbers the gap is the sender's own silence, or its DTMF events.
            numbers = distance(packet.sequence, before.sequence, 16) - 1
            if numbers > 0:
                numbers -= sum(
                    0 < (n - before.sequence) % 2**16 <= numbers for n in self._not_audio
                )
            if lost := max(min(numbers, (position - self._cursor) // max(len(pcm), 1)), 0):
                self._counts["rtp_lost"] += lost
        self._played, self._cursor = packet, position + len(pcm)
        return pcm

    def _place(self, packet: Packet) -> int:
        """Puts the packet on our timeline, starting afresh where the sender's own clock jumps."""
        if self._newest is not None:
            anchor, newest = self._newest
            step = distance(packet.timestamp, newest.timestamp, 32)
            order = distance(packet.sequence, newest.sequence, 16)
            early = self._least - (self._now - anchor - step)
            jump = _JUMP_S * self._rate_hz
            went_back = step < -jump or (order > 0 and step <= 0)
            stood_still = order > 0 and early < -jump and (packet.marker or early < -2 * jump)
            if packet.ssrc == newest.ssrc and not (went_back or stood_still) and early < jump:
                if step > 0:
                    self._newest = (anchor + step, packet)
                return anchor + step
        position = self._cursor
        if self._queue:
            last, waiting = max(self._queue)
            position = last + self._codec(waiting.payload_type).samples(waiting.payload)
        if self._now - position > self._target:
            self._gaps += self._now - position - self._least
        self._transits.clear()
        self._least = self._target = self._second_ends = 0
        self._newest = (position, packet)
        return position

    def _note_transit(self, transit: int) -> None:
        second = self._now // self._rate_hz
        if self._transits and (last := self._transits[-1])[0] == second:
            if last[1] <= transit <= last[2]:
                return
            last[1:] = min(last[1], transit), max(last[2], transit)
        else:
            self._transits.append([second, transit, transit])
            self._second_ends = (second + 1) * self._rate_hz
        _, least, most = zip(*self._transits, strict=True)
        self._least = min(least)
        self._target = min(max(most), self._least + self._max_delay)


def _quiet(pcm: Pcm) -> bool:
    return bool(pcm.max(initial=0) < _QUIET and pcm.min(initial=0) > -_QUIET)
