"""Confirms this gateway's calls four times a second, and watches the other gateways.

While Redis is away, the beats go straight to the others, who then claim nothing.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable

import msgspec
from cachetools import LRUCache
from redis.exceptions import RedisError

from trunkline.common.tasks import in_time, still_wanted
from trunkline.gateway.fleet.ownership.liveness import (
    BEAT_S,
    GONE_S,
    LEASE_S,
    OwnLease,
    PeerWatch,
    Standing,
)
from trunkline.gateway.fleet.ownership.owners import Beat, FleetView, Owners
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.fleet.presence import Presence
from trunkline.gateway.records.call_store import CallStore

log = logging.getLogger(__name__)

_REDIS_S, _PEERS_S = 0.5, 0.4  # one round after another must fit in a lease
_MOST_REMEMBERED = 10_000


class BeatReply(msgspec.Struct):
    """A gateway's answer to a beat that came straight to it."""

    claimed: dict[str, int]  # the epochs at which it has claimed any of the sender's calls
    claiming: bool
    peers: dict[str, str]


class FleetHeartbeat:
    """Keeps the lease on our calls. Without a `shared` Redis nobody can take them."""

    def __init__(
        self, owners: Owners, presence: Presence, peers: Peers, store: CallStore, shared: bool
    ) -> None:
        self.lease, self.watch = OwnLease(-math.inf if shared else math.inf), PeerWatch()
        self.takers: dict[str, int] = {}  # the others that want calls, and how many each has
        self.isolated = False  # whether neither Redis nor any of the others answers
        self.offered: set[str] = set()  # calls whose handover will say who has them
        self.claiming: set[str] = set()
        self.claimed = LRUCache[str, int](_MOST_REMEMBERED)
        self.taking: Callable[[], bool] = lambda: False
        self.on_lost: Callable[[str], None] = store.release
        self.on_round: Callable[[], None] = lambda: None
        self._owners, self._presence, self._peers, self._store = owners, presence, peers, store
        self._numbers, self._round_over = itertools.count(), asyncio.Event()
        self._waiting: list[Callable[[], None]] = []

    @property
    def standing(self) -> Standing:
        return self.lease.standing(time.monotonic())

    @property
    def others(self) -> list[str]:
        return sorted({*self._presence.peers, *self._presence.dead})

    def next_beat(self) -> Beat:
        return Beat(next(self._numbers), self.taking(), len(self._store.live))

    def is_gone(self, owner: Owner, beat: bytes | None) -> bool:
        return self.watch.is_gone(owner.gateway, beat)

    def when_checked(self, step: Callable[[], None]) -> None:
        """Runs a step at once, or after a freeze once we have let go of the calls that moved."""
        if self._waiting or self.standing == "unchecked":
            self._waiting.append(step)
        else:
            step()

    async def checked(self) -> None:
        while self.standing == "unchecked":
            await self.next_round()

    async def next_round(self) -> None:
        await self._round_over.wait()

    async def run(self) -> None:
        while still_wanted():
            began_s = time.monotonic()
            await self._round()
            self.on_round()
            while self._waiting and self.standing != "unchecked":
                self._waiting.pop(0)()
            self._round_over.set()
            self._round_over = asyncio.Event()
            await asyncio.sleep(began_s + BEAT_S - time.monotonic())

    def hear(self, gateway: str, calls: list[str]) -> BeatReply:
        self.watch.hear(gateway, time.monotonic())
        claimed = {id_: self.claimed[id_] for id_ in calls if id_ in self.claimed}
        return BeatReply(claimed, not self.claiming.isdisjoint(calls), self._presence.peers)

    async def _round(self) -> None:
        asked_s, beat = time.monotonic(), self.next_beat()
        try:
            view = await in_time(self._owners.beat(beat, self.others, self._held()), _REDIS_S)
        except (RedisError, TimeoutError):
            self.takers = {}
            if time.monotonic() - asked_s < LEASE_S:  # or else the fault may be our own freeze
                await self._ask_peers()
            return
        self._take_in(view)
        if view.intact:
            self.lease.confirm(asked_s)
            self.isolated = False
        else:  # it may have forgotten a claim too
            await self._ask_peers()

    def _take_in(self, view: FleetView) -> None:
        self.watch.observe(view.beats, time.monotonic())
        self.takers = {}
        for name, value in view.beats.items():
            with contextlib.suppress(msgspec.DecodeError):
                beat = msgspec.json.decode(value or b"", type=Beat)
                if beat.taking and self.watch.silent_s(name) < GONE_S / 2:
                    self.takers[name] = beat.calls
        for call_id, owner in view.owners.items():
            if owner:
                self._compare(call_id, owner)

    async def _ask_peers(self) -> None:
        """Only the word of all counts. One that we do not know of could have claimed, too."""
        asked_s, names, held = time.monotonic(), self._peers.names, self._held()
        answers = await asyncio.gather(*(self._ask(name, held) for name in names))
        replies = {name: reply for name, reply in zip(names, answers, strict=True) if reply}
        for name, reply in replies.items():
            self._presence.meet(reply.peers)
            for call_id, epoch in reply.claimed.items():
                self._compare(call_id, Owner(name, epoch))
        self.isolated = bool(names) and not replies
        cleared = {name for name, reply in replies.items() if not reply.claiming}
        if cleared and cleared >= set(self._peers.names):
            self.lease.confirm(asked_s)
        else:
            self.lease.fail(asked_s)

    async def _ask(self, name: str, calls: list[str]) -> BeatReply | None:
        body = {"gateway": self._owners.name, "calls": calls}
        with contextlib.suppress(TimeoutError, msgspec.DecodeError):
            asking = self._peers.ask(name, "POST", "/v1/fleet/beat", json=body)
            if answer := await in_time(asking, _PEERS_S):
                return msgspec.json.decode(answer.content, type=BeatReply)
        return None

    def _held(self) -> list[str]:
        return list(self._store.epochs)

    def _compare(self, call_id: str, owner: Owner) -> None:
        store = self._store
        if call_id not in store.epochs or call_id in self.offered:
            return
        ours = Owner(self._owners.name, store.epochs[call_id])
        if owner.supersedes(ours) and store.live[call_id].state != "ended":
            words = "Call %s has gone on at gateway %s, which took this one for lost"
            log.warning(words, call_id, owner.gateway, extra={"call_id": call_id})
            self.on_lost(call_id)
