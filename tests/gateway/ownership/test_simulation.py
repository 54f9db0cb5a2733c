"""Seeded faults never give a call two owners. CLAIM_SEEDS=1000 tries more of them."""

import logging
import os
from collections import Counter

import pytest

from tests.gateway.ownership.simulation import SimulatedOwners, TwoOwnersError, World
from trunkline.gateway.fleet.ownership import liveness

SEEDS = range(int(os.environ.get("CLAIM_SEEDS", 6)))


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR)


def test_a_call_never_has_two_owners_and_ends_up_with_one():
    counts = Counter()
    for seed in SEEDS:
        print("seed", seed)
        counts += World(seed).run()
    print(counts)
    assert counts.keys() == {"claimed", "handed_over", "refused"}


@pytest.mark.parametrize("fault", ["cut", "redis_away", "redis_emptied"])
def test_losing_only_redis_moves_no_call(fault):
    assert not World(0, [fault]).run()


class TwoSteps(SimulatedOwners):
    """Reads the owner, and then writes it whatever it has become."""

    async def claim(self, call_id, is_gone, or_else=None):
        claim = await self.step(lambda: self.decide(call_id, is_gone, or_else))
        return await self.step(lambda: self.write(call_id, claim))


def is_caught(**world):
    with pytest.raises(TwoOwnersError):
        for seed in range(100):
            World(seed, **world).run()


def test_it_catches_a_claim_that_is_not_atomic():
    is_caught(faults=["kill", "freeze"], owners_type=TwoSteps)


def test_it_catches_a_lease_that_outlasts_the_wait_for_a_claim(monkeypatch):
    monkeypatch.setattr(liveness, "LEASE_S", 2 * liveness.GONE_S)
    is_caught()


def test_it_catches_a_gateway_that_ignores_beats_sent_straight_to_it(monkeypatch):
    monkeypatch.setattr(liveness.PeerWatch, "hear", lambda *_: None)
    is_caught(faults=["cut"])
