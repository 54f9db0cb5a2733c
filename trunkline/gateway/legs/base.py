"""What a call needs of its far end, whatever kind of line that is on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from trunkline.agent.state import nothing_to_store
from trunkline.gateway.media_pool.media_line import LineSpec, MediaLine, MediaPool
from trunkline.gateway.records.call_record import LineKind, Record
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.media import control
from trunkline.media.transmitter import DTMF_DIGIT_S

if TYPE_CHECKING:
    from trunkline.gateway.legs.saved_leg import SavedLeg


@dataclass(frozen=True)
class Parties:
    """Who is calling whom, as an agent sees them."""

    caller: str
    callee: str
    headers: Mapping[str, str] = field(default_factory=dict)
    asserted_caller: str | None = None
    private: bool = False  # the caller has asked not to be identified


class Ending(NamedTuple):
    """Why a call ended, as its record says."""

    reason: str
    detail: str = ""


class Leg:
    """A call's far end. The defaults suit a line with no signalling of its own."""

    kind: LineKind
    trunk_name = ""

    def __init__(self, parties: Parties, spec: LineSpec) -> None:
        self.parties, self._spec = parties, spec
        self.far_end = parties.caller  # the number that a transfer may show
        self.line: MediaLine | None = None
        self.route: control.Route | None = None  # from the answer on
        self.had_early_media = False
        self.ending: Ending | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_new_party: Callable[[], None] = lambda: None  # the far end has transferred us
        self.before_answer: Callable[[], Awaitable[None]] = nothing_to_store
        self.settled, self.over = asyncio.Event(), asyncio.Event()  # settled: answered, or over

    def describe(self, record: Record) -> None:
        """Fills in what only this kind of leg knows. It is called at every change."""

    async def reserve(self) -> bool:
        """Takes a place under its trunk's limit across the fleet, and says if there was one."""
        return True

    @contextlib.asynccontextmanager
    async def open_line(
        self, media: MediaPool, beside: MediaLine | None = None
    ) -> AsyncIterator[MediaLine]:
        async with media.open_line(self._spec, beside) as line:
            self.line, line.on_relay = line, self._relay_digit
            yield line

    def ring(self) -> None:
        """Tells the far end that the agent is getting ready."""

    async def connect(self) -> None:
        """Answers, or dials and waits for the outcome."""
        raise NotImplementedError

    async def show(self, refresh: Callable[[], Record]) -> None:
        """Shows the transcript on a far end with a display, until it is cancelled."""

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        if not self.ending:
            self._ended(Ending(reason, detail))

    def saved(self) -> "SavedLeg | None":
        """What another gateway needs to resume it, if one can. `on_change` tells of changes."""
        return None

    @property
    def can_follow(self) -> bool:
        """False if a move is known to cost the far end its audio, so that it had better stay."""
        return True

    @property
    def steady(self) -> bool:
        """Whether it is answered and no signalling is under way, so that it can be handed over."""
        return bool(self.route) and not self.ending

    def suspend(self) -> None:
        """Keeps what is `saved` true while another gateway takes it. Its audio goes on."""

    def take_back(self, move: int) -> None:
        """Undoes `suspend`, and whatever a gateway with an earlier `move` has done since."""

    def let_go(self) -> None:
        """Ends it here, and tells the far end nothing: another gateway has the call."""
        if not self.ending:
            self._ended(Ending("moved"))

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
            await asyncio.sleep(DTMF_DIGIT_S)

    async def wait_closed(self) -> None:
        """Waits for any last signalling that the record should have."""

    def _send_digit(self, digit: str) -> None:
        assert self.line
        self.line.send(control.SendDtmf(digit))

    def _relay_digit(self, digit: str) -> None:
        """Signals a bridged leg's digit that the line cannot carry itself."""

    def _routed(self, route: control.Route) -> None:
        if self.line and not self.ending:
            self.line.send(route)
            if not route.early:
                self.route = route
                self.settled.set()
                self.on_change()

    def _ended(self, ending: Ending) -> None:
        self.ending = ending
        if self.line:
            self.line.send(control.HangUp())
        self.settled.set()
        self.over.set()
        self.on_change()
