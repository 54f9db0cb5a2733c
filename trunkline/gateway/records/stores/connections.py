"""Connections to PostgreSQL, on which nothing waits for long. Once it is lost, all fail at once."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Any

import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool

from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.schema import migrate
from trunkline.settings.data import BAD_DATABASE_URL

log = logging.getLogger(__name__)

_MOST, _GRACE_S, _MIGRATE_S = 4, 1, 600
_DEFAULTS = {"connect_timeout": 3, "application_name": "trunkline"}
# With no prepared statements and no settings of a session, it also works through a pooler.
_FIXED = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
_LIMITS = """
    SELECT set_config('statement_timeout', %(ms)s, true), set_config('jit', 'off', true),
        set_config('idle_in_transaction_session_timeout', %(ms)s, true)
"""

logging.getLogger("psycopg").setLevel(logging.ERROR)  # it would warn at each try of an outage


class Connections:
    """A pool. All its faults are a StoreError."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # whose text may repeat the password
            raise TrunklineError(f"data.url: {BAD_DATABASE_URL}.") from None
        for key in ("password", "sslpassword"):
            logs.redact(str(given.get(key, "")))
        host = ":".join(str(given[key]) for key in ("host", "port") if key in given)
        self.address = f"postgresql://{host}/{given.get('dbname', '')}"
        self.fault: str | None = "it has not been reached yet"
        self._options: dict[str, Any] = _DEFAULTS | given | _FIXED
        self._pool: AsyncConnectionPool | None = None
        self._refusal = ""  # the last that was logged

    async def open(self) -> None:
        """It connects by itself first, since a pool does not say why it cannot."""
        await self.aclose()
        try:
            async with (
                await AsyncConnection.connect(**self._options) as connection,
                _transaction(connection, _MIGRATE_S),
            ):
                await migrate(connection)
        except (psycopg.Error, StoreError) as error:
            self.fault = _cause(error)
            raise StoreError(self.fault) from None
        self._pool = AsyncConnectionPool(
            kwargs=self._options, min_size=1, max_size=_MOST, open=False
        )
        await self._pool.open()
        self.fault = None

    @contextlib.asynccontextmanager
    async def transaction(self, limit_s: float) -> AsyncIterator[AsyncConnection]:
        if self.fault or not (pool := self._pool):
            raise StoreError(self.fault)
        try:
            async with pool.connection(limit_s) as connection, _transaction(connection, limit_s):
                yield connection
        except psycopg.Error as error:
            if _is_loss(error) and pool is self._pool:
                self.fault = _cause(error)
            elif _cause(error) != self._refusal:  # a loss is the spool's to report
                self._refusal = _cause(error)
                log.warning("The database has refused: %s", self._refusal)
            raise StoreError(_cause(error)) from None

    async def aclose(self) -> None:
        self.fault = self.fault or "the connection has been closed"
        pool, self._pool = self._pool, None
        if pool:
            await pool.close(_GRACE_S)


@contextlib.asynccontextmanager
async def _transaction(connection: AsyncConnection, limit_s: float) -> AsyncIterator[None]:
    """Each statement sees what was committed while the last waited for a lock."""
    await connection.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)
    with _cut_after(connection, limit_s + _GRACE_S):
        async with connection.transaction():
            await connection.execute(_LIMITS, {"ms": str(round(limit_s * 1000))})
            yield


@contextlib.contextmanager
def _cut_after(connection: AsyncConnection, limit_s: float) -> Iterator[None]:
    """A frozen server outlasts any other limit: psycopg waits for it even when cancelled."""

    def cut() -> None:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(connection.fileno())) as sock:
        timer = asyncio.get_running_loop().call_later(limit_s, cut)
        try:
            yield
        finally:
            timer.cancel()


def _is_loss(error: psycopg.Error) -> bool:
    """As against a refusal of one statement, such as a full disk's."""
    state = error.sqlstate or "08"
    return isinstance(error, psycopg.OperationalError) and state.startswith(("08", "57P"))


def _cause(error: Exception) -> str:
    """The first line, since a later one may quote a record."""
    return str(error).partition("\n")[0]
