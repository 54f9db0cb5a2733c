"""Checks that the database and the bucket will take a gateway's calls."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.stores.interfaces import Store, StoreError
from trunkline.gateway.records.stores.shared import SharedStores
from trunkline.settings.data import DataSettings

if TYPE_CHECKING:
    from trunkline.gateway.records.stores.bucket import Bucket
    from trunkline.gateway.records.stores.postgres.database import Database

_Findings = AsyncIterator[tuple[str, str, str]]
_MENDS = {
    "database": "Check data.url, that the database exists, and that its user may make tables.",
    "bucket": "Check that it exists, AWS_ENDPOINT_URL, AWS_DEFAULT_REGION and the credentials.",
}
_TABLES = ["trunkline_calls", "trunkline_erased", "trunkline_analyses"]
_MISSING_RIGHTS = """
    SELECT kind || ' on ' || name
    FROM unnest(%s::text[]) name, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) kind
    WHERE NOT has_table_privilege(name, kind)
"""


async def examine(settings: DataSettings) -> AsyncIterator[tuple[str, tuple[str, str, str]]]:
    """Gives a key as the heading, and a verdict, its subject and the text."""
    for key in filter(lambda key: getattr(settings, key), ("url", "recordings")):
        other = "recordings" if key == "url" else "url"
        try:
            shared = SharedStores(settings.model_copy(update={other: None}))
        except TrunklineError as error:
            yield f"data.{key}", ("FAIL", "config", str(error))
            continue
        async with contextlib.aclosing(shared):
            async for finding in _store(shared.all[0], shared):
                yield f"data.{key}", finding


async def _store(store: Store, shared: SharedStores) -> _Findings:
    try:
        await store.open()
    except StoreError as error:
        yield "FAIL", store.name, f"{store.address}: {error}. {_MENDS[store.name]}"
        return
    yield "ok", store.name, f"{store.address} answers."
    try:
        if shared.database:
            yield await _database(shared.database)
        if shared.bucket:
            async for finding in _bucket(shared.bucket):
                yield finding
    except StoreError as error:
        yield "FAIL", "writing", f"{error}. A gateway must read, write and delete there."


async def _database(database: "Database") -> tuple[str, str, str]:
    async with database.transaction(10) as sql:
        missing = await (await sql.execute(_MISSING_RIGHTS, [_TABLES])).fetchall()
        if missing:
            return "FAIL", "writing", f"Grant its user {', '.join(row[0] for row in missing)}."
        await sql.execute("DELETE FROM trunkline_calls WHERE false")  # a replica refuses it
    return "ok", "writing", "Its tables are up to date, and can be written."


async def _bucket(bucket: "Bucket") -> _Findings:
    await bucket.try_out(f"trunkline-doctor-{secrets.token_hex(4)}")
    yield "ok", "writing", "An object was written, read and deleted."
    with contextlib.suppress(StoreError):  # a gateway needs no right to ask this
        if await bucket.keeps_versions():
            words = "It keeps old versions, which erasure and data.keep_days do not delete."
            yield "note", "versions", f"{words} Turn that off, or let them expire."
