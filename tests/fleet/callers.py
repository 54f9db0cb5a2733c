"""Callers who keep a conversation going in a thread of their own, and note every packet."""

import asyncio
import contextlib
import functools
import itertools
import os
import threading
import time
from typing import NamedTuple

from tests.support import servers, speech
from trunkline.common.prose.sentences import TYPICAL_WEIGHT_PER_S, weight
from trunkline.media.audio.g711 import FRAME, RATE_HZ
from trunkline.settings.agents import PhraseSettings
from trunkline.sim.bench.load_generator import LoadGenerator, RtpCaller
from trunkline.sim.bench.scripted_caller import Script
from trunkline.sim.phones.dialler import dialler

_NOTICE_S = weight(PhraseSettings().recording_notice) / TYPICAL_WEIGHT_PER_S


@functools.cache
def _script():
    return Script(speech.prompt("hello-world"))


class Sound(NamedTuple):
    """In seconds of RTP time, so that no delay of the caller's own counts."""

    start_s: float
    end_s: float
    heard_at: float  # the Unix time at which it began

    @property
    def length_s(self):
        return self.end_s - self.start_s


class Caller(RtpCaller):
    def __init__(self, sock, session, seed):
        super().__init__(sock, _script(), seed)
        self.session, self.call_id = session, session.dialog.call_id
        self.sounds, self.last_packet_at = [], 0.0
        self.missing_samples, self._due = 0, 0
        self.hushed = False
        session.listener = self.signal

    @property
    def delays_s(self):
        """Of each turn's reply; None where there was none."""
        return [delay_s for _, delay_s in self.scripted.replies]

    @property
    def asking(self):
        """Whether it has begun a turn that the agent has yet to answer."""
        return self.scripted._next is not None or self.scripted.waits_since(time.time())

    @property
    def finishing(self):
        """Whether its turn has under a fifth of a second to go, or is over."""
        frame = self.scripted._next
        return self.asking and (frame is None or len(self.scripted._speech) - frame < 10)

    @property
    def heard_for_s(self):
        """How long the agent has been speaking, or 0."""
        last = self.sounds[-1] if self.sounds else None
        return last.length_s if last and round(last.end_s * RATE_HZ) == self._due else 0

    @property
    def final_response(self):
        """To the INVITE."""
        messages = (step.message for step in self.session.ladder.steps if step.direction == "in")
        return next(message for message in messages if not message.startswith("SIP/2.0 1"))

    def ask_now(self):
        self.scripted._turn_s, self.hushed = time.time(), False

    def signal(self, event):
        known = self.scripted
        super().signal(event)
        if self.scripted is not known:
            self.scripted.hear = functools.partial(self._hear, self.scripted.hear)

    def send(self, now_s):
        if self.hushed and self.scripted and not self.asking:
            self.scripted._turn_s = now_s + 1
        super().send(now_s)

    def _hear(self, hear, payload, position, at_s):
        audible = self.scripted.answered
        hear(payload, position, at_s)
        self.missing_samples += abs(position - self._due)
        self._due, self.last_packet_at = position + FRAME, at_s
        if self.scripted.answered > audible:
            if self._continues(position):
                self.sounds[-1] = self.sounds[-1]._replace(end_s=self._due / RATE_HZ)
            else:
                self.sounds.append(Sound(position / RATE_HZ, self._due / RATE_HZ, at_s))

    def _continues(self, position):
        """The notice and the greeting are one sound, though a pause may come between the two.

        The greeting is sent only once the control process has heard that the notice is over.
        """
        if not self.sounds:
            return False
        last = self.sounds[-1]
        gap = position - round(last.end_s * RATE_HZ)
        after_notice = len(self.sounds) == 1 and abs(last.length_s - _NOTICE_S) < 0.15
        return gap == 0 or (after_notice and gap < 0.5 * RATE_HZ)


class Phones:
    def __init__(self, loop, sip, generator, stack):
        self._loop, self._sip, self._generator, self._stack = loop, sip, generator, stack
        self._seeds = itertools.count()

    def call(self, count, gap_s=0.05):
        """Returns the callers once each has been answered or refused."""

        def dial():
            sock = self._stack.enter_context(self._sip.rtp_socket())
            self._generator.callers.append(
                caller := Caller(sock, self._sip.call(), next(self._seeds))
            )
            caller.session.start(sock.getsockname()[1])
            return caller

        callers = []
        for _ in range(count):
            callers.append(self.do(dial))
            time.sleep(gap_s)
        servers.eventually(lambda: all(caller.settled.is_set() for caller in callers))
        return callers

    def hang_up(self, callers):
        self.do(lambda: [caller.session.hang_up() for caller in callers])

    def do(self, function):
        """Between two ticks of the callers' clock."""

        async def run():
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(30)


@contextlib.contextmanager
def phones(uri):
    made, over = [], threading.Event()

    async def run():
        with contextlib.suppress(PermissionError):  # like a media process, it must keep time
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -5)
        async with dialler(uri) as sip:
            with contextlib.ExitStack() as stack:
                clock = asyncio.create_task((generator := LoadGenerator()).run())
                made.append(Phones(asyncio.get_running_loop(), sip, generator, stack))
                await asyncio.to_thread(over.wait)
                for caller in generator.callers:
                    caller.session.hang_up()
                await asyncio.sleep(0.2)
                if not clock.cancel():
                    clock.result()

    _script()
    (thread := threading.Thread(target=lambda: asyncio.run(run()))).start()
    try:
        yield servers.eventually(lambda: made)[0]
    finally:
        over.set()
        thread.join()
