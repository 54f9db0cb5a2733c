"""Puts events into a webhook's Redis Stream, and keeps each until it has been delivered."""

import logging
from collections import deque

from redis.asyncio import Redis

from trunkline.contracts import registry
from trunkline.gateway.events import Event, encode
from trunkline.settings import WebhookSettings

log = logging.getLogger(__name__)

_MOST_KEPT = 50_000
_AT_ONCE = 1000

Entry = tuple[str, str]
"""An event's id and body."""
Place = tuple[int, ...]
"""A stream entry's id, in a form that sorts."""


class Outbox:
    def __init__(self, redis: Redis, name: str, settings: WebhookSettings) -> None:
        self.name, self._redis, self._key = name, redis, registry.events_key(name)
        self._wanted = settings.events
        self._unsent: deque[Entry] = deque()
        self._sent: deque[tuple[Place, Entry]] = deque(maxlen=_MOST_KEPT)

    @property
    def undelivered(self) -> list[Entry]:
        return [*(entry for _, entry in self._sent), *self._unsent]

    def add(self, event: Event) -> None:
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
        pipe, entries = self._redis.pipeline(transaction=False), list(self._unsent)[:_AT_ONCE]
        for event_id, body in entries:
            pipe.xadd(self._key, {"id": event_id, "body": body})
        for entry_id in await pipe.execute():
            self._sent.append((place(entry_id), self._unsent.popleft()))

    async def oldest(self) -> Place | None:
        """A delivered event is deleted, so all before this one have been."""
        first = await self._redis.xrange(self._key, count=1) if self._sent else None
        return place(first[0][0] or b"0") if first else None

    def forget_before(self, oldest: Place | None) -> None:
        while self._sent and (oldest is None or self._sent[0][0] < oldest):
            self._sent.popleft()


def place(entry_id: bytes | str) -> Place:
    return tuple(map(int, registry.text(entry_id).split("-")))
