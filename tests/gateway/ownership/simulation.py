"""Runs several gateways' real heartbeats, claimants and handovers in simulated time.

Each has an event loop of its own, which is not turned while it is frozen. Redis, the network and
the calls are stand-ins, with delays and faults drawn from one seed.
"""

import asyncio
import contextlib
import math
import random
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import msgspec
from redis.exceptions import RedisError

from trunkline.gateway.calls.moving.checkpoint import Checkpoint
from trunkline.gateway.fleet.ownership import heartbeat
from trunkline.gateway.fleet.ownership.owners import Claim, FleetView
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.moves import handover
from trunkline.gateway.moves.claimant import Claimant
from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_store import CallStore

FAULTS = ("freeze", "freeze", "cut", "isolate", "redis_away", "kill", "stop", "stop")
_FAULTS_S, _CALM_S, _CALLS = 40, 25, 4


class TwoOwnersError(AssertionError):
    pass


class _Loop(asyncio.BaseEventLoop):
    """Has no selector, and runs only what is due."""

    def __init__(self, world):
        super().__init__()
        self.time = lambda: world.now_s
        self._selector = SimpleNamespace(select=lambda timeout: ())
        self._process_events = self._write_to_self = lambda *_: None

    @property
    def due_s(self):
        return self.time() if self._ready else self._scheduled[0].when()

    def turn(self):
        self.call_soon(self.stop)
        self.run_forever()


class SimulatedOwners:
    """`Owners` on the world's dictionaries. A request or its reply may be late or lost."""

    def __init__(self, world, gateway):
        self.world, self.name, self._gateway = world, gateway.name, gateway

    async def step(self, work):
        def reaches():
            return max(self._gateway.cut_until_s, self.world.away_until_s) <= self.world.now_s

        return await self.world.request(work, reaches, RedisError)

    async def beat(self, beat, others, calls):
        def work(world=self.world):
            intact, world.beats[self.name] = self.name in world.beats, msgspec.json.encode(beat)
            beats = {name: world.beats.get(name) for name in others}
            return FleetView(intact, beats, {id_: world.owners.get(id_) for id_ in calls})

        return await self.step(work)

    async def get(self, call_id):
        return await self.step(lambda: self.world.owners.get(call_id))

    async def calls_of(self, name):
        owners = self.world.owners
        return await self.step(lambda: [id_ for id_ in owners if owners[id_].gateway == name])

    async def claim(self, call_id, is_gone, or_else=None):
        return await self.step(lambda: self.write(call_id, self.decide(call_id, is_gone, or_else)))

    def decide(self, call_id, is_gone, or_else):
        if former := self.world.owners.get(call_id) or or_else:
            gone = is_gone(former, self.world.beats.get(former.gateway))
            if owner := former.claimed_by(self.name, gone):
                return Claim(owner, former, self.world.copies[call_id], b"")
        return None

    def write(self, call_id, claim):
        if claim:
            self.world.owners[call_id] = claim.owner
        return claim

    async def swap(self, call_id, old, new):
        def work(world=self.world):
            if swapped := world.owners.get(call_id) == old:
                world.owners[call_id] = new
                if new.stage == "offered":
                    world.gateways[new.partner].offers.append(call_id)
            return swapped

        return await self.step(work)

    async def next_offer(self):
        await asyncio.sleep(0.3)
        offers = self._gateway.offers
        return await self.step(lambda: offers.pop(0) if offers else None) if offers else None


class _Call:
    """A call and its `Mobility`. It is `acting` while it would speak, run tools and hang up."""

    def __init__(self, world, gateway, record, epoch):
        self.record, self.mobility, self.leg = record, self, SimpleNamespace(ending=None)
        self.left, self._world, self._gateway = False, world, gateway
        self.take_back(epoch)

    @property
    def deserted(self):
        return self._world.far_ends[self.record.id][1] != self._gateway.name

    async def pause(self):
        return True

    def carry_on(self):
        pass

    def suspend(self):
        self.acting = False

    def take_back(self, epoch):
        self.acting, far_ends = True, self._world.far_ends
        far_ends[self.record.id] = max(far_ends[self.record.id], (epoch, self._gateway.name))


class _Gateway:
    def __init__(self, world, name):
        self.name, self._world, self.loop, self.offers, self.calls = (
            name,
            world,
            _Loop(world),
            [],
            {},
        )
        self.frozen_until_s = self.cut_until_s = self.isolated_until_s = 0
        self.alive, self.open = True, True
        self.store = store = CallStore(SimpleNamespace(erased=mock.MagicMock()))
        store.get = store.get_here = self._nothing
        self.names = []
        self._presence = presence = SimpleNamespace(peers={}, dead=[], steady_s=math.inf)
        presence.meet = self._meet
        self.owners = world.owners_type(world, self)
        self.heartbeat = beats = heartbeat.FleetHeartbeat(self.owners, presence, self, store, True)
        beats.taking, beats.on_lost = lambda: self.open, self._let_go
        finder = SimpleNamespace(get=self._nothing)
        self._claimant = claimant = Claimant(self.owners, beats, presence, store, finder, [], True)
        work = beats.run(), claimant.watch(), claimant.take_offers(self.owners)
        self.tasks = [self.loop.create_task(w) for w in (*work, self._resume(), self._mirror())]

    async def _nothing(self, *arguments, **options):
        return None

    def _meet(self, peers):
        self._presence.peers |= {name: url for name, url in peers.items() if name != self.name}
        self.names = list(self._presence.peers)

    async def ask(self, name, method, path, json):
        """As `Peers`."""
        world, other = self._world, self._world.gateways[name]

        def reaches():
            until_s = max(self.isolated_until_s, other.isolated_until_s, other.frozen_until_s)
            return other.alive and until_s <= world.now_s

        def work():
            return SimpleNamespace(
                content=msgspec.json.encode(other.heartbeat.hear(*json.values()))
            )

        with contextlib.suppress(OSError):
            return await world.request(work, reaches, OSError)

    async def flush(self):
        """As `RedisSync`."""

        def write(world=self._world):
            self._meet(dict.fromkeys(world.gateways, ""))
            for call_id, epoch in self.store.epochs.items():
                if not (owner := world.owners.get(call_id)) or owner.epoch < epoch:
                    world.owners[call_id] = Owner(self.name, epoch)

        with contextlib.suppress(RedisError):
            await self.owners.step(write)
            return True
        return False

    def stop(self):
        self.open = False
        board = SimpleNamespace(calls=self.calls, services=SimpleNamespace(store=self.store))
        leaving = handover.Handover(board, self.owners, self.heartbeat, self, self._claimant.park)
        self.tasks.append(self.loop.create_task(leaving.run()))

    def _let_go(self, call_id):
        if call := self.calls.pop(call_id, None):
            call.left = call.leg.ending = True
        self.store.release(call_id)

    async def _mirror(self):
        while True:
            await self.flush()
            await asyncio.sleep(0.5)

    async def _resume(self):
        """A far end refuses some handovers, and any whose epoch it has seen exceeded."""
        world = self._world
        while True:
            moved, owner, _ = await self._claimant.arrivals.get()
            call_id = moved.record.id
            refused = world.random.random() < 0.2 or world.far_ends[call_id][0] >= moved.epoch
            if (refused := moved.planned and refused) or call_id not in self.store.live:
                self.store.release(call_id)
            else:
                self.calls[call_id] = _Call(world, self, moved.record, moved.epoch)
            world.counts[
                "refused" if refused else "handed_over" if moved.planned else "claimed"
            ] += 1
            with contextlib.suppress(RedisError):
                if moved.planned:
                    verdict = owner.returned() if refused else owner.at("held")
                    await self.owners.swap(call_id, owner, verdict)


class World:
    def __init__(self, seed, faults=FAULTS, owners_type=SimulatedOwners):
        self.random, self.owners_type, self._faults = random.Random(seed), owners_type, faults
        self.now_s = self.away_until_s = 0.0
        self.owners, self.beats, self.copies, self.far_ends = {}, {}, {}, {}
        self.gateways, self.counts = {}, Counter()

    async def request(self, work, reaches, error):
        for half in ("there", "back"):
            slow = self.random.random() < 0.02
            await asyncio.sleep(self.random.uniform(0, 1.2 if slow else 0.02))
            if not reaches():
                raise error
            if half == "there":
                reply = work()
        return reply

    def run(self):
        """Raises TwoOwnersError as soon as two gateways are sure of a call and act on it."""
        clock = SimpleNamespace(monotonic=lambda: self.now_s)
        with (
            mock.patch.object(heartbeat, "time", clock),
            mock.patch.object(handover, "time", clock),
        ):
            try:
                self._begin()
                while self.now_s < _FAULTS_S:
                    self._run_for(self.random.uniform(0.5, 5))
                    self._break(self.random.choice(self._faults))
                self._run_for(_CALM_S)
                for call_id in self.copies:
                    assert len(self._acting_on(call_id)) == 1, f"{call_id} has no owner"
            finally:
                self._end()
        return self.counts

    def _begin(self):
        gateways = [self._start() for _ in range(3)]
        for number in range(_CALLS):
            gateway, now = gateways[number % 2], call_record.now()
            call_id = f"20270101-000000000-{number:08}"
            record = call_record.Record(id=call_id, caller="", callee="", agent="", started_at=now)
            record.gateway, self.far_ends[call_id] = gateway.name, (0, gateway.name)
            gateway.store.take_on(record, Checkpoint(), 0)
            gateway.calls[call_id] = _Call(self, gateway, record, 0)
            self.copies[call_id], self.owners[call_id] = (
                gateway.store.live_copy(call_id),
                Owner(gateway.name),
            )

    def _start(self):
        self.gateways[name] = _Gateway(self, name := f"gateway-{len(self.gateways)}")
        return self.gateways[name]

    def _break(self, fault):
        gateway = self.random.choice([each for each in self._living() if each.open])
        until_s = self.now_s + self.random.uniform(0.5, 6)
        if fault == "freeze":
            gateway.frozen_until_s = until_s
        elif fault == "cut":
            gateway.cut_until_s = until_s
        elif fault == "isolate":
            gateway.cut_until_s = gateway.isolated_until_s = until_s
        elif fault == "redis_away":
            self.away_until_s = until_s
        elif fault == "redis_emptied":
            self.owners.clear()
            self.beats.clear()
            self.away_until_s = until_s
        else:
            gateway.stop() if fault == "stop" else setattr(gateway, "alive", False)
            self._start()

    def _living(self):
        return [gateway for gateway in self.gateways.values() if gateway.alive]

    def _run_for(self, seconds):
        until_s = self.now_s + seconds
        while self.now_s < until_s:
            due = {g: max(g.loop.due_s, g.frozen_until_s, self.now_s) for g in self._living()}
            gateway = min(due, key=due.get)
            self.now_s = due[gateway]
            gateway.loop.turn()
            for task in gateway.tasks:
                assert not task.done(), task.result()
            for call_id in gateway.calls:
                if len(names := self._acting_on(call_id)) > 1:
                    raise TwoOwnersError(f"{names} have {call_id} at {self.now_s:.2f} s")
            gateway.alive = gateway.open or bool(gateway.store.live or gateway.heartbeat.offered)

    def _acting_on(self, call_id):
        holders = (g for g in self._living() if call_id in g.calls and g.calls[call_id].acting)
        return [gateway.name for gateway in holders if gateway.heartbeat.standing == "sure"]

    def _end(self):
        self.now_s += 1
        for gateway in self.gateways.values():
            while tasks := asyncio.all_tasks(gateway.loop):
                for task in tasks:
                    task.cancel()
                gateway.loop.turn()
            gateway.loop.close()
