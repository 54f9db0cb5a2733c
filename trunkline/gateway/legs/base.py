"""What a call needs of its far end, whatever kind of line that is on."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool
from trunkline.gateway.records.call_record import LineKind, Record
from trunkline.gateway.sip.sessions.refer import Outcome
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
    trunk_name = ""

    def __init__(self, parties: Parties) -> None:
        self.parties, self.far_end = parties, parties.caller  # the second as a human is shown it
        self.line: MediaLine | None = None
        self.route: control.Route | None = None  # from the answer on
        self.had_early_media = False
        self.ending: Ending | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.settled, self.over = asyncio.Event(), asyncio.Event()  # settled: answered, or over

    def describe(self, record: Record) -> None:
        """Fills in what only this kind of leg knows. It is called at every change."""

    async def reserve(self) -> bool:
        """Takes a place under its trunk's limit across the fleet, and says if there was one."""
        return True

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

    def redirect(self, to: str) -> bool:
        """Sends an unanswered caller to an overflow, and says if this kind of leg can."""
        return False

    def refer(
        self, to: str, headers: Mapping[str, str], ring_s: float, done: Callable[[Outcome], None]
    ) -> bool:
        """Asks the far end to call `to` in our place, and says if this kind of leg can."""
        return False

    def one_way_advice(self, side: str) -> str | None:
        """What to check after audio went only one way, if the config could be the cause."""
        return None

    async def send_dtmf(self, digits: str) -> None:
        for digit in digits:
            self._send_digit(digit)
            await asyncio.sleep(KEY_S)

    async def wait_closed(self) -> None:
        """Waits for what the record should still have."""

    def _send_digit(self, digit: str) -> None:
        assert self.line
        self.line.send(control.SendDtmf(digit))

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
