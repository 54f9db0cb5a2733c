"""The parts of a gateway that each of its calls uses."""

from collections.abc import Callable
from typing import NamedTuple

from trunkline.gateway.calls.moving.custody import Custody
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.media_pool.media_line import MediaPool
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.workers.worker_pool import WorkerPool


class CallServices(NamedTuple):
    """What all of a gateway's calls share. `stored_speech` gives the current generation's."""

    gateway: str
    store: CallStore
    custody: Custody
    pool: WorkerPool
    media: MediaPool
    stored_speech: Callable[[], StoredSpeech]
    max_call_s: float
