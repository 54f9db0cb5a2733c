"""Finds calls wherever they are: here, in Redis, or on another gateway's disk."""

import contextlib
from collections.abc import Iterable

import msgspec

from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore


class Page(msgspec.Struct, omit_defaults=True):
    """One page of GET /v1/calls."""

    calls: list[Record]
    next: str | None
    unreachable: list[str] = []


class CallFinder:
    """Looks calls up across the fleet, or with `alone` only here, for another gateway."""

    def __init__(self, store: CallStore, presence: Presence, mirror: Mirror, peers: Peers) -> None:
        self._store, self._presence, self._mirror, self._peers = store, presence, mirror, peers

    async def get(self, call_id: str, alone: bool) -> Record | None:
        found = [record] if (record := await self._store.get(call_id)) else []
        if alone or not call_record.ID.fullmatch(call_id) or any(map(_first_hand, found)):
            return record
        found += await self._mirror.get(call_id) if self._presence.connected else []
        owners = [each.gateway for each in found if _first_hand(each)]  # a copy is a little old
        for answer in (await self._peers.ask_all(f"/v1/calls/{call_id}", owners)).values():
            with contextlib.suppress(msgspec.DecodeError):
                found += [call_record.decode(answer.content)] if answer else []
        return _best(found).get(call_id)

    async def page(
        self, cursor: str | None, limit: int, state: str | None, brief: bool, alone: bool
    ) -> Page:
        """Lists the calls before `cursor`, newest first. `state` is "live" or "ended"."""
        found = await self._store.newest(cursor or "~", limit + 1, state)
        more, unreachable, mirrored = False, [], self._presence.connected
        if not alone and mirrored and state != "ended":
            found += await self._mirror.newest(cursor or "~", 2 * limit + 1)
        if not (alone or (mirrored and state == "live")):
            query = {"cursor": cursor, "limit": limit, "state": state, "brief": brief}
            params = {key: value for key, value in query.items() if value}
            for name, answer in (await self._peers.ask_all("/v1/calls", params=params)).items():
                try:
                    theirs = msgspec.json.decode(answer.content if answer else b"", type=Page)
                except msgspec.DecodeError:
                    unreachable.append(name)
                else:
                    found, more = found + theirs.calls, more or bool(theirs.next)
        best = _best(found)
        ids = sorted((id_ for id_, record in best.items() if record.is_in(state)), reverse=True)
        calls = [best[id_] for id_ in ids[:limit]]
        if brief:
            calls = [msgspec.structs.replace(r, sip=[], turns=r.turns[-1:]) for r in calls]
        return Page(calls, calls[-1].id if calls and (more or ids[limit:]) else None, unreachable)


def _first_hand(record: Record) -> bool:
    """Whether its own gateway wrote it. One cut off from Redis looks dead, but its calls go on."""
    return record.end_reason != call_record.LOST


def _best(found: Iterable[Record]) -> dict[str, Record]:
    return {r.id: r for r in sorted(found, key=lambda r: (_first_hand(r), r.state == "ended"))}
