"""Many callers on one clock. The kernel times their packets, so our own delays do not count."""

import asyncio
import contextlib
import functools
import gc
import operator
import random
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trunkline.common.network import allow_many_sockets
from trunkline.common.tasks import background, first_of, in_time
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event
from trunkline.gateway.workers.full_collections import no_full_collections
from trunkline.media.audio.g711 import FRAME
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.clock import FrameClock
from trunkline.media.control import Route
from trunkline.media.rtp import ports, rtp_packet
from trunkline.sim.bench.scripted_caller import NO_REPLY_S, Script, ScriptedCaller
from trunkline.sim.phones.dialler import ANSWER_S, Dialler

_JOIN_S = 7  # about one exchange, so that the callers are not in step
CALLS_PER_S = 50
_REDIAL_S = (5, 15)
_READ_TICKS = 5
_SETTLE_S = 2
_MOST_BUSY, _MOST_BEHIND_S = 0.9, 2 * FRAME_S


class RtpCaller:
    """Sends and receives the RTP of one `ScriptedCaller`, which it makes at the answer."""

    def __init__(self, sock: socket.socket, script: Script, seed: int) -> None:
        self.scripted: ScriptedCaller | None = None
        self.fault, self.settled, self.over = "", asyncio.Event(), asyncio.Event()
        self.lost, self.dialled_s = 0, time.time()
        self._socket, self._script, self._seed = sock, script, seed
        self._sender = rtp_packet.RtpSender()
        self._route: Route | None = None
        self._newest: tuple[int, rtp_packet.Packet] | None = None

    def signal(self, event: Event) -> None:
        if isinstance(event, Ended):
            self.fault = "dropped" if self.scripted else f"refused ({event.detail or event.reason})"
            self._route = None
            self.over.set()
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
    held: float = 0  # how many calls were in progress, on average
    cut_off: int = 0  # lines that the agent talked over
    longest_pause_s: float = 0  # within a reply
    stalls: int | None = None  # these two are known only from a gateway's records
    apologies: int | None = None

    @classmethod
    def of_all(cls, shares: Sequence["LoadResult"]) -> "LoadResult":
        """Adds up several generators' results. Of percentiles and loads it takes the worst."""
        worst = "late_p99_s", "late_most_s", "own_cpu", "own_late_p99_s", "longest_pause_s"
        summed = "calls", "faults", "lost_packets", "delays_s", "unanswered", "held", "cut_off"
        ways = dict.fromkeys(worst, max) | dict.fromkeys(summed, operator.add)
        return cls(**{
            name: functools.reduce(way, (getattr(share, name) for share in shares))
            for name, way in ways.items()
        })  # fmt: skip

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
        self.lines = 0  # callers who call again and again
        self._gone: list[RtpCaller] = []
        self._behind_s: list[float] = []

    async def keep_calling(
        self, connect: "Connect", seed: int, call_s: tuple[float, float]
    ) -> None:
        """Is one caller, who hangs up and calls again, or tries again later if that fails."""
        self.lines += 1
        rng = random.Random(seed)
        length_s = rng.uniform(_JOIN_S, call_s[1])  # as if the line had been open for long
        while True:
            with contextlib.ExitStack() as stack:
                self.callers.append(caller := connect(stack, rng.getrandbits(32)))
                stack.callback(self._retire, caller)
                await first_of(caller.over.wait(), asyncio.sleep(length_s))
                while not caller.fault and _waits(caller, time.time()):  # it may be a slow one
                    await asyncio.sleep(_READ_TICKS * FRAME_S)
                fault = caller.fault
            caller.fault = fault  # our own hanging up is none
            await asyncio.sleep(rng.uniform(*_REDIAL_S) * bool(fault))
            length_s = rng.uniform(*call_s)

    def _retire(self, caller: RtpCaller) -> None:
        self.callers.remove(caller)
        self._gone.append(caller)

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
        behind_s = self._behind_s.copy()
        await self._await_replies(until_s)
        for caller in self.callers:
            caller.receive()
        recent_s = time.time() - _SETTLE_S  # one who has only just called again is no fault yet
        callers = [
            c for c in self.callers if not self.lines or _heard(c) or c.dialled_s < recent_s
        ] + self._gone
        answered = [caller.scripted for caller in callers if caller.scripted]
        faults = Counter(filter(None, map(_fault, callers)))
        spans_s = (
            np.clip([s.arrivals_s[0], s.arrivals_s[-1]], from_s, until_s)
            for s in answered
            if s.arrivals_s
        )
        pauses_s = (pause_s for s in answered for at_s, pause_s in s.pauses if at_s >= from_s)
        late_s = [each for scripted in answered for each in scripted.lateness_s(from_s)] or [0]
        replies = [
            delay_s
            for scripted in answered
            for at_s, delay_s in scripted.replies
            if from_s - (delay_s or NO_REPLY_S) <= at_s <= until_s
        ]
        return LoadResult(
            self.lines or len(self.callers),
            faults,
            sum(max(caller.lost, 0) for caller in callers),
            float(np.percentile(late_s, 99)),
            max(late_s),
            [NO_REPLY_S if delay_s is None else delay_s for delay_s in replies],
            replies.count(None),
            own_cpu,
            float(np.percentile(behind_s or [seconds], 99)),
            sum(float(last_s - first_s) for first_s, last_s in spans_s) / (until_s - from_s),
            sum(from_s <= at_s <= until_s for s in answered for at_s in s.cut_off_s),
            max(pauses_s, default=0),
        )

    async def _await_replies(self, until_s: float) -> None:
        """Waits for the turns still open. They are the slowest, so they must not be left out."""
        while time.time() < until_s + NO_REPLY_S + 1 and any(
            _waits(caller, until_s) for caller in self.callers
        ):
            await asyncio.sleep(_READ_TICKS * FRAME_S)


def _waits(caller: RtpCaller, since_s: float) -> bool:
    return bool(caller.scripted and not caller.fault and caller.scripted.waits_since(since_s))


def _heard(caller: RtpCaller) -> bool:
    return bool(caller.scripted and caller.scripted.arrivals_s)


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
    count: int | range,
    connect: Connect,
    join_s: float = _JOIN_S,
    call_s: tuple[float, float] | None = None,
) -> AsyncIterator[LoadGenerator]:
    """Places `count` calls, and yields once all have been answered or refused, and settled.

    With `call_s`, each lasts about so long and is followed by another.
    """
    generator, numbers = LoadGenerator(), range(count) if isinstance(count, int) else count
    allow_many_sockets()
    gc.collect()
    gc.freeze()
    # A full collection would silence every caller at once, and an agent would rightly answer them.
    with no_full_collections(), contextlib.ExitStack() as stack:
        async with background(generator.run()) as group:
            start_s = time.monotonic()
            gap_s = join_s and max(join_s / len(numbers), 1 / CALLS_PER_S)
            lines = []
            for place, number in enumerate(numbers):
                await asyncio.sleep(start_s + place * gap_s - time.monotonic())
                if call_s:
                    lines.append(group.create_task(generator.keep_calling(connect, number, call_s)))
                else:
                    generator.callers.append(connect(stack, number))
            answers = asyncio.gather(*(caller.settled.wait() for caller in generator.callers))
            with contextlib.suppress(TimeoutError):
                await in_time(answers, ANSWER_S)
            await asyncio.sleep(_SETTLE_S)
            yield generator
            for line in lines:  # in turn: all at once would hold up the speech of the last
                line.cancel()
                await asyncio.sleep(1 / CALLS_PER_S)
    await asyncio.sleep(1 + len(numbers) / CALLS_PER_S / 4)  # for the far end to clear them
