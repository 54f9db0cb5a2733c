"""Finds and erases calls wherever they are: here, in the database, in Redis, or on a peer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from redis.exceptions import RedisError

from trunkline.gateway.fleet.mirror import Mirror
from trunkline.gateway.fleet.peers import ANSWER_S, Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.fleet.recording_finder import RecordingFinder
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.erasure.marks import mark_of
from trunkline.gateway.records.search.query import CallQuery
from trunkline.gateway.records.search.searcher import Found
from trunkline.gateway.records.search.summary import CallSummary
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.precedence import outranks

DATABASE = "database"
"""Its name among the gateways that are unreachable."""
_SUMMARIES_AT_ONCE, _IDS_AT_ONCE = 2000, 100
_SEARCH_S, _ERASE_S = 10, 120
_LISTING, _FIRST_HAND = "/v1/calls", "/v1/fleet/first-hand"


class Page(msgspec.Struct, omit_defaults=True):
    """One page of GET /v1/calls. While `indexing`, older calls may be missing from a search."""

    calls: list[Record]
    next: str | None
    unreachable: list[str] = []
    indexing: bool = False


class SummaryPage(msgspec.Struct):
    """The same for an overview."""

    calls: list[CallSummary]
    next: str | None
    unreachable: list[str] = []
    indexing: bool = False


_AnyPage = TypeVar("_AnyPage", Page, SummaryPage)


class CallFinder:
    """Looks calls up across the fleet. With `alone`, for another gateway, it asks no third one.

    A database that answers has the whole fleet's finished calls, so a search then asks no gateway.
    """

    def __init__(self, store: CallStore, presence: Presence, mirror: Mirror, peers: Peers) -> None:
        self._store, self._presence, self._mirror, self._peers = store, presence, mirror, peers
        self.recordings = RecordingFinder(store, peers)

    async def get(self, call_id: str, alone: bool) -> Record | None:
        return (await self.locate(call_id, alone))[0]

    async def locate(self, call_id: str, alone: bool) -> tuple[Record | None, list[str]]:
        """Also names the gateways, or the database, that were asked and did not answer."""
        found = [record] if (record := await self._store.get_here(call_id)) else []
        nowhere = not call_record.ID.fullmatch(call_id) or self.is_erased(call_id)
        if nowhere or any(map(_first_hand, found)):
            return record, []
        silent = []
        try:
            found += filter(None, [await self._store.shared.read(call_id)])
        except StoreError:
            silent.append(DATABASE)
        if alone or any(map(_first_hand, found)):
            return _best(found).get(call_id), silent
        found += await self._mirror.get(call_id) if self._presence.connected else []
        owners = [each.gateway for each in found if _first_hand(each)]  # a copy is a little old
        names = owners or self._peers.names
        answers = await self._peers.ask_each(names, "GET", f"/v1/calls/{call_id}")
        for answer in answers.values():
            with contextlib.suppress(msgspec.DecodeError):
                found += [call_record.decode(answer.content)] if answer else []
        return _best(found).get(call_id), silent + [name for name in answers if not answers[name]]

    def is_erased(self, call_id: str) -> bool:
        return call_id in self._store.erased

    async def page(
        self,
        query: CallQuery,
        cursor: str | None,
        limit: int,
        brief: bool = False,
        alone: bool = False,
        given_up: Sequence[str] = (),
    ) -> Page:
        """Lists the calls before `cursor` that match, newest first.

        The gateways that are `given_up` are not asked, so that a hung one delays only one page.
        """
        before, mirrored = cursor or "~", self._presence.connected and not alone
        calls = await self._store.newest(before, limit + 1, query)
        page = Page(list(calls), None, list(given_up), calls.indexing)
        if mirrored and query.state != "ended":
            page.calls += await self._mirror.newest(before, limit + 1, query)
        asks = not (alone or (mirrored and query.state == "live"))
        if (database := self._store.shared.database) and query.state != "live":
            whole = await _add(page, database.newest(before, limit + 1, query))
            asks &= not (whole and (mirrored or query.state == "ended"))
        # An earlier release would ignore the filters, so it is asked where it answers 404.
        path = _LISTING if query.is_listing else "/v1/fleet/calls"
        await self._merge(page, query, limit, path if asks else None, cursor=cursor, brief=brief)
        if brief:
            page.calls = await asyncio.to_thread(lambda: [_brief(r, query) for r in page.calls])
        return page

    async def summaries(
        self, query: CallQuery, cursor: str | None, alone: bool, given_up: Sequence[str] = ()
    ) -> SummaryPage:
        calls = await self._store.summaries(cursor or "~", _SUMMARIES_AT_ONCE + 1, query)
        page = SummaryPage(list(calls), None, list(given_up), calls.indexing)
        database, limit = self._store.shared.database, _SUMMARIES_AT_ONCE + 1
        whole = database and await _add(page, database.summaries(cursor or "~", limit, query))
        path = None if alone or whole else "/v1/fleet/summaries"
        await self._merge(page, query, _SUMMARIES_AT_ONCE, path, cursor=cursor)
        return page

    async def all_summaries(self, query: CallQuery) -> AsyncIterator[SummaryPage]:
        yield (page := await self.summaries(query, None, False))
        while page.next:
            yield (page := await self.summaries(query, page.next, False, page.unreachable))

    async def first_hand(self, ids: Iterable[str]) -> list[str]:
        """Those of the calls that this gateway has, as their own gateways wrote them."""
        return [id_ for id_ in ids if (r := await self._store.get_here(id_)) and _first_hand(r)]

    async def erase(self, call_id: str, alone: bool) -> list[str]:
        """Returns what has yet to erase it: gateways, stores, "redis". Our disk raises OSError."""
        self._store.refuse([mark_of(call_id)])
        missed = [] if alone else await self._store.shared.erase(call_id)
        try:
            await self._mirror.erasures.exchange()
        except RedisError:
            missed.append("redis")
        path, others = f"/v1/calls/{call_id}/erase", [] if alone else self._peers.names
        asking = asyncio.ensure_future(self._peers.ask_each(others, "POST", path, wait_s=_ERASE_S))
        try:
            await self._store.sweep()
        finally:
            answers = await asking
        away = {name for name, answer in answers.items() if not (answer and answer.is_success)}
        return missed + sorted(away.union(self._presence.dead))

    def _reachable(self, page: Page | SummaryPage) -> list[str]:
        return [name for name in self._peers.names if name not in page.unreachable]

    async def _merge(
        self, page: _AnyPage, query: CallQuery, limit: int, path: str | None, **paging: object
    ) -> None:
        """Adds the other gateways' calls to ours, keeps each call once, and cuts the page."""
        more = False
        if path:
            extras = [(k, str(v)) for k, v in (paging | {"limit": limit}).items() if v]
            answers = await self._peers.ask_each(
                self._reachable(page),
                "GET",
                path,
                params=query.parameters() + extras,
                wait_s=ANSWER_S if path == _LISTING else _SEARCH_S,
            )
            for name, answer in answers.items():
                try:
                    theirs = msgspec.json.decode(answer.content if answer else b"", type=type(page))
                except msgspec.DecodeError:
                    page.unreachable.append(name)
                else:
                    page.calls += theirs.calls
                    page.unreachable += set(theirs.unreachable).difference(page.unreachable)
                    page.indexing |= theirs.indexing
                    more |= bool(theirs.next)
        best = _best(page.calls)
        ids = sorted(best, reverse=True)[:limit]
        page.next = ids[-1] if ids and (more or len(best) > limit) else None
        lost = [id_ for id_ in ids if not _first_hand(best[id_])] if path else []
        outranked = await self._held_first_hand(lost, self._reachable(page))
        page.calls = [best[id_] for id_ in ids if not (id_ in outranked or self.is_erased(id_))]

    async def _held_first_hand(self, ids: list[str], gateways: list[str]) -> set[str]:
        """A lost call's copy may match a search that the call's own record does not."""
        held = set(await self.first_hand(ids) if gateways else ())
        for start in range(0, len(ids), _IDS_AT_ONCE):
            some = {"id": ids[start : start + _IDS_AT_ONCE]}
            answers = await self._peers.ask_each(gateways, "GET", _FIRST_HAND, params=some)
            for answer in answers.values():
                held.update(answer.json() if answer and answer.is_success else ())
        return held


async def _add(page: Page | SummaryPage, search: Awaitable[list[Any]]) -> bool:
    """Adds what the database finds, after the spool's, so that a call on its way is in one."""
    try:
        page.calls += await search
    except StoreError:
        page.unreachable += {DATABASE}.difference(page.unreachable)
        return False
    return True


def _brief(record: Record, query: CallQuery) -> Record:
    turns = record.turns[query.best_turn(record) :][:1]
    return msgspec.structs.replace(record, sip=[], llm_requests=[], turns=turns)


def _first_hand(call: Record | CallSummary) -> bool:
    """Whether its own gateway wrote it. One cut off from Redis looks dead, but its calls go on."""
    return call.end_reason != call_record.LOST


def _best(found: Iterable[Found]) -> dict[str, Found]:
    best: dict[str, Found] = {}
    for call in found:
        if call.id not in best or not _keeps_its_place(best[call.id], call):
            best[call.id] = call
    return best


def _keeps_its_place(known: Found, other: Found) -> bool:
    if not (isinstance(known, Record) and isinstance(other, Record)):
        return _first_hand(known) > _first_hand(other)
    if known.state == other.state == "ended":
        return outranks(known, other)
    ranks = [(r.gateway_moves, _first_hand(r), r.state == "ended") for r in (known, other)]
    return ranks[0] > ranks[1]
