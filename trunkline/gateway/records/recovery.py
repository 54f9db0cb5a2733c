"""Takes over the calls and events that stopped or killed gateways left in the data folder."""

import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from trunkline.common.tasks import in_thread
from trunkline.gateway.records import analysis_queue, call_record, data_folder, rescue
from trunkline.gateway.records.call_store import CallStore, NotYetError
from trunkline.gateway.records.data_folder import ALIVE, GATEWAY, INVITATION, JOURNAL_FILE, locked
from trunkline.gateway.records.outbox import Outbox, WaitingEvent, decode_events
from trunkline.gateway.records.rescue import Rescued

log = logging.getLogger(__name__)

_OLD_EVENTS = "events.json"  # all webhooks' events, as earlier releases left them


class Recovery:
    """Takes over what no running gateway has locked, and keeps it locked until `close`.

    `taken` has the files and folders that can go, once what they held has been written again.
    """

    def __init__(self, ours: Path, store: CallStore) -> None:
        self.taken: list[Path] = []
        self.put_off = False  # whether a call waits for Redis to say whose it is
        self._ours, self._store = ours, store
        self._unusable: set[Path] = set()  # reported once, and left for the next start or reload
        self._locks = contextlib.ExitStack()

    def reconsider(self) -> None:
        """Has the next `take_over` try the files that it has left, since the config has changed."""
        self._unusable = set()

    async def take_over(self) -> None:
        files, folders = await in_thread(self._lock_abandoned)
        stamps = set()  # which are still needed
        for path in sorted(files, key=_precedence):
            try:
                await _take_over(path, self._store)
                self.taken.append(path)
            except NotYetError:
                stamps.add(path.with_name(ALIVE))
            except (OSError, ValueError, msgspec.DecodeError) as error:
                self._leave(path, error)
        self.taken = [path for path in self.taken if path not in stamps] + folders
        self.put_off = bool(stamps)

    def remove_taken(self) -> None:
        """It blocks."""
        remove(self.taken)
        self.taken = []
        self.close()

    def close(self) -> None:
        self._locks.close()

    def _lock_abandoned(self) -> tuple[list[Path], list[Path]]:
        files: list[Path] = []
        folders: list[Path] = []
        spares = rescue.spare_files(self._ours.parents[1])
        for path in spares + self._siblings():
            if path in self._unusable:
                continue
            try:
                self._locks.enter_context(locked(path))
                if path in spares:
                    files.append(path)
                else:
                    files += data_folder.files_in(path, JOURNAL_FILE)
                    folders.append(path)
            except (BlockingIOError, FileNotFoundError):  # its gateway runs, or another took it
                continue
            except OSError as error:
                self._leave(path, error)
        return [path for path in files if path not in self._unusable], folders

    def _siblings(self) -> list[Path]:
        try:
            found = data_folder.folders_in(self._ours.parent, GATEWAY)
        except (FileNotFoundError, NotADirectoryError):  # the journal reports it
            return []
        except OSError as error:
            self._leave(self._ours.parent, error)
            return []
        return [path for path in found if path != self._ours]

    def _leave(self, path: Path, error: Exception) -> None:
        if path not in self._unusable:
            log.warning("Cannot use %s, and leave it there: %s", path, error)
        self._unusable.add(path)


def remove(paths: Iterable[Path]) -> None:
    """Deletes files, and folders that are empty."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()


def _precedence(path: Path) -> int:
    """A call's earliest events come first, and a rescued record before its older copy."""
    if path.suffix == analysis_queue.SUFFIX:  # it needs the call's record
        return 3
    if path.suffix == ".events" or path.name == _OLD_EVENTS:
        return 0
    return 2 if path.suffix == ".json" else 1


async def _take_over(path: Path, store: CallStore) -> None:
    if path.suffix == ".events":
        outbox = _outbox_for(path, store)
        await in_thread(lambda: decode_events(path.read_bytes()))  # it would drop a damaged one
        await outbox.take_over(path)
    elif path.name == _OLD_EVENTS:
        await _restore(await in_thread(_read_old_events, path), store)
    elif path.suffix == ".json":
        await _adopt(await in_thread(path.read_bytes), store, await in_thread(_stamp_beside, path))
    elif path.suffix == analysis_queue.SUFFIX:
        if (record := await store.read(path.stem)) and record.analysis_state:
            if not store.analyses.agent_for(record):
                raise ValueError("the config has no analysis for its call's agent")
            await store.analyses.take_over(path)
    elif path.suffix != ".draft" and path.name not in (ALIVE, INVITATION):
        items, whole = await in_thread(rescue.read_items, path)
        await _restore(items, store)
        if not whole:
            raise ValueError(f"it is damaged after {len(items)} items")


def _stamp_beside(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return path.with_name(ALIVE).read_bytes()
    return b""


async def _adopt(data: bytes, store: CallStore, stamp: bytes = b"") -> None:
    if not await store.claim_orphan(data, stamp):
        await store.check_recording(record := call_record.decode(data))
        await store.adopt(record, stamp)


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
            await _adopt(item.record.encode(), store)
    if unknown := {item.webhook for item in items if item.events} - outboxes.keys():
        raise ValueError(f"the config has no webhook {', '.join(sorted(unknown))}")


def _outbox_for(path: Path, store: CallStore) -> Outbox:
    for outbox in store.outboxes:
        if call_record.ID.fullmatch(path.name.removesuffix(outbox.suffix)):
            return outbox
    raise ValueError("the config does not have its webhook")
