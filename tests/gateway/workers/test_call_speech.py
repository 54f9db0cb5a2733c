"""Where a call goes when workers are slow, or lack its voice."""

import asyncio
import contextlib

import pytest

from tests.support.rig import instantly
from trunkline.agent.interfaces import SpeechError
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.needs import CASCADE, Needs
from trunkline.gateway.workers.worker_link import WorkerLink
from trunkline.gateway.workers.worker_pool import WorkerPool


class Link(WorkerLink):
    def __init__(self, name, speakers):
        welcome = wire.Welcome(wire.VERSION, name, frozenset(CASCADE), {}, 10, speakers=speakers)
        super().__init__(None, welcome)
        self.reports, self.languages = [], []

    def send(self, message):
        if isinstance(message, wire.Lease):
            self.take([wire.Leased(message.lease, True)])
        elif isinstance(message, wire.Speak):
            self.languages.append(message.language)
            audio = wire.Audio(message.stream, self.welcome.worker.encode())
            self.take([audio, wire.Done(message.stream)])
        elif isinstance(message, wire.Playout):
            self.reports.append(message)

    def beat(self, slow):
        self.take([wire.Heartbeat(slow=slow)])


@contextlib.asynccontextmanager
async def leased(speaker=None, **speakers):
    pool = WorkerPool(None)
    pool.links = {name: Link(name, has) for name, has in (speakers or dict.fromkeys("ab")).items()}
    speech = CallSpeech(pool, Needs(CASCADE, tuple((speaker or "").split())))
    assert await speech.open() and (speaker or speech.worker == "a")
    async with background(speech.fail_over(lambda worker: None)):
        yield speech, *pool.links.values()


@instantly
async def test_slowness_that_follows_a_call_about_moves_it_only_once_in_a_while():
    async with leased() as (speech, a, b):
        a.beat(slow=True)
        await asyncio.sleep(1)
        assert (speech.worker, a.leases) == ("b", 0)
        a.beat(slow=False)
        b.beat(slow=True)
        await asyncio.sleep(25)
        assert speech.worker == "b"
        await asyncio.sleep(10)
        assert speech.worker == "a"
        b.beat(slow=False)
        a.note("lost")
        await asyncio.sleep(1)
        assert speech.worker == "b"


@instantly
async def test_a_slow_worker_is_no_better_than_another_but_is_better_than_none():
    async with leased() as (speech, a, b):
        b.beat(slow=True)
        a.beat(slow=True)
        await asyncio.sleep(3)
        assert speech.worker == "a"
        a.note("lost")
        await asyncio.sleep(3)
        assert speech.worker == "b" and not speech.closed.is_set()


@instantly
async def test_a_call_opens_and_moves_only_where_its_voice_is():
    async with leased("nova", a=["alloy"], b=["nova"], c=["onyx"], d=["nova"]) as (speech, *links):
        for worker, link in (("b", links[1]), ("d", links[3])):
            assert speech.worker == worker
            link.note("lost")
            await asyncio.sleep(3)
        assert speech.closed.is_set()


@instantly
async def test_a_call_with_two_languages_needs_both_voices_whichever_it_speaks_in():
    both = ["john", "dave"]
    async with leased("john dave", a=["john"], b=both, c=["dave"], d=both) as (speech, *links):
        with speech.speak("Hola.", 8000, 1, 0, False, speaker="dave", language="es") as stream:
            assert [pcm async for pcm in stream] == [b"b"]
        links[1].note("lost")
        await asyncio.sleep(1)
        assert speech.worker == "d"


@instantly
async def test_after_a_hand_over_a_call_follows_the_new_voice():
    async def say(voice):
        with speech.speak("Hello.", 8000, 1, 0, False, speaker=voice, language="en-GB") as stream:
            stream.report(0, 2, 0, False)
            return [pcm async for pcm in stream]

    async with leased("nova", a=["nova"], b=["nova"], c=["onyx"], d=["onyx"]) as (speech, *links):
        assert [await say("nova"), await say("onyx")] == [[b"a"], [b"c"]]
        assert [message.credit for message in links[2].reports] == [2]
        assert links[0].languages == links[2].languages == ["en"]
        links[2].note("lost")
        await asyncio.sleep(1)
        assert speech.worker == "d" and await say(None) == [b"d"]
        with pytest.raises(SpeechError, match="has the voice 'echo'"):
            await say("echo")
    speech.close()
    assert [link.leases for link in links] == [0] * 4
