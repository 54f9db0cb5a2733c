"""Counts all that a call could leave behind."""

from typing import NamedTuple

import httpx
import psutil
from endings import Rig
from redis import Redis
from servers import client_for, metric
from upheavals import media_processes

from trunkline.gateway.subprocesses import LocalWorker

_SLACK_KB = 4000  # an allocator keeps some of its busiest moment; over 2,000 calls, 2 kB each
_KEPT_ALIVE = 20  # at most, by httpx's pool
_SLACK_POOLED = 4  # a Redis client keeps as many connections as it once used together
_OTHER_CLIENTS = 2  # of Redis: the worker, and this
_SLACK_BYTES = 8  # a gateway's key holds a counter


class Count(NamedTuple):
    value: int
    slack: int = 0


async def census(rig: Rig, worker: LocalWorker) -> dict[str, Count]:
    gateway = rig.gateway
    steady, replaced = media_processes(gateway)
    processes = {"control": psutil.Process(gateway.process.pid), "media": steady}
    processes |= {"replaced media": replaced, "worker": psutil.Process(worker.process.pid)}
    for number, web in enumerate(media_processes(gateway, "webrtc_process"), 1):  # none while cold
        processes[f"browsers' media {number}"] = web
    counts = _in_redis(rig.servers.redis_url)
    for name, process in processes.items():
        sockets = {kind: len(process.net_connections(kind)) for kind in ("udp", "tcp", "unix")}
        counts[f"{name}: other files"] = Count(process.num_fds() - sum(sockets.values()))
        if name == "control":
            kept = sum(each.raddr == rig.servers.hook for each in process.net_connections("tcp"))
            counts["control: kept alive for the webhook"] = Count(kept, _KEPT_ALIVE - kept)
            sockets["tcp"] -= kept
            sockets["unix"] -= counts["redis: clients"].value - _OTHER_CLIENTS
        counts |= {f"{name}: {kind} sockets": Count(count) for kind, count in sockets.items()}
        if process is not replaced:
            memory = process.memory_full_info()
            counts[f"{name}: private kB"] = Count((memory.uss + memory.swap) // 1000, _SLACK_KB)
    counts["control: tasks"] = Count(int(await metric(gateway.api, "trunkline_tasks")))
    counts["control: journal files"] = Count(len(list(rig.servers.folder.glob("main/live/*/*"))))
    async with client_for(f"http://{httpx.URL(worker.url).netloc.decode()}") as api:
        counts["worker: leases"] = Count(int(await metric(api, "trunkline_worker_load_calls")))
        counts["worker: streams"] = Count(int(await metric(api, "trunkline_worker_streams")))
    return counts


def _in_redis(url: str) -> dict[str, Count]:
    with Redis.from_url(url, decode_responses=True) as redis:
        sizes = {"set": redis.scard, "zset": redis.zcard, "hash": redis.hlen, "list": redis.llen}
        keys = sorted(map(str, redis.scan_iter()))
        # A call that has moved leaves a mark, which expires.
        keys = [k for k in keys if not (":owner:" in k and redis.ttl(k) > 0)]
        counts = {
            "redis: keys": Count(len(keys)),
            "redis: clients": Count(len(redis.client_list()), _SLACK_POOLED),
        }
        for key in keys:
            name = f"redis: {key.removeprefix('trunkline:v1:')}"
            if (kind := str(redis.type(key))) in sizes:
                counts[f"{name}, members"] = Count(sizes[kind](key))
            else:
                counts[f"{name}, bytes"] = Count(redis.strlen(key), _SLACK_BYTES)
    return counts


def leaks(cold: dict[str, Count], before: dict[str, Count], after: dict[str, Count]) -> list[str]:
    """Prints all three, and returns what has grown between the last two."""
    print(f"{'':60}{'cold':>10}{'baseline':>10}{'after':>10}")
    grown = []
    for name in sorted(before | after):
        first, old, new = (counts.get(name, Count(0)) for counts in (cold, before, after))
        print(f"{name:60}{first.value:10}{old.value:10}{new.value:10}")
        if new.value > old.value + old.slack:
            grown.append(f"{name} grew from {old.value} to {new.value}")
    return grown
