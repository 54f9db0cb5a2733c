"""A media process's heartbeats, against the watch that the control process keeps on them."""

import asyncio

import pytest

from tests.support.rig import instantly
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.gateway.media_pool.process_link import ProcessLink
from trunkline.media import control
from trunkline.media.clock import Pulse


async def watched(tick_s, ticks=200):
    """Runs a process whose ticks take that long, and returns the heartbeats that were heard."""
    now_s, reader, heard = asyncio.get_running_loop().time, asyncio.StreamReader(), []
    pulse = Pulse(now_s())
    async with background(ProcessLink(reader, None, None).run(heard.append)):
        for tick in range(ticks):
            if lateness_s := pulse.tick(now_s(), tick):
                reader.feed_data(control.frame([(0, control.MediaHeartbeat(lateness_s, 0))]))
            await asyncio.sleep(tick_s)
    return heard


@pytest.mark.parametrize(("tick_s", "most_ticks"), [(0.02, 50), (0.2, 9), (3, 2)])
@instantly
async def test_a_process_that_is_short_of_cpu_is_not_taken_for_hung(tick_s, most_ticks):
    heard = await watched(tick_s)
    assert max(len(each.lateness_s) for each in heard) == most_ticks
    told = [late_s for each in heard for late_s in each.lateness_s]
    assert told == list(range(len(told))) and len(told) > 200 - most_ticks


@instantly
async def test_one_that_has_stopped_is():
    with pytest.raises(TrunklineError, match="hung"):
        await watched(6)
