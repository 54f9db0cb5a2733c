"""What the database and the bucket have in common."""

from collections.abc import Collection
from typing import Protocol

from trunkline.common.logs import without_secrets


class StoreError(OSError):
    """A store is away, or has refused. Its text is one line, and has no password."""

    def __init__(self, cause: object) -> None:
        super().__init__(without_secrets(" ".join(str(cause).split())))


class Store(Protocol):
    """Its methods raise StoreError. `marks` are of the calls that it is known to have erased."""

    name: str
    address: str
    marks: set[str]

    @property
    def is_open(self) -> bool: ...

    async def open(self) -> None:
        """Connects, at first and after a loss, and reads `marks`."""

    async def erase(self, marks: Collection[str], ids: Collection[str] = ()) -> None:
        """Deletes those calls, and refuses them from then on. `ids` spare a search for them."""

    async def purge(self, first: str) -> int:
        """Deletes the calls whose ids are below `first`, and returns how many."""

    async def aclose(self) -> None: ...
