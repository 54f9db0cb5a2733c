"""A WebSocket to a duplex model's server, whose every failure is told in words."""

import contextlib
import functools
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from trunkline.common.errors import TrunklineError

ANSWER_S = 5
_MOST_BYTES = 2**24
_tls = functools.cache(ssl.create_default_context)


class BadMessageError(Exception):
    """The server sent something that its protocol does not have."""


class AudioDeadline:
    """The time by which more audio must come. Other messages must not hold a call open."""

    def __init__(self, extra_s: float = 0.0) -> None:
        self._until_s = time.monotonic() + ANSWER_S + extra_s

    def renew(self) -> None:
        self._until_s = time.monotonic() + ANSWER_S

    @property
    def left_s(self) -> float:
        if (left_s := self._until_s - time.monotonic()) <= 0:
            raise TimeoutError
        return left_s


def shown(url: str) -> str:
    """The URL without the parts that may hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def with_query(url: str, query: Mapping[str, str]) -> str:
    parts = urlsplit(url)
    return parts._replace(query=urlencode({**query, **dict(parse_qsl(parts.query))})).geturl()


@contextlib.asynccontextmanager
async def opened(
    product: str, url: str, key: str | None, pings: bool = False
) -> AsyncIterator[ClientConnection]:
    name = f"{product} at {shown(url)}"
    try:
        async with connect(
            url,
            additional_headers={"Authorization": f"Bearer {key}"} if key else None,
            ssl=_tls() if url.startswith("wss:") else None,
            compression=None,
            proxy=None,
            max_size=_MOST_BYTES,
            open_timeout=ANSWER_S,
            ping_interval=1 if pings else None,
            ping_timeout=ANSWER_S,
            close_timeout=0.5,
        ) as socket:
            yield socket
    except TimeoutError:
        fault = f"has not answered for {ANSWER_S} s. It may have another caller, or have hung"
    except InvalidStatus as refusal:
        status = refusal.response.status_code
        mend = "duplex.api_key_env" if status in (401, 403) else "the path in duplex.urls"
        fault = f"answered {status}. Check {mend}"
    except ConnectionClosed as closed:
        fault = f"broke off ({closed}). See its log"
    except (OSError, WebSocketException) as error:
        cause = str(error).replace(url, shown(url))
        fault = f"cannot be reached ({cause}). Check that it is running"
    except BadMessageError as error:
        fault = f"sent something unexpected ({error}). Check duplex.engine and duplex.urls"
    else:
        return
    raise TrunklineError(f"{name} {fault}.")
