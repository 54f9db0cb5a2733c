"""Places a scenario's call: on a phone, or in text."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np

from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones import Phone, answering
from trunkline.sim.phones.backgrounds import background, small_talk
from trunkline.sim.phones.dialler import CallerIdentity
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.phones.impairments import Impairments
from trunkline.sim.phones.timed_audio import track
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.audio_caller import AudioCaller
from trunkline.sim.scenarios.callers.base import Caller
from trunkline.sim.scenarios.callers.text_caller import TextCaller
from trunkline.sim.scenarios.checks.gateway_records import GatewayRecords
from trunkline.sim.scenarios.checks.record_checks import CallRecords
from trunkline.sim.scenarios.targets import CallTarget
from trunkline.sim.speech import VOICES, CallerSpeech
from trunkline.sim.text.agents import TextAgents

_Connecting = contextlib.AbstractAsyncContextManager[Phone]


@dataclass(frozen=True)
class PlacedCall:
    """A call that has been answered. `audio` gives both sides of it afterwards."""

    caller: Caller
    records: CallRecords | None
    audio: Callable[[], Pcm | None] = lambda: None


@contextlib.asynccontextmanager
async def on_a_phone(
    speech: CallerSpeech, target: CallTarget, scenario: steps.Scenario
) -> AsyncIterator[PlacedCall]:
    voices = [await small_talk(speech.say, voice) for voice in talkers(scenario.line)]
    around = await asyncio.to_thread(background, scenario.line, scenario.seed, voices)
    connect = await (_answering if scenario.answers else _dialling)(target, scenario)
    async with contextlib.AsyncExitStack() as call:
        phone = await call.enter_async_context(connect)
        phone.room.background = around
        caller = AudioCaller(phone, speech, scenario.language, call.aclose)
        records = GatewayRecords(target.api, phone.call_id) if target.api else None
        if records and any(map(steps.needs_record, scenario.steps)):
            await records.so_far()  # it is now among the newest, and a wrong address shows at once
        yield PlacedCall(caller, records, lambda: _both_sides(phone, caller.start_s))


@contextlib.asynccontextmanager
async def in_text(
    agents: TextAgents, target: CallTarget, scenario: steps.Scenario
) -> AsyncIterator[PlacedCall]:
    details = scenario.caller, scenario.headers, scenario.variables, scenario.language
    async with agents.call(target.address, *details) as call:
        yield PlacedCall(caller := TextCaller(call, scenario.language), caller)


def talkers(line: Impairments) -> list[str]:
    """The voices of the other people on a line."""
    return [VOICES["linda"], VOICES["john"]] if line.talk_db is not None else []


async def _dialling(target: CallTarget, scenario: steps.Scenario) -> _Connecting:
    headers = dict(scenario.headers)
    if scenario.variables and target.phone != "webrtc":
        answer = await ask(f"{target.api}/v1/sip/tickets", {"variables": scenario.variables})
        headers["X-Trunkline-Ticket"] = answer.json()["ticket"]
    identity = CallerIdentity(
        scenario.caller, tuple(headers.items()), tuple(scenario.variables.items())
    )
    return target.dial(scenario.line, scenario.seed, identity)


async def _answering(target: CallTarget, scenario: steps.Scenario) -> _Connecting:
    """The agent that calls is the one whose name or number the target has."""
    assert target.api
    wanted, agents = Uri.parse(target.address).user, await ask(f"{target.api}/v1/agents")
    names = {key: a["name"] for a in agents.json()["agents"] for key in (*a["numbers"], a["name"])}
    agent = names.get(wanted, None if wanted in ("", "demo") else wanted)
    order = {"agent": agent, "headers": scenario.headers, "variables": scenario.variables}
    return answering.answer(target.api, order, scenario.line, scenario.seed, scenario.caller)


def _both_sides(phone: Phone, start_s: float) -> Pcm:
    sides = [track(frames, start_s) for frames in (phone.said, phone.heard)]
    size = max(1, *map(len, sides))
    return np.stack([np.pad(side, (0, size - len(side))) for side in sides], 1)
