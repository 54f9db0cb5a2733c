"""Events on their way through a real Redis."""

import asyncio
import ssl

import httpx
import pytest

from tests.gateway.records.test_records import record
from tests.support import servers
from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.contracts import registry
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.webhooks import Webhook
from trunkline.settings.sections import WebhookSettings

HOOK = WebhookSettings(url="http://127.0.0.1:1/", secret_env="HOOK")


@pytest.fixture
async def redis(tmp_path):
    with servers.redis_server(tmp_path) as url:
        async with await registry.connect(url) as client:
            yield client


@pytest.mark.slow
async def test_one_event_that_is_stuck_does_not_keep_the_later_ones_in_memory(redis):
    outbox = Outbox(redis, "crm", HOOK)
    outbox.restore([(str(n), "{}") for n in range(500)])
    await outbox.write()
    _, *later = await redis.xrange(key := registry.events_key("crm"))
    await redis.xdel(key, *(entry_id for entry_id, _ in later))
    for _ in range(2):
        outbox.forget(await outbox.delivered())
    assert outbox.undelivered == [("0", "{}")]


@pytest.mark.slow
async def test_an_error_that_the_http_client_lets_through_is_only_a_failure(redis, monkeypatch):
    async def send(*request, **options):
        raise ssl.SSLError("certificate required")

    monkeypatch.setenv("HOOK", "a" * 32)
    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    hook = Webhook("crm", HOOK)
    await redis.xadd(registry.events_key("crm"), {"id": "1", "body": "{}"})
    async with background(hook.run(redis, lambda: 0)), asyncio.timeout(30):
        while hook.results["failed"] < 2:
            await asyncio.sleep(0.05)
    assert await redis.xlen(registry.events_key("crm")) == 1


async def test_of_two_copies_of_a_lost_call_the_fuller_is_kept(tmp_path):
    store, id_ = CallStore(Archive(tmp_path)), record(0).id
    for count in (1, 3, 2):
        copy = record(0)
        copy.id, copy.turns = id_, [Turn("caller", "Hello.")] * count
        await store.adopt(copy)
    assert len((await store.get(id_)).turns) == 3


@pytest.mark.parametrize("password", ["12/secret", "secret/12", "secret#1", "[secret"])
async def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(TrunklineError, match="percent-encoded") as error:
        await registry.connect(f"redis://:{password}@127.0.0.1:1")
    assert "secret" not in str(error.value)
