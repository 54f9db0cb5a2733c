"""A call that another gateway had, from its re-INVITE on."""

import asyncio
from typing import NamedTuple

from trunkline.agent.persona import Persona
from trunkline.agent.state import Resumption
from trunkline.agent.variables import Variables
from trunkline.common.tasks import background, first_of
from trunkline.gateway.calls.moving.checkpoint import Checkpoint
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.services import CallServices
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import SipLeg, SipLegFactory
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import LOST, Record
from trunkline.gateway.workers.call_speech import CallSpeech


class MovedCall(NamedTuple):
    """A call as its last gateway left it. If that still has it, the move is `planned`."""

    record: Record
    checkpoint: Checkpoint
    epoch: int
    planned: bool


class ResumedCall(PhoneCall):
    """Changes the stored record only once the far end is with us, which `arrived` tells.

    If it never is, a planned move leaves no trace, and any other ends as `gateway_lost`.
    """

    def __init__(
        self,
        moved: MovedCall,
        leg: Leg,
        persona: Persona,
        speech: CallSpeech,
        sip: SipLegFactory,
        services: CallServices,
    ) -> None:
        self.arrived: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._moved, self._sip, checkpoint = moved, sip, moved.checkpoint
        record = moved.record.after_a_move()
        elapsed_s = max((call_record.now() - record.started_at).total_seconds(), 0)
        if isinstance(leg, SipLeg):
            leg.session.ladder.go_on_from(record.sip, elapsed_s)
        variables = Variables(persona.variables if checkpoint.conversation else record.variables)
        writer = RecordWriter(
            leg, persona.name, services.gateway, services.store, variables, record
        )
        super().__init__(leg, persona, variables, speech, writer, sip, services)
        self._max_call_s = max(self._max_call_s - elapsed_s, 0)
        self._details.answered_by, self._details.at_menu = (
            checkpoint.answered_by,
            checkpoint.at_menu,
        )
        self._transfers.go_on_from(record.transfers, self._details.outbound)
        if state := checkpoint.conversation:
            quiet = moved.planned or bool(checkpoint.browser and checkpoint.paused)
            # A gateway that was cut off may have run a tool that it could not store.
            self._resumption = Resumption(
                *(state, record.turns, record.llm_requests, record.dtmf, record.resumed_s[-1]),
                planned=quiet,
                stale=not moved.planned,
            )

    async def _attend(self) -> None:
        checkpoint, moved = self._moved.checkpoint, self._moved
        if not (checkpoint.bridged and checkpoint.human):
            self.record.worker = ""  # so that the first one here is not a move of workers
            return await self._serve()
        human = self._sip.resumed(checkpoint.human, moved.epoch, moved.planned)
        self._transfers.add_human(human)
        async with self._open_line() as line:
            if self._resumption:  # for its transcript and its end hooks
                self._begin_conversation(line, None)
            await self._transfers.bridge_again(human, self._connect_bridged)
        return None

    async def _connect_bridged(self, human: SipLeg) -> None:
        legs = self.leg, human
        async with background(*(leg.connect() for leg in legs)):
            settled = asyncio.gather(*(leg.settled.wait() for leg in legs))
            await first_of(settled, *(leg.over.wait() for leg in legs))
        self._decide(all(leg.route and not leg.ending for leg in legs))

    async def _prepare(self, line: MediaLine, for_agent: bool) -> None:
        if self._moved.checkpoint.recording:
            await first_of(self._recording.start(line, announce=True), self.leg.over.wait())

    def _pickup(self, line: MediaLine) -> None:
        return None

    async def _answer(self) -> None:
        async with background(self.leg.connect()):
            await self.leg.settled.wait()
        self._decide(not self.leg.ending)

    def _decide(self, arrived: bool) -> None:
        if self.arrived.done():
            return
        self.arrived.set_result(arrived := arrived and not self.mobility.left)
        if arrived:
            self._writer.withheld = False
            self._writer.publish()
        elif self._moved.planned:
            self.mobility.let_go()

    async def _tear_down(self) -> None:
        self._decide(False)
        await super()._tear_down()

    async def _finish(self) -> str:
        if self.arrived.result():
            return await super()._finish()
        await self._close_legs()
        record, endings = self._moved.record, [leg.ending for leg in self._legs() if leg.ending]
        record.sip = self.record.sip
        cause = next((e for e in endings if e.reason == "move_failed"), endings[0])
        gone = "the far end had hung up" if cause.reason == "caller_hangup" else cause.reason
        await self._store.give_up(record, cause.detail or gone)
        return LOST
