"""A stream's limits, with injected time."""

from types import SimpleNamespace

from tests.gateway.records.parts import ended_call
from trunkline.gateway.fleet import event_feed
from trunkline.gateway.fleet.event_feed import EventFeed, EventReader
from trunkline.gateway.records.call_events import EventTracker


async def opened():
    reader = EventReader(0)
    frames = reader.frames()
    assert (await anext(frames)).startswith(b"retry:")
    return reader, frames


async def test_an_idle_stream_gets_a_comment():
    reader, frames = await opened()
    for now_s in range(1, event_feed.KEEP_ALIVE_S + 2):
        reader.tick(now_s)
    reader.end()
    assert [each async for each in frames] == [b": keep-alive\n\n"]


async def test_a_reader_that_is_too_many_bytes_behind_is_ended():
    reader, frames = await opened()
    for _ in range(event_feed.MAX_UNSENT_BYTES // 2**20 + 2):
        reader.add(bytes(2**20), 0)
    assert [each async for each in frames] == []


async def test_a_stalled_reader_keeps_no_event_for_long():
    reader, frames = await opened()
    reader.add(b"private words", 100)
    reader.tick(100 + event_feed.MAX_UNSENT_S)
    assert not reader.over
    reader.tick(101 + event_feed.MAX_UNSENT_S)
    assert [each async for each in frames] == []


async def test_nothing_is_replayed_and_the_end_sends_what_is_left():
    feed = EventFeed(None, SimpleNamespace(name="ours"))
    started, *_, ended = EventTracker().new_events(ended_call(1))
    async with feed.running():
        feed.add(started)
        frames = await feed.open()
        feed.add(ended)
    sent = b"".join([each async for each in frames]).decode()
    assert ended.id in sent and started.id not in sent
    assert await feed.open() is None


async def test_streams_are_limited_and_one_that_ends_makes_room():
    feed = EventFeed(None, SimpleNamespace(name="ours"))
    streams = [await feed.open() for _ in range(event_feed.MAX_READERS)]
    assert all(streams) and await feed.open() is None
    await anext(streams[0])
    await streams[0].aclose()
    assert await feed.open()
