"""Moshi, on Kyutai's Python server: one Ogg Opus stream each way, and its words as it says them."""

from typing import Any

import numpy as np
from websockets.asyncio.client import ClientConnection

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, in_time
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall
from trunkline.inference.duplex.sockets import AudioDeadline, BadMessageError, opened
from trunkline.inference.duplex.window import SendWindow
from trunkline.media.audio.pcm import from_bytes, to_float
from trunkline.media.audio.resample import Resampler
from trunkline.settings.engines import DuplexSettings
from trunkline.settings.loading import token

_HANDSHAKE, _AUDIO, _TEXT, _METADATA, _ERROR = (bytes([kind]) for kind in (0, 1, 2, 4, 5))
_DEPTH_S = 0.3  # it keeps one frame back, and works on another


class Moshi:
    """The `DuplexModel` for Moshi's server, which takes no instructions or tools."""

    product, rate_hz, calls_per_server = "Moshi", 24_000, 1

    def __init__(self, settings: DuplexSettings) -> None:
        try:
            import sphn
        except ImportError:
            raise TrunklineError(
                'duplex.engine = "moshi" needs sphn. Install Trunkline with its moshi extra '
                '(pip install ".[moshi]").'
            ) from None
        self._opus: Any = sphn
        self._key = token("duplex.api_key_env", settings.api_key_env)

    async def converse(self, url: str, call: DuplexCall) -> None:
        async with opened(self.product, url, self._key) as socket:
            deadline = AudioDeadline()
            while (first := await _receive(socket, deadline.left_s))[:1] == _METADATA:
                pass
            if first[:1] != _HANDSHAKE:
                raise BadMessageError("no handshake")
            call.begin(clocked=True)
            window, first_audio = SendWindow(self.rate_hz, _DEPTH_S), await call.inbox.get()
            async with background(self._feed(socket, call, window, first_audio)):
                await self._listen(socket, call, window)

    async def _feed(
        self, socket: ClientConnection, call: DuplexCall, window: SendWindow, message: object
    ) -> None:
        writer = self._opus.OpusStreamWriter(self.rate_hz)
        resampler = Resampler(wire.RECOGNIZER_RATE_HZ, self.rate_hz)
        while True:
            if isinstance(message, wire.Audio):
                samples = resampler.process(to_float(from_bytes(message.pcm)))
                frames, dropped_s = window.feed(samples)
                if dropped_s:
                    call.send(wire.Dropped(call.stream, dropped_s))
                for frame in frames:
                    if pages := writer.append_pcm(frame):
                        await socket.send(_AUDIO + pages)
            message = await call.inbox.get()

    async def _listen(self, socket: ClientConnection, call: DuplexCall, window: SendWindow) -> None:
        reader, deadline = self._opus.OpusStreamReader(self.rate_hz), AudioDeadline()
        while True:
            message = await _receive(socket, deadline.left_s)
            kind, payload = message[:1], message[1:]
            if kind == _AUDIO:
                try:
                    samples = np.asarray(reader.append_bytes(payload), np.float32)
                except ValueError as error:
                    raise BadMessageError(f"not Ogg Opus: {error}") from None
                if len(samples):
                    deadline.renew()
                    window.answered(len(samples) / self.rate_hz)
                    call.speak(samples, self.rate_hz)
            elif kind == _TEXT:
                call.send(wire.Words(call.stream, "agent", payload.decode(errors="replace")))
            elif kind == _ERROR:
                raise TrunklineError(f"Moshi failed: {payload[:300].decode(errors='replace')}")


async def _receive(socket: ClientConnection, limit_s: float) -> bytes:
    if not isinstance(message := await in_time(socket.recv(), limit_s), bytes):
        raise BadMessageError("a text message")
    return message
