"""The commands that run servers: `serve`, `gateway` and `worker`."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol
from urllib.parse import quote

import typer

from trunkline.cli.hangups import Hangups
from trunkline.cli.options import Config, Data, Http, LocalConfig, RandomWeights, Redis, Sip
from trunkline.cli.output import own_name
from trunkline.cli.stopping import Stopping
from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.common.network import ANY_HOSTS, Address
from trunkline.common.tasks import background
from trunkline.settings.loading import ConfigSource
from trunkline.settings.sections import Settings

if TYPE_CHECKING:
    from trunkline.gateway.calls.switchboard import Switchboard
    from trunkline.gateway.server import Gateway

Reload = Annotated[
    bool, typer.Option("--reload", help="Reload whenever the config or an agent's file is saved.")
]


class _Trigger(Protocol):
    async def each(self, reload: Callable[[], Awaitable[None]]) -> None: ...


def serve(
    config: LocalConfig = None,
    sip: Sip = None,
    http: Http = None,
    redis: Redis = None,
    data: Data = None,
    random_weights: RandomWeights = False,
    reload: Reload = False,
) -> None:
    """Run a gateway, a worker and Redis in one go."""
    source, read_ns = _gateway_source(config, sip, http, redis, data), time.time_ns()
    if reload and not config:
        raise TrunklineError("--reload has no file to watch. Give --config FILE.")
    settings, hangups = _settings(source, text := source.read()), Hangups()
    from trunkline.gateway.all_in_one import AllInOne

    server = AllInOne(source, text, settings, random_weights)
    triggers: list[_Trigger] = [hangups]
    if reload:
        from trunkline.gateway.reloading.watcher import Watcher

        triggers.append(Watcher(source, settings, server.gateway.loader.modules, read_ns))
    _run_gateway(server.gateway, server.serving(), settings, triggers)


def gateway(
    config: Config = None,
    sip: Sip = None,
    http: Http = None,
    redis: Redis = None,
    data: Data = None,
) -> None:
    """Answer calls, with the workers that Redis lists."""
    source = _gateway_source(config, sip, http, redis, data)
    settings, hangups = _settings(source), Hangups()
    if not (url := settings.redis.url):
        raise TrunklineError(
            "A gateway finds its workers in Redis. Give --redis URL, or use serve."
        )
    from trunkline.gateway.server import Gateway

    server = Gateway(source, settings)
    _run_gateway(server, server.serving(url), settings, [hangups])


def worker(
    config: Config = None,
    http: Http = None,
    redis: Redis = None,
    random_weights: RandomWeights = False,
    listen_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
    config_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Recognise and speak for the gateways that share its Redis."""
    flags = {"worker.listen": http, "redis.url": redis}
    source = ConfigSource(config, {**flags, "worker.random_weights": random_weights or None})
    text = None
    if config_fd is not None:
        with os.fdopen(config_fd, encoding="utf-8") as file:
            text = file.read()
    settings, hangups = _settings(source, text), Hangups()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's products here are all small
    from trunkline.inference.server.worker import Worker, open_port

    sock = open_port(settings, listen_fd)
    server, stopping = Worker(settings), Stopping(settings.fleet.drain_s)

    async def run() -> None:
        async with server.serving(sock) as url, background(hangups.each(server.reload)):
            typer.echo(f"The worker is ready at {url}")
            await stopping.wait(server.drain)

    stopping.run(run())


def _run_gateway(
    gateway: "Gateway",
    serving: contextlib.AbstractAsyncContextManager["Switchboard"],
    settings: Settings,
    triggers: Sequence[_Trigger],
) -> None:
    stopping = Stopping(settings.fleet.drain_s)

    async def reload() -> None:
        with contextlib.suppress(TrunklineError):  # it is in the log
            await gateway.reloader.reload()

    async def run() -> None:
        async with serving, background(*(t.each(reload) for t in triggers)):
            _announce(gateway)
            await stopping.wait(gateway.drain)

    stopping.run(run())


def _gateway_source(
    config: Path | None, sip: str | None, http: str | None, redis: str | None, data: Path | None
) -> ConfigSource:
    flags = {"sip.listen": sip, "http.listen": http, "redis.url": redis}
    return ConfigSource(config, {**flags, "data.dir": data and data.absolute()})


def _settings(source: ConfigSource, text: str | None = None) -> Settings:
    settings = source.load(text)
    logs.set_up(settings.log.format)
    return settings


def _announce(gateway: "Gateway") -> None:
    sip, http = (
        Address("127.0.0.1", address.port) if address.host in ANY_HOSTS else address
        for address in (gateway.sip, gateway.http)
    )
    directory, url = gateway.generations.current.directory, f"{gateway.scheme}://{http}"
    uri = f"sip:{quote(next(iter(directory.personas)))}@{sip}"
    words = "What are your opening hours?" if directory.demo else "Hello."
    how = (
        f"Dial {uri} from a softphone, or run:\n\n"
        f'    {own_name()} call {uri} --say "{words}" --record answer.wav'
        if gateway.sip.loopback
        else f"Dial {uri} from a trunk. Other callers are refused, also on this machine."
    )
    typer.echo(
        f"\nTrunkline is ready. Open {url}/ and press Call.\n\n{how}\n\n"
        f"Calls and their transcripts: {url}/v1/calls\n"
    )
