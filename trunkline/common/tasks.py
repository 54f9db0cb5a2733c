"""Gives background tasks an owner, and waits a limit."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
"""Starts a task in its owner's task group."""


class _Group(asyncio.TaskGroup):
    """Knows its unfinished tasks."""

    def __init__(self) -> None:
        super().__init__()
        self.running: set[asyncio.Task[Any]] = set()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        self.running.add(task := super().create_task(coro, **options))
        task.add_done_callback(self.running.discard)
        return task


@contextlib.asynccontextmanager
async def background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[asyncio.TaskGroup]:
    """A task group whose `work` is cancelled when the block ends, and whose errors come bare."""
    try:
        async with _Group() as group:
            tasks = [group.create_task(coroutine) for coroutine in work]
            yield group
            for task in tasks:
                task.cancel()
            # Before Python 3.13, a fault during the group's own wait leaves this task cancelling.
            await until_empty(group.running)
    except BaseExceptionGroup as errors:
        first, *others = errors.exceptions
        if any(type(other) is not type(first) for other in others):
            raise
        raise first from first.__cause__


async def in_time(wait: Awaitable[T], limit_s: float) -> T:
    """Awaits, or raises TimeoutError. Python 3.11's `wait_for` can swallow a cancellation."""
    async with asyncio.timeout(limit_s):
        return await wait


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Like `asyncio.to_thread`, but a cancellation waits for it, so no later write overtakes it."""
    return await to_its_end(asyncio.to_thread(work, *arguments))


async def to_its_end(work: Awaitable[T]) -> T:
    """Awaits work that must not be cut short. A cancellation waits for it."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


def still_wanted() -> bool:
    """Returns True, or raises a cancellation that a client library swallowed with `wait_for`."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    return True


async def first_of(*waits: Awaitable[object]) -> None:
    """Waits for one of them, and cancels the rest."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()


async def until_empty(tasks: set[asyncio.Task[None]]) -> None:
    """Waits for a set of tasks that leave it when they end. Others may join it meanwhile."""
    while tasks:
        await asyncio.wait(tasks)


class WriteBehind:
    """Paces a task that writes changes in batches, and lets others hurry it or wait for it."""

    def __init__(self) -> None:
        self._wanted, self._next_done = asyncio.Event(), asyncio.Event()

    def hurry(self) -> None:
        self._wanted.set()

    async def flush(self) -> None:
        """Returns when a write that began after now is over, whether or not it worked."""
        self.hurry()
        await self._next_done.wait()

    @contextlib.asynccontextmanager
    async def turn(self, pause_s: float) -> AsyncIterator[None]:
        """Spans one write, which begins after the pause or as soon as it is wanted."""
        with contextlib.suppress(TimeoutError):
            await in_time(self._wanted.wait(), pause_s)
        self._wanted.clear()
        done, self._next_done = self._next_done, asyncio.Event()
        try:
            yield
        finally:
            done.set()
