import asyncio

import pytest

from trunkline.common.tasks import background, in_time, still_wanted


async def test_a_cancellation_that_comes_with_the_result_is_not_lost():
    result = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(in_time(result, 10))
    await asyncio.sleep(0)
    result.set_result(1)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting


async def fail():
    await asyncio.sleep(0)
    raise OSError("a child's fault")


async def fail_when_cancelled():
    try:
        await asyncio.Future()
    finally:
        raise OSError("a child's fault")


@pytest.mark.parametrize("when", ["in the block", "after it", "when cancelled"])
async def test_a_childs_fault_leaves_its_parent_wanted(when):
    async def parent():
        work = [fail_when_cancelled()] if when == "when cancelled" else []
        with pytest.raises(OSError, match="a child's fault"):
            async with background(*work) as group:
                await asyncio.sleep(0)
                if not work:
                    group.create_task(fail())
                if when == "in the block":
                    await asyncio.Future()
        await asyncio.sleep(0)
        return still_wanted()

    assert await asyncio.gather(parent(), return_exceptions=True) == [True]


async def test_a_parent_that_is_cancelled_while_it_waits_for_a_child_ends_with_it():
    async def parent():
        async with background() as group:
            child.set_result(group.create_task(asyncio.Event().wait()))

    child = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(parent())
    await child
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled() and child.result().cancelled()
