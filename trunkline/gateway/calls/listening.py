"""One supervisor's browser, which listens to a call."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator

import msgspec

from trunkline.common.tasks import background
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.webrtc_leg import WebRtcLeg
from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool, NoLineError
from trunkline.media import control


class ListeningBrowser:
    """A WebRTC leg that is joined to a call's line as a monitor, and not to an agent."""

    def __init__(self, offer: control.WebRtc) -> None:
        self.id = secrets.token_hex(8)
        self.leg = WebRtcLeg(Parties("supervisor", ""), offer)
        self.answered = asyncio.Event()
        """Set once the offer has an answer, in `leg.line`."""

    @property
    def outcome(self) -> str:
        """Why it has stopped listening, as the record says."""
        reason = self.leg.ending.reason if self.leg.ending else "call_ended"
        return {"caller_hangup": "left", "call_ended": "call_ended"}.get(reason, "lost")

    @contextlib.asynccontextmanager
    async def connected(self, media: MediaPool, call: MediaLine) -> AsyncIterator[None]:
        """Enters once the browser hears the call. Raises NoLineError if it never does."""
        leg = self.leg
        try:
            async with leg.open_line(media) as line:
                try:
                    with call.monitored_by(line, self.id):
                        self.answered.set()
                        async with background(leg.connect(), self._watch(line)):
                            await leg.settled.wait()
                            if leg.ending:
                                raise NoLineError(*leg.ending)
                            self.tell("listening")
                            yield
                except asyncio.CancelledError:
                    leg.hang_up("call_ended")  # while the line can still say so
                    raise
        except NoLineError as error:
            leg.hang_up(*error.args)
            raise
        finally:
            leg.hang_up("call_ended")

    def tell(self, state: str, reason: str = "") -> None:
        """Tells the browser whether it is "listening" or "talking" now, and why."""
        assert self.leg.line
        message = {"type": "state", "state": state, "reason": reason}
        self.leg.line.send(control.Tell(msgspec.json.encode(message).decode()))

    async def _watch(self, line: MediaLine) -> None:
        await line.broken.wait()
        self.leg.hang_up(line.fault.reason, line.fault.detail)
