"""Runs a scenario from a test."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def simulate(
    scenario: str | os.PathLike[str], *, target: str | None = None, phone: str | None = None
) -> dict[str, Any]:
    """Places its call, and returns the result. Raises AssertionError unless it passes."""
    __tracebackhide__ = True  # for pytest
    import msgspec

    from trunkline.sim.scenarios import running, scenario_files

    work = [scenario_files.load(Path(scenario))], running.CallTarget.of(target, phone)
    with ThreadPoolExecutor(1) as thread:  # the test may be running an event loop of its own
        result = thread.submit(asyncio.run, running.run_all(*work)).result()[0].result
    if result.outcome != "passed":
        raise AssertionError(f"{result.message}\n{result.transcript}".rstrip())
    fields: dict[str, Any] = msgspec.to_builtins(result)
    return fields
