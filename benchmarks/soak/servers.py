"""The servers that the soak runs against, all on loopback: Redis, workers, gateways, a webhook."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import sys
import tempfile
from asyncio.subprocess import Process
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import httpx
from fastapi import FastAPI, Request
from starlette.requests import ClientDisconnect

from trunkline.common.http import serve_http
from trunkline.common.network import Address, listen
from trunkline.gateway.local_redis import local_redis
from trunkline.gateway.subprocesses import LocalWorker, failure, local_worker, own_command

HOST = "127.0.0.1"
SECRET = secrets.token_hex(24)


async def until(check: Callable[[], Awaitable[object]], what: str, limit_s: float = 60) -> None:
    deadline_s = asyncio.get_running_loop().time() + limit_s
    while not await check():
        if asyncio.get_running_loop().time() > deadline_s:
            raise TimeoutError(f"waited {limit_s:g} s for {what}")
        await asyncio.sleep(0.2)


async def metric(client: httpx.AsyncClient, name: str) -> float:
    lines = (await client.get("/metrics")).text.splitlines()
    values = [float(line.split()[-1]) for line in lines if re.match(rf"{name}[ {{]", line)]
    if not values:
        raise LookupError(f"{client.base_url} has no metric {name}")
    return sum(values)


def client_for(url: str) -> httpx.AsyncClient:
    """It keeps no connection open, which would count among the server's sockets."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.AsyncClient(base_url=url, timeout=90, trust_env=False, limits=limits)


@dataclass(frozen=True)
class Gateway:
    process: Process
    sip: Address
    api: httpx.AsyncClient

    async def get(self, path: str, **query: str | int) -> Any:
        return (await self.api.get(path, params=query)).raise_for_status().json()

    async def post(self, path: str, **order: object) -> Any:
        return (await self.api.post(path, json=order)).raise_for_status().json()

    async def ready(self) -> bool:
        return (await self.api.get("/readyz")).is_success


class Servers:
    def __init__(self, folder: Path, log: IO[str], redis_url: str, hook: tuple[str, int]) -> None:
        self.folder, self.log, self.redis_url, self.hook = folder, log, redis_url, hook
        self.config = folder / "soak.toml"
        self.ids: dict[str, str] = {}  # by SIP Call-ID, as told to the webhook
        self.ended: dict[str, str] = {}  # the reasons, by id
        self.end_events: defaultdict[str, set[str]] = defaultdict(set)  # a retry keeps its id
        self.moves: dict[str, int] = {}
        self.end_details: dict[str, str] = {}

    def worker(self) -> contextlib.AbstractAsyncContextManager[LocalWorker]:
        return local_worker(self.config, {"redis.url": self.redis_url}, self.log)

    @contextlib.asynccontextmanager
    async def gateway(self, name: str, keys: Mapping[str, object] = {}) -> AsyncIterator[Gateway]:
        places = dict.fromkeys(("sip.listen", "http.listen"), f"{HOST}:0")
        given = {"redis.url": self.redis_url, "data.dir": self.folder / name, **places, **keys}
        async with own_command("gateway", self.config, given, self.log) as process:
            assert process.stdout
            try:
                text = (await process.stdout.readuntil(b"/v1/calls\n")).decode()
            except EOFError:
                raise failure("gateway", self.log) from None
            port, url = re.findall(r"Dial \S+:(\d+) .*(http://\S+)/v1/calls", text, re.S)[0]
            async with client_for(url) as api:
                gateway = Gateway(process, Address(HOST, int(port)), api)
                await until(gateway.ready, "a gateway to be ready")
                yield gateway

    async def receive(self, request: Request) -> None:
        try:
            event = json.loads(await request.body())
        except ClientDisconnect:  # its gateway has been killed
            return
        call = event["data"]["call"]
        self.ids[call["sip_call_id"]] = call["id"]
        if event["type"] == "call.ended":
            self.ended[call["id"]] = call["end_reason"]
            self.end_events[call["id"]].add(event["id"])
            self.moves[call["id"]] = call["gateway_moves"]
            self.end_details[call["id"]] = call["end_detail"]

    def tracebacks(self) -> list[str]:
        log = Path(self.log.name).read_text()
        if "Traceback" not in log:
            return []
        return [f"a server logged this:\n{log[log.index('Traceback') :][:3000]}"]


@contextlib.asynccontextmanager
async def servers_for(config: str, redis_url: str = "") -> AsyncIterator[Servers]:
    """Starts the webhook's receiver, and Redis unless given one. The webhook joins `config`."""
    if not shutil.which("redis-server"):
        raise SystemExit("The soak needs redis-server on PATH.")
    os.environ["SOAK_SECRET"] = SECRET
    hook = listen(Address(HOST, 0), socket.SOCK_STREAM, "the webhook", "")
    config += f'\n[webhooks.soak]\nurl = "http://{HOST}:{hook.getsockname()[1]}/"'
    config += '\nsecret_env = "SOAK_SECRET"\n'
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as folder,
        Path(folder, "servers.log").open("a+") as log,
    ):
        async with contextlib.nullcontext() if redis_url else local_redis() as redis:
            url = redis.url if redis else redis_url
            servers, app = Servers(Path(folder), log, url, hook.getsockname()), FastAPI()
            servers.config.write_text(config)
            app.post("/")(servers.receive)
            async with serve_http(app, hook):
                try:
                    yield servers
                except Exception:
                    print(Path(log.name).read_text()[-4000:], file=sys.stderr)
                    raise
