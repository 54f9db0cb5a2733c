import asyncio

import pytest

from trunkline.common.tasks import in_time


async def test_a_cancellation_that_comes_with_the_result_is_not_lost():
    result = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(in_time(result, 10))
    await asyncio.sleep(0)
    result.set_result(1)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
