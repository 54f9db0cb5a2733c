"""Runs scenarios against a target, each as one call."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.settings.loading import load_settings
from trunkline.sim.phones.backgrounds import small_talk
from trunkline.sim.scenarios import placing, steps
from trunkline.sim.scenarios.callers.text_caller import for_text
from trunkline.sim.scenarios.llm import SimulatorLlm, simulator_llm
from trunkline.sim.scenarios.results import Improvisation, Result, ScenarioRun
from trunkline.sim.scenarios.step_taker import StepTaker
from trunkline.sim.scenarios.targets import CallTarget
from trunkline.sim.speech import CallerSpeech, own_speech
from trunkline.sim.text.agents import NeedsAudioError, TextAgents

OnProgress = Callable[[steps.Scenario, steps.Step | Result], None]
OpenSpeech = Callable[[Collection[str]], AbstractAsyncContextManager[CallerSpeech]]
_Place = Callable[[steps.Scenario], AbstractAsyncContextManager[placing.PlacedCall]]


async def run_all(
    scenarios: Sequence[steps.Scenario],
    target: CallTarget,
    jobs: int = 1,
    progress: OnProgress = lambda scenario, news: None,
    llm_config: Path | None = None,
    open_speech: OpenSpeech | None = None,
) -> list[ScenarioRun]:
    """`llm_config` has the simulator's own `[llm]`. It is read only if a step needs that."""
    room, llm = asyncio.Semaphore(jobs), None
    async with contextlib.AsyncExitStack() as stack:
        if any(steps.needs_llm(step) for each in scenarios for step in each.steps):
            llm = await stack.enter_async_context(simulator_llm(llm_config))
        results = [_first_result(each, target, llm) for each in scenarios]
        todo = [s for s, r in zip(scenarios, results, strict=True) if r.outcome == "passed"]
        place = await _prepare(todo, target, open_speech, stack) if todo else None

        async def limited(scenario: steps.Scenario, result: Result) -> ScenarioRun:
            played = ScenarioRun(result)
            if place and result.outcome == "passed":
                async with room:
                    played = await _run(scenario, target, place, llm, result, progress)
            progress(scenario, result)
            return played

        async with background() as group:
            tasks = list(map(group.create_task, map(limited, scenarios, results)))
    return [task.result() for task in tasks]


def _first_result(scenario: steps.Scenario, target: CallTarget, llm: SimulatorLlm | None) -> Result:
    """It has passed so far, unless the scenario needs what this run does not have."""
    result = Result(
        name=scenario.name,
        file=str(scenario.path),
        run=scenario.run,
        outcome="passed",
        seed=scenario.seed,
        line=dataclasses.asdict(scenario.line),
    )
    for each in scenario.steps:
        if isinstance(each, steps.ImproviseStep):
            result.improvisation = Improvisation(each.goal)
    no_api = target.phone != "text" and not target.api
    mend = "Give --api, the gateway's HTTP address."
    if lack := target.lack(scenario):
        result.outcome, result.message = "skipped", lack
    elif no_api and scenario.answers:
        result.break_off(None, f"The call that it answers is placed through the API. {mend}")
    elif no_api and scenario.variables:
        result.break_off(None, f"Its variables go through the gateway's API. {mend}")
    elif no_api and (step := next(filter(steps.needs_record, scenario.steps), None)):
        result.break_off(step.line, f"This step needs the call's record. {mend}")
    elif not llm and (step := next(filter(steps.needs_llm, scenario.steps), None)):
        mend = "Give --config or --llm-config, a file with an [llm] table."
        result.break_off(step.line, f"This step needs an LLM. {mend}")
    return result


async def _prepare(
    scenarios: Sequence[steps.Scenario],
    target: CallTarget,
    open_speech: OpenSpeech | None,
    stack: contextlib.AsyncExitStack,
) -> _Place:
    """Loads the agents, or else the callers' models."""
    if target.phone == "text":
        agents = await stack.enter_async_context(TextAgents(load_settings(target.config)).running())
        return functools.partial(placing.in_text, agents, target)
    every = [step for each in scenarios for step in each.steps]
    says = [step for step in every if isinstance(step, steps.SayStep)]
    voices = {step.voice for step in every if isinstance(step, steps.SayStep | steps.ImproviseStep)}
    talkers = {voice for each in scenarios for voice in placing.talkers(each.line)}
    own = functools.partial(own_speech, careful=any(map(steps.needs_careful_ear, every)))
    speech = await stack.enter_async_context((open_speech or own)(voices | talkers))
    for voice in talkers:
        await small_talk(speech.say, voice)
    for say in says:
        await speech.say(say.text, say.voice)  # which remembers it, so that no call waits
    return functools.partial(placing.on_a_phone, speech, target)


async def _run(
    scenario: steps.Scenario,
    target: CallTarget,
    place: _Place,
    llm: SimulatorLlm | None,
    result: Result,
    progress: OnProgress,
) -> ScenarioRun:
    todo, skipped = for_text(scenario) if target.phone == "text" else (list(scenario.steps), [])
    by_line = {step.line: step for step in scenario.steps}

    def taking(step: steps.Step) -> None:
        progress(scenario, step if step in scenario.steps else by_line[step.line])

    try:
        async with place(scenario) as call:
            await StepTaker(scenario, call.caller, call.records, llm, result).run(todo, taking)
    except TrunklineError as error:
        result.outcome = "skipped" if isinstance(error, NeedsAudioError) else "error"
        result.message = str(error)
        return ScenarioRun(result)
    result.skip(skipped)
    return ScenarioRun(result, call.audio())
