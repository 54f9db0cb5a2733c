"""Hands a caller to a human: cold with a REFER, or warm by dialling, briefing and bridging."""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from trunkline.agent.api import TransferError
from trunkline.agent.persona import Persona
from trunkline.agent.text.opening import closure
from trunkline.common.tasks import background, first_of
from trunkline.common.text import printable
from trunkline.gateway.calls.answers.briefing import Briefing
from trunkline.gateway.calls.hold import reassure
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.legs.sip_leg import OutboundSipLeg, SipLeg, SipLegFactory, TrunkFullError
from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool, NoLineError
from trunkline.gateway.records.call_record import Initiator, TransferAttempt, TransferStage, now
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.trunks.dial_plan import BadAddressError, ForbiddenError
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.media import control
from trunkline.media.audio.chime import chime
from trunkline.settings.telephony import TransferSettings

_MAX_SUMMARY_CHARS = 1000
_Finish = Callable[[Outcome], None]


class Transfers:
    """One call's `Telephony`: its transfers, and the DTMF that its agent sends."""

    def __init__(
        self,
        caller: Leg,
        speech: CallSpeech,
        sip: SipLegFactory,
        media: MediaPool,
        changed: Callable[[list[TransferAttempt]], None],
    ) -> None:
        self.humans: list[SipLeg] = []
        self.bridged = self._referring = False
        self._caller, self._speech, self._sip, self._media = caller, speech, sip, media
        self._changed, self._outbound = changed, isinstance(caller, OutboundSipLeg)
        self.still_trying: Callable[[Persona, int], Awaitable[bytes]] = _no_words
        """Gives the words for a caller on hold, as audio at a rate."""
        self._attempts: list[TransferAttempt] = []
        self._result: asyncio.Future[Outcome] | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Owns the bridges' tasks, which must outlive the conversation."""
        async with background() as self._group:
            yield

    @property
    def succeeded(self) -> bool:
        return any(attempt.outcome == "answered" for attempt in self._attempts)

    @property
    def referred(self) -> bool:
        """Whether a REFER's outcome may still be on its way to the agent."""
        dialled = [each.outcome for each in self._attempts if each.outcome != "closed"]
        return self._referring and dialled[-1] in (None, "answered")

    @property
    def under_way(self) -> bool:
        return bool(self._result and not self._result.done())

    def go_on_from(self, attempts: list[TransferAttempt], outbound: bool) -> None:
        """Takes over from the gateway that had the call before."""
        self._attempts, self._outbound = attempts, outbound

    def add_human(self, human: SipLeg) -> None:
        self.humans.append(human)
        human.on_change = lambda: self._changed(self._attempts)  # for the call's checkpoint

    async def bridge_again(
        self, human: SipLeg, connect: Callable[[SipLeg], Awaitable[None]]
    ) -> None:
        """Bridges the legs of a call that has moved, before they `connect`, until one ends."""
        caller, self.bridged = self._caller, True
        assert caller.line
        async with human.open_line(self._media, beside=caller.line) as line:
            line.bridge(caller.line)
            await connect(human)
            await first_of(caller.over.wait(), human.over.wait(), line.broken.wait())
            human.hang_up(line.fault.reason or "local_hangup", line.fault.detail)
        caller.hang_up("transferred", "" if caller.ending else _line_lost(human))

    async def settled(self) -> None:
        """Returns when no attempt is under way."""
        while self._result and not self._result.done():
            await asyncio.shield(self._result)

    async def send_named(self, persona: Persona, name: str) -> None:
        """Transfers a caller whom the agent cannot serve. Failing leaves them with us."""
        with contextlib.suppress(TransferError):
            place = persona.settings.transfers[name]
            await self.transfer(persona, name, place, "", None, {}, "gateway")

    def place_for(self, persona: Persona, to: str) -> TransferSettings:
        """For an operator: the agent's place of that name, or an address that may be dialled."""
        if not (place := persona.settings.transfers.get(to)):
            self._sip.plan.invitation(to)
            place = TransferSettings(to=to)
        return place

    def check_open(
        self, persona: Persona, name: str, warm: bool | None, by: Initiator = "operator"
    ) -> None:
        """Raises `TransferError` if no transfer can start. A closed place counts as an attempt."""
        if self.under_way:
            raise TransferError.in_progress()
        if self.succeeded:
            raise TransferError("failed", "the call has been transferred already")
        if closed := closure(persona.settings, name):
            place = persona.settings.transfers[name]
            warm = place.warm if warm is None else warm
            attempt = TransferAttempt(printable(name), place.to, warm, at := now(), by=by)
            attempt.outcome, attempt.detail, attempt.ended_at = "closed", closed.detail, at
            self._attempts.append(attempt)
            self._changed(self._attempts)
            raise TransferError("closed", closed.detail, closed.opens_at)

    async def send_dtmf(self, digits: str) -> None:
        await self._caller.send_dtmf(digits)

    async def transfer(
        self,
        persona: Persona,
        name: str,
        place: TransferSettings,
        summary: str,
        warm: bool | None,
        headers: Mapping[str, str],
        by: Initiator,
    ) -> None:
        """Hands the caller over. A cold transfer that cannot be a REFER is an unbriefed bridge."""
        self.check_open(persona, name, warm, by)
        warm, referring = place.warm if warm is None else warm, False
        attempt = TransferAttempt(printable(name), printable(place.to), warm, now(), by=by)
        self._attempts.append(attempt)
        result: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._result = result

        def finish(outcome: Outcome) -> None:
            if not result.done():
                (attempt.outcome, attempt.detail), attempt.ended_at = outcome, now()
                result.set_result(outcome)
                self._changed(self._attempts)

        headers = {**place.headers, **headers}
        try:
            referring = not warm and self._caller.refer(place.to, headers, place.ring_s, finish)
            if not referring:
                invitation = self._invitation(place, headers)
                human = self._sip.outbound(invitation, place.ring_s, urgent=True)
                self.add_human(human)
                language = persona.settings.starting_language(self._speech.language)
                usual = persona.settings_in(language).phrases.no_summary
                summary = summary[:_MAX_SUMMARY_CHARS].strip() or usual if warm else ""
                self._group.create_task(self._bridge(persona, human, place, summary, finish))
            self._reach("referring" if referring else "dialling")
        except (BadAddressError, ForbiddenError, TrunkFullError) as error:
            finish(Outcome("failed", str(error)))
        self._referring = referring
        try:
            outcome = await asyncio.shield(result)
        except asyncio.CancelledError:  # the tool has given up
            if referring:  # a REFER cannot be taken back
                result.add_done_callback(self._leave_if_answered)
            elif not result.done():
                finish(self._cancelled())
                self.humans[-1].hang_up()
            raise
        if outcome.name != "answered":
            raise TransferError(*outcome)

    def _reach(self, stage: TransferStage) -> None:
        self._attempts[-1].stage = stage
        self._changed(self._attempts)

    def _cancelled(self) -> Outcome:
        """Says who has stopped an attempt from our side."""
        if not (ending := self._caller.ending):
            return Outcome("cancelled", "it was called off")
        far_end = "the person called" if self._outbound else "the caller"
        words = {"caller_hangup": f"{far_end} hung up", "api_hangup": "an operator ended the call"}
        return Outcome("cancelled", words.get(ending.reason, f"the call ended: {ending.reason}"))

    def _leave_if_answered(self, result: asyncio.Future[Outcome]) -> None:
        if result.result().name == "answered":
            self._caller.hang_up("transferred")

    def _invitation(self, place: TransferSettings, headers: Mapping[str, str]) -> Invitation:
        far_end, prefer = self._caller.far_end, self._caller.trunk_name
        shown = far_end if place.show_caller and re.fullmatch(r"\+?[0-9]{1,20}", far_end) else None
        return self._sip.plan.invitation(
            place.to, trunk=place.trunk, caller_id=shown, headers=headers, named=True, prefer=prefer
        )

    async def _bridge(
        self,
        persona: Persona,
        human: OutboundSipLeg,
        place: TransferSettings,
        summary: str,
        finish: _Finish,
    ) -> None:
        """Without a `summary` it stands in for a cold transfer, and bridges whatever answers."""
        caller, outcome = self._caller, None
        assert caller.line
        try:
            if not await human.reserve():
                outcome = Outcome("failed", "the trunk is at its max_calls")
                return
            caller.line.send(control.Loop(_music(persona, caller.line.rate_hz)))
            async with human.open_line(self._media, beside=caller.line) as line:
                speech, spoken = self._speech, summary if self._speech.speaks else ""
                briefing = (
                    Briefing(line, speech, persona.settings, place, spoken) if summary else None
                )
                try:
                    await first_of(
                        self._put_through(persona, human, line, briefing, finish),
                        caller.over.wait(),
                        human.over.wait(),
                        line.broken.wait(),
                    )
                finally:
                    human.hang_up(line.fault.reason or "local_hangup", line.fault.detail)
            if not caller.over.is_set():
                outcome = _outcome_of(human)
        except NoLineError:
            outcome = Outcome("failed", "no RTP port is free")
        finally:
            human.hang_up()
            caller.line.send(control.Loop(b""))
            finish(outcome or self._cancelled())
        if self.bridged:
            lost = outcome.detail if outcome and outcome.name == "failed" else ""
            caller.hang_up("transferred", lost)

    async def _put_through(
        self,
        persona: Persona,
        human: OutboundSipLeg,
        line: MediaLine,
        briefing: Briefing | None,
        finish: _Finish,
    ) -> None:
        """Dials, briefs and bridges. Once they are bridged, it does not return."""
        held = self._caller.line
        assert held
        words = functools.partial(self.still_trying, persona, held.rate_hz)
        async with (
            background(reassure(held, _music(persona, held.rate_hz), words)),
            briefing.listening() if briefing else contextlib.nullcontext(),
        ):
            await human.connect()
            if not human.route:
                return
            if briefing:
                self._reach("briefing")
            outcome = await briefing.outcome() if briefing else Outcome("answered")
        if outcome.name != "answered":
            held.send(control.Loop(b""))
            finish(outcome)
            return
        line.bridge(held)
        self.bridged = True
        self._reach("bridged")
        finish(outcome)
        await asyncio.Future()


def _outcome_of(human: OutboundSipLeg) -> Outcome | None:
    """What it means for an attempt that the person's leg has ended."""
    if not (human.route and human.ending):
        return human.outcome
    if human.ending.reason == "caller_hangup":
        return Outcome("rejected", "the transfer's target hung up")
    return Outcome("failed", _line_lost(human))


def _line_lost(human: SipLeg) -> str:
    if not human.ending or human.ending.reason == "caller_hangup":
        return ""
    return f"the line to the transfer's target was lost: {human.ending.reason}"


def _music(persona: Persona, rate_hz: int) -> bytes:
    return persona.hold_music.get(rate_hz) or chime(rate_hz, 2.5)


async def _no_words(persona: Persona, rate_hz: int) -> bytes:
    return b""
