"""An HTTP client for a model's server, whose errors say what to mend."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import in_time
from trunkline.inference.remote.connections import KeptConnections

OPENAI_COMPATIBLE = "an OpenAI-compatible server"
PROBE_S = 5
_UNCONNECTED_S = 30  # between looks at the port of a server that nobody is using
_QUOTED, _LONGEST_ANSWER = 300, 2**24
_T = TypeVar("_T")


class UnreachableError(TrunklineError):
    """The server does not answer. It may only be starting."""


class Endpoint:
    """A model's server. `setting` is the key that names it, and `ending` its URL's usual end."""

    def __init__(
        self,
        product: str,
        url: str,
        key: str | None,
        setting: str = "voice.url",
        ending: str = "/v1",
    ) -> None:
        base, _, self._query = url.partition("?")
        try:
            self.url = httpx.URL(base.rstrip("/") + "/")
            is_azure = "api-version" in self._at("").params
        except httpx.InvalidURL as error:
            raise TrunklineError(f"{setting} is not a valid URL: {error}") from None
        self.name = f"{product} at {str(self.url.copy_with(userinfo=b'')).rstrip('/')}"
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and is_azure:
            self.headers["api-key"] = key
        self._table = setting.partition(".")[0]
        self._check = f"{setting} ends in {ending}" if ending else f"{setting} has no path"
        self._product, self._tls = product, httpx.create_ssl_context()  # which is slow to make
        self._connections = KeptConnections(self._tls, self.headers)
        self._next_look_s = 0.0

    def get(self, path: str) -> httpx.Response:
        """Gets a page. It blocks, so it is for start-up."""
        try:
            # Given a transport, httpx ignores the proxy variables.
            with httpx.Client(transport=httpx.HTTPTransport(self._tls), timeout=PROBE_S) as client:
                response = client.get(self._at(path), headers=self.headers)
        except httpx.HTTPError as error:
            raise self.lost(error) from None
        if not response.is_success:
            raise self.refused(response.status_code, response.content)
        return response

    async def status(self, path: str) -> int | None:
        """A page's HTTP status, or None if the server does not answer."""
        with contextlib.suppress(httpx.HTTPError, TimeoutError):
            async with (
                asyncio.timeout(PROBE_S),
                self._connections.request("GET", self._at(path)) as response,
            ):
                await _start_of(response, _LONGEST_ANSWER)
                return response.status_code
        return None

    async def reachable(self) -> bool:
        """Whether the server is there, found without a request, which could be billed or limited.

        An open connection shows it. When the last has closed, and now and then, its port is tried.
        """
        if self._connections.connected or time.monotonic() < self._next_look_s:
            return True
        self._next_look_s = time.monotonic() + _UNCONNECTED_S  # first: a request may reset it
        if not (listening := await accepts(*host_and_port(str(self.url)), PROBE_S)):
            self._next_look_s = 0.0
        return listening

    @contextlib.asynccontextmanager
    async def post(self, path: str, **content: Any) -> AsyncIterator[httpx.Response]:
        """Streams a POST. Leaving before its end hangs up, which tells a server to abort.

        The caller limits the wait.
        """
        self._next_look_s = 0.0
        try:
            async with self._connections.request("POST", self._at(path), **content) as response:
                if not response.is_success:
                    raise self.refused(response.status_code, await _start_of(response, _QUOTED))
                yield response
        except httpx.HTTPError as error:
            raise self.lost(error) from None

    async def ask(self, path: str, kind: type[_T], **content: Any) -> _T:
        async with self.post(path, **content) as response:
            return self.parse(await _start_of(response, _LONGEST_ANSWER), kind)

    def round_trip(self) -> str:
        return round_trip(*host_and_port(str(self.url)))

    def parse(self, data: bytes | str, kind: type[_T]) -> _T:
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self.bad_response(str(error)) from None

    def bad_response(self, what: str) -> TrunklineError:
        return TrunklineError(
            f"{self.name} sent something unexpected ({what}). Check that it is {self._product}, "
            f"and that {self._check}."
        )

    def lost(self, error: httpx.HTTPError) -> UnreachableError:
        cause = str(error) or type(error).__name__
        return UnreachableError(f"{self.name} does not answer ({cause}). Check that it is running.")

    def refused(self, status: int, body: bytes) -> TrunklineError:
        mend = "See its log."
        if status in (401, 403):
            mend = f"Set {self._table}.api_key_env to the name of a variable that holds its key."
        elif status == 404:
            mend = f"Check that {self._check}, and that the model is still served."
        said = " ".join(body[:_QUOTED].decode(errors="replace").split())
        return TrunklineError(f"{self.name} answered {status} ({said}). {mend}")

    def _at(self, path: str) -> httpx.URL:
        return self.url.join(f"{path}?{self._query}" if self._query else path)


async def _start_of(response: httpx.Response, size: int) -> bytes:
    body = bytearray()
    async for data in response.aiter_bytes():
        body += data
        if len(body) >= size:
            break
    return bytes(body)


def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("wss", "https") else 80)


async def accepts(host: str, port: int, limit_s: float) -> bool:
    """Whether something takes a TCP connection at this port."""
    try:
        _, writer = await in_time(asyncio.open_connection(host, port), limit_s)
    except OSError:
        return False
    writer.close()
    return True


def round_trip(host: str, port: int) -> str:
    """The network's own delay, for a worker's `about`: the best of three TCP handshakes."""
    times_s = []
    with contextlib.suppress(OSError):
        with socket.create_connection((host, port), PROBE_S) as first:  # which tries each address
            family, address = first.family, first.getpeername()
        for _ in range(3):
            with socket.socket(family) as sock:
                sock.settimeout(PROBE_S)
                started_s = time.perf_counter()
                if not sock.connect_ex(address):
                    times_s.append(time.perf_counter() - started_s)
    return f"{1000 * min(times_s):.1f} ms" if times_s else "unknown"
