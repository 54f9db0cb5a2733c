"""A control process that stops for a while, with its media process's reports left in the socket."""

import asyncio
import contextlib
import socket
import time

import pytest

from tests.support.rig import Rig, freeze, instantly, persona
from trunkline.agent.answering.actions import GreetingOver
from trunkline.agent.api import CallDetails
from trunkline.agent.factory import new_conversation
from trunkline.common.tasks import background
from trunkline.gateway.calls.answers.watch import AnswerWatch
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.media_pool.process_link import ProcessLink
from trunkline.media import control, events
from trunkline.media.audio.pcm import FRAME_S
from trunkline.settings.agents import AgentSettings

FIRST, SECOND = "I have a problem.", "My parcel is late."


class Media:
    """A media process that hears two sentences, 0.3 s apart. Its clock starts with the test."""

    def __init__(self, sock):
        self._sock, self._ticks = sock, 0
        self._events = [
            events.Flowing(0, True),
            events.SpeechStarted(1.06, 1),
            events.SpeechEnded(2.14, 2, f"{FIRST} ".encode(), -20),
            events.SpeechStarted(2.36, 2.3),
            events.SpeechEnded(4.44, 4.3, f"{SECOND} ".encode(), -20),
        ]

    def catch_up(self):
        while (due_s := self._ticks * FRAME_S) <= time.monotonic():
            reports = [(1, event) for event in self._events if event.at_s <= due_s]
            del self._events[: len(reports)]
            reports += [(0, control.MediaHeartbeat([], 0)), (0, control.Ticked(due_s))]
            self._sock.sendall(control.frame(reports))
            self._ticks += 1

    async def run(self):
        while True:
            self.catch_up()
            await asyncio.sleep(FRAME_S)

    async def run_alone(self, from_s, length_s):
        """Has the control process stop at that time, and gives it 2 s after the last word."""
        await asyncio.sleep(from_s)
        freeze(length_s)
        self.catch_up()
        await asyncio.sleep(6.3 - time.monotonic())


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
PAUSES = pytest.mark.parametrize(("from_s", "length_s"), [(2.3, 0), (2.17, 1), (2.3, 1)])


@PAUSES
@instantly
async def test_a_turn_does_not_end_on_a_silence_that_was_only_ours(from_s, length_s):
    rig, pauses = Rig(agent := persona(greeting="")), []
    async with linked() as (line, media):
        line.pause = lambda paused: pauses.append((paused, time.monotonic()))
        talk = new_conversation(line, rig, rig, agent, CallDetails("1", "", ""), lambda: None)
        async with background(talk.run()):
            await media.run_alone(from_s, length_s)
    assert [t.text for t in talk.transcript() if t.role == "caller"] == [f"{FIRST} {SECOND}"]
    assert min(at_s for paused, at_s in pauses if not paused) > 4.3, "the reply was let out"


@PAUSES
@instantly
async def test_nor_does_the_greeting_of_someone_whom_we_have_called(from_s, length_s):
    async with linked() as (line, media):
        watch = AnswerWatch(line, Rig(persona()), AgentSettings())
        line.on_event = watch.hear
        async with watch.running():
            await media.run_alone(from_s, length_s)
    findings = [watch.findings.get_nowait() for _ in range(watch.findings.qsize())]
    greetings = [each for each in findings if isinstance(each, GreetingOver)]
    assert greetings == [GreetingOver("person", f"{FIRST} {SECOND}")]
