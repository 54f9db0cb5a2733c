"""What all of a worker's clients share: its two threads, and its room."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from trunkline.contracts import wire
from trunkline.inference.duplex.server_pool import ServerPool
from trunkline.inference.scheduling.recognizer_loop import RecognizerLoop
from trunkline.inference.scheduling.voice_loop import VoiceLoop

_FOR_GOOD_S = 60
_SLOW_BATCH_S = 3


@dataclass
class WorkerServices:
    welcome: wire.Welcome
    engine: VoiceLoop
    listener: RecognizerLoop | None
    leases: dict[tuple[Hashable, int], int] = field(default_factory=dict)
    """For each owner and lease, how many calls it counts as."""
    duplex: ServerPool | None = None
    duplex_leases: set[tuple[Hashable, int]] = field(default_factory=set)
    gateways: int = 0
    draining: bool = False
    longest_pass_s: float = 10
    longest_batch_s: float = 10

    def hung(self, for_good: bool = False) -> bool:
        """`for_good` asks whether the process is past saving."""
        limits = (self.engine, self.longest_pass_s), (self.listener, self.longest_batch_s)
        return any(
            time.monotonic() - since_s > (_FOR_GOOD_S if for_good else limit_s)
            for thread, limit_s in limits
            if thread and (since_s := thread.busy_since_s)
        )

    @property
    def slow(self) -> bool:
        """Long before it counts as hung, since a machine may only be busy."""
        since_s = self.listener.busy_since_s if self.listener else None
        return self.engine.overdue or bool(since_s and time.monotonic() - since_s > _SLOW_BATCH_S)

    @property
    def state(self) -> wire.State:
        if not (self.engine.available and (not self.listener or self.listener.available)):
            return "no_model"
        if self.engine.failing:
            return "failing"
        return "stopping" if self.draining else "ready"

    @property
    def load(self) -> int:
        return sum(self.leases.values())

    @property
    def capacity(self) -> int:
        return self.welcome.capacity if self.state == "ready" else 0

    @property
    def duplex_room(self) -> int:
        return max(self.duplex.capacity - len(self.duplex_leases), 0) if self.duplex else 0

    def grant_duplex(self, owner: Hashable, lease: int) -> bool:
        if granted := bool(self.duplex_room) and self.grant(owner, lease):
            self.duplex_leases.add((owner, lease))
        return granted

    def grant(self, owner: Hashable, lease: int, calls: int = 1) -> bool:
        if granted := self.load + calls <= self.capacity and not self.hung():
            self.leases[owner, lease] = calls
        return granted
