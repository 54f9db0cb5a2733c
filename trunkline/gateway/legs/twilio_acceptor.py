"""Admits Twilio Media Streams: the WebSocket's handshake, its signature, and the `start`."""

import asyncio
import base64
import hmac
import socket
from urllib.parse import urlsplit

from websockets.frames import CloseCode
from websockets.http11 import Request
from websockets.server import ServerProtocol

from trunkline.common.text import printable
from trunkline.gateway.legs.acceptor import Acceptor, RefusedError, receive
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.stream_leg import StreamLeg
from trunkline.gateway.sip.network.port_handover import listen
from trunkline.media import control
from trunkline.media.transports.twilio import Start, TwilioMessages
from trunkline.settings.lines import TwilioSettings
from trunkline.settings.loading import secret

_MAX_HANDSHAKE = 2**16
_FORMAT = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}


class TwilioAcceptor(Acceptor):
    """Accepts the Media Streams that Twilio has signed."""

    name = "Twilio"

    def __init__(self, settings: TwilioSettings) -> None:
        token = secret("twilio.auth_token_env", settings.auth_token_env).strip().encode()
        super().__init__(listen(settings.listen, socket.SOCK_STREAM, "Twilio", "twilio.listen"))
        self._url = settings.url
        self._signatures = [
            base64.b64encode(hmac.digest(token, url.encode(), digest))
            for url in _spellings(settings.url)
            for digest in ("sha1", "sha256")
        ]

    async def admit(self, sock: socket.socket) -> StreamLeg:
        await self._handshake(sock)
        messages, received, start = TwilioMessages(), b"", None
        while not start:
            if len(received) > _MAX_HANDSHAKE:
                raise RefusedError("bad_stream", "it sent no start message")
            received += (data := await receive(sock, 4096))
            start = next((m.start for m in messages.feed(data) if m and m.start), None)
        if _FORMAT | start.media_format != _FORMAT:
            self.refuse(sock)
            raise RefusedError("bad_stream", "its audio is not 8 kHz mono µ-law")
        transport = control.StreamSocket("twilio", received)
        return StreamLeg(_parties(start), start.call_sid[:100], transport, sock)

    def refuse(self, sock: socket.socket) -> None:
        """Closes the WebSocket, and Twilio goes on with the TwiML after the stream."""
        (protocol := TwilioMessages().socket).send_close(CloseCode.TRY_AGAIN_LATER)
        sock.send(b"".join(protocol.data_to_send()))

    async def _handshake(self, sock: socket.socket) -> None:
        protocol, head = ServerProtocol(), b""
        while b"\r\n\r\n" not in head and len(head) < _MAX_HANDSHAKE:
            head += await receive(sock, 4096)
        protocol.receive_data(head)
        request = next(iter(protocol.events_received()), None)
        if not isinstance(request, Request):
            raise RefusedError("bad_stream", "it does not speak WebSocket without TLS")
        given = printable("".join(request.headers.get_all("X-Twilio-Signature"))).encode()
        signed = any(hmac.compare_digest(given, known) for known in self._signatures)
        response = protocol.accept(request) if signed else protocol.reject(403, "Bad signature.\n")
        await asyncio.get_running_loop().sock_sendall(sock, response.serialize())
        if not signed:
            raise RefusedError(
                "wrong_signature",
                f"its signature is {'wrong' if given else 'missing'}. Check the auth token, and "
                f"that the stream's url in the TwiML is {self._url}",
            )
        if response.status_code != 101:
            raise RefusedError("bad_stream", "it did not ask for a WebSocket. Check the proxy")


def _spellings(url: str) -> set[str]:
    """The forms that Twilio may sign: with or without the port, and with a slash added."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    return {
        parts._replace(netloc=netloc, path=parts.path.rstrip("/") + end).geturl()
        for netloc in (host, f"{host}:{parts.port or 443}")
        for end in ("", "/")
    }


def _parties(start: Start) -> Parties:
    """Reads the parties from the TwiML's parameters, since a stream says nothing else of them."""
    known = {name.lower(): value[:100] for name, value in start.custom_parameters.items()}
    return Parties(known.get("from") or "twilio", known.get("to", ""), start.custom_parameters)
