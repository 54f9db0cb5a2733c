"""A call on a socket. Its far end has answered it already, and hangs up by closing."""

import socket

import msgspec

from trunkline.gateway.legs.base import Leg, Parties
from trunkline.gateway.media_pool.media_line import LineSpec
from trunkline.gateway.records.call_record import Record
from trunkline.media import control
from trunkline.media.audio.g711 import RATE_HZ


class StreamLeg(Leg):
    """The leg of a Twilio or AudioSocket call."""

    def __init__(
        self, parties: Parties, remote_id: str, transport: control.StreamSocket, sock: socket.socket
    ) -> None:
        super().__init__(parties, LineSpec(RATE_HZ, transport, sock))
        self.kind, self._remote_id = transport.kind, remote_id
        codec = "PCMU" if transport.kind == "twilio" else "slin"
        self._route = control.Route(*control.NOWHERE, codec, 0, {0: codec}, (), True, True)

    def describe(self, record: Record) -> None:
        record.remote_id = self._remote_id

    def ring(self) -> None:
        self._routed(msgspec.structs.replace(self._route, early=True))

    async def connect(self) -> None:
        self._routed(self._route)
