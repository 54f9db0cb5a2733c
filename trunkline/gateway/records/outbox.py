"""Puts events into a webhook's Redis Stream, and keeps each until it has been delivered."""

import logging
from collections import deque
from itertools import islice

from redis.asyncio import Redis

from trunkline.contracts import registry
from trunkline.gateway.records.call_events import CallEvent, encode
from trunkline.settings.sections import WebhookSettings

log = logging.getLogger(__name__)

_MOST_KEPT = 50_000
_AT_ONCE, _LOOKED_FOR = 1000, 300

Entry = tuple[str, str]
"""An event's id and body."""


class Outbox:
    """One webhook's undelivered events, kept here too in case Redis loses them."""

    def __init__(self, redis: Redis, name: str, settings: WebhookSettings) -> None:
        self.name, self._redis, self._key = name, redis, registry.events_key(name)
        self._wanted = settings.events
        self._unsent: deque[Entry] = deque()
        self._sent: dict[bytes, Entry] = {}  # by their ids in the stream

    @property
    def undelivered(self) -> list[Entry]:
        return [*self._sent.values(), *self._unsent]

    def add(self, event: CallEvent) -> None:
        if event.type not in self._wanted:
            return
        if len(self._unsent) < _MOST_KEPT:
            self._unsent.append((event.id, encode(event)))
        else:
            log.error(
                "Webhook %s: dropped %s, as Redis has been away too long", self.name, event.id
            )

    def restore(self, entries: list[Entry]) -> None:
        self._unsent.extend(entries)

    def resend(self) -> None:
        self._unsent = deque(self.undelivered)
        self._sent.clear()

    async def write(self) -> None:
        pipe, entries = self._redis.pipeline(transaction=False), islice(self._unsent, _AT_ONCE)
        for event_id, body in entries:
            pipe.xadd(self._key, {"id": event_id, "body": body})
        for entry_id in await pipe.execute():
            entry = self._unsent.popleft()
            if len(self._sent) < _MOST_KEPT:
                self._sent[entry_id] = entry

    async def delivered(self) -> set[bytes]:
        """Checks some of the sent events. One that has left the stream has been delivered."""
        pipe, ids = self._redis.pipeline(transaction=False), list(islice(self._sent, _LOOKED_FOR))
        for entry_id in ids:
            pipe.xrange(self._key, entry_id, entry_id)
        found = await pipe.execute()
        for entry_id in ids:  # so that one which is stuck does not hide the others
            self._sent[entry_id] = self._sent.pop(entry_id)
        return {entry_id for entry_id, there in zip(ids, found, strict=True) if not there}

    def forget(self, delivered: set[bytes]) -> None:
        for entry_id in delivered:
            del self._sent[entry_id]
