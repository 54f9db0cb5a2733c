"""A simulated caller's phone: it speaks into one call, and times what comes back."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trunkline.gateway.sip.sessions.session import Ended
from trunkline.media.audio.g711 import FRAME, RATE_HZ
from trunkline.media.audio.pcm import FRAME_S, Pcm
from trunkline.media.detect import dtmf_tones
from trunkline.media.rtp import rtp_packet
from trunkline.sim.phones.impairments import Impairments, LossModel, Room
from trunkline.sim.phones.timed_audio import TimedFrame, track

SILENCE: Pcm = np.zeros(FRAME, np.int16)
TONE_FRAMES, GAP_FRAMES = 5, 5


@dataclass(frozen=True)
class HeardReply:
    """The audio of one of the far end's turns."""

    pcm: Pcm
    start_s: float  # when its first audible packet arrived


class Phone:
    """The base of the simulated phones. Audio is at 8 kHz, and times are `time.monotonic()`."""

    def __init__(self, line: Impairments, seed: int) -> None:
        self.line, self._network, self.room = line, LossModel(line, seed), Room(line, seed)
        self.heard: list[TimedFrame] = []
        self.said: list[TimedFrame] = []
        self.ended: Ended | None = None
        self.settled = asyncio.Event()  # answered or not
        self.call_id: str | None = None  # SIP's Call-ID, or over WebRTC the record's id
        self.referred_to: str | None = None
        self.spoke_from_s = self.spoke_until_s = self.ended_s = self.referred_s = 0.0
        self._outgoing: deque[Pcm] = deque()
        self._listened, self._starting = 0, False

    @property
    def recording(self) -> Pcm:
        return track(self.heard)

    async def say(self, pcm: Pcm) -> None:
        """Sends audio in real time. `next_reply` then listens from its last audible moment on."""
        self.spoke_from_s, self._starting = time.monotonic(), True
        self._outgoing.extend(np.pad(pcm, (0, -len(pcm) % FRAME)).reshape(-1, FRAME))
        while self._outgoing and not self.ended:
            await asyncio.sleep(FRAME_S)
        if self._starting:  # it was all too quiet to tell
            self.spoke_until_s, self._starting = time.monotonic(), False

    async def press(self, digits: str) -> None:
        tones = (dtmf_tones.sound(digit, 0, TONE_FRAMES * FRAME, RATE_HZ) for digit in digits)
        await self.say(np.concatenate([np.pad(tone, (0, GAP_FRAMES * FRAME)) for tone in tones]))

    async def hold(self, held: bool) -> None:
        raise NotImplementedError

    async def next_reply(
        self, wait_s: float = 10, quiet_s: float = 1, most_s: float = 120
    ) -> HeardReply | None:
        """Listens until the far end has spoken and fallen quiet. None if it does not speak."""
        first, deadline_s = None, time.monotonic() + wait_s
        while True:
            for heard in self.heard[self._listened :]:
                if heard.audible:
                    first = self._listened if first is None else first
                    deadline_s = min(heard.at_s + quiet_s, self.heard[first].at_s + most_s)
                self._listened += 1
            if self.ended or time.monotonic() >= deadline_s:
                break
            await asyncio.sleep(FRAME_S)
        if first is None:
            return None
        frames = self.heard[max(first - 10, 0) : self._listened]
        return HeardReply(track(frames), self.heard[first].at_s)

    # For the kinds of phone

    def next_frame(self, at_s: float) -> Pcm:
        frame = TimedFrame.of(at_s, self._outgoing.popleft() if self._outgoing else SILENCE)
        if frame.audible:
            if self._starting:
                self.spoke_from_s, self._starting = at_s, False
            self.spoke_until_s, self._listened = at_s, len(self.heard)
        self.said.append(frame._replace(pcm=self.room.colour(frame.pcm)))
        return self.said[-1].pcm

    def over_the_line(self, send: Callable[[], object]) -> None:
        """Sends a packet at once, late, twice or never."""
        for delay_s in self._network.delays_s():
            if delay_s:
                asyncio.get_running_loop().call_later(delay_s, lambda: self.ended or send())
            else:
                send()

    def hear(self, at_s: float, pcm: Pcm, packet: rtp_packet.Packet | None = None) -> None:
        self.heard.append(TimedFrame.of(at_s, pcm, packet))
        self.room.hear(pcm)

    def refer(self, place: str) -> None:
        self.referred_to, self.referred_s = place, time.monotonic()

    def end(self, ended: Ended) -> None:
        if not self.ended:
            self.ended, self.ended_s = ended, time.monotonic()
        self.settled.set()
