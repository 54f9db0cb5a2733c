"""Delivers a Redis Stream's events to a webhook, signed as Standard Webhooks describes.

Every gateway reads in one consumer group. An event stays pending until it gets a 2xx, and whoever
finds it idle for long enough tries again: after a failure, or after its reader was killed.
"""

import asyncio
import base64
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import httpx
import standardwebhooks
from redis.asyncio import Redis
from redis.exceptions import RedisError, ResponseError

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import still_wanted
from trunkline.contracts import registry
from trunkline.settings.loading import secret
from trunkline.settings.sections import WebhookSettings

log = logging.getLogger(__name__)

_GROUP = _READER = "gateways"
_ANSWER_S = 10
_ATTEMPT_MS = 15_000  # an event that has been idle for less may still be on its way
_LONGEST_PAUSE_S = 600
_AT_ONCE, _SCAN = 32, 500
_LOOK_S = 0.5
_SHORTEST_KEY = 16


class Webhook:
    """One endpoint of the config file, and the task that delivers to it."""

    def __init__(self, name: str, settings: WebhookSettings) -> None:
        self.name, self.settings = name, settings
        self.results: Counter[str] = Counter()
        key = _signing_key(f"webhooks.{name}.secret_env", settings.secret_env)
        self._signer = standardwebhooks.Webhook(key)
        self._key, self._cursor = registry.events_key(name), "-"
        self._failing, self._settling = False, asyncio.Lock()

    async def run(self, redis: Redis, now_s: Callable[[], float]) -> None:
        self._redis, self._now_s = redis, now_s
        sending: set[asyncio.Task[None]] = set()
        scan_s = 0.0
        async with httpx.AsyncClient(timeout=None) as self._client, asyncio.TaskGroup() as group:
            while still_wanted():
                if len(sending := {task for task in sending if not task.done()}) >= _AT_ONCE:
                    await asyncio.wait(sending, return_when=asyncio.FIRST_COMPLETED)
                    continue
                room, entries = _AT_ONCE - len(sending), []
                try:
                    if time.monotonic() >= scan_s:
                        entries = await self._overdue(room)
                        scan_s = time.monotonic() + _LOOK_S * (self._cursor == "-")
                    entries += await self._new(room - len(entries), wait=self._cursor == "-")
                except RedisError as error:
                    await self._recover(error)
                sending |= {group.create_task(self._deliver(*entry)) for entry in entries}

    async def _new(self, most: int, wait: bool) -> list[Any]:
        if not most:
            return []
        block_ms = int(1000 * _LOOK_S) if wait else None
        read: Any = await self._redis.xreadgroup(_GROUP, _READER, {self._key: ">"}, most, block_ms)
        return list(read[0][1]) if read else []

    async def _overdue(self, most: int) -> list[Any]:
        pending: Any = await self._redis.xpending_range(self._key, _GROUP, self._cursor, "+", _SCAN)
        due: Any = []
        self._cursor = "-"
        for count, each in enumerate(pending, 1):
            pause_s = min(2 ** min(each["times_delivered"] - 1, 20), _LONGEST_PAUSE_S)
            if each["time_since_delivered"] >= _ATTEMPT_MS + 1000 * pause_s:
                due.append(each["message_id"])
            if len(due) == most or count == _SCAN:
                self._cursor = f"({registry.text(each['message_id'])}"
                break
        claimed = due and await self._redis.xclaim(self._key, _GROUP, _READER, _ATTEMPT_MS, due)
        return [entry for entry in claimed if entry[1]]

    async def _recover(self, error: RedisError) -> None:
        """Creates the group, which is missing at first and after Redis has lost its state."""
        with contextlib.suppress(RedisError):
            if isinstance(error, ResponseError):
                await self._redis.xgroup_create(self._key, _GROUP, "0", mkstream=True)
                return
        await asyncio.sleep(_LOOK_S)

    async def _deliver(self, entry_id: bytes, fields: dict[bytes, bytes]) -> None:
        event_id, result = registry.text(fields[b"id"]), "delivered"
        if self._now_s() - int(entry_id.split(b"-")[0]) / 1000 > self.settings.retry_s:
            log.error("Webhook %s: gave up on %s after retry_s", self.name, event_id)
            result = "expired"
        elif fault := await self._post(event_id, fields[b"body"]):
            if not self._failing:
                log.warning("Webhook %s fails, and will be tried again: %s", self.name, fault)
            result = "failed"
        self.results[result] += 1
        self._failing = result != "delivered"
        with contextlib.suppress(RedisError):  # it is then delivered again
            async with self._settling:  # or each delivery would open a connection of its own
                await self._settle(entry_id, done=result != "failed")

    async def _settle(self, entry_id: bytes, done: bool) -> None:
        pipe = self._redis.pipeline()
        if done:
            pipe.xack(self._key, _GROUP, entry_id)
            pipe.xdel(self._key, entry_id)
        else:  # the pause begins now
            pipe.xclaim(self._key, _GROUP, _READER, 0, [entry_id], idle=_ATTEMPT_MS, justid=True)
        await pipe.execute()

    async def _post(self, event_id: str, body: bytes) -> str | None:
        """Posts an event, and returns any fault. That omits the URL, which may hold a secret."""
        at = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": self._signer.sign(event_id, at, body.decode()),
        }
        try:
            async with (
                asyncio.timeout(_ANSWER_S),
                self._client.stream("POST", self.settings.url, content=body, headers=headers) as r,
            ):
                async for _ in r.aiter_raw():  # a connection is reused only if it was read out
                    if r.num_bytes_downloaded > 2**16:
                        break
                return None if r.is_success else f"it answered {r.status_code}"
        except TimeoutError:
            return f"no answer within {_ANSWER_S} s"
        except Exception as error:  # httpx lets some of TLS's own through
            return f"{type(error).__name__}: {error}"


def _signing_key(setting: str, variable: str) -> bytes:
    logs.redact(text := secret(setting, variable).strip().removeprefix("whsec_"))
    with contextlib.suppress(ValueError):
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        if len(key) >= _SHORTEST_KEY:
            return key
    raise TrunklineError(
        f"{setting}: the variable {variable} must hold at least {_SHORTEST_KEY} bytes in base64. "
        "Make one with: openssl rand -base64 32"
    )
