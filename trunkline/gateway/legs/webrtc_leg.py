"""A browser's end of a call."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.media_pool.media_line import LineSpec
from trunkline.gateway.records.call_record import Record
from trunkline.media import control
from trunkline.media.audio.codecs import WIDE_HZ

log = logging.getLogger(__name__)

_SHOW_S = 0.2
_ICE_ADVICE = (
    "If the browser is on another machine or the gateway in a container, set webrtc.advertise to "
    "the address that browsers can reach, and let UDP in to media.first_port and up. A browser "
    "whose network blocks UDP needs a TURN server in webrtc.ice_servers"
)


class WebRtcLeg(Leg):
    """The leg of a browser's call, which is sent the transcript as it grows."""

    kind = "webrtc"

    def __init__(self, parties: Parties, transport: control.WebRtc) -> None:
        super().__init__(parties, LineSpec(WIDE_HZ, transport, browser=True))
        self._path = ""
        self._refresh: Callable[[], Record] | None = None
        self._shown: list[dict[str, object]] = []

    def describe(self, record: Record) -> None:
        record.ice = self._path or None
        record.srtp = "DTLS" if self.route else None

    async def connect(self) -> None:
        assert self.line
        reached = await asyncio.shield(self.line.reached)
        self._path = reached.path
        self._routed(reached.route)

    async def show(self, refresh: Callable[[], Record]) -> None:
        self._refresh = refresh
        await self.settled.wait()
        self._send(type="answered", id=refresh().id)
        while True:
            self._show_turns()
            await asyncio.sleep(_SHOW_S)

    def _show_turns(self) -> None:
        """Sends the turns that have changed. Tools and the other parties stay private."""
        turns: list[dict[str, object]] = [
            {"role": t.role, "text": t.text, "delay_s": t.delay_s, "interrupted": t.interrupted}
            for t in (self._refresh().turns if self._refresh else [])
            if t.text
        ]
        for index, turn in enumerate(turns):
            if self._shown[index : index + 1] != [turn]:
                self._send(type="turn", index=index, **turn)
        self._shown = turns

    def _send(self, **message: object) -> None:
        if self.line:
            self.line.send(control.Tell(msgspec.json.encode(message).decode()))

    def _ended(self, ending: Ending) -> None:
        self._show_turns()
        self._send(type="ended", reason=ending.reason)
        if ending.reason == "ice_failed":
            log.warning("A browser could not connect: %s. %s.", ending.detail, _ICE_ADVICE)
        super()._ended(ending)
