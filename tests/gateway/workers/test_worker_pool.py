import asyncio
import contextlib
from types import SimpleNamespace

from trunkline.contracts import registry
from trunkline.gateway.workers.lease import WorkerLease
from trunkline.gateway.workers.worker_pool import WorkerPool


async def test_it_stops_even_if_the_redis_client_swallows_the_cancellation(monkeypatch):
    asked = asyncio.Event()

    async def adverts(redis):
        if not asked.is_set():
            asked.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Future()
        return []

    monkeypatch.setattr(registry, "adverts", adverts)
    running = asyncio.create_task(WorkerPool(None).run())
    await asked.wait()
    running.cancel()
    await asyncio.wait([running], timeout=10)
    assert running.cancelled()


async def test_a_redial_gets_the_lease_that_the_last_call_is_just_giving_up(monkeypatch):
    answers = [None, "lease", None, None]

    async def lease(link, duplex):
        return answers.pop(0)

    monkeypatch.setattr(WorkerLease, "on", lease)
    pool = WorkerPool(None)
    pool.able = lambda role, speaker: [SimpleNamespace(room=0)]
    assert await pool.lease("speak", insist=False) is None
    assert [await pool.lease("speak", insist=True) for _ in range(2)] == ["lease", None]
    assert answers == []
