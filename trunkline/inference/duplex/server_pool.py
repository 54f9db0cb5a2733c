"""A duplex model's servers: which of them answer, and how many callers each has."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.duplex.interfaces import DuplexCall, DuplexModel, UnsupportedError
from trunkline.inference.duplex.moshi import Moshi
from trunkline.inference.duplex.nemotron import Nemotron
from trunkline.inference.duplex.nemotron_turns import NemotronTurns
from trunkline.inference.duplex.realtime import Realtime
from trunkline.inference.duplex.sockets import ANSWER_S, shown
from trunkline.inference.remote.endpoint import accepts, host_and_port, round_trip
from trunkline.media.audio.resample import design
from trunkline.settings.engines import DuplexSettings

log = logging.getLogger(__name__)

_MODELS: dict[str, Callable[[DuplexSettings], DuplexModel]] = {
    "moshi": Moshi,
    "nemotron": Nemotron,
    "nemotron-turns": NemotronTurns,
    "realtime": Realtime,
}
_PROBE_S = 2
_LEAVING_LOOKS = 15
_REST_S = 10  # for one that has failed a call, though its port is open


@dataclass
class _Server:
    url: str
    up: bool = True
    calls: int = 0
    rests_until_s: float = 0.0

    @property
    def usable(self) -> bool:
        return self.up and time.monotonic() >= self.rests_until_s


class ServerPool:
    """Gives each call to the least busy of a duplex model's servers that is well."""

    def __init__(self, settings: DuplexSettings) -> None:
        self._model = _MODELS[settings.engine](settings)
        self._each = settings.calls_per_server or self._model.calls_per_server
        self._servers = [_Server(url) for url in dict.fromkeys(settings.urls)]
        trips = [round_trip(*host_and_port(server.url)) for server in self._servers]
        for server, trip in zip(self._servers, trips, strict=True):
            server.up = trip != "unknown"
        if not any(server.up for server in self._servers):
            places = ", ".join(shown(server.url) for server in self._servers)
            raise TrunklineError(f"duplex.urls: nothing answers at {places}. Start it first.")
        self.most = self._each * len(self._servers)
        self.about = {
            "duplex": f"{settings.engine}, with room for {self.most}",
            "duplex round trip": ", ".join(trips),
        }
        design(wire.RECOGNIZER_RATE_HZ, self._model.rate_hz)  # now, and not while a caller waits
        for rate_hz in (8000, 16_000):
            design(self._model.rate_hz, rate_hz)

    @property
    def capacity(self) -> int:
        return sum(self._each if server.usable else server.calls for server in self._servers)

    async def converse(self, call: DuplexCall) -> None:
        """Tries one server after another until the conversation has begun."""
        fault = "No server of the duplex model is free."
        for _ in range(_LEAVING_LOOKS):  # the last caller may still be on its way out
            if not any(s.usable and s.calls < self._each for s in self._servers):
                await asyncio.sleep(0.1)
        untried = self._servers.copy()
        while free := [s for s in untried if s.usable and s.calls < self._each]:
            untried.remove(server := min(free, key=lambda each: each.calls))
            server.calls += 1
            try:
                await self._model.converse(server.url, call)
                return call.send(wire.Done(call.stream))
            except Exception as error:  # one call's failure must not take the others' link down
                fault = str(error) or repr(error)
                log.warning("%s", fault, exc_info=not isinstance(error, TrunklineError))
                if call.begun or isinstance(error, UnsupportedError):
                    break
                if server.calls == 1:  # one that serves others is not at fault
                    server.rests_until_s = time.monotonic() + _REST_S
            finally:
                server.calls -= 1
        return call.send(wire.Failed(call.stream, fault))

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_S)
            await asyncio.gather(*(self._probe(each) for each in self._servers if not each.calls))

    async def _probe(self, server: _Server) -> None:
        up = await accepts(*host_and_port(server.url), ANSWER_S)
        if server.up and not up:
            log.warning("%s at %s is away", self._model.product, shown(server.url))
        server.up = up
