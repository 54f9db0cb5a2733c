"""The finished calls that wait for their analysis.

Each has an empty file in the journal's folder. So one gateway owns it, and whichever takes over
that folder gets it together with the call's undelivered events.
"""

import asyncio
import contextlib
from collections.abc import Callable, Container
from pathlib import Path

from trunkline.common.private_files import create_private
from trunkline.common.tasks import in_thread
from trunkline.gateway.records.call_record import Record

SUFFIX = ".analysis"


class AnalysisQueue:
    """`agents` names those that have an `analysis` table."""

    def __init__(self, folder: Path, agents: Container[str] = ()) -> None:
        self.calls: set[str] = set()
        self.ready: asyncio.Queue[str] = asyncio.Queue()  # has each of `calls` at most once
        self.agents_of: Callable[[str], Container[str]] = lambda call_id: agents
        self._folder = folder
        self._again: set[str] = set()

    def agent_for(self, record: Record) -> str | None:
        """The first agent on the call that wants an analysis, if anything was said."""
        names = [record.agent, *(turn.agent for turn in record.turns)] if record.turns else []
        agents = self.agents_of(record.id)
        return next((name for name in names if name and name in agents), None)

    async def keep(self, call_id: str) -> None:
        """Makes a call's file, or raises OSError."""
        await in_thread(lambda: create_private(self._path(call_id)).close())

    def add(self, call_id: str) -> None:
        if call_id in self.calls:  # a fuller record has replaced the one that may be under way
            self._again.add(call_id)
        else:
            self.calls.add(call_id)
            self.ready.put_nowait(call_id)

    async def next(self) -> str:
        """Waits for a call, whose record is to be read after this."""
        call_id = await self.ready.get()
        self._again.discard(call_id)
        return call_id

    async def take_over(self, path: Path) -> None:
        await in_thread(path.rename, self._path(path.stem))
        self.add(path.stem)

    async def remove(self, call_id: str) -> None:
        self.calls.remove(call_id)
        if call_id in self._again:
            self._again.remove(call_id)
            self.add(call_id)
            return
        with contextlib.suppress(OSError):  # a file that stays costs only a repeated event
            await in_thread(self._path(call_id).unlink)

    def _path(self, call_id: str) -> Path:
        return self._folder / f"{call_id}{SUFFIX}"
