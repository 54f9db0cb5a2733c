"""The database and the bucket that the config names. A gateway may have either, both or none."""

import contextlib
import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.call_record import ID, Record, new_id, now
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.stores.interfaces import Store, StoreError
from trunkline.settings.data import DataSettings

if TYPE_CHECKING:
    from trunkline.gateway.records.stores.bucket import Bucket
    from trunkline.gateway.records.stores.postgres.database import Database

log = logging.getLogger(__name__)


class SharedStores:
    """Without `settings` it has none. `spooled` are the calls that wait in the data folder."""

    def __init__(self, settings: DataSettings | None = None) -> None:
        self.database: Database | None = None
        self.bucket: Bucket | None = None
        self.spooled: set[str] = set()
        if settings and settings.url:
            with _needing("data.url", "postgresql"):
                from trunkline.gateway.records.stores.postgres import database
            self.database = database.Database(settings.url)
        if settings and settings.recordings:
            with _needing("data.recordings", "s3"):
                from trunkline.gateway.records.stores import bucket
            self.bucket = bucket.Bucket(settings.recordings)
        self.all: list[Store] = [each for each in (self.database, self.bucket) if each]

    async def put(self, record: Record) -> bool:
        """Returns False if the record has to go to the data folder instead."""
        with contextlib.suppress(StoreError):  # the spool meets the same fault, and reports it
            if self.database:
                await self.database.put([record])
                return True
        return False

    async def read(self, call_id: str) -> Record | None:
        if self.database and ID.fullmatch(call_id):
            return await self.database.read(call_id)
        return None

    async def get(self, call_id: str) -> Record | None:
        """Like `read`, but gives None while the database is away."""
        with contextlib.suppress(StoreError):
            return await self.read(call_id)
        return None

    async def replace(self, old: Record, new: Record) -> bool:
        return bool(self.database and await self.database.replace(old, new))

    async def erase(self, call_id: str) -> list[str]:
        """Returns the names of the stores that have yet to erase it. The spool sees to those."""
        missed = []
        for store in self.all:
            try:
                await store.erase([mark_of(call_id)], [call_id])
            except StoreError as error:
                log.warning("The %s cannot erase a call just now: %s", store.name, error)
                missed.append(store.name)
        return missed

    async def purge(self, oldest: datetime) -> None:
        for store in self.all:
            try:
                if count := await store.purge(first_id_at(oldest)):
                    log.info("The %s deleted %d calls, as data.keep_days says", store.name, count)
            except StoreError as error:
                log.warning("The %s cannot delete old calls: %s", store.name, error)

    async def aclose(self) -> None:
        for store in self.all:
            await store.aclose()


def first_id_at(moment: datetime) -> str:
    """It sorts before the ids of all calls that began then or later."""
    return new_id(moment)[:18]


def first_id_kept(keep_days: float | None) -> str:
    """It sorts before the ids of all calls that `data.keep_days` keeps now."""
    return first_id_at(now() - timedelta(days=keep_days)) if keep_days else ""


@contextlib.contextmanager
def _needing(key: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise TrunklineError(
            f"{key} needs Trunkline's extra {extra}: {error}. "
            f"In Trunkline's folder, run: pip install '.[{extra}]'"
        ) from None
