"""The atomic steps, and what gateways write around them, against a real Redis."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest
from redis import Redis

from tests.gateway.records.test_records import record
from tests.support import servers
from trunkline.contracts import registry
from trunkline.gateway.calls.moving.checkpoint import Checkpoint, checkpoint_in
from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.ownership.owners import Beat, Owners
from trunkline.gateway.fleet.ownership.rules import Owner, claim_after_s
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.erasure.marks import mark_of

pytestmark = pytest.mark.slow
CHECKPOINT = Checkpoint(answered_by="person")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with servers.redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
async def redis(url):
    async with contextlib.aclosing(await registry.connect(url)) as client:
        await client.flushall()
        yield client


@pytest.fixture
def gateway(redis, tmp_path):
    def make(name):
        store = CallStore(Archive(tmp_path / name))
        mirror, owners = Mirror(redis, store, name), Owners(redis, name)
        return SimpleNamespace(store=store, mirror=mirror, owners=owners)

    return make


async def hold(gateway, call=None, epoch=0):
    gateway.store.take_on(call := call or record(0), CHECKPOINT, epoch)
    await gateway.mirror.write()
    return call


def lost(name):
    return lambda owner, beat: owner.gateway == name


async def test_of_claims_that_race_exactly_one_wins(redis, gateway):
    old = gateway("old")
    for hours in range(10):
        call = await hold(old, record(hours))
        rivals = [Owners(redis, f"new-{number}") for number in range(10)]
        claims = await asyncio.gather(*(each.claim(call.id, lost("old")) for each in rivals))
        (won,) = filter(None, claims)
        assert await old.owners.get(call.id) == won.owner
        assert call.id in await old.owners.calls_of(won.owner.gateway)
        assert (call_record.decode(won.copy), checkpoint_in(won.copy)) == (call, CHECKPOINT)
    assert await old.owners.calls_of("old") == []


async def test_a_call_that_was_given_up_does_not_seem_live_until_the_next_write(gateway):
    new, call = gateway("new"), record(0)
    call.gateway, call.state, call.end_reason = "new", "active", None
    await hold(new, call, epoch=1)
    assert await new.mirror.get(call.id) == [call]
    await new.store.give_up(call, "its phone has gone")
    assert await new.owners.copy_of(call.id) and await new.mirror.get(call.id) == []


async def test_an_emptied_redis_never_has_a_call_without_its_gateway(redis, gateway):
    await hold(gateway("old"))
    await (other := Presence(redis, "other", "http://127.0.0.1:1")).renew()
    assert other.dead == ["old"]


async def test_a_beat_during_a_claim_stops_it(url, gateway):
    old, new = gateway("old"), gateway("new")
    call = await hold(old)
    await old.owners.beat(Beat(0, True, 1), [], [])
    seen = (await new.owners.beat(Beat(0, True, 0), ["old"], [])).beats["old"]

    def thaws_meanwhile(owner, beat):
        with Redis.from_url(url) as other:
            if beat == seen:
                other.set(registry.gateway_key("old", "beat"), "the next")
        return beat == seen

    assert await new.owners.claim(call.id, thaws_meanwhile) is None
    assert await old.owners.get(call.id) == Owner("old")


@pytest.mark.parametrize("then", ["update", "release", "forget"])
async def test_a_former_owner_can_neither_change_nor_delete_the_copy(gateway, then):
    old, new = gateway("old"), gateway("new")
    call = await hold(old)
    claim = await new.owners.claim(call.id, lost("old"))
    (moved := call_record.decode(claim.copy)).gateway = "new"
    await hold(new, moved, claim.owner.epoch)
    getattr(old.store, then)(call if then == "update" else call.id)
    await old.mirror.write()
    assert [copy.gateway for copy in await old.mirror.get(call.id)] == ["new"]


async def test_an_ended_call_leaves_only_an_owner_that_expires_and_only_if_it_moved(redis, gateway):
    old, new = gateway("old"), gateway("new")
    stayed, moved = await hold(old, record(0)), await hold(old, record(1))
    await hold(new, moved, (await new.owners.claim(moved.id, lost("old"))).owner.epoch)
    old.store.release(moved.id)
    for each, call in ((old, stayed), (new, moved)):
        each.store.forget(call.id)
        await each.mirror.write()
    key = registry.owner_key(moved.id)
    assert set(map(registry.text, await redis.keys())) == {registry.GATEWAYS, key}
    assert await redis.ttl(key) > 0
    assert (await old.owners.get(moved.id)).supersedes(Owner("old"))
    assert await old.owners.claim(moved.id, lambda *_: True) is None


async def test_erasure_reaches_the_checkpoint_of_a_dead_gateway(redis, gateway):
    call, other = await hold(gateway("dead")), gateway("other")
    other.store.refuse([mark_of(call.id)])
    await other.mirror.write()
    assert (await other.owners.claim(call.id, lost("dead"))).copy is None


async def test_a_dead_gateways_calls_are_not_ended_while_they_can_be_claimed(gateway):
    dead, other = gateway("dead"), gateway("other")
    (ringing := record(1)).state = "ringing"
    dead.store.update(ringing)
    call = await hold(dead)
    await other.mirror.adopt_calls_of("dead")
    assert await other.store.get(ringing.id) and not await other.store.get(call.id)
    assert await other.owners.calls_of("dead") == [call.id]


def test_each_call_has_one_first_choice_and_they_are_spread():
    def first(call_id):
        waits = {name: claim_after_s(call_id, name, "abc") for name in "abcd"}
        assert max(waits, key=waits.get) == "d"  # which is not taking calls
        (name,) = (name for name in waits if waits[name] == min(waits.values()))
        return name

    chosen = [first(str(number)) for number in range(300)]
    assert all(80 <= chosen.count(name) <= 120 for name in "abc")
