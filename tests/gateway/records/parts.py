"""The parts of a gateway that keep records and events, put together without its calls."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from tests.gateway.records.test_records import record
from tests.support import servers
from trunkline.agent.transcript import Turn
from trunkline.gateway.fleet.presence import new_name
from trunkline.gateway.records.analysis_queue import AnalysisQueue
from trunkline.gateway.records.archive import Archive
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.journal import Journal
from trunkline.gateway.records.outbox import Outbox
from trunkline.gateway.records.stores.spool import Spool
from trunkline.gateway.records.webhooks import Webhook
from trunkline.settings.data import DataSettings
from trunkline.settings.sections import WebhookSettings

RELEASE = Path(__file__).with_name("release-46e9b07")
"""What that release left after one gateway was stopped, and another killed during a call."""

until = servers.eventually_async


class Records(NamedTuple):
    store: CallStore
    outbox: Outbox
    journal: Journal
    spool: Spool


@contextlib.asynccontextmanager
async def running(data, receiver, delivers=True, in_redis=False, name="crm", analysed=(), **keys):
    """`data` is a folder, or the settings of one."""
    spool = Spool(data := data if isinstance(data, DataSettings) else DataSettings(dir=data))
    url = f"http://127.0.0.1:{receiver.server_port}/"
    settings = WebhookSettings(url=url, secret_env="HOOK", **keys)
    outbox = Outbox(folder := data.dir / "live" / new_name(), name, settings)
    store = CallStore(Archive(data.dir), [outbox], AnalysisQueue(folder, analysed))
    journal = Journal(folder, store, lambda: in_redis)
    async with (
        spool.running(store, lambda: in_redis),
        journal.running(),
        Webhook(name, settings).delivering(outbox) if delivers else contextlib.nullcontext(),
    ):
        yield Records(store, outbox, journal, spool)


def ended_call(hours, words="My private words."):
    call = record(hours)
    call.turns = [Turn("agent", "Hello."), Turn("caller", words)]
    call.state, call.end_reason = "ended", "caller_hangup"
    return call


def ids_of(call):
    return [f"{call.id}-{name}" for name in ("started", "turn-0", "turn-1", "ended")]
