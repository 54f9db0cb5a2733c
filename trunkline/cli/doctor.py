"""The `doctor` command, which checks the config, stores, trunks, speech engines and LLMs."""

import asyncio
import contextlib
import os
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Annotated

import typer

from trunkline.cli.options import LocalConfig, Sip, Worker
from trunkline.common import event_loop
from trunkline.common.errors import TrunklineError
from trunkline.common.logs import without_secrets
from trunkline.common.tasks import background
from trunkline.common.tls import client_context
from trunkline.settings.loading import load_settings, token, variable_for
from trunkline.settings.sections import Settings

Findings = AsyncIterator[tuple[str, tuple[str, str, str]]]
"""The results of checks. Each has a heading, and then a verdict, its subject and the text."""

_GPU_REFUSAL = re.compile(r"error: .* needs an NVIDIA GPU .*((?:\n  \w+: .*)+)\n?")
_POLL_S = 0.1


def doctor(
    trunk: Annotated[
        str | None, typer.Argument(help="The trunk to check. Without it, all are.")
    ] = None,
    config: LocalConfig = None,
    sip: Sip = None,
    call: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Also ring this number, and hang up.")
    ] = None,
    engines: Annotated[
        bool, typer.Option("--engines", help="Check the speech engines, as it does with no trunk.")
    ] = False,
    worker: Worker = None,
    llm: Annotated[
        bool, typer.Option("--llm", help="Make one call's requests to each LLM server.")
    ] = False,
    stores: Annotated[
        bool, typer.Option("--stores", help="Check only the database and the bucket.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only load the config and its agents, as a reload does.")
    ] = False,
) -> None:
    """Check the config, stores, trunks, engines or LLMs, and say how to mend what is wrong."""
    settings = load_settings(config, {"sip.listen": sip})
    chosen = sum(map(bool, (check, engines or (worker and not check), trunk or call, llm, stores)))
    if chosen > 1:
        raise typer.BadParameter("Check either the config or trunks or engines or LLMs or stores.")
    if check and not config:
        raise TrunklineError("There is no config to check. Give --config FILE.")
    count = 0
    if check or (config and not chosen):
        count = event_loop.run(_show(_config(settings, str(config), worker)))
    if stores or not chosen:
        count += event_loop.run(_show(_stores(settings, required=stores)))
    if check or stores:
        findings = None
    elif llm:
        findings = _llms(settings)
    elif engines or worker or not (settings.trunks or trunk or call):
        findings = None if count else _engines(settings, config, worker)  # which may take minutes
    else:
        findings = _trunks(settings, trunk, call)
    count += event_loop.run(_show(findings)) if findings else 0
    typer.echo(f"Checks that failed: {count}." if count else "No check failed.")
    raise typer.Exit(1 if count else 0)


async def _show(findings: Findings) -> int:
    count, last = 0, None
    async for heading, (verdict, subject, text) in findings:
        lines = [heading] * (heading != last) + [f"  {verdict:<6}{subject:<10}{text}"]
        for line in lines:
            typer.echo("".join(letter for letter in line if letter.isprintable()))
        count, last = count + (verdict == "FAIL"), heading
    return count


async def _config(settings: Settings, heading: str, url: str | None) -> Findings:
    """Takes a file that names no Redis for one that `serve` runs, with a worker of its own."""
    from trunkline.gateway.reloading.loader import Loader
    from trunkline.gateway.workers.worker_link import link_to

    loader = Loader(settings.sip.listen, not settings.redis.url, with_demo=False)
    try:
        async with loader.loading(settings, settings) as (generation, tls):
            if url:
                secret = token("worker.token_env", settings.worker.token_env)
                async with link_to(url, secret, tls.of_workers) as link:
                    workers = [link.welcome]
                generation.check_workers(workers)
            await generation.aclose()
    except TrunklineError as error:
        yield heading, ("FAIL", "config", without_secrets(" ".join(str(error).split())))
        return
    counts = ", ".join(f"{t} {len(getattr(settings, t))}" for t in ("agents", "trunks", "webhooks"))
    yield heading, ("ok", "config", f"It loads: {counts}.")
    if not url and any(any(needs.speakers) for needs in generation.needs.values()):
        yield heading, ("note", "voices", "To check them, give --check --worker URL.")


async def _stores(settings: Settings, required: bool) -> Findings:
    if settings.data.url or settings.data.recordings:
        from trunkline.gateway.records.stores.store_doctor import examine

        async for finding in examine(settings.data):
            yield finding
    elif required:
        raise TrunklineError("There is no store to check. Set data.url or data.recordings.")


async def _trunks(settings: Settings, trunk: str | None, call: str | None) -> Findings:
    from trunkline.gateway.trunks.dial_plan import plan_for
    from trunkline.gateway.trunks.trunk_doctor import examine, own_transport

    plan = plan_for(settings, settings.sip.listen)
    if not plan.trunks:
        raise TrunklineError("There is no trunk to check. Give --config a file with [trunks.NAME].")
    if trunk not in plan.trunks and (trunk or (call and len(plan.trunks) > 1)):
        raise TrunklineError(f"Name one of the trunks: {', '.join(plan.trunks)}.")
    async with own_transport(settings.sip) as transport:
        for name in [trunk] if trunk else plan.trunks:
            async for finding in examine(plan.trunks[name], transport, plan, call):
                yield f"trunks.{name}", finding


async def _llms(settings: Settings) -> Findings:
    from trunkline.agent.brains.llm.brain import LlmBrain
    from trunkline.agent.brains.llm.failover import LlmServers
    from trunkline.agent.brains.llm.llm_doctor import AgentToCheck, examine
    from trunkline.agent.directory import AgentDirectory

    directory = AgentDirectory(settings, with_demo=False)
    agents: dict[LlmServers, dict[str, AgentToCheck]] = {}
    for name, persona in directory.personas.items():
        if isinstance(brain := persona.brain, LlmBrain):
            agents.setdefault(brain.servers, {})[name] = brain, persona.variables
    if not agents and directory.llms and directory.llms.shared:
        agents[directory.llms.shared] = {}
    if not agents:
        raise TrunklineError("There is no LLM to check. Give --config a file with [llm].")
    async with directory.running():
        for servers, brains in agents.items():
            async for finding in examine(servers, brains):
                yield finding


async def _engines(settings: Settings, config: Path | None, url: str | None) -> Findings:
    from trunkline.gateway.subprocesses import local_worker, private_token
    from trunkline.gateway.workers.worker_link import link_to
    from trunkline.sim.engine_doctor import GPU_HEADING, examine
    from trunkline.sim.speech import own_speech

    secret = token("worker.token_env", settings.worker.token_env) if url else private_token()
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        if not url:
            log = await enter(_worker_log())
            try:  # With a limit of its own, a worker that is too slow still starts.
                url = (await enter(local_worker(config, {"worker.max_calls": 1}, log))).url
            except TrunklineError as error:
                if not (refusal := _GPU_REFUSAL.search(str(error))):
                    raise TrunklineError("The worker could not start.") from None
                for subject, text in re.findall(r"  (\w+): (.*)", refusal[1]):
                    yield GPU_HEADING, ("FAIL", subject, text)
                return
        _forget_engines(settings)
        reference = await enter(own_speech())
        tls = client_context("worker.tls_ca", settings.worker.tls_ca)
        async for finding in examine(await enter(link_to(url, secret, tls)), reference):
            yield finding


@contextlib.asynccontextmanager
async def _worker_log() -> AsyncIterator[IO[str]]:
    """A log that is shown as it grows, but for the refusal that becomes findings."""

    def show() -> None:
        typer.echo(_GPU_REFUSAL.sub("", reader.read()), nl=False, err=True)

    async def follow() -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            show()

    with (
        tempfile.NamedTemporaryFile("w+") as log,
        Path(log.name).open(errors="replace", newline="") as reader,
    ):
        try:
            async with background(follow()):
                yield log
        finally:
            show()


def _forget_engines(settings: Settings) -> None:
    """Unsets the variables of the engines under test, which would break the reference models."""
    others = {
        "voice": settings.voice.engine != "piper",
        "recognizer": settings.recognizer.engine != "whisper",
        "duplex": True,
    }
    starts = tuple(variable_for(f"{table}.") for table, odd in others.items() if odd)
    for variable in [name for name in os.environ if name.startswith(starts)]:
        del os.environ[variable]
