"""Calls to a Realtime server whose every message, in and out, is checked by openai's own types."""

import asyncio
import base64
import contextlib
import json

import pydantic
import pytest
from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent

from tests.support import servers
from tests.support.callee import Callee, hung_up_on, prompts, sounds
from tests.support.duplex import config, scripted, serving
from tests.support.signals import tone
from trunkline.media.audio.pcm import from_bytes, to_pcm
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial

FROM_US, TO_US = map(pydantic.TypeAdapter, (RealtimeClientEvent, RealtimeServerEvent))
TEN_WORDS = "one two three four five six seven eight nine ten"


def nothing_unknown(value):
    if isinstance(value, pydantic.BaseModel):
        assert not value.model_extra, value.model_extra
        value = [getattr(value, name) for name in type(value).model_fields]
    for part in value if isinstance(value, list) else ():
        nothing_unknown(part)


class Model:
    def __init__(self):
        self.got, self.audio, self.script, self.socket = asyncio.Queue(), b"", None, None

    async def serve(self, socket):
        self.socket = socket
        async for message in socket:
            nothing_unknown(FROM_US.validate_python(event := json.loads(message)))
            if self.script:
                await self.script(socket)
            elif event["type"] == "session.update":
                self.session = event["session"]
                await self.send("session.updated", session=self.session)
            elif event["type"] == "input_audio_buffer.append":
                self.audio += base64.b64decode(event["audio"])
            else:
                self.got.put_nowait(event)

    async def send(self, kind, **fields):
        TO_US.validate_python(event := {"type": kind, "event_id": "e", **fields})
        await self.socket.send(json.dumps(event))

    async def expect(self, kind):
        event = await asyncio.wait_for(self.got.get(), 30)
        assert event["type"] == kind
        return event

    async def say(self, item, text, seconds, tool=None):
        place = {"response_id": item, "item_id": item, "output_index": 0, "content_index": 0}
        await self.send("response.created", response={"id": item})
        await self.send("response.output_audio_transcript.delta", delta=text, **place)
        audio = base64.b64encode(to_pcm(tone(440, seconds, 24_000)).tobytes()).decode()
        await self.send("response.output_audio.delta", delta=audio, **place)
        if tool:
            call = {"type": "function_call", "call_id": item, "status": "completed", **tool}
            await self.send(
                "response.output_item.done", response_id=item, output_index=1, item=call
            )
        await self.send("response.done", response={"id": item, "status": "completed"})


@contextlib.asynccontextmanager
async def shop(folder):
    model, keys = Model(), 'model = "m"\ntranscriber = "t"\ncalls_per_server = 2'
    agent = 'voice = "marin"\nmay_hang_up = true\ntransfers.person = "sip:person@127.0.0.1"'
    agent += '\ntimezone = "Asia/Tokyo"\nvariables = { shop = "Acme", word = "Hello" }'
    agent += '\ninstructions = "You answer for {{shop}}."\ngreeting = "{{word}}."'
    async with (
        scripted(model.serve) as url,
        serving(folder, config(folder, "realtime", url, duplex=keys, agent=agent)) as gateway,
    ):
        yield model, gateway


async def test_a_reply_is_truncated_at_what_was_heard_and_tools_are_run(tmp_path):
    async with shop(tmp_path) as (model, gateway):
        async with dial(gateway.uri) as phone:
            assert "Hello." in (await model.expect("response.create"))["response"]["instructions"]
            assert model.session["instructions"].endswith("(Asia/Tokyo).")
            assert model.session["instructions"].startswith("You answer for Acme.")
            assert model.socket.request.path.endswith("?model=m")
            await model.say("a", TEN_WORDS, 10)
            await servers.eventually_async(lambda: sum(f.audible for f in phone.heard) > 110)
            await model.send("input_audio_buffer.speech_started", audio_start_ms=0, item_id="b")
            cut = await model.expect("conversation.item.truncate")
            await phone.say(to_pcm(tone(600, 0.5, 8000)))
            heard_ms = 20 * sum(frame.audible for frame in phone.heard)
            assert cut["item_id"] == "a" and abs(cut["audio_end_ms"] - heard_ms) <= 40

            order = {"name": "order_status", "arguments": '{"order_id": "42"}'}
            await model.say("c", "Let me look.", 0.3, order)
            await model.send(
                "conversation.item.input_audio_transcription.completed",
                **{"item_id": "b", "content_index": 0, "transcript": "Where is order 42?"},
                usage={"type": "duration", "seconds": 1},
            )
            result = await model.expect("conversation.item.create")
            assert result["item"]["output"] == "Order 42 ships tomorrow."
            await model.expect("response.create")
            await model.say("d", "Goodbye now.", 1, {"name": "hang_up", "arguments": "{}"})
            await servers.eventually_async(lambda: phone.ended)
            assert 20 * sum(frame.audible for frame in phone.heard) >= heard_ms + 1280
        record = await asyncio.to_thread(gateway.finished_call)
    assert {tool["name"] for tool in model.session["tools"]} == {
        "order_status",
        "transfer",
        "hang_up",
    }
    assert model.session["audio"]["output"]["voice"] == "marin"
    assert (abs(from_bytes(model.audio)) > 1000).sum() > 0.4 * 24_000
    words = " ".join(TEN_WORDS.split()[: cut["audio_end_ms"] // 1000])
    assert [(t["role"], t["text"], t["interrupted"]) for t in record["turns"]] == [
        ("agent", words, True),
        ("caller", "Where is order 42?", False),
        ("agent", "Let me look.", False),
        ("agent", "Goodbye now.", False),
    ]
    assert record["end_reason"] == "agent_hangup" and record["turns"][2]["tools"][0]["ok"]


async def test_a_model_is_kept_from_a_machine_which_gets_the_message_after_its_beep(tmp_path):
    async with shop(tmp_path) as (model, gateway):
        callee = Callee()
        async with callee.answering(asyncio.to_thread(gateway.dial, callee.uri)) as (phone, call):
            await model.expect("response.create")
            await model.say("a", "Hello.", 1)
            await phone.say(prompts(0.3, "vm-nobodyavail", "beep"))
            await hung_up_on(phone)
        record = await asyncio.to_thread(gateway.call_when, call, servers.ended)
    (message,) = sounds(phone)
    assert message.start_s > phone.spoke_until_s
    assert (record["answered_by"], record["end_detail"]) == ("machine", "a message was left")
    assert "press_keys" in [tool["name"] for tool in model.session["tools"]]
    assert model.audio and not any(model.audio)


async def test_a_transfer_waits_for_its_words_and_no_failure_hangs_a_call(tmp_path):
    async with shop(tmp_path) as (model, gateway):
        async with dial(gateway.uri) as phone:
            await model.expect("response.create")
            await model.say(
                "a", "One moment.", 1, {"name": "transfer", "arguments": '{"to": "person"}'}
            )
            await servers.eventually_async(lambda: phone.ended)
            assert phone.referred_to and sum(frame.audible for frame in phone.heard) >= 50
        assert (await asyncio.to_thread(gateway.finished_call))["end_reason"] == "transferred"

        for fault, words in (("nonsense", "unexpected"), (None, "nothing of its reply")):
            await asyncio.wait_for(model.socket.wait_closed(), 30)
            model.got = asyncio.Queue()
            async with dial(gateway.uri) as phone:
                await model.expect("response.create")
                await asyncio.sleep(0.5)
                if fault:
                    await model.socket.send(fault)
                await servers.eventually_async(lambda: phone.ended)
            record = await asyncio.to_thread(gateway.finished_call)
            assert record["end_reason"] == "model_failed" and words in record["end_detail"]
            assert record["turns"][-1]["text"].startswith("Sorry, we have a technical problem")

        model.script = lambda socket: model.send(
            "error", error={"type": "x", "message": "No credit"}
        )
        with pytest.raises(CallFailedError, match="503"):
            async with dial(gateway.uri):
                pass
        assert "refused the call: No credit" in gateway.log.read_text()
