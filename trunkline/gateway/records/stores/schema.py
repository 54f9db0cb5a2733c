"""The database's tables, as the steps that make them. A released step is never changed."""

from typing import TYPE_CHECKING

from trunkline.gateway.records.stores.interfaces import StoreError

if TYPE_CHECKING:
    from psycopg import AsyncConnection

SCHEMA_LOCK, ERASURE_LOCK = 0x7472756E6B01, 0x7472756E6B02  # advisory locks: "trunk" and a number
STEPS = [
    """
    CREATE TABLE trunkline_schema (version integer PRIMARY KEY);
    CREATE TABLE trunkline_calls (
        id text COLLATE "C" PRIMARY KEY,
        mark text COLLATE "C" NOT NULL,
        started_at timestamptz NOT NULL,
        slowest_s double precision,
        terms bigint[] NOT NULL,
        summary json NOT NULL,
        record json NOT NULL
    );
    ALTER TABLE trunkline_calls ALTER terms SET STORAGE MAIN;
    CREATE INDEX ON trunkline_calls (mark);
    CREATE INDEX ON trunkline_calls (slowest_s);
    CREATE INDEX ON trunkline_calls USING gin (terms) WITH (gin_pending_list_limit = 256);
    CREATE TABLE trunkline_erased (mark text COLLATE "C" PRIMARY KEY);
    CREATE TABLE trunkline_analyses (
        id text COLLATE "C" PRIMARY KEY REFERENCES trunkline_calls ON DELETE CASCADE,
        held_until timestamptz NOT NULL
    );
    """
]


async def migrate(connection: "AsyncConnection") -> None:
    """Takes the steps that are missing, in the caller's transaction. Other gateways wait."""
    if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
        raise StoreError("it cannot hold all text. Make it with ENCODING 'UTF8'")
    if await _version(connection) < len(STEPS):
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [SCHEMA_LOCK])
    if (found := await _version(connection)) > len(STEPS):
        raise StoreError(
            f"its tables have version {found}, and this release knows {len(STEPS)}. Upgrade it"
        )
    for version, step in enumerate(STEPS[found:], found + 1):
        await connection.execute(step.encode())
        await connection.execute("INSERT INTO trunkline_schema VALUES (%s)", [version])


async def _version(connection: "AsyncConnection") -> int:
    """It runs no DDL, so that a role that may only read and write rows will do."""
    sql = "SELECT FROM pg_class WHERE relname = 'trunkline_schema' AND pg_table_is_visible(oid)"
    if not (await connection.execute(sql)).rowcount:
        return 0
    cursor = await connection.execute("SELECT version FROM trunkline_schema")
    return max((int(row[0]) for row in await cursor.fetchall()), default=0)
