"""Holds a webhook's events until they are delivered: in order for each call, and on the disk.

A call's waiting events are one file in the journal's folder. They are in memory too, unless more
wait than it has room for.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from trunkline.common.private_files import write_private
from trunkline.common.tasks import in_thread
from trunkline.gateway.records.call_events import CallEvent, encode
from trunkline.gateway.records.call_record import ID
from trunkline.settings.sections import WebhookSettings

log = logging.getLogger(__name__)

_MEMORY_BYTES = 16 * 2**20
_MOST_BYTES = 256 * 2**20  # while the disk refuses them


class WaitingEvent(NamedTuple):
    """An event as it is stored. `made_s` is a Unix time."""

    id: str
    body: str
    made_s: float


def decode_events(data: bytes) -> list[WaitingEvent]:
    return msgspec.json.decode(data, type=list[WaitingEvent])


class Outbox:
    """One webhook's undelivered events, by call."""

    def __init__(self, folder: Path, name: str, settings: WebhookSettings) -> None:
        self.name, self.suffix = name, f".{quote(name, safe='')}.events"
        self.calls: dict[str, list[WaitingEvent]] = {}
        self.ready: asyncio.Queue[str] = asyncio.Queue()  # has each of `calls` at most once
        self.results: Counter[str] = Counter()
        self.unsaved: set[str] = set()  # calls whose files are out of date
        self.changed: set[str] = set()  # the same, for their copies in Redis
        self.spilled: set[str] = set()  # calls whose earliest events are only in their files
        self.wants: Callable[[CallEvent], bool] = lambda event: event.type in settings.events
        self._folder = folder
        self._files: set[str] = set()
        self._erased: Container[str] = ()
        self._bytes, self._disk = 0, asyncio.Lock()

    def add(self, event: CallEvent) -> None:
        if self.wants(event):
            self.restore([WaitingEvent(event.id, encode(event), time.time())])

    def erase(self, erased: Container[str]) -> None:
        """Drops the events of those calls, now and whenever more come. `save` deletes the files."""
        self._erased = erased
        for call_id in [call_id for call_id in self.calls if call_id in erased]:
            self._change(call_id, [])
            self.spilled.discard(call_id)
            del self.calls[call_id]

    def restore(self, events: Iterable[WaitingEvent]) -> None:
        """Queues events behind their calls' others, unless they are waiting already."""
        for event in events:
            if not (call := ID.match(event.id)):
                self.give_up([event.id], "dropped", "it names no call")
            elif call[0] in self._erased:
                continue
            elif self._bytes > _MOST_BYTES:
                self.give_up([event.id], "dropped", "the disk and the memory for events are full")
            else:
                self._open(call[0])
                self._change(call[0], [*self.calls[call[0]], event])

    async def take_over(self, path: Path) -> None:
        """Takes a file of another gateway's. It is moved if it can be, which needs no room."""
        call_id = path.name.removesuffix(self.suffix)
        async with self._disk:
            if call_id not in self.calls and call_id not in self._files:
                try:
                    await in_thread(path.rename, self._path(call_id))
                except OSError as error:
                    log.debug("Cannot move %s: %s", path, error)
                else:
                    self._open(call_id)
                    self._files.add(call_id)
                    self.spilled.add(call_id)
                    if call_id in self._erased:
                        self.erase(self._erased)
                    return
        self.restore(decode_events(await in_thread(path.read_bytes)))

    async def waiting(self, call_id: str) -> list[WaitingEvent]:
        """Returns a call's events. With none left the call is forgotten, until it has another."""
        await self._in_memory(call_id)
        return self.calls.get(call_id) or self.calls.pop(call_id, [])

    async def remove(self, call_id: str, ids: list[str]) -> None:
        await self._in_memory(call_id)
        if call_id in self.calls:  # or else it has been erased
            self._change(call_id, [each for each in self.calls[call_id] if each.id not in ids])

    def give_up(self, ids: list[str], result: str, cause: str) -> None:
        log.error("Webhook %s: gave up on %s, as %s", self.name, ", ".join(ids), cause)
        self.results[result] += len(ids)

    async def save(self, call_id: str) -> None:
        """Brings a call's file up to date, or raises OSError. If memory is short, it frees it."""
        async with self._disk:
            if call_id in self.unsaved:
                await self._load(call_id)
                self.unsaved.remove(call_id)
                try:
                    await self._write(call_id)
                except BaseException:
                    self.unsaved.add(call_id)
                    raise
            saved = self.calls.get(call_id) and call_id not in self.unsaved
            if saved and self._bytes > _MEMORY_BYTES:
                self._hold(call_id, [])
                self.spilled.add(call_id)

    async def save_all(self) -> None:
        for call_id in sorted(self.unsaved, key=lambda id_: bool(self.calls.get(id_))):
            await self.save(call_id)  # deletions come first, since they work on a full disk

    async def _write(self, call_id: str) -> None:
        if events := self.calls.get(call_id):
            self._files.add(call_id)
            await in_thread(write_private, self._path(call_id), msgspec.json.encode(events))
        elif call_id in self._files:
            await in_thread(self._path(call_id).unlink, True)
            self._files.remove(call_id)

    async def _in_memory(self, call_id: str) -> None:
        if call_id in self.spilled:
            async with self._disk:
                await self._load(call_id)

    async def _load(self, call_id: str) -> None:
        if call_id not in self.spilled:
            return
        try:
            earlier = decode_events(await in_thread(self._path(call_id).read_bytes))
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError) as error:
            earlier, cause = None, f"their file is gone or damaged: {error}"
        if call_id not in self.spilled:  # it has been erased meanwhile
            return
        if earlier is None:
            self.give_up([f"the events of call {call_id}"], "dropped", cause)
            self._change(call_id, self.calls[call_id])
        else:
            self._hold(call_id, earlier + self.calls[call_id])
            self.changed.add(call_id)
        self.spilled.remove(call_id)

    def _open(self, call_id: str) -> None:
        if call_id not in self.calls:
            self.calls[call_id] = []
            self.ready.put_nowait(call_id)

    def _change(self, call_id: str, events: list[WaitingEvent]) -> None:
        self._hold(call_id, events)
        self.unsaved.add(call_id)
        self.changed.add(call_id)

    def _hold(self, call_id: str, events: list[WaitingEvent]) -> None:
        unique: dict[str, WaitingEvent] = {}
        for event in events:
            unique.setdefault(event.id, event)
        self._bytes -= sum(len(each.body) for each in self.calls[call_id])
        self._bytes += sum(len(each.body) for each in unique.values())
        self.calls[call_id] = list(unique.values())

    def _path(self, call_id: str) -> Path:
        return self._folder / f"{call_id}{self.suffix}"
