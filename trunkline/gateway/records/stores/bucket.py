"""Recordings in an S3 bucket, as `DAY/FILE`, under the names that they have in a data folder.

An empty object `erased/MARK` says that a call's recordings have been erased, and keeps them out.
An empty `uploading/FILE` says that an erasure may have overtaken that upload.
"""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.recording_parts import RECORDING, PartName, RecordingPart

T = TypeVar("T")
_THREADS, _CHUNK_BYTES, _DELETED_AT_ONCE = 8, 2**18, 1000
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=15,
    retries={"mode": "standard", "total_max_attempts": 2},
    request_checksum_calculation="when_required",  # not every S3 server takes trailing checksums
)


class Bucket:
    """A `Store` of recordings. boto3 finds the server and the credentials as it does anywhere."""

    name = "bucket"

    def __init__(self, url: str) -> None:
        self.address, self.is_open = url, False
        self.marks: set[str] = set()
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._threads = ThreadPoolExecutor(_THREADS, "bucket")  # so that it holds up no disk write
        try:
            self._s3 = boto3.Session().client("s3", config=_CONFIG)
        except (BotoCoreError, ValueError) as error:
            words = f"data.recordings: {StoreError(error)}. Check the AWS_ variables."
            raise TrunklineError(words) from None

    async def open(self) -> None:
        names = await self._run(lambda: [name for name, _ in self._list("erased/")])
        marks = {name.removeprefix("erased/") for name in names}
        await self._run(lambda: self._delete_unchecked(lambda id_: mark_of(id_) in marks))
        self.marks, self.is_open = marks, True

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._s3.close()

    async def put(self, name: PartName, file: BinaryIO, size: int) -> bool:
        """Returns whether it is stored now, and was not before. The longer of two copies stays."""
        return await self._run(lambda: self._put(name, file, size))

    async def parts(self, call_id: str) -> dict[int, RecordingPart]:
        stored = await self._run(lambda: self._stored(call_id))
        return {  # of two copies the longer comes last, and so stays
            name.number: RecordingPart(size, name.whole, functools.partial(self._read, name))
            for name, size in sorted(stored.items(), key=lambda item: item[1])
        }

    async def erase(self, marks: Collection[str], ids: Collection[str] = ()) -> None:
        for call_id in ids:
            await self._run(functools.partial(self._erase, {mark_of(call_id)}, _start_of(call_id)))
        others = sorted(set(marks) - set(map(mark_of, ids)))
        for day, group in itertools.groupby(others, lambda mark: mark[:8]):
            await self._run(functools.partial(self._erase_from_day, set(group), day))
        self.marks.update(marks)

    async def purge(self, first: str) -> int:
        def delete_some() -> list[PartName]:
            """Keys are listed in order, so it reads no further than the first call that stays."""
            names = (name for name, _ in self._recordings(""))
            old = itertools.takewhile(lambda name: name.call_id < first, names)
            self._delete(some := list(itertools.islice(old, _DELETED_AT_ONCE)))
            return some

        calls: set[str] = set()
        while deleted := await self._run(delete_some):
            calls.update(name.call_id for name in deleted)
        await self._run(lambda: self._delete_unchecked(lambda call_id: call_id < first))
        return len(calls)

    async def try_out(self, name: str) -> None:
        """Writes, reads and deletes an object, which is all that a gateway does but list."""

        def each() -> None:
            self._s3.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=b"trunkline")
            self._s3.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"].read()
            self._delete_keys([name])

        await self._run(each)

    async def keeps_versions(self) -> bool:
        answer = await self._run(lambda: self._s3.get_bucket_versioning(Bucket=self._bucket))
        return answer.get("Status") == "Enabled"

    def _put(self, name: PartName, file: BinaryIO, size: int) -> bool:
        """It is one request, since the pieces of an unfinished upload would outlast an erasure."""
        mark, stored = mark_of(name.call_id), self._stored(name.call_id)
        longest = max((stored[each] for each in stored if each.number == name.number), default=0)
        if new := size > longest and mark not in self.marks:
            key = self._prefix + _key(name)
            self._put_empty(f"uploading/{name}")
            self._s3.put_object(Bucket=self._bucket, Key=key, Body=file, ContentType="audio/wav")
        if erased := self._has(mark):  # checked last, as the erasure may have come meanwhile
            self._delete([name])
            self.marks = self.marks | {mark}
        self._delete_keys([f"uploading/{name}"])
        return new and not erased

    def _delete_unchecked(self, goes: Callable[[str], bool]) -> None:
        """Of the uploads whose gateway lost the bucket, or died, before it looked for the mark."""
        files = [key.removeprefix("uploading/") for key, _ in self._list("uploading/")]
        names = map(PartName.of, filter(RECORDING.fullmatch, files))
        self._delete(late := [name for name in names if goes(name.call_id)])
        self._delete_keys([f"uploading/{name}" for name in late])

    def _erase_from_day(self, marks: set[str], day: str) -> None:
        """A mark does not give its call's id, so the day is listed, unless another has done it."""
        if left := {mark for mark in marks if not self._has(mark)}:
            self._erase(left, f"{day}/")

    def _erase(self, marks: set[str], start: str) -> None:
        """The second pass is for an upload that ended between the first and the mark."""

        def delete() -> None:
            self._delete([n for n, _ in self._recordings(start) if mark_of(n.call_id) in marks])

        delete()
        for mark in marks:
            self._put_empty(f"erased/{mark}")
        delete()

    async def _read(self, name: PartName, start: int, end: int) -> AsyncIterator[bytes]:
        key, wanted = self._prefix + _key(name), f"bytes={start}-{end - 1}"
        get = functools.partial(self._s3.get_object, Bucket=self._bucket, Key=key, Range=wanted)
        with contextlib.closing((await self._run(get))["Body"]) as body:
            while chunk := await self._run(lambda: body.read(_CHUNK_BYTES)):
                yield chunk

    def _put_empty(self, key: str) -> None:
        """With an empty body, boto3 would await a 100 Continue that servers need not send."""
        self._s3.put_object(Bucket=self._bucket, Key=self._prefix + key)

    def _has(self, mark: str) -> bool:
        return any(self._list(f"erased/{mark}"))

    def _stored(self, call_id: str) -> dict[PartName, int]:
        return dict(self._recordings(_start_of(call_id)))

    def _recordings(self, start: str) -> Iterator[tuple[PartName, int]]:
        """It leaves out whatever else the bucket has."""
        for key, size in self._list(start):
            if RECORDING.fullmatch(file := key[9:]) and key == _key(name := PartName.of(file)):
                yield name, size

    def _list(self, start: str) -> Iterator[tuple[str, int]]:
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + start):
            for each in page.get("Contents", []):
                yield each["Key"].removeprefix(self._prefix), each["Size"]

    def _delete(self, names: Iterable[PartName]) -> None:
        self._delete_keys(list(map(_key, names)))

    def _delete_keys(self, keys: list[str]) -> None:
        for at in range(0, len(keys), _DELETED_AT_ONCE):
            some = keys[at : at + _DELETED_AT_ONCE]
            answer = self._s3.delete_objects(
                Bucket=self._bucket, Delete={"Objects": [{"Key": self._prefix + k} for k in some]}
            )
            if refusals := answer.get("Errors"):
                raise StoreError(f"it refuses to delete: {refusals[0].get('Message')}")

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except (BotoCoreError, ClientError) as error:
            self.is_open = False
            raise StoreError(error) from None


def _key(name: PartName) -> str:
    return f"{name.call_id[:8]}/{name}"


def _start_of(call_id: str) -> str:
    return f"{call_id[:8]}/{call_id}."
