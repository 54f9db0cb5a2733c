"""One call, from the first ring to its record."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from trunkline.agent.api import CallDetails, TransferError
from trunkline.agent.conversation import Conversation
from trunkline.agent.factory import new_conversation
from trunkline.agent.interfaces import SpeechError
from trunkline.agent.persona import Persona
from trunkline.common import logs
from trunkline.common.tasks import background, first_of, in_time
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.legs.base import Ending, Leg
from trunkline.gateway.legs.sip_leg import SipLeg
from trunkline.gateway.media_pool.media_line import MediaLine, NoLineError
from trunkline.gateway.plant import Plant
from trunkline.gateway.records import call_record
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.refer import GRACE_S
from trunkline.gateway.trunks.dial_plan import ForbiddenError
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.media import control
from trunkline.settings import TransferSettings

log = logging.getLogger(__name__)

_READY_S = 20
_HANG_UPS = ("caller_hangup", "agent_hangup")
_LAST_ANNOUNCEMENT_S = 3
_END_OF_SPEECH_S = 0.7  # for the jitter buffer to drain, and silence to mark the end
_ONE_WAY = {
    "nothing_received": "no RTP came from the far end. Check sip.advertise, and that the firewall "
    "lets UDP in to media.first_port and up. If the record counts rtp_stray, the far end may send "
    "from another address than it names: set symmetric_rtp = true on its trunk",
    "nothing_delivered": "our RTP did not reach the far end. If it is behind a NAT, set "
    "symmetric_rtp = true on its trunk",
}


class PhoneCall:
    def __init__(self, leg: Leg, persona: Persona, plant: Plant) -> None:
        self.leg, self._persona, self._plant = leg, persona, plant
        self.published, self.saved = asyncio.Event(), asyncio.Event()
        self._booking = CallSpeech(plant.pool, persona.settings.duplex)
        self._conversation: Conversation | None = None
        self._transfers: Transfers | None = None
        self.record = call_record.Record(
            id=call_record.new_id(started_at := call_record.now()),
            line=leg.kind,
            caller=leg.parties.caller,
            callee=leg.parties.callee,
            agent=persona.name,
            gateway=plant.fleet.presence.name,
            started_at=started_at,
        )
        self._started_s = asyncio.get_running_loop().time()
        leg.describe(self.record)
        leg.on_change = self._changed

    def end(self, reason: str, detail: str = "") -> None:
        """Every ending comes through here or from the far end, and then through `_changed`."""
        self.leg.hang_up(reason, detail)

    async def transfer(self, to: str, summary: str, warm: bool | None) -> None:
        """For an operator, who may also give any address that may be dialled."""
        if not (self._conversation and self.leg.route):
            raise TransferError("failed", "the call has not been answered yet")
        if not (place := self._conversation.persona.settings.transfers.get(to)):
            self._plant.plan.invitation(to)
            place = TransferSettings(to=to)
        await self._conversation.force_transfer(to, place, summary, warm)

    async def run(self) -> None:
        logs.call_id.set(self.record.id)
        try:
            if self.leg.ending or not await self._plant.fleet.seats.take(self.leg):
                self.end("trunk_full")
            elif await self._booking.open():
                await self._serve()
            else:
                await self._overflow("no_room" if self._plant.pool.has_workers() else "no_worker")
        except NoLineError as error:
            self.end(error.reason, error.detail)
        except Exception:
            log.exception("Call %s failed", self.record.id)
            self.end("error")
        finally:
            self._booking.close()
            self.end("shutdown")
            try:
                await self._tear_down()
            finally:
                self.saved.set()
            if self._conversation:
                await self._conversation.run_end_hooks(self.record.end_reason or "error")

    @contextlib.asynccontextmanager
    async def _on_the_line(self) -> AsyncIterator[tuple[MediaLine, Transfers]]:
        leg = self.leg
        async with leg.open_line(self._plant.media) as line:
            leg.attach(line)
            if self._persona.settings.record:
                path = self._plant.sessions.archive.recording(self.record.id)
                line.send(control.StartRecording(str(path)))
                self.record.recorded = True
            async with background(self._watch(line), leg.show(self._refresh)) as group:
                self._transfers = Transfers(leg, self._booking, self._plant, group, self._publish)
                self._publish()
                yield line, self._transfers
                await leg.over.wait()

    async def _serve(self) -> None:
        leg, booking, persona = self.leg, self._booking, self._persona
        self.record.worker = booking.worker
        async with self._on_the_line() as (line, transfers):
            parties = leg.parties
            details = CallDetails(self.record.id, parties.caller, parties.callee, parties.headers)
            self._conversation = conversation = new_conversation(
                line, booking, transfers, persona, details, self._publish
            )
            work = self._set_up(conversation, line), self._hear_early(line)
            async with background(*work, booking.keep(self._moved)) as inner:
                talk = inner.create_task(conversation.run())
                await first_of(
                    asyncio.shield(talk), leg.over.wait(), self._stranded(conversation, transfers)
                )
                await self._let_finish(conversation, line)
                fault = None if talk.done() or transfers.succeeded else self._fault(conversation)
                talk.cancel()
            booking.close()
            if fault and leg.route:
                await first_of(leg.over.wait(), self._apologise(fault, conversation, transfers))
            if not transfers.bridged:
                ordinary = Ending(conversation.end_reason)
                self.end(*(fault if fault and not transfers.succeeded else ordinary))

    async def _overflow(self, reason: str) -> None:
        """There is no room for the call, so it goes to the agent's overflow or is refused."""
        leg, settings = self.leg, self._persona.settings
        if settings.overflow is None or self.record.direction == "outbound" or leg.ending:
            return self.end(reason)
        place = settings.transfers[settings.overflow]
        if isinstance(leg, SipLeg) and isinstance(leg.sip, Inbound) and not place.warm:
            try:
                return leg.sip.redirect(
                    self._plant.plan.refer_target(place.to, leg.sip), "overflow"
                )
            except ForbiddenError as error:
                log.warning("Cannot send a call to its overflow: %s", error)
                return self.end(reason)
        async with self._on_the_line() as (_, transfers):
            leg.ring()
            await first_of(leg.connect(), leg.over.wait())
            await leg.settled.wait()
            if not leg.ending:
                await transfers.send_named(self._persona, settings.overflow)
            if not transfers.bridged:
                self.end(reason)
        return None

    async def _set_up(self, conversation: Conversation, line: MediaLine) -> None:
        """Nobody is connected before the greeting is ready."""
        self.leg.ring()
        try:
            await in_time(conversation.ready.wait(), _READY_S)
        except TimeoutError:
            self.end("agent_not_ready")
        else:
            if fault := self._fault(conversation):
                return self.end(*fault)
            await self.leg.connect()
            await self._plant.apologies.prepare(self._persona, self._booking, line.rate_hz)
        return None

    def _fault(self, conversation: Conversation) -> Ending | None:
        if self._booking.closed.is_set():
            return Ending("worker_lost")
        return Ending(*conversation.failure.result()) if conversation.failure.done() else None

    async def _stranded(self, conversation: Conversation, transfers: Transfers) -> None:
        """Returns when the agent cannot go on, unless the call is on its way out as it is."""
        await first_of(self._booking.closed.wait(), asyncio.shield(conversation.failure))
        await transfers.settled()
        if transfers.succeeded or conversation.ending:
            await asyncio.Future()

    async def _apologise(
        self, fault: Ending, conversation: Conversation, transfers: Transfers
    ) -> None:
        async def say(text: str) -> None:
            assert self.leg.line
            stored = self._plant.apologies.get(persona, text, self.leg.line.rate_hz)
            await conversation.play_last(*stored)

        persona, phrases = self._persona, self._persona.settings.phrases
        log.warning("Call %s cannot go on: %s", self.record.id, fault.detail or fault.reason)
        if human := persona.settings.human:
            await say(phrases.apology_human)
            await transfers.send_named(persona, human)
        if not transfers.succeeded:
            await say(phrases.out_of_time if fault.reason == "max_length" else phrases.unavailable)

    async def _hear_early(self, line: MediaLine) -> None:
        """A network's announcement often says more than its status code."""
        while True:
            with contextlib.suppress(SpeechError):
                heard = await self._booking.transcribe(
                    await line.early_speech.get(), language=self._persona.settings.language
                )
                self.record.early_media = f"{self.record.early_media} {heard.text}".strip()[:2000]
            line.early_speech.task_done()

    async def _let_finish(self, conversation: Conversation, line: MediaLine) -> None:
        """A REFER's outcome, or the words of an announcement, may come just after the end."""
        with contextlib.suppress(TimeoutError):
            if self._transfers and self._transfers.referred:
                await in_time(conversation.tools_done(), GRACE_S + 1)
            if self.leg.had_early_media and not self.leg.route:
                await asyncio.sleep(_END_OF_SPEECH_S)
            await in_time(line.early_speech.join(), _LAST_ANNOUNCEMENT_S)

    async def _watch(self, line: MediaLine) -> None:
        try:
            await in_time(line.broken.wait(), self._plant.max_call_s)
            self.end(line.fault.reason, line.fault.detail)
        except TimeoutError:
            self.end("max_length")

    def _moved(self) -> None:
        self.record.worker = self._booking.worker
        self.record.worker_moves += 1
        self._publish()

    def _changed(self) -> None:
        record, leg = self.record, self.leg
        leg.describe(record)
        if leg.ending:
            record.ended_at = call_record.now()
            record.end_reason, record.end_detail = leg.ending.reason, leg.ending.detail[:300]
        elif leg.route:
            record.state, record.codec = "active", leg.route.codec
            record.answered_at = record.answered_at or call_record.now()
            self._publish()

    def _refresh(self) -> call_record.Record:
        if self._conversation:
            self.record.turns = self._conversation.transcript()
            self.record.dtmf = self._conversation.dtmf
            self.record.dropped_s = round(self._conversation.dropped_s, 2)
        if self._transfers:
            self.record.transfers = self._transfers.history
        return self.record

    def _publish(self) -> None:
        self._plant.sessions.update(self._refresh())
        self.published.set()

    async def _tear_down(self) -> None:
        record, line, transfers = self.record, self.leg.line, self._transfers
        if transfers and transfers.succeeded and record.end_reason in _HANG_UPS:
            record.end_reason = "transferred"
        log.info("Call %s from %r ended: %s", record.id, record.caller, record.end_reason)
        if not (line and transfers):
            return  # a call that never rang leaves no record
        if self._conversation:
            self._conversation.close()
        closed = line.last_report
        record.media, record.quality = closed.counts, closed.quality
        record.one_way_audio = closed.one_way
        if closed.one_way and record.line == "sip":
            log.warning("Call %s had one-way audio: %s.", record.id, _ONE_WAY[closed.one_way])
        for human in transfers.humans:
            human.hang_up()
        await asyncio.gather(*(leg.last_words() for leg in (self.leg, *transfers.humans)))
        for human in transfers.humans:
            record.sip = human.sip.ladder.joined(record.sip, self._started_s)
        record.state, record.recorded = "ended", record.recorded and bool(record.answered_at)
        self._publish()
        await self._plant.sessions.finish(record)
