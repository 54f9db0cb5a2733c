"""Places SIP calls to one address, as a desk phone that can hold and be transferred."""

import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from sipmessage import Response

from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address, bracketed, listen, local_host_toward
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.network.locator import Locator, NotFoundError
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.outbound import Invitation, Outbound
from trunkline.gateway.sip.sessions.session import SessionOwner
from trunkline.gateway.sip.sessions.transferee import IncomingRefer
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.trunks.trunk import sip_uri
from trunkline.media.audio.g711 import LAWS
from trunkline.media.rtp import ports
from trunkline.settings.telephony import SipSettings

ANSWER_S = 30


class CallFailedError(TrunklineError):
    """A simulated caller's call or request did not get through."""


@dataclass(frozen=True)
class CallerIdentity:
    """Who a simulated call is from: the user in its From, and more headers for its INVITE.

    Only a browser's token has room for `variables`. A SIP call brings a ticket for them.
    """

    number: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    variables: tuple[tuple[str, str], ...] = ()

    def uri(self, host: str) -> str:
        return sip_uri(self.number or "caller", bracketed(host))


ANYONE = CallerIdentity()


class Handset(Outbound):
    """An outbound SIP session that can also put the far end on hold, and accept a REFER."""

    on_refer: Callable[[str], None] | None = None

    def __init__(self, stack: SessionOwner, invitation: Invitation) -> None:
        super().__init__(stack, invitation)
        self.on_transfer = self._referred

    def hold(self, held: bool, done: Callable[[Response], None]) -> None:
        def progress(response: Response) -> None:
            if 200 <= response.code < 300 and invite.attempt:
                self._send_ack(self.dialog, invite.attempt.request)
            if response.code >= 200 and self._offering:
                self._offering = False
                if response.code < 300:
                    self._refreshed(response, invite=True)
                done(response)

        self._offering, offer = True, self._media.offer("sendonly" if held else "sendrecv")
        invite = self._request("INVITE", progress, self._asking, offer)
        invite.start()

    def _referred(self, refer: IncomingRefer) -> None:
        """Reports an answer, though it calls nobody."""
        if not self.on_refer:
            return refer.refuse(400)
        refer.accept()
        refer.report(200, "OK")
        return self.on_refer(f"<{refer.target}>")


class Dialler:
    """Makes the sessions and RTP sockets for calls to one SIP address."""

    def __init__(self, transport: SipTransport, uri: str, target: Target, host: str) -> None:
        self.uri, self._agent, self._host = uri, transport.agent, host
        self._target = target

    def rtp_socket(self) -> socket.socket:
        sock = listen(Address(self._host, 0), socket.SOCK_DGRAM, "RTP", "another URI")
        ports.stamp_arrivals(sock)
        return sock

    def call(self, identity: CallerIdentity = ANYONE) -> Handset:
        """Makes a session. Give it its listener, and then `start` it."""
        profile, caller = Profile(codecs=tuple(LAWS)), identity.uri(self._host)
        invitation = Invitation(self.uri, caller, self._target, profile, dict(identity.headers))
        return self._agent.adopt(Handset(self._agent, invitation))


def parse_target(text: str) -> tuple[str, Target]:
    with contextlib.suppress(ValueError):
        uri = Uri.parse(text if text.lower().startswith(("sip:", "sips:")) else f"sip:{text}")
        if target := uri.target():
            return uri.text, target
    raise CallFailedError(f"{text!r} is not a SIP address, such as sip:demo@127.0.0.1:5060.")


async def own_host(target: Target) -> str:
    """The address of this machine from which `target` is reached."""
    try:
        found = [hop.address.host for hop in await Locator("::").locate(target)]
        return local_host_toward(min(found, key=lambda h: ":" in h))  # servers default to IPv4
    except (OSError, NotFoundError) as error:
        raise CallFailedError(f"Cannot reach {target.host}: {error}.") from None


@contextlib.asynccontextmanager
async def dialler(address: str) -> AsyncIterator[Dialler]:
    uri, target = parse_target(address)
    host = await own_host(target)
    transport = SipTransport(Sockets(SipSettings(listen=Address(host, 0))))
    async with transport.running():
        yield Dialler(transport, uri, target, host)
