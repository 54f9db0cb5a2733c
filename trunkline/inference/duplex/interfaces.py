"""The `DuplexModel` interface: a model that listens and speaks at once."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.media.audio.pcm import Samples, to_pcm
from trunkline.media.audio.resample import Resampler

_MOST_WAITING = 500  # ten seconds of the caller's audio


class UnsupportedError(TrunklineError):
    """The agent asks for what the model cannot do, so no other server would do better."""


class DuplexCall:
    """One call as a duplex model sees it: the gateway's messages in, and events out."""

    def __init__(self, request: wire.Converse, send: Callable[[wire.StreamEvent], None]) -> None:
        self.request, self.stream, self.send = request, request.stream, send
        self.inbox: asyncio.Queue[wire.ToDuplex] = asyncio.Queue(_MOST_WAITING)
        self.begun = False
        self._resamplers: dict[int, Resampler] = {}  # by reply

    def begin(self, clocked: bool, transcribes: bool = False, in_turns: bool = False) -> None:
        self.begun = True
        self.send(wire.Begun(self.stream, clocked, transcribes, in_turns))

    def speak(self, samples: Samples, rate_hz: int, reply: int = 0, last: bool = False) -> None:
        resampler = self._resamplers.pop(reply, None) or Resampler(rate_hz, self.request.rate_hz)
        if not last:
            self._resamplers[reply] = resampler
        pcm = to_pcm(resampler.process(samples, last)).tobytes()
        self.send(wire.Voiced(self.stream, reply, pcm, last))


class DuplexModel(Protocol):
    """A client of one kind of duplex server."""

    product: str
    rate_hz: int  # of its speech
    calls_per_server: int

    async def converse(self, url: str, call: DuplexCall) -> None:
        """Runs the call until the model can go no further, or raises TrunklineError."""
