"""What all of a worker's clients share: its two threads, and its room."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from trunkline.contracts import wire
from trunkline.inference.engine import Engine
from trunkline.inference.listener import Listener

_FOR_GOOD_S = 60


@dataclass
class Services:
    welcome: wire.Welcome
    engine: Engine
    listener: Listener | None
    leases: dict[tuple[Hashable, int], int] = field(default_factory=dict)
    """For each owner and lease, how many calls it counts as."""
    gateways: int = 0
    draining: bool = False
    longest_pass_s: float = 5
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
    def state(self) -> wire.State:
        if not self.engine.available:
            return "no_voice"
        return "stopping" if self.draining else "ready"

    @property
    def load(self) -> int:
        return sum(self.leases.values())

    @property
    def capacity(self) -> int:
        return self.welcome.capacity if self.state == "ready" else 0

    def grant(self, owner: Hashable, lease: int, calls: int = 1) -> bool:
        if granted := self.load + calls <= self.capacity and not self.hung():
            self.leases[owner, lease] = calls
        return granted
