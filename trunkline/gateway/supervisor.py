"""Keeps a child process running: starts it again when it dies or hangs."""

import asyncio
import contextlib
import logging
import time
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, first_of

log = logging.getLogger(__name__)

_CHECK_S, _HUNG_CHECKS = 1.0, 10
_LONGEST_PAUSE_S = 30


class Supervisor:
    """Restarts one child. `start` yields it once it answers; `answers` asks if it still does."""

    def __init__(
        self,
        name: str,
        start: Callable[[], contextlib.AbstractAsyncContextManager[Process]],
        answers: Callable[[], Awaitable[bool]],
    ) -> None:
        self.up = False  # whether it runs, and passed its last check
        self.failing = False  # whether the last attempt to restart it failed
        self.pid = 0  # of the latest
        self._name, self._start, self._answers = name, start, answers
        self._started = asyncio.Event()
        self._process: Process | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Waits for the first start, which is the only one whose failure is raised."""
        async with background(self._keep()):
            await self._started.wait()
            yield

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self._process:
                self._process.send_signal(number)

    async def _keep(self) -> None:
        pause_s = 0.0
        while True:
            try:
                if await self._run_once() > _LONGEST_PAUSE_S:
                    pause_s = 0.0
            except (TrunklineError, OSError) as error:
                if not self._started.is_set():
                    raise
                self.failing = True
                log.error("%s Trying again.", error)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s or 1, _LONGEST_PAUSE_S)

    async def _run_once(self) -> float:
        """Returns for how many seconds the child ran."""
        async with self._start() as process:
            self.up, self.failing, started_s = True, False, time.monotonic()
            self.pid, self._process = process.pid, process
            self._started.set()
            await first_of(process.wait(), self._until_hung())
            self.up = False
            if (status := process.returncode) is None:
                process.kill()
            cause = "hung" if status is None else f"died, with status {status}"
            log.error("%s has %s. Starting it again.", self._name, cause)
            return time.monotonic() - started_s

    async def _until_hung(self) -> None:
        """Counts checks and not seconds, so a pause of this process is not the child's fault."""
        missed = 0
        while missed < _HUNG_CHECKS:
            self.up, _ = await asyncio.gather(self._answers(), asyncio.sleep(_CHECK_S))
            missed = 0 if self.up else missed + 1
