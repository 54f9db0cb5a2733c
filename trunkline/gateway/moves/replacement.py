"""Lets one `trunkline serve` take the calls of another that is stopping on its data folder.

They share no Redis, so the old one leaves the address of its own in its folder, and the new one
joins it there for as long as it lasts.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from redis.exceptions import RedisError

from trunkline.common.errors import TrunklineError
from trunkline.common.private_files import write_private
from trunkline.common.tasks import background, in_thread, still_wanted
from trunkline.contracts import registry
from trunkline.gateway.fleet.ownership.heartbeat import FleetHeartbeat
from trunkline.gateway.fleet.ownership.liveness import BEAT_S
from trunkline.gateway.fleet.ownership.owners import Owners
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.moves.claimant import Claimant
from trunkline.gateway.records.data_folder import INVITATION
from trunkline.gateway.records.recovery import remove

log = logging.getLogger(__name__)

_LOOK_S = 0.5


@contextlib.asynccontextmanager
async def inviting(folder: Path, redis_url: str) -> AsyncIterator[None]:
    try:
        await in_thread(write_private, folder / INVITATION, redis_url.encode(), False)
    except OSError as error:
        log.warning("No replacement can take this gateway's calls: %s", error)
    try:
        yield
    finally:
        await in_thread(remove, [folder / INVITATION])


async def accept_invitations(
    folder: Path, url: str, heartbeat: FleetHeartbeat, claimant: Claimant
) -> None:
    """Visits each stopping gateway beside our `folder`. `url` is our own, for HTTP."""
    visits: dict[str, asyncio.Task[None]] = {}
    async with background() as group:
        while True:
            visits = {place: visit for place, visit in visits.items() if not visit.done()}
            for place in await asyncio.to_thread(_invitations, folder) - visits.keys():
                visit = _visit(place, folder.name, url, heartbeat, claimant)
                visits[place] = group.create_task(visit)
            await asyncio.sleep(_LOOK_S)


def _invitations(ours: Path) -> set[str]:
    found = set()
    with contextlib.suppress(OSError, UnicodeError):
        for path in ours.parent.glob(f"*/{INVITATION}"):
            if path.parent != ours and (place := path.read_text()).startswith("unix://"):
                found.add(place)
    return found


async def _visit(
    place: str, name: str, url: str, heartbeat: FleetHeartbeat, claimant: Claimant
) -> None:
    with contextlib.suppress(TrunklineError, RedisError):  # it has gone
        async with contextlib.aclosing(await registry.connect(place)) as redis:
            presence, owners = Presence(redis, name, url), Owners(redis, name)
            async with background(claimant.take_offers(owners)):
                while still_wanted():
                    await presence.renew()
                    await owners.beat(heartbeat.next_beat(), [], [])
                    await asyncio.sleep(BEAT_S)
