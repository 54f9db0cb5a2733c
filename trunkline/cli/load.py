"""The benchmarks that place SIP calls."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import typer

from trunkline.cli.output import Sheet
from trunkline.sim.bench import media_cost
from trunkline.sim.bench.harness import own_gateway
from trunkline.sim.bench.load_generator import LoadResult, generate_load, over_sip
from trunkline.sim.bench.ramp import RampLimits, ramp, row_of
from trunkline.sim.phones.dialler import dialler, parse_target


async def calls(
    sheet: Sheet,
    target: str | None,
    config: Path | None,
    text: str,
    limits: RampLimits,
    levels: Sequence[int],
    seconds: float,
) -> None:
    if target:
        parse_target(target)
    script = await media_cost.script_of(text)
    async with contextlib.AsyncExitStack() as stack:
        uri = target or (await stack.enter_async_context(own_gateway(config))).uri
        connect = over_sip(await stack.enter_async_context(dialler(uri)), script)

        async def measure(count: int) -> LoadResult:
            async with generate_load(count, connect) as generator:
                sheet.add(row_of(found := await generator.observe(seconds)))
            return found

        sheet.describe({"target": uri, "each turn": text, "limits": str(limits)})
        verdict = await ramp(measure, limits, levels)
    sheet.note(**dataclasses.asdict(verdict))
    typer.echo(f"\n{verdict}")


async def media(sheet: Sheet, config: Path | None, levels: Sequence[int], seconds: float) -> None:
    async with media_cost.media_bench(config) as bench:
        sheet.describe(media_cost.METHOD)
        for count in levels:
            row, found = await bench.level(count, seconds)
            sheet.add(row)
            if found.overload:
                typer.echo(f"The load generator was a bottleneck: {found.overload}.")
