"""One TCP or TLS connection."""

import asyncio
import os
import ssl
import time
from collections.abc import Callable
from typing import cast

from trunkline.common.network import Address
from trunkline.gateway.sip.interfaces import Failed, Hop
from trunkline.gateway.sip.syntax.framing import PING, PONG, Framer, FramingError
from trunkline.gateway.sip.user_agent import UserAgent

OPENING_S = 10
"""For a connection to open and bring its first message, and for any message to come whole."""
_MAX_UNSENT_BYTES = 4 * 2**20
_MAX_WATCHERS = 1024


class Connection(asyncio.Protocol):
    """Frames a stream's messages for the user agent. It can be written to while it opens."""

    def __init__(
        self, hop: Hop, own: Address, agent: UserAgent, lost: Callable[["Connection"], None]
    ) -> None:
        self.hop, self.own = hop, own
        self.active_s = time.monotonic()
        self._agent, self._lost = agent, lost
        self._framer = Framer()
        self._transport: asyncio.Transport | None = None
        self._unsent = bytearray()
        self._watchers: list[Failed] = []  # of the requests sent since the peer last spoke
        self._deadline: asyncio.TimerHandle | None = None
        self._closed = False
        self._start_deadline()

    @property
    def established(self) -> bool:
        return self._transport is not None

    def write(self, data: bytes, failed: Failed | None = None) -> None:
        if failed and len(self._watchers) < _MAX_WATCHERS:
            self._watchers.append(failed)
        if data != PONG and data != PING:
            self.active_s = time.monotonic()
        if not self._transport:
            self._unsent += data
        elif not self._transport.is_closing():
            self._transport.write(data)
        waiting = self._transport.get_write_buffer_size() if self._transport else len(self._unsent)
        if waiting > _MAX_UNSENT_BYTES and not self._closed:
            self.close("it does not read what it is sent")

    def close(self, cause: str, gently: bool = False) -> None:
        if self._closed:
            return
        self._closed, loop = True, asyncio.get_running_loop()
        self._clear_deadline()
        if self._transport:
            self._transport.close()
            loop.call_later(1 if gently else 0, self._transport.abort)
        self._lost(self)
        for failed in self._watchers:
            loop.call_soon(failed, f"{self.hop}: {cause}")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._closed:
            self._transport.abort()
        elif self._unsent:
            self._clear_deadline()
            self._transport.write(bytes(self._unsent))
            self._unsent.clear()

    def connection_lost(self, error: Exception | None) -> None:
        self.close(explain(error) if error else "it closed the connection")

    def data_received(self, data: bytes) -> None:
        self.active_s = time.monotonic()
        try:
            for message in self._framer.feed(data):
                if self._closed:
                    return
                if message == PING:
                    self._clear_deadline()
                    self.write(PONG)
                else:
                    self._clear_deadline()
                    self._watchers.clear()
                    self._agent.receive(message, self.hop)
        except FramingError as error:
            self._agent.refuse_unread(error.head, self.hop, error.code)
            self.close("it sent something that is not SIP", gently=True)
        if self._framer.partial and not self._closed:
            self._start_deadline()

    def _start_deadline(self) -> None:
        self._deadline = self._deadline or asyncio.get_running_loop().call_later(
            OPENING_S, self.close, f"no answer within {OPENING_S} s"
        )

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


def explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({(error.reason or 'closed').lower().replace('_', ' ')})"
    number = getattr(error, "errno", None)
    return os.strerror(number).lower() if number else "it closed the connection"
