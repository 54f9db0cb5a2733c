"""Runs a scenario from a test."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def simulate(
    scenario: str | os.PathLike[str], *, target: str | None = None, phone: str | None = None
) -> dict[str, Any]:
    """Places a scenario's call, as `trunkline simulate` does.

    Args:
        scenario: The path of its YAML file.
        target: Where to call, as for `--target`. By default it is a gateway on this machine.
        phone: The kind of phone that calls, as for `--phone`.

    Returns:
        The result, with the fields of the JSON report.

    Raises:
        AssertionError: The scenario did not pass. The message has the transcript.
    """
    __tracebackhide__ = True  # for pytest
    import msgspec

    from trunkline.sim.scenarios import runner
    from trunkline.sim.scenarios.files import scenario_files

    work = [scenario_files.load(Path(scenario))], runner.CallTarget.of(target, phone)
    with ThreadPoolExecutor(1) as thread:  # the test may be running an event loop of its own
        result = thread.submit(asyncio.run, runner.run_all(*work)).result()[0].result
    if result.outcome != "passed":
        raise AssertionError(f"{result.message}\n{result.transcript}".rstrip())
    fields: dict[str, Any] = msgspec.to_builtins(result)
    return fields
