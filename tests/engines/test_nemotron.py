"""Calls to a stand-in for Nemotron VoiceChat that reads and writes with vllm-omni's own code."""

import asyncio
import base64
import importlib
import json
import sys
import types
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from tests.support import servers
from tests.support.duplex import PEERS, config, scripted, serving
from tests.support.signals import tone
from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.duplex import nemotron
from trunkline.inference.duplex.interfaces import DuplexCall
from trunkline.media.audio.pcm import to_pcm
from trunkline.settings.engines import DuplexSettings
from trunkline.sim.phones.sip_phone import dial

MODEL = "model_executor.models.nemotron_voicechat"
PACKAGES = ["", "engine", "entrypoints", "entrypoints.duplex", "utils", "model_executor"]
PACKAGES += ["model_executor.models", MODEL, f"{MODEL}.duplex"]


@pytest.fixture(scope="module")
def omni():
    """Its packages' __init__ files load vLLM and the GPU's libraries, so they are passed over."""
    unused = "vllm", "vllm.sampling_params", "vllm.logger", "vllm_omni.outputs.duplex"
    stand_ins = {name: mock.Mock() for name in unused}
    for name in PACKAGES:
        full = f"vllm_omni.{name}".strip(".")
        package = stand_ins[full] = types.ModuleType(full)
        package.__path__ = [str(PEERS.joinpath(*full.split(".")))]
    names = {
        "envelope": "entrypoints.duplex.realtime_input",
        "config": "engine.duplex.config",
        "events": "protocol.duplex.events",
        "plugin": f"{MODEL}.duplex.plugin",
        "input": f"{MODEL}.duplex.input",
    }
    sys.modules.update(stand_ins)
    sys.path.append(str(PEERS))
    yield types.SimpleNamespace(
        **{short: importlib.import_module(f"vllm_omni.{name}") for short, name in names.items()}
    )
    sys.path.remove(str(PEERS))
    for name in [name for name in sys.modules if name.split(".")[0] in ("vllm", "vllm_omni")]:
        del sys.modules[name]


class Model:
    """Hums a frame for each that it gets, and asks for a tool at the tenth."""

    def __init__(self, omni, chunk=1, level=0.3):
        self.omni, self.chunk, self.level = omni, chunk, level
        self.frames, self.commands = [], []

    async def think(self):
        pass

    async def serve(self, socket):
        async def send(event):
            await socket.send(json.dumps(event.to_realtime()))

        omni, events = self.omni, self.omni.events
        query = dict(parse_qsl(urlsplit(socket.request.path).query))
        envelope = omni.envelope.RealtimeEnvelope.from_query_params(query)
        assert query["duplex"] == "1" and envelope.resume_only
        opening = envelope.first_message(json.loads(await socket.recv()))
        self.config = omni.config.DuplexSessionConfig.from_realtime(opening.session_payload)
        omni.plugin._require_native_full_duplex(self.config)
        self.tools, _ = omni.plugin._normalized_tools(self.config)
        await send(events.SessionCreated(session=opening.session_payload))
        buffer = omni.input.NemotronVoiceChatPcmAppendBuffer()
        async for message in socket:
            command = envelope.translate(json.loads(message))
            if command.type != "input_audio_buffer.append":
                self.commands.append(command)
                if command.type == "session.close":
                    await send(events.SessionClosed())
                    break
                continue
            frame = buffer.prepare_append(
                command.payload(), operation_id="", chunk_period_ms=80, allow_emit=True
            )
            frame.commit()
            self.frames.append(np.frombuffer(omni.input.decode_pcm_f32le(frame.payload), "<f4"))
            await self.think()
            if len(self.frames) % self.chunk == 0:
                pcm = to_pcm(tone(500, 0.08 * self.chunk, 22_050, level=self.level)).tobytes()
                await send(
                    events.AudioDelta(delta=base64.b64encode(pcm).decode(), sample_rate_hz=22_050)
                )
            if len(self.frames) == 10:
                await send(events.TranscriptDelta(delta="Let me look."))
                call = {"call_id": "c", "arguments": '{"order_id": "42"}'}
                await send(events.FunctionCallArgumentsDone(**call))
                await send(
                    events.OutputItemDone(
                        item={"type": "function_call", "name": "order_status", **call}
                    )
                )


@pytest.mark.realtime
@pytest.mark.parametrize("chunk", [1, 5], ids=["80 ms", "400 ms"])
async def test_a_call_is_heard_both_ways_and_uses_a_tool(omni, tmp_path, chunk):
    model = Model(omni, chunk)
    async with (
        scripted(model.serve) as url,
        serving(tmp_path, config(tmp_path, "nemotron", url)) as gateway,
    ):
        async with dial(gateway.uri) as phone:
            await phone.say(to_pcm(tone(700, 4, 8000)))
        record = await asyncio.to_thread(gateway.finished_call)
        await servers.eventually_async(lambda: len(model.commands) == 2)
    assert model.config.instructions.startswith("You answer for the shop.")
    assert [tool["name"] for tool in model.tools] == ["order_status"]
    result, closing = model.commands
    assert "ships tomorrow" in result.item["output"] and closing.type == "session.close"
    for audio, rate_hz, hz in (
        (np.concatenate(model.frames), 16_000, 700),
        (phone.recording, 8000, 500),
    ):
        assert abs(np.fft.rfft(audio[-2 * rate_hz : -rate_hz])).argmax() == hz
    (turn,) = [turn for turn in record["turns"] if turn["role"] == "agent"]
    assert (turn["text"], turn["tools"][0]["ok"]) == ("Let me look.", True)
    assert (record["media"]["playout_stalls"], record["dropped_s"]) == (0, 0)


async def converse(url, instructions="", tools=()):
    """As fast as the model answers, until it ends by itself."""
    call = DuplexCall(
        wire.Converse(1, 1, instructions, 8000, tools=list(tools)), lambda _: more.set()
    )
    engine, more = nemotron.Nemotron(DuplexSettings(engine="nemotron", urls=[url])), asyncio.Event()

    async def feed():
        while await more.wait():
            more.clear()
            call.inbox.put_nowait(wire.Audio(1, bytes(2560)))

    feeding = asyncio.create_task(feed())
    try:
        await engine.converse(url, call)
    finally:
        feeding.cancel()


@pytest.mark.parametrize(("level", "early"), [(0, True), (0.3, False)])
async def test_it_ends_before_its_context_is_full_and_in_a_pause_if_there_is_one(
    omni, level, early
):
    model = Model(omni, level=level)
    async with scripted(model.serve) as url:
        await converse(url, "Be brief. " * 1450)
        await servers.eventually_async(lambda: model.commands)
    prompt = omni.plugin._render_tool_prompt(model.config.instructions, model.tools)
    left = 8192 - len(model.frames) - len(prompt) // 2
    assert 0 < left < 600 and (left > 400) == early


@pytest.mark.parametrize("cancels", [1, 2], ids=["a hang-up", "and then the worker stops"])
async def test_a_call_that_ends_while_the_model_makes_a_frame_frees_the_server(
    omni, monkeypatch, cancels
):
    async def think():
        for _ in range(cancels if len(model.frames) == 3 else 0):
            call.cancel()
            await asyncio.sleep(0.1)

    monkeypatch.setattr(nemotron, "_CLOSE_S", 30)
    model = Model(omni)
    model.think = think
    async with scripted(model.serve) as url:
        await asyncio.wait([call := asyncio.create_task(converse(url))])
        assert call.cancelled() and [each.type for each in model.commands] == ["session.close"]


async def test_a_server_that_never_ends_its_session_is_left(omni):
    async def think():
        call.cancel()
        await asyncio.wait([call])

    model = Model(omni)
    model.think = think
    async with scripted(model.serve) as url:
        done, _ = await asyncio.wait([call := asyncio.create_task(converse(url))], timeout=30)
        assert done and call.cancelled() and not model.commands


async def test_instructions_that_leave_no_room_for_a_call_are_refused():
    with pytest.raises(TrunklineError, match="would fill"):
        await converse("ws://127.0.0.1:1/", "Be brief. " * 1600)


async def test_a_sixth_tool_is_an_error_that_says_so():
    with pytest.raises(TrunklineError, match="takes 5 tools"):
        await converse("ws://127.0.0.1:1/", tools=[wire.ToolSpec("t", "", {})] * 6)
