"""Where a call goes when workers are slow."""

import asyncio
import contextlib

from tests.support.rig import instantly
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.worker_link import WorkerLink
from trunkline.gateway.workers.worker_pool import CASCADE, WorkerPool


class Link(WorkerLink):
    def __init__(self, name):
        super().__init__(None, wire.Welcome(wire.VERSION, name, frozenset(CASCADE), {}, 10))

    def send(self, message):
        if isinstance(message, wire.Lease):
            self.take([wire.Leased(message.lease, True)])

    def beat(self, slow):
        self.take([wire.Heartbeat(slow=slow)])


@contextlib.asynccontextmanager
async def leased():
    pool = WorkerPool(None)
    pool.links = {name: Link(name) for name in "ab"}
    speech = CallSpeech(pool)
    assert await speech.open() and speech.worker == "a"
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
