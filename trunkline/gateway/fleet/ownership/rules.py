"""Who owns a call, and how that may change. It does no I/O."""

import hashlib
from collections.abc import Collection
from typing import Literal

import msgspec

from trunkline.gateway.fleet.ownership.liveness import GONE_S

Stage = Literal["held", "offered", "arriving", "returned", "waiting", "ended"]
"""A handover goes from offered to arriving, and on to held or returned. Browsers' calls wait."""

_OFFER_S = 2
_SECOND_CHOICE_S, _LAST_CHOICE_S = 0.75, 3


class Owner(msgspec.Struct, frozen=True, omit_defaults=True):
    """The gateway that answers for a call. Each claim raises `epoch`, which is a fencing token."""

    gateway: str
    epoch: int = 0
    stage: Stage = "held"
    partner: str = ""  # the other gateway of a handover

    def supersedes(self, ours: "Owner") -> bool:
        """Whether the call is no longer ours. If Redis has lost its data, epochs may be equal."""
        return self.gateway != ours.gateway and self.epoch >= ours.epoch

    def claimed_by(self, gateway: str, gone: bool) -> "Owner | None":
        """The owner after a claim, if that is allowed. `gone` says that this one is not acting."""
        if self.stage == "ended":
            return None
        if self.gateway == gateway:
            return Owner(gateway, self.epoch + 2)  # above a rival's claim that Redis has lost
        if self.stage == "offered" and self.partner == gateway:
            return Owner(gateway, self.epoch + 1, "arriving", self.gateway)
        return Owner(gateway, self.epoch + 1) if gone else None

    def at(self, stage: Stage, partner: str = "") -> "Owner":
        return Owner(self.gateway, self.epoch, stage, partner)

    def returned(self) -> "Owner":
        """The owner of an arriving call that could not be resumed."""
        return Owner(self.partner, self.epoch, "returned")


def after_offer(
    gateway: str, owner: Owner | None, waited_s: float
) -> Literal["wait", "take_back", "let_go"]:
    """What a gateway that has offered a call does, when it finds this owner in Redis."""
    if not owner:
        return "wait"
    if owner.gateway == gateway:
        return "wait" if owner.stage == "offered" and waited_s < _OFFER_S else "take_back"
    return "wait" if owner.stage == "arriving" else "let_go"


def claim_after_s(call_id: str, gateway: str, takers: Collection[str]) -> float:
    """The silence after which a gateway tries to claim a call.

    Rendezvous hashing gives each call a first choice among the gateways that are taking calls.
    """
    if gateway not in takers:
        return GONE_S + _LAST_CHOICE_S
    first = max(takers, key=lambda name: hashlib.sha256(f"{call_id} {name}".encode()).digest())
    return GONE_S if gateway == first else GONE_S + _SECOND_CHOICE_S
