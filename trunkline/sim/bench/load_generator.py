"""Many callers on one clock. The kernel times their packets, so our own delays do not count."""

import asyncio
import contextlib
import gc
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np

from trunkline.common.network import allow_many_sockets
from trunkline.common.tasks import background, in_time
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event
from trunkline.media.audio.g711 import FRAME
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.clock import FrameClock
from trunkline.media.control import Route
from trunkline.media.rtp import ports, rtp_packet
from trunkline.sim.bench.scripted_caller import NO_REPLY_S, Script, ScriptedCaller
from trunkline.sim.phones.dialler import ANSWER_S, Dialler

_JOIN_S = 7  # about one exchange, so that the callers are not in step
_CALLS_PER_S = 50
_READ_TICKS = 5
_SETTLE_S = 2
_MOST_BUSY, _MOST_BEHIND_S = 0.9, 2 * FRAME_S


class RtpCaller:
    """Sends and receives the RTP of one `ScriptedCaller`, which it makes at the answer."""

    def __init__(self, sock: socket.socket, script: Script, seed: int) -> None:
        self.scripted: ScriptedCaller | None = None
        self.fault, self.settled = "", asyncio.Event()
        self.lost = 0
        self._socket, self._script, self._seed = sock, script, seed
        self._sender = rtp_packet.RtpSender()
        self._route: Route | None = None
        self._newest: tuple[int, rtp_packet.Packet] | None = None

    def signal(self, event: Event) -> None:
        if isinstance(event, Ended):
            self.fault = "dropped" if self.scripted else f"refused ({event.detail or event.reason})"
            self._route = None
        elif isinstance(event, Connected) and not event.route.early:
            self._route = event.route
            if not self.scripted:
                codec = event.route.codec
                self.scripted = ScriptedCaller(self._script, codec, self._seed, time.time())
        else:
            return
        self.settled.set()

    def send(self, now_s: float) -> None:
        if (route := self._route) and self.scripted:
            packet = self._sender.audio(route.send_type, self.scripted.speak(now_s), FRAME)
            with contextlib.suppress(OSError):
                self._socket.sendto(packet, (route.host, route.port))

    def receive(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                data, _, at_s = ports.receive(self._socket)
                packet, route = rtp_packet.parse(data), self._route
                if packet and route and self.scripted and packet.payload_type in route.audio_types:
                    position, before = self._newest or (0, packet)
                    position += rtp_packet.distance(packet.timestamp, before.timestamp, 32)
                    if self._newest:
                        self.lost += rtp_packet.distance(packet.sequence, before.sequence, 16) - 1
                    self._newest = position, packet
                    self.scripted.hear(packet.payload, position, at_s)


@dataclass(frozen=True)
class LoadResult:
    """What the callers measured over one level of load."""

    calls: int
    faults: Counter[str]
    lost_packets: int
    late_p99_s: float
    late_most_s: float
    delays_s: list[float]  # one that never came counts as NO_REPLY_S
    unanswered: int
    own_cpu: float  # of one core
    own_late_p99_s: float

    @property
    def overload(self) -> str | None:
        """How the generator fell behind, if it did, which makes the load lighter or less even."""
        if self.own_cpu > _MOST_BUSY:
            return f"it used {self.own_cpu:.0%} of its core"
        if self.own_late_p99_s > _MOST_BEHIND_S:
            return f"its own packets left up to {self.own_late_p99_s * 1000:.0f} ms late (p99)"
        return None


class LoadGenerator:
    """Ticks all its callers every 20 ms, and gathers what they measure."""

    def __init__(self) -> None:
        self.callers: list[RtpCaller] = []
        self._behind_s: list[float] = []

    async def run(self) -> None:
        clock, tick = FrameClock(time.monotonic()), 0
        while True:
            now_s, tick = time.time(), tick + 1
            for caller in self.callers:
                caller.send(now_s)
            for caller in self.callers[tick % _READ_TICKS :: _READ_TICKS]:
                caller.receive()
            due_s = clock.due_s + FRAME_S
            await asyncio.sleep(clock.wait_s(time.monotonic()))
            skipped = round((clock.due_s - due_s) / FRAME_S)  # the clock gives up on a long stall
            self._behind_s += [time.monotonic() - due_s] * (1 + skipped)

    async def observe(self, seconds: float) -> LoadResult:
        from_s, cpu_s, self._behind_s = time.time(), time.process_time(), []
        await asyncio.sleep(seconds)
        until_s = time.time()
        own_cpu = (time.process_time() - cpu_s) / (until_s - from_s)
        await self._await_replies(until_s)
        answered = [caller.scripted for caller in self.callers if caller.scripted]
        for caller in self.callers:
            caller.receive()
        faults = Counter(filter(None, map(_fault, self.callers)))
        late_s = [each for scripted in answered for each in scripted.lateness_s(from_s)] or [0]
        replies = [
            delay_s
            for scripted in answered
            for at_s, delay_s in scripted.replies
            if from_s - (delay_s or NO_REPLY_S) <= at_s <= until_s
        ]
        return LoadResult(
            len(self.callers),
            faults,
            sum(max(caller.lost, 0) for caller in self.callers),
            float(np.percentile(late_s, 99)),
            max(late_s),
            [NO_REPLY_S if delay_s is None else delay_s for delay_s in replies],
            replies.count(None),
            own_cpu,
            float(np.percentile(self._behind_s or [seconds], 99)),
        )

    async def _await_replies(self, until_s: float) -> None:
        """Waits for the turns still open. They are the slowest, so they must not be left out."""
        while time.time() < until_s + NO_REPLY_S + 1 and any(
            caller.scripted and not caller.fault and caller.scripted.waits_since(until_s)
            for caller in self.callers
        ):
            await asyncio.sleep(_READ_TICKS * FRAME_S)


def _fault(caller: RtpCaller) -> str:
    if caller.fault or not caller.scripted:
        return caller.fault or "not answered"
    return "" if caller.scripted.arrivals_s else "without RTP"


Connect = Callable[[contextlib.ExitStack, int], RtpCaller]


def over_sip(dialler: Dialler, script: Script) -> Connect:
    def connect(stack: contextlib.ExitStack, number: int) -> RtpCaller:
        sock, session = stack.enter_context(dialler.rtp_socket()), dialler.call()
        session.listener = (caller := RtpCaller(sock, script, number)).signal
        stack.callback(session.hang_up)
        session.start(sock.getsockname()[1])
        return caller

    return connect


@contextlib.asynccontextmanager
async def generate_load(
    count: int, connect: Connect, join_s: float = _JOIN_S
) -> AsyncIterator[LoadGenerator]:
    """Places `count` calls, and yields once all have been answered or refused, and settled."""
    generator = LoadGenerator()
    allow_many_sockets()
    gc.collect()
    gc.freeze()
    with contextlib.ExitStack() as stack:
        async with background(generator.run()):
            start_s, gap_s = time.monotonic(), join_s and max(join_s / count, 1 / _CALLS_PER_S)
            for number in range(count):
                await asyncio.sleep(start_s + number * gap_s - time.monotonic())
                generator.callers.append(connect(stack, number))
            answers = asyncio.gather(*(caller.settled.wait() for caller in generator.callers))
            with contextlib.suppress(TimeoutError):
                await in_time(answers, ANSWER_S)
            await asyncio.sleep(_SETTLE_S)
            yield generator
    await asyncio.sleep(1 + count / _CALLS_PER_S / 4)  # for the far end to clear them
