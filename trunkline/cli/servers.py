"""The commands that run servers: `serve`, `gateway` and `worker`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from trunkline.cli.options import Config, Data, Http, LocalConfig, RandomWeights, Redis, Sip
from trunkline.cli.output import own_name
from trunkline.cli.stopping import Stopping
from trunkline.common import logs
from trunkline.common.errors import TrunklineError
from trunkline.common.network import ANY_HOSTS, Address
from trunkline.settings.loading import load_settings
from trunkline.settings.sections import Settings

if TYPE_CHECKING:
    from trunkline.gateway.server import Gateway


def serve(
    config: LocalConfig = None,
    sip: Sip = None,
    http: Http = None,
    redis: Redis = None,
    data: Data = None,
    random_weights: RandomWeights = False,
) -> None:
    """Run a gateway, a worker and Redis in one go."""
    settings = _gateway_settings(config, sip, http, redis, data)
    from trunkline.gateway.all_in_one import AllInOne

    server = AllInOne(settings, config, random_weights)
    stopping = Stopping(settings.fleet.drain_s)

    async def run() -> None:
        async with server.serving() as switchboard:
            _announce(server.gateway)
            await stopping.wait(switchboard.drain)

    stopping.run(run())


def gateway(
    config: Config = None,
    sip: Sip = None,
    http: Http = None,
    redis: Redis = None,
    data: Data = None,
) -> None:
    """Answer calls, with the workers that Redis lists."""
    settings = _gateway_settings(config, sip, http, redis, data)
    if not (url := settings.redis.url):
        raise TrunklineError(
            "A gateway finds its workers in Redis. Give --redis URL, or use serve."
        )
    from trunkline.gateway.server import Gateway

    server, stopping = Gateway(settings), Stopping(settings.fleet.drain_s)

    async def run() -> None:
        async with server.serving(url) as switchboard:
            _announce(server)
            await stopping.wait(switchboard.drain)

    stopping.run(run())


def worker(
    config: Config = None,
    http: Http = None,
    redis: Redis = None,
    random_weights: RandomWeights = False,
    listen_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Recognise and speak for the gateways that share its Redis."""
    flags = {"worker.listen": http, "redis.url": redis}
    settings = _settings(config, {**flags, "worker.random_weights": random_weights or None})
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's products here are all small
    from trunkline.inference.server.worker import Worker, open_port

    sock = open_port(settings, listen_fd)
    server, stopping = Worker(settings), Stopping(settings.fleet.drain_s)

    async def run() -> None:
        async with server.serving(sock) as url:
            typer.echo(f"The worker is ready at {url}")
            await stopping.wait(server.drain)

    stopping.run(run())


def _gateway_settings(
    config: Path | None, sip: str | None, http: str | None, redis: str | None, data: Path | None
) -> Settings:
    flags = {"sip.listen": sip, "http.listen": http, "redis.url": redis}
    return _settings(config, {**flags, "data.dir": data and data.absolute()})


def _settings(config: Path | None, flags: Mapping[str, object]) -> Settings:
    settings = load_settings(config, flags)
    logs.set_up(settings.log.format)
    return settings


def _announce(gateway: "Gateway") -> None:
    sip, http = (
        Address("127.0.0.1", address.port) if address.host in ANY_HOSTS else address
        for address in (gateway.sip, gateway.http)
    )
    uri = f"sip:{quote(next(iter(gateway.directory.personas)))}@{sip}"
    words = "What are your opening hours?" if gateway.directory.demo else "Hello."
    how = (
        f"Dial {uri} from a softphone, or run:\n\n"
        f'    {own_name()} call {uri} --say "{words}" --record answer.wav'
        if gateway.sip.loopback
        else f"Dial {uri} from a trunk. Other callers are refused, also on this machine."
    )
    typer.echo(
        f"\nTrunkline is ready. Open http://{http}/ and press Call.\n\n{how}\n\n"
        f"Calls and their transcripts: http://{http}/v1/calls\n"
    )
