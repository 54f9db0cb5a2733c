"""The benchmarks that place SIP calls."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import typer

from trunkline.cli.output import Sheet
from trunkline.common.errors import TrunklineError
from trunkline.gateway.private_folder import private_folder
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.settings.agents import AgentSettings
from trunkline.settings.loading import load_settings
from trunkline.settings.sections import Settings
from trunkline.sim.bench import media_cost, scripted_llm
from trunkline.sim.bench.harness import GatewayUnderTest, own_fleet
from trunkline.sim.bench.load_generator import LoadResult
from trunkline.sim.bench.ramp import RampLimits, ramp, row_of
from trunkline.sim.bench.scripted_caller import Habits, Script
from trunkline.sim.bench.whole_calls import CallsBench, spare_cores
from trunkline.sim.phones.dialler import parse_target
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.speech import own_speech

_QUESTION = "What are your opening hours?"
_LONGEST_LINE_S = 30
_CALLS_A_GATEWAY = 200


@dataclasses.dataclass(frozen=True)
class CallsOptions:
    """Whom `bench calls` rings, and what its callers say."""

    target: str | None
    config: Path | None
    say: str | None
    play: Sequence[Path]
    llm_ms: float | None
    gateways: int | None
    random_weights: bool


async def calls(
    sheet: Sheet, options: CallsOptions, limits: RampLimits, levels: Sequence[int], seconds: float
) -> None:
    if options.target:
        parse_target(options.target)
    given = load_settings(options.config)
    scripted = not (options.target or given.agents or given.llm)
    if options.llm_ms is not None and not scripted:
        raise TrunklineError("--llm-ms is for the scripted LLM: leave [agents] and [llm] out.")
    if scripted:
        limits = dataclasses.replace(limits, pause_s=scripted_llm.LONGEST_PAUSE_S)
    script, about = await _script(options, scripted)
    async with contextlib.AsyncExitStack() as stack:
        if options.target:
            bench = CallsBench([options.target], script)
        else:
            gateways = await _start(stack, options, given, scripted, levels)
            agent = next(iter(given.agents.values()), AgentSettings())
            phrases = agent.in_language(agent.starting_language(given.recognizer.language)).phrases
            (worker,) = (await ask(f"{gateways[0].http}/v1/workers")).json()["workers"]
            uris = [gateway.uri for gateway in gateways]
            bench = CallsBench(uris, script, gateways, phrases, worker["capacity"])
            media = len(gateways[0].processes()["media"])
            about = worker["about"] | about
            about["gateways"] = f"{len(gateways)}, each with {media} of the media processes"

        async def measure(count: int) -> LoadResult:
            found, figures = await bench.level(count, seconds)
            sheet.add(row_of(found), below=figures)
            return found

        sheet.describe(about | {"target": " ".join(bench.uris), "limits": str(limits)})
        verdict = await ramp(measure, limits, levels)
    sheet.note(**dataclasses.asdict(verdict))
    typer.echo(f"\n{verdict}")


async def _script(options: CallsOptions, scripted: bool) -> tuple[Script, dict[str, str]]:
    habits, about = scripted_llm.HABITS if scripted else Habits(), {}
    if scripted:
        assert habits.call_s
        about["agent"] = f"a scripted LLM, whose first sentence takes {options.llm_ms or 0:g} ms"
        about["callers"] = (
            f"interrupt {habits.interrupting:.0%} of replies, and hang up and call again after "
            "{:g} to {:g} s".format(*habits.call_s)
        )
    if options.play or (scripted and options.say is None):
        files = options.play or sorted(scripted_llm.QUESTIONS.glob("*.wav"))
        lines = [wav.read(path, RATE_HZ, _LONGEST_LINE_S) for path in files]
        about["each turn"] = f"one of {len(lines)} recordings"
    else:
        about["each turn"] = text = _QUESTION if options.say is None else options.say
        async with own_speech(hears=False) as speech:
            lines = [await speech.say(text)]
    return Script(*lines, habits=habits), about


async def _start(
    stack: contextlib.AsyncExitStack,
    options: CallsOptions,
    given: Settings,
    scripted: bool,
    levels: Sequence[int],
) -> list[GatewayUnderTest]:
    config, count = options.config, options.gateways or 1
    overrides: dict[str, object] = {"worker.random_weights": options.random_weights or None}
    if scripted:
        llm = scripted_llm.scripted_llm((options.llm_ms or 0) / 1000)
        config = stack.enter_context(private_folder()) / "gateway.toml"
        config.write_text(await stack.enter_async_context(llm))
        needed = math.ceil(max(levels) / _CALLS_A_GATEWAY) if levels else spare_cores()
        count = options.gateways or min(needed, spare_cores())
        overrides["media.processes"] = math.ceil(spare_cores() / count)
        overrides |= {f"media.{k}": getattr(given.media, k) for k in given.media.model_fields_set}
    fleet = own_fleet(config, options.config, count, overrides)
    return await stack.enter_async_context(fleet)


async def media(sheet: Sheet, config: Path | None, levels: Sequence[int], seconds: float) -> None:
    async with media_cost.media_bench(config) as bench:
        sheet.describe(media_cost.METHOD)
        for count in levels:
            row, found = await bench.level(count, seconds)
            sheet.add(row)
            if found.overload:
                typer.echo(f"The load generator was a bottleneck: {found.overload}.")
