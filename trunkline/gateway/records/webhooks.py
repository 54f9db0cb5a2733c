"""Delivers an outbox's events to a webhook, signed as Standard Webhooks describes.

A call's next event is posted once the one before has had a 2xx. Calls do not wait for each other.
"""

import asyncio
import base64
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import NamedTuple

import httpx
import standardwebhooks

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background, still_wanted
from trunkline.gateway.records.outbox import Outbox
from trunkline.settings.loading import secret
from trunkline.settings.sections import WebhookSettings

log = logging.getLogger(__name__)

_ANSWER_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1, 600
_LAST_EVENTS_S = 3
_COPIED_S = 0.6
"""By then a new call is in Redis and the journal. One announced sooner might never get an end."""
_AT_ONCE = 32
_SHORTEST_KEY = 16


class _Fault(NamedTuple):
    words: str  # without the URL, which may hold a secret
    answered: bool = False


class Webhook:
    """One endpoint of the config file, and the tasks that deliver to it."""

    def __init__(self, name: str, settings: WebhookSettings) -> None:
        self.name, self.settings = name, settings
        key = _signing_key(f"webhooks.{name}.secret_env", settings.secret_env)
        self._signer = standardwebhooks.Webhook(key)
        self._failures: Counter[str] = Counter()  # in a row, by call
        self._failing = False
        self._retries: dict[str, asyncio.TimerHandle] = {}  # by call
        self.endpoint_for: Callable[[str, bool], Webhook] = lambda call_id, failed: self
        """Whose URL and secret a call's event gets, given whether its last try has failed."""

    @contextlib.asynccontextmanager
    async def delivering(self, outbox: Outbox) -> AsyncIterator[None]:
        """Delivers during the block, and gives the last calls' events a moment after it."""
        self._outbox = outbox
        senders = (self._keep_sending(outbox) for _ in range(_AT_ONCE))
        async with httpx.AsyncClient(timeout=None) as self._client, background(*senders):
            try:
                yield
            finally:
                await self._let_finish(outbox)

    def retry_now(self) -> None:
        for call_id in list(self._retries):
            self._retry(call_id)

    def _retry(self, call_id: str) -> None:
        self._retries.pop(call_id).cancel()
        self._outbox.ready.put_nowait(call_id)

    async def _let_finish(self, outbox: Outbox) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_EVENTS_S):
                while outbox.calls.keys() - self._failures.keys():
                    await asyncio.sleep(0.05)

    async def _keep_sending(self, outbox: Outbox) -> None:
        while still_wanted():
            call_id = await outbox.ready.get()
            with contextlib.suppress(OSError):  # its file cannot be read or written for now
                if await self._send(outbox, call_id):
                    del self._failures[call_id]
                    continue
                await outbox.save(call_id)
            pause_s = min(_FIRST_PAUSE_S * 2 ** min(self._failures[call_id], 20), _LONGEST_PAUSE_S)
            self._failures[call_id] += 1
            loop = asyncio.get_running_loop()
            self._retries[call_id] = loop.call_later(pause_s, self._retry, call_id)

    async def _send(self, outbox: Outbox, call_id: str) -> bool:
        """Posts a call's events in order. Returns False if one is to be tried again."""
        while events := await outbox.waiting(call_id):
            done = [events[0].id]
            if done[0].endswith("-started"):
                await asyncio.sleep(min(events[0].made_s + _COPIED_S - time.time(), _COPIED_S))
            to = self.endpoint_for(call_id, bool(self._failures[call_id]))
            if fault := await self._post(to, events[0].id, events[0].body.encode()):
                if not self._failing:
                    log.warning("Webhook %s fails, and will be retried: %s", self.name, fault.words)
                self._failing = True
                outbox.results["failed"] += 1
                if events[0].made_s > (oldest_s := time.time() - to.settings.retry_s):
                    return False
                if not fault.answered:  # or it may take the later ones, which get a try each
                    done = [each.id for each in events if each.made_s <= oldest_s]
                outbox.give_up(done, "expired", f"retry_s has passed: {fault.words}")
            else:
                self._failing = False
                outbox.results["delivered"] += 1
            del self._failures[call_id]
            await outbox.remove(call_id, done)
        return True

    async def _post(self, to: "Webhook", event_id: str, body: bytes) -> _Fault | None:
        at = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": to._signer.sign(event_id, at, body.decode()),
        }
        try:
            async with (
                asyncio.timeout(_ANSWER_S),
                self._client.stream("POST", to.settings.url, content=body, headers=headers) as r,
            ):
                async for _ in r.aiter_raw():  # a connection is reused only if it was read out
                    if r.num_bytes_downloaded > 2**16:
                        break
                return None if r.is_success else _Fault(f"it answered {r.status_code}", True)
        except TimeoutError:
            return _Fault(f"no answer within {_ANSWER_S} s")
        except Exception as error:  # httpx lets some of TLS's own through
            return _Fault(f"{type(error).__name__}: {error}")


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
