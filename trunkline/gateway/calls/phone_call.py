"""One call, from the first ring to its record."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from trunkline.agent.api import CallDetails
from trunkline.agent.conversation import Conversation
from trunkline.agent.factory import new_conversation
from trunkline.agent.persona import Persona
from trunkline.agent.state import Resumption
from trunkline.agent.text.opening import closure
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization import spoken
from trunkline.common import logs
from trunkline.common.tasks import background, first_of, in_time
from trunkline.gateway.calls import early_media
from trunkline.gateway.calls.answers.pickup import Pickup
from trunkline.gateway.calls.moving.mobility import Mobility
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.recording import CallRecording
from trunkline.gateway.calls.services import CallServices
from trunkline.gateway.calls.steering import Steering
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.legs.base import Ending, Leg
from trunkline.gateway.legs.sip_leg import SipLegFactory
from trunkline.gateway.media_pool.media_line import MediaLine, NoLineError
from trunkline.gateway.sip.sessions.refer import GRACE_S
from trunkline.gateway.workers.call_speech import CallSpeech

log = logging.getLogger(__name__)

_READY_S = 20


class PhoneCall:
    """Connects a leg to a conversation, and tears both down however the call ends."""

    def __init__(
        self,
        leg: Leg,
        persona: Persona,
        variables: Variables,
        speech: CallSpeech,
        writer: RecordWriter,
        sip: SipLegFactory,
        services: CallServices,
    ) -> None:
        self.leg, self.record = leg, writer.record
        self.published, self.saved = writer.published, asyncio.Event()
        self._persona, self._speech, self._writer = persona, speech, writer
        self._media, self._store = services.media, services.store
        self._stored = services.stored_speech().for_call(variables)
        self._variables, self._max_call_s, self._ringing = variables, services.max_call_s, False
        self._transfers = transfers = Transfers(leg, speech, sip, self._media, writer.note_transfer)
        self._recording = CallRecording(persona, speech, self._stored, writer)
        self.steering = Steering(leg, writer, transfers, self._media)
        self._conversation: Conversation | None = None
        self._resumption: Resumption | None = None
        self._details = details = CallDetails(
            self.record.id, "", "", leg.parties.headers, variables
        )
        details.outbound = self.record.direction == "outbound"
        self.mobility = Mobility(
            leg, details, writer, transfers, self.steering, self._recording, services.custody
        )
        self._note_parties()
        leg.on_new_party, transfers.still_trying = self._meet_new_party, self._still_trying

    @property
    def ended_here(self) -> bool:
        """Once it has run: whether it ended, as opposed to leaving or never arriving."""
        return not self._writer.withheld

    def end(self, reason: str, detail: str = "") -> None:
        """Hangs up, unless the call has ended already. `run` then tears it down."""
        self.leg.hang_up(reason, detail)

    async def run(self) -> None:
        logs.call_id.set(self.record.id)
        try:
            await self._attend()
        except NoLineError as error:
            self.end(*error.args)
        except Exception:
            log.exception("Call %s failed", self.record.id)
            self.end("error")
        finally:
            await self._tear_down()

    async def _attend(self) -> None:
        if self.leg.ending or not await self.leg.reserve():
            self.end("trunk_full")
        elif await self._speech.open():
            await self._serve()
        else:
            await self._overflow(self._speech.shortage)

    async def _serve(self) -> None:
        leg, speech, writer, transfers = self.leg, self._speech, self._writer, self._transfers
        writer.note_worker(speech.worker)
        await spoken.load_in_thread(speech.language)  # the agents' own were loaded at start-up
        async with self._open_line(for_agent=True) as line:
            conversation = self._begin_conversation(line, pickup := self._pickup(line))
            language = self._persona.settings.base_language
            work = [
                self._connect(conversation, line),
                early_media.transcribe(line, speech, language, writer.note_early_media),
            ]
            if pickup:
                work.append(pickup.run(conversation, lambda why: self.end("agent_hangup", why)))
            async with background(*work, speech.fail_over(writer.note_worker)) as group:
                talk = group.create_task(conversation.run())
                await first_of(asyncio.shield(talk), leg.over.wait(), self._stranded(conversation))
                await self._let_finish(conversation, line)
                fault = None if talk.done() or transfers.succeeded else self._fault(conversation)
                talk.cancel()
            speech.close()
            if fault and leg.route:
                log.warning(
                    "Call %s cannot go on: %s", self.record.id, fault.detail or fault.reason
                )
                await first_of(leg.over.wait(), self._apologise(fault.reason, conversation, line))
            if not transfers.bridged:
                ordinary = Ending(conversation.end_reason)
                self.end(*(fault if fault and not transfers.succeeded else ordinary))

    def _begin_conversation(self, line: MediaLine, pickup: Pickup | None) -> Conversation:
        self._conversation = conversation = new_conversation(
            *(pickup.line if pickup else line, self._speech, self._transfers),
            *(self._persona, self._details, self._writer.publish),
            stored=self.mobility.stored,
            resumption=self._resumption,
        )
        self._writer.follow(conversation)
        self.steering.follow(conversation, pickup)
        self.mobility.follow(conversation, pickup)
        return conversation

    def _pickup(self, line: MediaLine) -> Pickup | None:
        if not self._details.outbound:
            return None
        parts = self._speech, self._stored, self._persona, self._details, self._writer
        return Pickup(line, *parts, self._recording.notice)

    async def _overflow(self, reason: str) -> None:
        """Sends a call for which there is no room to the agent's overflow, or refuses it."""
        leg, settings = self.leg, self._persona.settings
        if settings.overflow is None or self.record.direction == "outbound" or leg.ending:
            return self.end(reason)
        if closed := closure(settings, settings.overflow):
            log.info("The overflow %s is closed: %s", settings.overflow, closed.detail)
            return self.end(reason)
        place = settings.transfers[settings.overflow]
        if not place.warm and leg.redirect(place.to):
            return self.end(reason)  # in case the dial plan has forbidden it
        async with self._open_line() as line:
            self._ring()
            await first_of(leg.connect(), leg.over.wait())
            await leg.settled.wait()
            await first_of(line.announced(), leg.over.wait())
            if not leg.ending:
                await self._transfers.send_named(self._persona, settings.overflow)
            if not self._transfers.bridged:
                self.end(reason)
        return None

    @contextlib.asynccontextmanager
    async def _open_line(self, for_agent: bool = False) -> AsyncIterator[MediaLine]:
        """Opens the leg's audio. After the block, it stays open until the leg has ended."""
        leg, writer = self.leg, self._writer
        async with leg.open_line(self._media) as line:
            await self._prepare(line, for_agent)
            async with (
                self._transfers.running(),
                self.steering.running(),
                background(self._watch(line), leg.show(writer.refresh)),
            ):
                writer.publish()
                yield line
                await leg.over.wait()

    async def _prepare(self, line: MediaLine, for_agent: bool) -> None:
        if for_agent and self._persona.lookup:
            await first_of(self._look_up(self._details), self.leg.over.wait())
        if self._persona.settings.record:
            announce = not self._details.outbound  # where it waits for their greeting
            await first_of(self._recording.start(line, announce), self.leg.over.wait())

    def _ring(self) -> None:
        if not self._ringing:
            self._ringing = True
            self.leg.ring()

    async def _look_up(self, details: CallDetails) -> None:
        """Comes before anything is spoken, since the recording notice may hold a variable too."""
        assert self._persona.lookup
        self._ring()
        self._writer.publish()  # which answers a browser's offer, whose ICE cannot wait
        found = await self._persona.lookup.find(details, self.record.direction)
        self._variables.add_looked_up(found)

    def _note_parties(self) -> None:
        details, parties = self._details, self.leg.parties
        details.caller, details.callee = parties.caller, parties.callee
        details.asserted_caller, details.private = parties.asserted_caller, parties.private

    def _meet_new_party(self) -> None:
        self._note_parties()
        if self.leg.route and self.leg.line:
            self._recording.meet_new_party(self.leg.line)

    async def _still_trying(self, persona: Persona, rate_hz: int) -> bytes:
        if not self._conversation:  # an overflow, which has no worker to speak
            return b""
        language = self._conversation.language
        return await self._stored.still_trying(persona, language, self._speech, rate_hz)

    async def _apologise(self, reason: str, conversation: Conversation, line: MediaLine) -> None:
        await line.announced()
        await self._stored.apologise(reason, conversation, self._transfers, line.rate_hz)

    async def _watch(self, line: MediaLine) -> None:
        try:
            await in_time(line.broken.wait(), self._max_call_s)
            self.end(line.fault.reason, line.fault.detail)
        except TimeoutError:
            self.end("max_length")

    async def _connect(self, conversation: Conversation, line: MediaLine) -> None:
        """Rings, and answers or dials once the greeting is ready."""
        self._ring()
        try:
            await in_time(conversation.ready.wait(), _READY_S)
        except TimeoutError:
            return self.end("agent_not_ready")
        if fault := self._fault(conversation):
            return self.end(*fault)
        await self._answer()
        return await self._keep_apologies_ready(conversation, line)

    async def _answer(self) -> None:
        await self.leg.connect()

    async def _keep_apologies_ready(self, conversation: Conversation, line: MediaLine) -> None:
        while True:
            conversation.handed_over.clear()
            work = self._stored.prepare_apologies(conversation.persona, self._speech, line.rate_hz)
            async with background(work):
                await conversation.handed_over.wait()

    async def _stranded(self, conversation: Conversation) -> None:
        """Returns when the agent cannot go on, unless the call is on its way out as it is."""
        await first_of(self._speech.closed.wait(), asyncio.shield(conversation.failure))
        await self.steering.settled()
        await self._transfers.settled()
        if self._transfers.succeeded or conversation.ending:
            await asyncio.Future()

    def _fault(self, conversation: Conversation) -> Ending | None:
        if self._speech.closed.is_set():
            return Ending("worker_lost")
        return Ending(*conversation.failure.result()) if conversation.failure.done() else None

    async def _let_finish(self, conversation: Conversation, line: MediaLine) -> None:
        """Waits for a REFER's outcome or an announcement's words, which may follow the end."""
        with contextlib.suppress(TimeoutError):
            if self._transfers.referred:
                await in_time(conversation.tools_done(), GRACE_S + 1)
            await early_media.transcribed(self.leg, line)

    async def _tear_down(self) -> None:
        """Frees the workers and the legs, saves the record and runs the hooks, for every ending."""
        self._speech.close()
        self.end("shutdown")
        try:
            if self._conversation:
                self._conversation.close()
            if not await self.mobility.stays():
                return
            reason = await self._finish()
        finally:
            self.saved.set()
        if self._conversation:
            await self._conversation.run_end_hooks(reason)

    async def _finish(self) -> str:
        """Saves the record, and returns its end reason."""
        leg, record = self.leg, self.record
        reason = self._writer.note_end(self._transfers.succeeded)
        log.info("Call %s from %r ended: %s", record.id, record.caller, reason)
        if line := leg.line:  # a call that never rang leaves no record
            if (side := line.last_report.one_way) and (advice := leg.one_way_advice(side)):
                log.warning("Call %s had one-way audio: %s.", record.id, advice)
            await self._close_legs()
            await self._writer.finish(line.last_report, self._transfers.humans)
        return reason

    def _legs(self) -> list[Leg]:
        return [self.leg, *self._transfers.humans]

    async def _close_legs(self) -> None:
        for human in self._transfers.humans:
            human.hang_up()
        await asyncio.gather(*(leg.wait_closed() for leg in self._legs()))
