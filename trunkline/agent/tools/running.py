"""Keeps track of the tools and hooks that are running on one call."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from trunkline.agent.tools.functions import untimed
from trunkline.common.tasks import Spawn, until_empty


class RunningTools:
    """The tasks of a call's tools. True while there is one.

    `finished` is called after each, and `left_caller` when one has done with the caller for now.
    """

    def __init__(
        self,
        spawn: Spawn,
        finished: Callable[[], None] = lambda: None,
        left_caller: Callable[[], None] = lambda: None,
    ) -> None:
        self._spawn, self._finished, self._left_caller = spawn, finished, left_caller
        self._tasks: set[asyncio.Task[None]] = set()
        self._with_caller = 0

    def __bool__(self) -> bool:
        return bool(self._tasks)

    @property
    def any_with_caller(self) -> bool:
        """Whether a tool is itself speaking to the caller, listening, or transferring them."""
        return self._with_caller > 0

    @contextlib.contextmanager
    def with_caller(self) -> Iterator[None]:
        """Marks time that a tool spends with the caller: it has no time limit, and no fillers."""
        self._with_caller += 1
        try:
            with untimed():
                yield
        finally:
            self._with_caller -= 1
            self._left_caller()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._spawn(work))
        task.add_done_callback(self._forget)
        return task

    async def done(self) -> None:
        await until_empty(self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._finished()
