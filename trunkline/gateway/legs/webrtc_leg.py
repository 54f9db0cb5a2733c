"""A browser's end of a call."""

import asyncio
import hashlib
import itertools
import logging
import weakref
from collections.abc import Callable

import msgspec
from cachetools import TTLCache

from trunkline.gateway.legs.base import Ending, Leg, Parties
from trunkline.gateway.media_pool.media_line import LineSpec
from trunkline.gateway.records.call_record import Record
from trunkline.media import control
from trunkline.media.audio.codecs import WIDE_HZ

log = logging.getLogger(__name__)

_SHOW_S, _SHOWS_PER_ALIVE = 0.2, 10
_MOST_EARLY, _EARLY_S = 10_000, 60  # hang-ups that wait for their offer
_ICE_ADVICE = (
    "If the browser is on another machine or the gateway in a container, set webrtc.advertise to "
    "the address that browsers can reach, and let UDP in to media.first_port and up. A browser "
    "whose network blocks UDP needs a TURN server in webrtc.ice_servers"
)


class WebRtcLeg(Leg):
    """The leg of a browser's call, which is sent the transcript and the DTMF as they grow.

    A page that has given a `rejoin_secret` can connect to its call again, at another gateway.
    """

    kind = "webrtc"

    def __init__(
        self, parties: Parties, transport: control.WebRtc, rejoin_secret: str = ""
    ) -> None:
        super().__init__(parties, LineSpec(WIDE_HZ, transport, browser=True))
        self.rejoin_digest = rejoin_secret and hashlib.sha256(rejoin_secret.encode()).hexdigest()
        self._path = ""
        self._refresh: Callable[[], Record] | None = None
        self._shown: list[dict[str, object]] = []
        self._shown_dtmf = ""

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
        for count in itertools.count():
            if count % _SHOWS_PER_ALIVE == 0:  # the audio would go on though this process hung
                self._send(type="alive")
            self._show_changes()
            await asyncio.sleep(_SHOW_S)

    def hang_up(self, reason: str = "local_hangup", detail: str = "") -> None:
        gave_up = reason == "caller_hangup" and not self.route
        super().hang_up("cancelled" if gave_up else reason, detail)

    def _show_changes(self) -> None:
        if self._refresh:
            record = self._refresh()
            self._show_turns(record)
            self._show_dtmf(record)

    def _show_dtmf(self, record: Record) -> None:
        """The browser shows these and not its own presses: it cannot know which are secret."""
        if record.dtmf != self._shown_dtmf:
            self._shown_dtmf = record.dtmf
            self._send(type="dtmf", digits=record.dtmf)

    def _show_turns(self, record: Record) -> None:
        """Sends the turns that have changed. Tools and the other parties stay private."""
        turns: list[dict[str, object]] = [
            {"role": t.role, "text": t.text, "delay_s": t.delay_s, "interrupted": t.interrupted}
            for t in record.turns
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
        self._show_changes()
        self._send(type="ended", reason=ending.reason)
        if ending.reason == "ice_failed":
            log.warning("A browser could not connect: %s. %s.", ending.detail, _ICE_ADVICE)
        super()._ended(ending)


class Offers:
    """Browsers' legs by their offers' keys. A hang-up may overtake its offer, so it is kept."""

    def __init__(self) -> None:
        self._legs: weakref.WeakValueDictionary[str, WebRtcLeg] = weakref.WeakValueDictionary()
        self._early: TTLCache[str, bool] = TTLCache(_MOST_EARLY, _EARLY_S)

    def add(self, key: str, leg: WebRtcLeg) -> None:
        self._legs[key] = leg
        if key in self._early:
            leg.hang_up("cancelled")

    def hang_up(self, key: str) -> bool:
        """Says whether the offer has come to this gateway."""
        if leg := self._legs.get(key):
            leg.hang_up("caller_hangup")
        else:
            self._early[key] = True
        return leg is not None
