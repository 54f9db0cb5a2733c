"""Finds the parts of a call's recording: on this disk, in the bucket, or on other gateways."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable

from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.recording_parts import RecordingPart, part_on_disk

_READ_S = 20


class RecordingFinder:
    """It looks in the order in which a part travels, so that it misses none that is on its way."""

    def __init__(self, store: CallStore, peers: Peers) -> None:
        self._store, self._peers = store, peers

    async def parts(
        self, call_id: str, numbers: Iterable[int], alone: bool
    ) -> dict[int, RecordingPart]:
        """Those that there are. Raises StoreError if one may be in a bucket that is away."""
        found, bucket, fault = {}, self._store.shared.bucket, None
        for number in (wanted := set(numbers)):
            path = self._store.archive.recording(call_id, number)
            if part := await asyncio.to_thread(part_on_disk, path):
                found[number] = part
        if bucket and wanted - found.keys():
            try:
                found = {
                    n: p for n, p in (await bucket.parts(call_id)).items() if n in wanted
                } | found
            except StoreError as error:
                fault = error
        for number in () if alone else wanted - found.keys():
            asking = (self._on_peer(name, call_id, number) for name in self._peers.names)
            if parts := list(filter(None, await asyncio.gather(*asking))):
                found[number] = max(parts, key=lambda part: part.size)
        if fault and wanted - found.keys():
            raise fault
        return found

    async def _on_peer(self, name: str, call_id: str, number: int) -> RecordingPart | None:
        path = f"/v1/calls/{call_id}/recording?part={number}&partial="

        async def read(start: int, end: int) -> AsyncIterator[bytes]:
            headers = {"Range": f"bytes={start}-{end - 1}"}
            file = await self._peers.ask(
                name, "GET", f"{path}true", wait_s=_READ_S, headers=headers, stream=True
            )
            async with contextlib.aclosing(file) if file else contextlib.nullcontext():
                if not (file and file.status_code == 206):
                    raise OSError(f"The gateway {name} no longer gives the recording of {call_id}")
                async for chunk in file.aiter_raw():
                    yield chunk

        for whole in (True, False):
            route, headers = f"{path}{not whole}", {"Range": "bytes=0-0"}
            probe = await self._peers.ask(name, "GET", route, headers=headers)
            if probe and probe.status_code == 206:
                size = int(probe.headers["content-range"].rpartition("/")[2])
                return RecordingPart(size, whole, read)
            if not (probe and probe.status_code == 410):
                break
        return None
