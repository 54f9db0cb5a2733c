"""One call's side of a move: its checkpoint, the pause for a handover, and letting go."""

import asyncio
import functools

from trunkline.agent.api import CallDetails
from trunkline.agent.conversation import Conversation
from trunkline.gateway.calls.answers.pickup import Pickup
from trunkline.gateway.calls.moving.checkpoint import Checkpoint, SavedBrowser
from trunkline.gateway.calls.moving.custody import Custody
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.recording import CallRecording
from trunkline.gateway.calls.steering import Steering
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.webrtc_leg import WebRtcLeg

_LOOK_S = 0.1


class Mobility:
    """Lets a call leave this gateway. It has `left` once it is another's to end."""

    def __init__(
        self,
        leg: Leg,
        details: CallDetails,
        writer: RecordWriter,
        transfers: Transfers,
        steering: Steering,
        recording: CallRecording,
        custody: Custody,
    ) -> None:
        self.left = False
        self.stored = functools.partial(custody.stored, details.id)
        self._leg, self._details, self._writer, self._transfers = leg, details, writer, transfers
        self._steering, self._recording, self._custody = steering, recording, custody
        self._conversation: Conversation | None = None
        self._pickup: Pickup | None = None
        self._undecided: asyncio.Event | None = None  # while it is offered to another gateway
        writer.on_publish = lambda: custody.keep(details.id, self._checkpoint())
        leg.before_answer = self._store_now

    @property
    def deserted(self) -> bool:
        """Whether the far end has stopped sending to us, as it does when it is taken elsewhere."""
        return bool(self._leg.line and self._leg.line.deserted)

    def follow(self, conversation: Conversation, pickup: Pickup | None) -> None:
        self._conversation, self._pickup = conversation, pickup

    async def pause(self) -> bool:
        """Waits for a pause, and stands still in it. Returns False if the call cannot move."""
        await self._leg.settled.wait()
        while self._can_move():
            if self._is_steady() and self._transfers.bridged:
                return True
            if self._is_steady() and self._conversation:
                if not await self._conversation.stand_still():
                    return False
                if self._is_steady():
                    return True
                self._conversation.carry_on()
            await asyncio.sleep(_LOOK_S)
        return False

    def carry_on(self) -> None:
        """Ends a `pause` in which the call was not offered."""
        if self._conversation:
            self._conversation.carry_on()

    def suspend(self) -> None:
        """Fixes the checkpoint of a paused call, until `take_back` or `let_go`."""
        self._undecided = asyncio.Event()
        for leg in self._live_legs():
            leg.suspend()
        self._writer.publish()

    def take_back(self, epoch: int) -> None:
        for leg in self._live_legs():
            leg.take_back(epoch)
        self.carry_on()
        self._decide()
        self._writer.publish()

    def let_go(self) -> None:
        """Stops here with no BYE, no more audio, no record and no end hook."""
        self.left, self._writer.withheld = True, True
        if self._conversation:
            self._conversation.leave()
        for leg in (self._leg, *self._transfers.humans):
            leg.let_go()
        self._decide()

    async def stays(self) -> bool:
        """Whether the call is ours to end, once a handover or a check after a freeze has said.

        Its end is stored first, or a loss would give it a second record, event and end hook.
        """
        if self._undecided:
            await self._undecided.wait()
        if not self.left:
            self._writer.refresh()
            await self._custody.drop(self._details.id)
        return not self.left

    async def _store_now(self) -> None:
        self._writer.publish()
        await self.stored()

    def _decide(self) -> None:
        if self._undecided:
            self._undecided.set()
        self._undecided = None

    def _live_legs(self) -> list[Leg]:
        return [leg for leg in (self._leg, *self._transfers.humans) if not leg.ending]

    def _with_a_person(self) -> bool:
        """An agent that has yet to greet whoever answered could not be resumed in that state."""
        return not self._pickup or self._pickup.line.stage == "open"

    def _can_move(self) -> bool:
        if self._leg.ending or not (self._leg.kind == "sip" or self._browser()):
            return False
        return all(leg.can_follow for leg in self._live_legs())

    def _is_steady(self) -> bool:
        transfers, line = self._transfers, self._leg.line
        announcing = line and line.announcement and not line.announcement.over.is_set()
        busy = announcing or self._steering.busy or transfers.under_way
        if busy or self._leg.ending or not all(leg.steady for leg in self._live_legs()):
            return False
        return transfers.bridged or (self._with_a_person() and not transfers.succeeded)

    def _browser(self) -> SavedBrowser | None:
        leg = self._leg
        if isinstance(leg, WebRtcLeg) and leg.rejoin_digest and leg.route and not leg.ending:
            return SavedBrowser(leg.rejoin_digest, leg.parties)
        return None

    def _checkpoint(self) -> Checkpoint | None:
        sip, browser, humans = self._leg.saved(), self._browser(), self._transfers.humans
        if not (sip or browser):
            return None
        human = humans[-1].saved() if humans else None
        bridged = self._transfers.bridged and bool(human)
        talking = self._with_a_person() and not self._transfers.succeeded
        conversation = self._conversation if bridged or talking else None
        return Checkpoint(
            sip,
            browser,
            human,
            bridged,
            conversation.state() if conversation else None,
            self._details.answered_by,
            self._details.at_menu,
            self._recording.running,
            paused=bool(self._undecided),
        )
