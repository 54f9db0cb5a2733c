"""Finished calls' records in PostgreSQL, which all gateways write and search."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from psycopg import AsyncConnection

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.search.query import CallQuery
from trunkline.gateway.records.search.summary import CallSummary
from trunkline.gateway.records.stores.postgres.connections import Connections
from trunkline.gateway.records.stores.postgres.queries import ADD, OVERWRITE, Row, SqlSearch, row_of
from trunkline.gateway.records.stores.postgres.schema import ERASURE_LOCK
from trunkline.gateway.records.stores.precedence import outranks

log = logging.getLogger(__name__)

T = TypeVar("T")
_ONE_CALL_S, _MANY_CALLS_S = 3, 20
_PURGED_AT_ONCE = 1000
_HOLD_S = 60
_HELD = "now() + make_interval(secs => %s)"
_SUMMARY = msgspec.json.Decoder(CallSummary)


class Database:
    """A `Store` of records. A call's end waits for it for a few seconds at most."""

    name = "database"

    def __init__(self, url: str) -> None:
        self._connections = Connections(url)
        self.transaction, self.address = self._connections.transaction, self._connections.address
        self.marks: set[str] = set()

    @property
    def is_open(self) -> bool:
        return not self._connections.fault

    async def open(self) -> None:
        await self._connections.open()
        try:
            async with self.transaction(_MANY_CALLS_S) as sql:
                self.marks = set(await _column(sql, "SELECT mark FROM trunkline_erased"))
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def put(self, records: Sequence[Record]) -> int:
        """Stores those that are not erased and outrank any copy. Returns how many that is."""
        by_id = {record.id: record for record in sorted(records, key=lambda record: record.id)}
        rows = await asyncio.to_thread(lambda: {id_: row_of(by_id[id_]) for id_ in by_id})
        async with self.transaction(_ONE_CALL_S if len(rows) == 1 else _MANY_CALLS_S) as sql:
            await sql.execute("SELECT pg_advisory_xact_lock_shared(%s)", [ERASURE_LOCK])
            erased = "SELECT mark FROM trunkline_erased WHERE mark = ANY(%s)"
            refused = set(await _column(sql, erased, list(map(mark_of, rows))))
            rows = {id_: row for id_, row in rows.items() if mark_of(id_) not in refused}
            written = await _add(sql, list(rows.values()))
            for known in await _lock(sql, rows.keys() - written):
                if outranks(by_id[known.id], known):
                    await sql.execute(OVERWRITE, rows[known.id])
                    written.add(known.id)
            await _note_analyses(sql, [by_id[id_] for id_ in written])
        self.marks |= refused
        return len(written)

    async def replace(self, old: Record, new: Record) -> bool:
        """Saves `new`, unless `old` has been deleted or replaced since it was read."""
        row = await asyncio.to_thread(row_of, new)
        async with self.transaction(_ONE_CALL_S) as sql:
            if unchanged := await _lock(sql, [old.id]) == [old]:
                await sql.execute(OVERWRITE, row)
                await _note_analyses(sql, [new])
        return unchanged

    async def read(self, call_id: str) -> Record | None:
        async with self.transaction(_ONE_CALL_S) as sql:
            query = "SELECT id, record::text FROM trunkline_calls WHERE id = %s"
            rows = await (await sql.execute(query, [call_id])).fetchall()
        return next(iter(_decoded(rows, call_record.decode)), None)

    async def newest(self, before: str, limit: int, query: CallQuery) -> list[Record]:
        """The last calls that match, of those with an id below `before`."""
        return await self._find(before, limit, query, "record", call_record.decode)

    async def summaries(self, before: str, limit: int, query: CallQuery) -> list[CallSummary]:
        return await self._find(before, limit, query, "summary", _SUMMARY.decode)

    async def erase(self, marks: Collection[str], ids: Collection[str] = ()) -> None:
        """The lock keeps out a `put` that has looked for the mark, and not yet committed."""
        async with self.transaction(_MANY_CALLS_S) as sql:
            await sql.execute("SELECT pg_advisory_xact_lock(%s)", [ERASURE_LOCK])
            add = "INSERT INTO trunkline_erased SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING"
            await sql.execute(add, [list(marks)])
            await sql.execute("DELETE FROM trunkline_calls WHERE mark = ANY(%s)", [list(marks)])
        self.marks.update(marks)

    async def purge(self, first: str) -> int:
        delete = """
            DELETE FROM trunkline_calls WHERE id IN (
                SELECT id FROM trunkline_calls WHERE id < %s
                ORDER BY id LIMIT %s FOR UPDATE SKIP LOCKED
            )
        """
        count, deleted = 0, _PURGED_AT_ONCE
        while deleted == _PURGED_AT_ONCE:
            async with self.transaction(_MANY_CALLS_S) as sql:
                deleted = (await sql.execute(delete, [first, _PURGED_AT_ONCE])).rowcount
            count += deleted
        return count

    async def claim_analyses(self, ours: Collection[str], most: int) -> list[Record]:
        """Holds `ours` for longer, and takes up to `most` whose gateways no longer hold them."""
        hold = f"UPDATE trunkline_analyses SET held_until = {_HELD}"
        claim = f"""
            WITH due AS MATERIALIZED (
                SELECT id FROM trunkline_analyses WHERE held_until < now()
                ORDER BY held_until LIMIT %s FOR UPDATE SKIP LOCKED
            ), claimed AS ({hold} WHERE id IN (SELECT id FROM due) RETURNING id)
            SELECT id, record::text FROM claimed JOIN trunkline_calls USING (id)
        """
        async with self.transaction(_ONE_CALL_S) as sql:
            await sql.execute(f"{hold} WHERE id = ANY(%s)", [_HOLD_S, list(ours)])
            rows = await (await sql.execute(claim, [most, _HOLD_S])).fetchall()
        return _decoded(rows, call_record.decode)

    async def _find(
        self, before: str, limit: int, query: CallQuery, column: str, decode: Callable[[str], T]
    ) -> list[T]:
        """It goes on past a record that it cannot read, since a short answer means the end."""
        found: list[T] = []
        while room := limit - len(found):
            search = SqlSearch(query, before, room, column)
            async with self.transaction(_MANY_CALLS_S) as sql:
                rows = await (await sql.execute(search.among_the_newest, search.values)).fetchall()
                if len(rows) < room and search.needs_indexes:
                    await sql.execute("SET LOCAL enable_seqscan = off")
                    cursor = await sql.execute(search.by_the_indexes, search.values)
                    rows = await cursor.fetchall()
            found += await asyncio.to_thread(_decoded, rows, decode)
            if len(rows) < room:
                break
            before = rows[-1][0]
        return found


async def _column(sql: AsyncConnection, query: str, *values: object) -> list[str]:
    return [row[0] for row in await (await sql.execute(query, values)).fetchall()]


async def _add(sql: AsyncConnection, rows: list[Row]) -> set[str]:
    """Returns the ids of those that were not there."""
    if not rows:
        return set()
    await (cursor := sql.cursor()).executemany(ADD, rows, returning=True)
    return {row[0] async for result in cursor.results() for row in await result.fetchall()}


async def _lock(sql: AsyncConnection, ids: Collection[str]) -> list[Record]:
    query = "SELECT id, record::text FROM trunkline_calls WHERE id = ANY(%s) ORDER BY id FOR UPDATE"
    rows = await (await sql.execute(query, [list(ids)])).fetchall() if ids else []
    return _decoded(rows, call_record.decode)


async def _note_analyses(sql: AsyncConnection, written: list[Record]) -> None:
    """Lists those that wait for their analysis, so that it outlives the gateway that owes it."""
    if ids := [record.id for record in written if record.analysis_state]:
        await sql.execute("DELETE FROM trunkline_analyses WHERE id = ANY(%s)", [ids])
    if ids := [record.id for record in written if record.analysis_state == "pending"]:
        add = f"INSERT INTO trunkline_analyses SELECT unnest(%s::text[]), {_HELD}"
        await sql.execute(add, [ids, _HOLD_S])


def _decoded(rows: Iterable[tuple[Any, ...]], decode: Callable[[str], T]) -> list[T]:
    found = []
    for call_id, text in rows:
        try:
            found.append(decode(text))
        except msgspec.DecodeError as error:
            log.warning("Cannot read call %s in the database: %s", call_id, error)
    return found
