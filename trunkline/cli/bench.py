"""The `bench` commands, which measure capacity."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline.cli.options import Config, JsonFile, RandomWeights, Target, Worker
from trunkline.cli.output import Sheet
from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings, token

if TYPE_CHECKING:
    from trunkline.gateway.workers.worker_link import WorkerLink

app = typer.Typer(help="Measure capacity.", no_args_is_help=True)

Levels = Annotated[
    list[int] | None, typer.Option(min=1, metavar="N", help="Repeat it for more levels.")
]
Seconds = Annotated[float, typer.Option(min=1, max=10**6, help="The length of each level.")]
Silent = Annotated[int, typer.Option(min=0, max=10, help="Simulate this much opening silence.")]
Rows = list[dict[str, float]]


@app.command()
def voice(
    config: Config = None,
    streams: Levels = None,
    seconds: Seconds = 60,
    silent_frames: Silent = 0,
    worker: Worker = None,
    random_weights: RandomWeights = False,
    json_file: JsonFile = None,
) -> None:
    """Time to first audio, and stalls, with N clients that listen in real time."""
    from trunkline.sim.bench.worker import duplex_calls, voice_streams

    async def level(link: "WorkerLink", count: int) -> Rows:
        if "duplex" in link.welcome.capabilities:
            if silent_frames:
                raise typer.BadParameter("--silent-frames is not for a duplex model.")
            return [await duplex_calls.measure(link, count, seconds)]
        return [await voice_streams.measure(link, count, seconds, silent_frames)]

    counts = streams or [1]
    overrides = {"recognizer.engine": "none", "worker.max_calls": max(counts)}
    target = _Target(worker, config, random_weights, overrides)
    duplex = load_settings(config).duplex
    method = duplex_calls.METHOD if duplex else voice_streams.method(silent_frames)
    asyncio.run(_run(target, method, level, counts, json_file))


@app.command()
def calls(
    context: typer.Context,
    config: Config = None,
    target: Target = None,
    calls: Levels = None,
    seconds: Seconds = 60,
    say: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Each caller's every turn.")
    ] = None,
    play: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A recording in place of that. Repeat it for more."),
    ] = None,
    llm_ms: Annotated[
        float | None,
        typer.Option(min=0, max=5000, help="The scripted LLM's time to its first sentence (0)."),
    ] = None,
    gateways: Annotated[int | None, typer.Option(min=1, max=16, help="How many to start.")] = None,
    reply_ms: Annotated[float, typer.Option(min=1, help="The limit on replies' p95.")] = 1500,
    late_ms: Annotated[float, typer.Option(min=1, help="The limit on packets' p99.")] = 10,
    json_file: JsonFile = None,
    worker_only: Annotated[
        bool, typer.Option("--worker-only", help="Leave out SIP, RTP and the agent.")
    ] = False,
    silent_frames: Silent = 0,
    churn: Annotated[bool, typer.Option("--churn", help="Callers hang up and call again.")] = False,
    worker: Worker = None,
    random_weights: RandomWeights = False,
) -> None:
    """Ramp up whole conversations until a limit breaks, and report how many were held."""
    if not worker_only:
        if silent_frames or churn or worker:
            raise typer.BadParameter("--silent-frames, --churn and --worker need --worker-only.")
        if target and (config or random_weights or gateways or llm_ms is not None):
            raise typer.BadParameter("A running --target has its own config, weights and LLM.")
        if play and say is not None:
            raise typer.BadParameter("Give either --say or --play.")
        from trunkline.cli import load
        from trunkline.sim.bench.ramp import RampLimits

        limits = RampLimits(reply_ms / 1000, late_ms / 1000)
        options = load.CallsOptions(
            target, config, say, play or [], llm_ms, gateways, random_weights
        )
        return asyncio.run(load.calls(Sheet(json_file), options, limits, calls or [], seconds))
    if target:
        raise typer.BadParameter("With --worker-only, name a running worker with --worker.")
    for name in ("say", "play", "llm_ms", "gateways", "reply_ms", "late_ms"):
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
            raise typer.BadParameter(f"--{name.replace('_', '-')} is not for --worker-only.")
    from trunkline.sim.bench.worker import worker_calls

    async def level(link: "WorkerLink", count: int) -> Rows:
        if "transcribe" not in link.welcome.capabilities:
            raise TrunklineError("The worker has no recogniser, so it cannot serve whole calls.")
        return await worker_calls.measure(link, count, seconds, silent_frames, churn)

    measured = _Target(worker, config, random_weights, {})
    return asyncio.run(
        _run(measured, worker_calls.method(silent_frames, churn), level, calls, json_file)
    )


@app.command()
def media(
    config: Config = None, calls: Levels = None, seconds: Seconds = 30, json_file: JsonFile = None
) -> None:
    """Packet lateness, CPU and memory of a gateway on one core, with the load-test profile."""
    from trunkline.cli import load

    asyncio.run(load.media(Sheet(json_file), config, sorted(calls or [20, 50, 100, 200]), seconds))


@dataclass(frozen=True)
class _Target:
    url: str | None
    config: Path | None
    random_weights: bool
    overrides: Mapping[str, object]


async def _run(
    target: _Target,
    method: dict[str, str],
    level: Callable[["WorkerLink", int], Awaitable[Rows]],
    counts: list[int] | None,
    json_file: Path | None,
) -> None:
    from trunkline.common.tls import client_context
    from trunkline.contracts.wire import PATH
    from trunkline.gateway.subprocesses import local_worker, private_token
    from trunkline.gateway.workers.worker_link import link_to

    if target.url and (target.config or target.random_weights):
        raise typer.BadParameter("A running --worker has its own config and weights.")
    if target.url and not target.url.endswith(PATH):
        raise typer.BadParameter(f"--worker takes the URL that it printed: ws://HOST:PORT{PATH}.")
    keys = load_settings(target.config).worker
    secret = token("worker.token_env", keys.token_env) if target.url else private_token()
    tls = client_context("worker.tls_ca", keys.tls_ca)
    sheet = Sheet(json_file)
    async with contextlib.AsyncExitStack() as stack:
        url, started_s = target.url, time.monotonic()
        if url is None:
            overrides = {**target.overrides, "worker.random_weights": target.random_weights or None}
            url = (await stack.enter_async_context(local_worker(target.config, overrides))).url
            method = {"start-up": f"{time.monotonic() - started_s:.0f} s", **method}
        link = await stack.enter_async_context(link_to(url, secret, tls))
        sheet.describe(link.welcome.about | method)
        gc.freeze()
        for count in counts or [link.welcome.capacity]:
            for row in await level(link, count):
                sheet.add(row, digits=0)
