"""Runs a scenario from a test."""

import os
from pathlib import Path
from typing import Any

_Path = str | os.PathLike[str]


def simulate(
    scenario: _Path,
    *,
    target: str | None = None,
    phone: str | None = None,
    api: str | None = None,
    text: bool = False,
    config: _Path | None = None,
    llm_config: _Path | None = None,
) -> dict[str, Any]:
    """Places a scenario's call, as `trunkline simulate` does. The models load once in a process.

    Args:
        scenario: The path of its YAML file.
        target: Where to call, as for `--target`. By default it is a gateway on this machine.
        phone: The kind of phone that calls, as for `--phone`.
        api: The gateway's HTTP address, for the steps that need the call's record.
        text: Whether to call in text, with no gateway.
        config: The agents for `text`, and the LLM that judges. By default it is this folder's
            `trunkline.toml`, if there is one.
        llm_config: A config whose `[llm]` judges instead.

    Returns:
        The result, with the fields of the JSON report.

    Raises:
        AssertionError: The scenario did not pass. The message has the transcript.
        unittest.SkipTest: In text, nothing failed, but the call itself needs audio.
    """
    __tracebackhide__ = True  # for pytest
    import unittest

    import msgspec

    from trunkline.sim.scenarios import runner
    from trunkline.sim.scenarios.files import scenario_files
    from trunkline.sim.scenarios.reporting.details import details
    from trunkline.sim.scenarios.targets import CallTarget
    from trunkline.testing.shared_speech import SHARED

    if text and (phone or api):
        raise ValueError("A call in text has no phone and no api.")
    usual = Path("trunkline.toml")
    agents = Path(config) if config else usual if usual.exists() else None
    called = CallTarget.in_text(target, agents) if text else CallTarget.of(target, phone, api)
    work = runner.run_all(
        [scenario_files.load(Path(scenario))],
        called,
        llm_config=Path(llm_config) if llm_config else agents,
        open_speech=SHARED.open,
    )
    result = SHARED.run(work)[0].result
    if text and result.outcome == "skipped":
        raise unittest.SkipTest(result.message)
    if result.outcome != "passed":
        raise AssertionError(f"{result.message}\n{details(result)}".rstrip())
    fields: dict[str, Any] = msgspec.to_builtins(result)
    return fields
