"""Admits Asterisk's AudioSocket. All that it tells us is a UUID, so that is also its ticket."""

import socket
import uuid

from cachetools import TTLCache

from trunkline.gateway.legs.acceptor import Acceptor, RefusedError, receive
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.stream_leg import StreamLeg
from trunkline.gateway.sip.network.port_handover import listen
from trunkline.media import control
from trunkline.media.transports.audiosocket import HANG_UP, HEADER, ID
from trunkline.settings.lines import AudioSocketSettings

_TICKET_S = 60
_MAX_TICKETS = 10_000
_FIRST = HEADER.pack(ID, 16)


class AudioSocketAcceptor(Acceptor):
    """Accepts AudioSocket calls. Off loopback, each needs a ticket."""

    name = "AudioSocket"

    def __init__(self, settings: AudioSocketSettings) -> None:
        sock = listen(settings.listen, socket.SOCK_STREAM, "AudioSocket", "audiosocket.listen")
        super().__init__(sock)
        self._tickets: TTLCache[uuid.UUID, Parties] = TTLCache(_MAX_TICKETS, _TICKET_S)

    def expect(self, parties: Parties) -> uuid.UUID:
        """Issues a ticket, which is good for one call within a minute."""
        self._tickets[ticket := uuid.uuid4()] = parties
        return ticket

    async def admit(self, sock: socket.socket) -> StreamLeg:
        first = b""
        while missing := len(_FIRST) + 16 - len(first):
            first += await receive(sock, missing)
            if not first.startswith(_FIRST[: len(first)]):
                raise RefusedError("bad_stream", "its first frame is not a UUID")
        ticket = uuid.UUID(bytes=first[len(_FIRST) :])
        anyone = Parties("asterisk", "") if self.address.loopback else None
        if not (parties := self._tickets.pop(ticket, anyone)):
            self.refuse(sock)
            cause = "off loopback, the UUID must come from POST /v1/audiosocket/tickets"
            raise RefusedError("wrong_ticket", cause)
        return StreamLeg(parties, str(ticket), control.StreamSocket("audiosocket", b""), sock)

    def refuse(self, sock: socket.socket) -> None:
        sock.send(HEADER.pack(HANG_UP, 0))
