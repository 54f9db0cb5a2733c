"""Runs scenarios against a target, each as one call."""

import asyncio
import contextlib
import dataclasses
import importlib.util
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.sim.phones import Phone
from trunkline.sim.phones.dialler import CallFailedError, parse_target
from trunkline.sim.phones.impairments import Impairments
from trunkline.sim.phones.timed_audio import track
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.audio_caller import AudioCaller
from trunkline.sim.scenarios.callers.base import UnmetError
from trunkline.sim.scenarios.results import Failure, Result, ScenarioRun
from trunkline.sim.speech import CallerSpeech, own_speech

PHONES = {"sip": "sip_phone", "pjsua2": "pjsua_phone", "webrtc": "webrtc_phone"}  # to modules
_SIP, _HTTP = "sip:demo@127.0.0.1:5060", "http://127.0.0.1:8080"


@dataclass(frozen=True)
class CallTarget:
    """The address to call, and the kind of phone that calls it."""

    address: str
    phone: str

    @classmethod
    def of(cls, address: str | None, phone: str | None) -> "CallTarget":
        web = address.lower().startswith(("http://", "https://")) if address else phone == "webrtc"
        phone = phone or ("webrtc" if web else "sip")
        if phone not in PHONES:
            raise TrunklineError(f"There is no phone {phone!r}. There are: {', '.join(PHONES)}.")
        if web != (phone == "webrtc"):
            example = _SIP if web else _HTTP
            raise TrunklineError(f"The {phone} phone calls an address like {example}.")
        if phone == "pjsua2" and not importlib.util.find_spec("pjsua2"):
            raise TrunklineError('This phone needs pjsua2. Run: pip install "trunkline[pjsua2]"')
        return cls(address or _HTTP, phone) if web else cls(parse_target(address or _SIP)[0], phone)

    def dial(self, line: Impairments, seed: int) -> contextlib.AbstractAsyncContextManager[Phone]:
        kind = importlib.import_module(f"trunkline.sim.phones.{PHONES[self.phone]}")
        call: contextlib.AbstractAsyncContextManager[Phone] = kind.dial(self.address, line, seed)
        return call

    def lack(self, scenario: steps.Scenario) -> str | None:
        """Why this phone cannot run the scenario."""
        if self.phone == "pjsua2" and scenario.line.drift_ppm:
            return "pjsua2 keeps its own clock, so it cannot drift."
        sip_only = any(isinstance(s, steps.HoldStep | steps.ExpectTransfer) for s in scenario.steps)
        return "WebRTC has no hold and no REFER." if self.phone == "webrtc" and sip_only else None


OnProgress = Callable[[steps.Scenario, steps.Step | Result], None]


async def run_all(
    scenarios: Sequence[steps.Scenario],
    target: CallTarget,
    jobs: int = 1,
    progress: OnProgress = lambda scenario, news: None,
) -> list[ScenarioRun]:
    says = [step for each in scenarios for step in each.steps if isinstance(step, steps.SayStep)]
    room = asyncio.Semaphore(jobs)
    async with own_speech({say.voice for say in says}) as speech:
        for say in says:
            await speech.say(say.text, say.voice)

        async def limited(scenario: steps.Scenario) -> ScenarioRun:
            async with room:
                played = await _run(scenario, target, speech, progress)
            progress(scenario, played.result)
            return played

        async with background() as group:
            tasks = [group.create_task(limited(scenario)) for scenario in scenarios]
    return [task.result() for task in tasks]


async def _run(
    scenario: steps.Scenario,
    target: CallTarget,
    speech: CallerSpeech,
    progress: OnProgress,
) -> ScenarioRun:
    result = Result(
        name=scenario.name,
        file=str(scenario.path),
        outcome="passed",
        seed=scenario.seed,
        line=dataclasses.asdict(scenario.line),
    )
    if lack := target.lack(scenario):
        return ScenarioRun(replace(result, outcome="skipped", message=lack))
    try:
        async with target.dial(scenario.line, scenario.seed) as phone:
            caller = AudioCaller(phone, speech, scenario.language)
            for step in scenario.steps:
                progress(scenario, step)
                try:
                    await caller.take(step)
                except UnmetError as unmet:
                    at_s = round(max((unmet.at_s or caller.now_s()) - caller.start_s, 0), 3)
                    result.fail(Failure(step.line, unmet.expected, unmet.heard, at_s))
                    break
            result.length_s = round(time.monotonic() - caller.start_s, 3)
    except CallFailedError as error:
        return ScenarioRun(replace(result, outcome="error", message=str(error)))
    result.turns = await caller.turns()
    sides = [track(frames, caller.start_s) for frames in (phone.said, phone.heard)]
    size = max(1, *map(len, sides))
    return ScenarioRun(result, np.stack([np.pad(side, (0, size - len(side))) for side in sides], 1))
