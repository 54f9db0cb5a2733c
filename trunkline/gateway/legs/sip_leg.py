"""One SIP session and its RTP line, joined."""

import asyncio
import contextlib
from contextlib import AbstractAsyncContextManager

import msgspec

from trunkline.common.network import as_ip
from trunkline.common.tasks import in_time
from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.sip.network.locator import Locator
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Outbound
from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.session import Connected, Event, InfoDtmf
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.media import control
from trunkline.media.audio.codecs import FORMATS

_LAST_WORDS_S = 1


class SipLeg(Leg):
    """It counts against its trunk's limit until it ends."""

    kind = "sip"

    def __init__(
        self, sip: Inbound | Outbound, trunk: Trunk | None, locator: Locator, ring_s: float = 0
    ) -> None:
        numbers = [sip.caller.user, sip.dialled.user]
        caller, callee = map(trunk.international, numbers) if trunk else numbers
        super().__init__(Parties(caller, callee, sip.headers))
        self.sip, self.trunk, self._ring_s = sip, trunk, ring_s
        self._locator, self._forgotten = locator, asyncio.Event()
        self._look_up: asyncio.Task[None] | None = None
        sip.listener, sip.on_forgotten = self._signal, self._forgotten.set
        if trunk:
            trunk.calls += 1

    @property
    def outcome(self) -> Outcome | None:
        """Of a leg that we dialled."""
        if self.route or not self.ending:
            return Outcome("answered") if self.route else None
        reason, detail = self.ending
        if reason in ("busy", "no_answer", "rejected", "failed"):
            return Outcome(reason, detail)
        return Outcome("cancelled" if reason == "api_hangup" else "failed", detail or reason)

    def describe(self, record: Record) -> None:
        sip = self.sip
        record.sip_call_id, record.sip = sip.dialog.call_id, sip.ladder.steps
        record.caller, record.callee = sip.caller.without_password, sip.callee.without_password
        record.trunk = sip.profile.trunk or None
        if route := self.route:
            record.srtp = route.keys.suite if route.keys else None
        if isinstance(sip, Outbound):
            record.direction, record.outcome = "outbound", self.outcome and self.outcome.name

    def open_line(
        self, media: MediaPool, beside: MediaLine | None = None
    ) -> AbstractAsyncContextManager[MediaLine]:
        """Should another codec be agreed than the likely one, the line resamples."""
        sip = self.sip
        likely = sip.likely_codec if isinstance(sip, Inbound) else sip.profile.codecs[0]
        return media.rtp_line(FORMATS[likely].encode_hz, beside)

    def attach(self, line: MediaLine) -> None:
        self.line, line.on_relay = line, self.sip.press

    def ring(self) -> None:
        if isinstance(self.sip, Inbound):
            self.sip.ring()

    async def connect(self) -> None:
        """Answers, or dials and waits for the outcome."""
        assert self.line
        if isinstance(self.sip, Inbound):
            if route := self.sip.answer(self.line.port):  # silence, until the ACK has come
                self._connect(msgspec.structs.replace(route, early=True))
            return
        self.sip.start(self.line.port)
        try:
            await in_time(self.settled.wait(), self._ring_s)
        except TimeoutError:
            reason, what = ("no_answer", "answer") if self.sip.ringing else ("failed", "response")
            self.hang_up(reason, f"no {what} within {self._ring_s:g} s")

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        self.sip.hang_up(reason, detail)

    async def last_words(self) -> None:
        """Gives the reply to a BYE a moment to reach the ladder."""
        with contextlib.suppress(TimeoutError):
            await in_time(self._forgotten.wait(), _LAST_WORDS_S)

    def _press(self, key: str) -> None:
        if self.sip.profile.dtmf == "info":
            self.sip.press(key)
        else:
            super()._press(key)

    def _signal(self, event: Event) -> None:
        if isinstance(event, InfoDtmf):
            if self.line:
                self.line.send(control.SignalledDtmf(event.key))
            return
        if self._look_up:
            self._look_up.cancel()
        if isinstance(event, Connected):
            self._connect(event.route)
            return
        if self.trunk:
            self.trunk.calls -= 1
        reason = "caller_hangup" if event.reason == "remote_hangup" else event.reason
        self._ended(Ending(reason, event.detail))

    def _connect(self, route: control.Route) -> None:
        if not as_ip(route.host):
            self._look_up = asyncio.create_task(self._connect_by_name(route))
        elif self.line:
            self.had_early_media |= route.early
            self._routed(route)

    async def _connect_by_name(self, route: control.Route) -> None:
        if hosts := await self._locator.addresses(route.host):
            self._connect(msgspec.structs.replace(route, host=hosts[0]))
        else:
            self.hang_up("no_common_codec", f"DNS has no address for {route.host}")
