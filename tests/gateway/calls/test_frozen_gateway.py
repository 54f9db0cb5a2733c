"""A control process or a media process that stops for a while, in the middle of a caller's turn."""

import asyncio
import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from tests.support.rig import Rig, freeze, instantly, persona
from trunkline.agent.answering.actions import GreetingOver
from trunkline.agent.api import CallDetails
from trunkline.agent.factory import new_conversation
from trunkline.common.tasks import background
from trunkline.gateway.calls.answers.watch import AnswerWatch
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.media_pool.process_link import ProcessLink, process_link
from trunkline.media import control, events
from trunkline.media.audio.pcm import FRAME_S
from trunkline.media.clock import FrameClock
from trunkline.media.detect import vad
from trunkline.media.process import Options
from trunkline.settings.agents import AgentSettings

FIRST, SECOND = "I have a problem.", "My parcel is late."


class Media:
    """A media process that hears two sentences, 0.3 s apart. Its clock starts with the test."""

    def __init__(self, sock):
        self._sock, self._ticks, self._clock = sock, 0, FrameClock(0)
        self._events = [
            events.Flowing(0, True),
            events.SpeechStarted(1.06, 1),
            events.SpeechEnded(2.14, 2, f"{FIRST} ".encode(), -20),
            events.SpeechStarted(2.36, 2.3),
            events.SpeechEnded(4.44, 4.3, f"{SECOND} ".encode(), -20),
        ]

    def catch_up(self, frozen=True):
        """Unless it was `frozen` too, each tick is as if it had run when it was due."""
        while (due_s := self._clock.due_s) <= time.monotonic():
            line_s = self._ticks * FRAME_S
            reports = [(1, event) for event in self._events if event.at_s <= line_s]
            del self._events[: len(reports)]
            if self._clock.skipped:
                reports.append((1, events.Flowing(line_s, True)))
            reports += [(0, control.MediaHeartbeat([], 0)), (0, control.Ticked(due_s))]
            self._sock.sendall(control.frame(reports))
            self._ticks += 1
            self._clock.wait_s(time.monotonic() if frozen else due_s)

    async def run(self):
        while True:
            self.catch_up()
            await asyncio.sleep(FRAME_S)

    async def pause(self, from_s, length_s, both):
        """Has the control process or both stop at that time, and waits until all is said."""
        await asyncio.sleep(from_s)
        freeze(length_s)
        self.catch_up(frozen=both)
        await asyncio.sleep(6.3 + both * length_s - time.monotonic())


@contextlib.asynccontextmanager
async def linked():
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    link, media = ProcessLink(reader, writer, None), Media(theirs)
    line = MediaLine(link, 1, 8000)
    link.receivers[1] = line.receive
    with theirs, contextlib.closing(writer):
        async with background(link.run(lambda heartbeat: None), media.run()):
            yield line, media


@pytest.fixture(autouse=True)
def quick_models(monkeypatch):
    monkeypatch.setattr("tests.support.rig.RECOGNITION_S", 0.04)
    monkeypatch.setattr("tests.support.rig.VOICE_S", 0.04)


# It stops while the first sentence is being recognised, or when a speculative reply is in hand.
PAUSES = pytest.mark.parametrize(
    "pause", [(2.3, 0, False), (2.17, 1, False), (2.3, 1, False), (2.17, 1, True), (2.27, 1, True)]
)


@PAUSES
@instantly
async def test_a_turn_does_not_end_on_a_silence_that_was_only_ours(pause):
    rig, pauses = Rig(agent := persona(greeting="")), []
    async with linked() as (line, media):
        line.pause = lambda paused: pauses.append((paused, time.monotonic()))
        talk = new_conversation(line, rig, rig, agent, CallDetails("1", "", ""), lambda: None)
        async with background(talk.run()):
            await media.pause(*pause)
    assert [t.text for t in talk.transcript() if t.role == "caller"] == [f"{FIRST} {SECOND}"]
    assert min(at_s for paused, at_s in pauses if not paused) > 4.3, "the reply was let out"


@PAUSES
@instantly
async def test_nor_does_the_greeting_of_someone_whom_we_have_called(pause):
    async with linked() as (line, media):
        watch = AnswerWatch(line, Rig(persona()), AgentSettings())
        line.on_event = watch.hear
        async with watch.running():
            await media.pause(*pause)
    findings = [watch.findings.get_nowait() for _ in range(watch.findings.qsize())]
    greetings = [each for each in findings if isinstance(each, GreetingOver)]
    assert greetings == [GreetingOver("person", f"{FIRST} {SECOND}")]


@pytest.mark.slow
async def test_a_real_media_process_gives_a_lines_time_when_it_has_skipped_ticks():
    options = Options("127.0.0.1", 31000, 31099, 60, 60, str(vad.fetch_model()))
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        async with process_link("trunkline.media.process", options) as link:
            await link.ready()
            line = MediaLine(link, 1, 8000)
            link.receivers[1] = line.receive
            async with background(link.run(lambda heartbeat: None)), asyncio.timeout(20):
                line.send(control.Open(8000))
                line.send(
                    control.Route(*peer.getsockname(), "PCMU", 0, {0: "PCMU"}, (), True, True)
                )
                assert await line.events.get() == events.Flowing(0, True)
                os.kill(pid := newest_child(), signal.SIGSTOP)
                await asyncio.sleep(0.5)
                os.kill(pid, signal.SIGCONT)
                again = await line.events.get()
    assert again == events.Flowing(again.at_s, True) and again.at_s > 0


def newest_child():
    return int(Path("/proc/thread-self/children").read_text().split()[-1])
