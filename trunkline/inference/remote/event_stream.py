"""Reads the server-sent events with which a model's server streams its answer."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import TypeVar

import httpx
import msgspec

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint

_LONGEST_LINE = 2**24
_LAST_BYTES_S = 0.1


class _Problem(msgspec.Struct):
    message: str


class ServerSentEvent(msgspec.Struct):
    """The base of a server's own event type. Any event may report an error."""

    error: _Problem | str | None = None


_E = TypeVar("_E", bound=ServerSentEvent)


async def events(
    endpoint: Endpoint, path: str, request: Mapping[str, object], kind: type[_E]
) -> AsyncGenerator[_E, None]:
    """Posts and yields events. The caller closes it at the last one: any other end is a failure."""
    body, rest = msgspec.json.encode(request), b""
    async with endpoint.post(
        path, content=body, headers={"Content-Type": "application/json"}
    ) as response:
        pieces = response.aiter_bytes()  # httpx's lines also end at U+2028 and its kin
        async for data in pieces:
            *lines, rest = (rest + data).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                raise endpoint.bad_response("a line without end")
            for line in lines:
                if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                    event = endpoint.parse(line[5:], kind)
                    if (error := event.error) is not None:
                        said = error if isinstance(error, str) else error.message
                        raise TrunklineError(f"{endpoint.name} failed ({said[:300]}). See its log.")
                    try:
                        yield event
                    except GeneratorExit:
                        await _skip_to_the_end(pieces)
                        raise
    raise TrunklineError(f"{endpoint.name} broke off in the middle of a sentence. See its log.")


async def _skip_to_the_end(pieces: AsyncIterator[bytes]) -> None:
    """Reads the few bytes that follow the last event, so that the connection can be used again."""
    with contextlib.suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_LAST_BYTES_S):
            async for _ in pieces:
                pass
