"""What a call needs of its far end, whatever kind of line that is on."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool
from trunkline.gateway.records.call_record import LineKind, Record
from trunkline.media import control
from trunkline.media.transmitter import KEY_S


@dataclass(frozen=True)
class Parties:
    """As an agent sees them."""

    caller: str
    callee: str
    headers: Mapping[str, str] = field(default_factory=dict)


class Ending(NamedTuple):
    reason: str
    detail: str = ""


class Leg:
    kind: LineKind

    def __init__(self, parties: Parties) -> None:
        self.parties = parties
        self.line: MediaLine | None = None
        self.route: control.Route | None = None  # from the answer on
        self.had_early_media = False
        self.ending: Ending | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.settled, self.over = asyncio.Event(), asyncio.Event()  # settled: answered, or over

    def describe(self, record: Record) -> None:
        """Fills in what only this kind of leg knows. It is called at every change."""

    def open_line(self, media: MediaPool) -> AbstractAsyncContextManager[MediaLine]:
        raise NotImplementedError

    def attach(self, line: MediaLine) -> None:
        self.line = line

    def ring(self) -> None:
        """The agent is getting ready."""

    async def connect(self) -> None:
        """The agent is ready."""
        raise NotImplementedError

    async def show(self, refresh: Callable[[], Record]) -> None:
        """For a far end that can display the call. It is cancelled when the call ends."""

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        if not self.ending:
            self._ended(Ending(reason, detail))

    async def send_dtmf(self, keys: str) -> None:
        for key in keys:
            self._press(key)
            await asyncio.sleep(KEY_S)

    async def last_words(self) -> None:
        """Waits for what the record should still have."""

    def _press(self, key: str) -> None:
        assert self.line
        self.line.send(control.SendDtmf(key))

    def _routed(self, route: control.Route) -> None:
        if self.line and not self.ending:
            self.line.send(route)
            if not route.early:
                self.route = route
                self.settled.set()
                self.on_change()

    def _ended(self, ending: Ending) -> None:
        self.ending = ending
        self.settled.set()
        self.over.set()
        self.on_change()
