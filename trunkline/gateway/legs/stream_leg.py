"""A call on a socket. Its far end has answered it already, and hangs up by closing."""

import contextlib
import socket
from collections.abc import AsyncIterator

import msgspec

from trunkline.gateway.legs.base import Leg, Parties
from trunkline.gateway.media_pool.media_line import MediaLine, MediaPool
from trunkline.gateway.records.call_record import Record
from trunkline.media import control


class StreamLeg(Leg):
    def __init__(
        self, parties: Parties, remote_id: str, order: control.StreamSocket, sock: socket.socket
    ) -> None:
        super().__init__(parties)
        self.kind, self._remote_id, self._order, self._socket = order.kind, remote_id, order, sock
        codec = "PCMU" if order.kind == "twilio" else "slin"
        self._route = control.Route(*control.NOWHERE, codec, 0, {0: codec}, (), True, True)

    def describe(self, record: Record) -> None:
        record.remote_id = self._remote_id

    @contextlib.asynccontextmanager
    async def open_line(self, media: MediaPool) -> AsyncIterator[MediaLine]:
        async with media.stream_line(self._order, self._socket) as line:
            self._socket.close()  # the media process has it now
            yield line

    def ring(self) -> None:
        self._routed(msgspec.structs.replace(self._route, early=True))

    async def connect(self) -> None:
        self._routed(self._route)
