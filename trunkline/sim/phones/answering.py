"""Has a gateway dial out to a simulated phone, which answers."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

from trunkline.common.network import Address, listen
from trunkline.common.tasks import in_time
from trunkline.gateway.sip.interfaces import Target
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.media.audio.g711 import LAWS
from trunkline.media.rtp import ports
from trunkline.settings.telephony import SipSettings
from trunkline.sim.phones.dialler import ANSWER_S, CallFailedError, own_host
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.phones.impairments import Impairments
from trunkline.sim.phones.sip_phone import SipPhone, connected


@contextlib.asynccontextmanager
async def answer(
    api: str, order: Mapping[str, object], line: Impairments, seed: int, number: str | None = None
) -> AsyncIterator[SipPhone]:
    """Yields the phone once it has answered. `order` is POST /v1/calls's body, without `to`."""
    host = await own_host(Target("udp", urlsplit(api).hostname or "", 9))
    sockets, user = Sockets(SipSettings(listen=Address(host, 0))), number or _some_number()
    transport = SipTransport(sockets)
    rung: asyncio.Future[Inbound] = asyncio.get_running_loop().create_future()

    def ring(session: Inbound) -> None:
        if rung.done() or session.dialled.user != user:
            return session.refuse(404)
        session.ring()
        return rung.set_result(session)

    transport.agent.admit, transport.agent.on_call = lambda *_: Profile(codecs=tuple(LAWS)), ring
    async with transport.running():
        uri = f"sip:{user}@{sockets.address}"
        await ask(f"{api.rstrip('/')}/v1/calls", {**order, "to": uri})
        try:
            session = await in_time(rung, ANSWER_S)
        except TimeoutError:
            raise CallFailedError(
                f"The gateway's call to {uri} did not come in {ANSWER_S} s. Its record says why."
            ) from None
        with listen(Address(host, 0), socket.SOCK_DGRAM, "RTP", "another gateway") as sock:
            ports.stamp_arrivals(sock)
            phone = SipPhone(session, sock, line, seed)
            async with connected(phone, session.answer, uri):
                yield phone


def _some_number() -> str:
    """One of those that North America keeps for fiction."""
    return f"+155555501{secrets.randbelow(100):02}"
