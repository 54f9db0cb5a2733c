"""What all of a worker's clients share: its two threads, and its room."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from trunkline.common.logs import without_secrets
from trunkline.common.text import printable
from trunkline.contracts import wire
from trunkline.inference.duplex.server_pool import ServerPool
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.recognizer_loop import RecognizerLoop
from trunkline.inference.scheduling.voice_loop import VoiceLoop

_FOR_GOOD_S = 60
_SLOW_BATCH_S = 3
_MOST_CAUSE_CHARS = 300


@dataclass
class WorkerServices:
    """The worker's loops and leases, and the state of health that follows from them."""

    welcome: wire.Welcome
    voice_loop: VoiceLoop
    recognizer_loop: RecognizerLoop | None
    room: LiveCapacity
    leases: dict[tuple[Hashable, int], int] = field(default_factory=dict)
    """For each owner and lease, how many calls it counts as."""
    duplex: ServerPool | None = None
    duplex_leases: set[tuple[Hashable, int]] = field(default_factory=set)
    gateways: int = 0
    draining: bool = False
    longest_pass_s: float = 10
    longest_batch_s: float = 10

    def hung(self, for_good: bool = False) -> bool:
        """Whether a model is stuck. `for_good` asks whether the process is past saving."""
        pass_s, batch_s = _busy_s(self.voice_loop), _busy_s(self.recognizer_loop)
        if for_good:
            return max(pass_s, batch_s) > _FOR_GOOD_S
        return pass_s > self.longest_pass_s or batch_s > self.longest_batch_s

    @property
    def slow(self) -> bool:
        """Whether a model is overdue, long before it counts as hung: a machine may be busy."""
        return self.voice_loop.overdue or _busy_s(self.recognizer_loop) > _SLOW_BATCH_S

    @property
    def state(self) -> wire.State:
        if any(loop and not loop.available for loop in (self.voice_loop, self.recognizer_loop)):
            return "no_model"
        if self.voice_loop.failing:
            return "failing"
        return "stopping" if self.draining else "ready"

    @property
    def problem(self) -> str:
        """Why its state is "failing" or "no_model". A voice's server may have quoted its key."""
        voice, faults = self.voice_loop, []
        if voice.failing or not voice.available:
            cause = printable(without_secrets(voice.problem))[:_MOST_CAUSE_CHARS].rstrip(".")
            faults.append(f"The voice fails: {cause or 'it does not answer'}.")
        if self.recognizer_loop and not self.recognizer_loop.available:
            faults.append("The recogniser does not answer.")
        return " ".join(faults)

    @property
    def load(self) -> int:
        return sum(self.leases.values())

    @property
    def capacity(self) -> int:
        return self.room.calls if self.state == "ready" else 0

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


def _busy_s(loop: VoiceLoop | RecognizerLoop | None) -> float:
    since_s = loop.busy_since_s if loop else None
    return time.monotonic() - since_s if since_s else -math.inf
