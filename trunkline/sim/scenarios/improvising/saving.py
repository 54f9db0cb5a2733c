"""`--save`: writes a run as a scenario that makes the same call again."""

import itertools
import math
import os
import textwrap
from pathlib import Path
from typing import Any

import yaml

from trunkline.common.errors import TrunklineError
from trunkline.sim.phones.impairments import PRESETS
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files import scenario_files
from trunkline.sim.scenarios.improvising.improviser import WAIT_S
from trunkline.sim.scenarios.results import Improvisation, Result

_OF_A_PERSONA = ("persona", "goal", "max_turns")


def save_run(scenario: steps.Scenario, result: Result, folder: Path) -> Path:
    """Never replaces a file. The scenario's own keys and checks are kept as they were typed."""
    top = {key: value.plain() for key, value in scenario_files.keys_of(scenario.path).items()}
    own = [_moved(step, scenario.path, folder) for step in top.pop("steps", top.pop("checks", []))]
    top = {key: value for key, value in top.items() if key not in _OF_A_PERSONA}
    top |= {"name": result.title, "seed": scenario.seed}
    if preset := next((name for name, line in PRESETS.items() if line == scenario.line), None):
        top["line"] = preset  # which --line may have chosen
    played = _played(result.improvisation) if result.improvisation else ""
    text = f"{_yaml(top)}steps:\n{textwrap.indent(played + (_yaml(own) if own else ''), '  ')}"
    stem = f"{scenario.path.stem}-{result.outcome}"
    names = (folder / f"{stem}-{number}.yaml" for number in itertools.count(scenario.run or 1))
    path = next(each for each in names if not each.exists())
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _played(log: Improvisation) -> str:
    """Any reply will do, since its words would hold an agent to one wording, or to its bug."""
    parts = [_reply(log.opening)]
    for move in log.moves:
        step = {"pause": f"{WAIT_S}s"} if move.action == "wait" else {move.action: move.text}
        parts += [_yaml([step]), _reply(move.reply)]
    ending = "expect_hang_up" if log.ended_by == "agent" else "hang_up"
    ending = "expect_transfer" if log.ended_by == "transfer" else ending
    return "".join([*parts, _yaml([ending, {"judge": steps.goal_as_claim(log.goal)}])])


def _reply(text: str) -> str:
    words = "".join(filter(str.isprintable, " ".join(text.split())))
    return f"- expect:  # {words}\n" if words else ""


def _moved(step: Any, source: Path, folder: Path) -> Any:
    """Names a `play` step's file from the new scenario's folder."""
    if not isinstance(step, dict):
        return step
    files = {
        key: source.parent / v.replace("\\", "/")
        for key, v in step.items()
        if key.lower() == "play"
    }
    return step | {key: os.path.relpath(f.resolve(), folder.resolve()) for key, f in files.items()}


def _yaml(data: object) -> str:
    return yaml.safe_dump(data, allow_unicode=True, sort_keys=False, width=math.inf)
