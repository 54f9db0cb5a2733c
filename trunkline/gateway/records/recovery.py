"""Takes over the calls and events that earlier gateways left, at the start of this one."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from trunkline.common.tasks import in_thread
from trunkline.gateway.records import call_record, rescue
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.outbox import Outbox, WaitingEvent
from trunkline.gateway.records.rescue import Rescued

log = logging.getLogger(__name__)

_OLD_EVENTS = "events.json"  # all webhooks' events, as earlier releases left them


async def recover(ours: Path, store: CallStore) -> list[Path]:
    """Returns the files and folders that can go, once what they held has been written again."""
    files, folders = await in_thread(rescue.spare_files, ours.parents[1]), []
    with contextlib.ExitStack() as locks:
        for folder in await in_thread(_listed, ours.parent):
            with contextlib.suppress(OSError):  # its gateway is running
                await in_thread(locks.enter_context, locked(folder))
                files += await in_thread(_listed, folder)
                folders.append(folder)
        files.sort(key=_precedence)
        return [path for path in files if await _take_over(path, store)] + folders


def _listed(folder: Path) -> list[Path]:
    return sorted(folder.glob("*"))


def _precedence(path: Path) -> int:
    """A call's earliest events come first, and a rescued record before its older copy."""
    if path.suffix == ".events" or path.name == _OLD_EVENTS:
        return 0
    return 2 if path.suffix == ".json" else 1


async def _take_over(path: Path, store: CallStore) -> bool:
    try:
        if path.suffix == ".events":
            await _outbox_for(path, store).take_over(path)
        elif path.name == _OLD_EVENTS:
            await _restore(await in_thread(_read_old_events, path), store)
        elif path.suffix == ".json":
            await store.adopt(call_record.decode(await in_thread(path.read_bytes)))
        elif path.suffix != ".draft":
            await _restore(await in_thread(rescue.read_items, path), store)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        log.warning("Cannot use %s, and leave it there: %s", path, error)
        return False
    return True


def _read_old_events(path: Path) -> list[Rescued]:
    left = msgspec.json.decode(path.read_bytes(), type=dict[str, list[tuple[str, str]]])
    return [
        Rescued("", webhook=name, events=[WaitingEvent(*each, time.time()) for each in entries])
        for name, entries in left.items()
    ]


async def _restore(items: list[Rescued], store: CallStore) -> None:
    outboxes = {outbox.name: outbox for outbox in store.outboxes}
    for item in items:
        if item.webhook in outboxes:
            outboxes[item.webhook].restore(item.events)
    for item in items:
        if item.record:
            await store.adopt(call_record.decode(item.record))
    if unknown := {item.webhook for item in items if item.events} - outboxes.keys():
        raise ValueError(f"the config has no webhook {', '.join(sorted(unknown))}")


def _outbox_for(path: Path, store: CallStore) -> Outbox:
    for outbox in store.outboxes:
        if call_record.ID.fullmatch(path.name.removesuffix(outbox.suffix)):
            return outbox
    raise ValueError("the config does not have its webhook")


@contextlib.contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[int]:
    """Holds a folder's lock, and yields its descriptor. Without `wait` it may raise OSError."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)
