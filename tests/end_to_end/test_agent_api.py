"""Recording, secure entry, hooks and voices, through the whole gateway."""

import asyncio
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import redis
import soundfile

from tests.support import servers, speech
from tests.support.chat import chat_server, tool_call, words
from tests.support.speech import spoken
from trunkline.media.audio.pcm import to_float
from trunkline.media.audio.resample import resample
from trunkline.media.detect import dtmf_tones
from trunkline.sim.phones.sip_phone import dial

CARD = "4929173650281946"
PAYMENTS = """
from pathlib import Path
from trunkline import Agent, Call

agent = Agent("You take payments.", greeting="Hi.")

@agent.on_start
def look_up(call):
    return f"The caller is {call.caller}."

@agent.tool
async def pay(call: Call) -> str:
    card = await call.collect_digits("Your card?", count=16, secure=True)
    Path("charged").write_text(card)
    return f"Charged {card}."

@agent.tool
def receipt() -> str:
    raise ValueError(Path("charged").read_text())

@agent.on_end
def file_it(call):
    Path("ended").write_text(f"{call.end_reason} {call.transcript}")
"""


def heard_keys(pcm):
    wide, tracker = resample(to_float(pcm), 8000, 16000), dtmf_tones.ToneTracker()
    ticks = np.lib.stride_tricks.sliding_window_view(wide, dtmf_tones.SPAN)[::320]
    return "".join(tracker.feed(found) or "" for found in dtmf_tones.detect(ticks))


async def key_in(phone, keys, way):
    for key in keys:
        if way == "tones":
            await phone.say(
                np.concatenate([dtmf_tones.sound(key, 0, 800, 8000), speech.pause(0.1)])
            )
        elif way == "events":
            await phone.press(key)
        else:
            phone.session.send_dtmf(key)
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("way", ["tones", "events", "info"])
async def test_a_card_that_is_entered_securely_is_kept_nowhere(tmp_path, way):
    script = [tool_call("pay", "{}"), tool_call("receipt", "{}"), words("Paid.")]
    async with chat_server(*script) as (url, requests):
        (tmp_path / "payments.py").write_text(PAYMENTS)
        (config := tmp_path / "app.toml").write_text(
            f'[llm]\nurl = "{url}"\nmodel = "m"\n[voice]\nengine = "replay"\n'
            '[recognizer]\nengine = "replay"\n[agents.pay]\npython = "payments.py:agent"\n'
            "record = true\nphrases.fillers = []"
        )
        with (
            servers.redis_server(tmp_path) as redis_url,
            redis.Redis.from_url(redis_url) as store,
            store.monitor() as monitor,
            servers.gateway(
                tmp_path, "--config", config, "--redis", redis_url, tracebacks=True
            ) as gateway,
        ):
            async with dial(gateway.uri) as phone:
                await phone.next_reply(quiet_s=0.3)
                await key_in(phone, "7#", way)
                assert await phone.next_reply(quiet_s=0.3)
                await key_in(phone, CARD + "#", way)
                assert await phone.next_reply(quiet_s=0.3)
            record = await asyncio.to_thread(gateway.finished_call)
            wav = gateway.get(f"/v1/calls/{record['id']}/recording").content
            await servers.eventually_async((tmp_path / "ended").exists)
            store.echo("done")
            commands = list(iter(lambda: monitor.next_command()["command"], "ECHO done"))

    assert (tmp_path / "charged").read_text() == CARD and record["dtmf"] == "7#"
    places = {
        "record": json.dumps(record),
        "file": next(gateway.data.rglob("*.json")).read_text(),
        "Redis": "".join(commands),
        "log": gateway.log.read_text(),
        "LLM": json.dumps(requests),
        "end hook": (tmp_path / "ended").read_text(),
    }
    assert all("[secure entry]" in text for text in places.values())
    spaced = "|".join(r"\W{0,3}".join(CARD[at : at + 8]) for at in (0, 8))
    assert [name for name, text in places.items() if re.search(f"{spaced}|Signal", text)] == []
    recorded = heard_keys(soundfile.read(io.BytesIO(wav), dtype="int16")[0][:, 0])
    assert recorded.rstrip("#") == "7" * (way == "tones")
    assert "The caller is caller." in places["LLM"] and places["end hook"].startswith(
        "caller_hangup"
    )


async def test_the_recording_agrees_with_the_transcript_and_with_the_parts_of_each_delay(tmp_path):
    (config := tmp_path / "app.toml").write_text(
        '[agents.shop]\nrecord = true\nvoice = "en_US-john-medium"\ngreeting = "Good day."\n'
        'fallback = "Anything you like."\nphrases.fillers = []'
    )
    lines = [
        spoken(text) for text in ("When are you open?", "Can I get a refund?", "Tell me more.")
    ]
    with servers.gateway(tmp_path, "--config", config) as gateway:
        async with dial(gateway.uri) as phone:
            greeting = await phone.next_reply()
            assert gateway.get(f"/v1/calls/{gateway.calls()[0]['id']}/recording").status_code == 409
            for pcm in lines:
                await phone.say(pcm)
                assert await phone.next_reply()
        record = gateway.finished_call()
    audio, rate_hz = soundfile.read(next(gateway.data.rglob("*.wav")), dtype="int16")
    blocks = audio[: len(audio) // 80 * 80].astype(float).reshape(-1, 80, 2)
    caller_s, agent_s = (np.flatnonzero(loud) / 100 for loud in (blocks.std(1) > 200).T)
    assert rate_hz == 8000 and len(record["turns"]) == 7
    for asked, reply in zip(record["turns"][1::2], record["turns"][2::2], strict=True):
        began_s = agent_s[agent_s > asked["end_s"]][0]
        ended_s = caller_s[caller_s < began_s][-1] + 0.01
        assert [asked["end_s"], reply["start_s"]] == pytest.approx([ended_s, began_s], abs=0.04)
        assert sum(reply["delay"].values()) == pytest.approx(began_s - ended_s, abs=0.04)
        assert reply["delay"]["recognition_s"] > 0
    low, high = np.add.reduceat(np.abs(np.fft.rfft(greeting.pcm, 80_000)) ** 2, [700, 1500, 2800])[
        :2
    ]
    assert low > 0.2 * high  # the agent's own voice is a man's, and the default a woman's


async def test_a_long_reply_is_played_whole_at_an_even_pace(tmp_path):
    sentences = [f"This is sentence {name} of a long reply." for name in "abcdefg"]
    (config := tmp_path / "app.toml").write_text(
        Path(servers.LOADTEST).read_text() + f'[agents.long]\ngreeting = "{" ".join(sentences)}"'
    )
    with servers.gateway(tmp_path, "--config", config) as gateway:
        async with dial(gateway.uri.replace("loadtest", "long")) as phone:
            await phone.next_reply()
        (turn,) = gateway.finished_call()["turns"]
    assert turn["text"] == " ".join(sentences)
    assert set(np.diff([heard.packet.timestamp for heard in phone.heard])) == {160}
    assert sum(heard.audible for heard in phone.heard) / 50 > 0.8 * len(turn["text"]) / 15


async def test_every_ending_gives_back_its_sockets_and_its_room(tmp_path):
    def sockets():
        children = Path(f"/proc/{gateway.process.pid}/task/{gateway.process.pid}/children")
        media = [
            p
            for p in children.read_text().split()
            if b"media" in Path(f"/proc/{p}/cmdline").read_bytes()
        ]
        return len(list(Path(f"/proc/{media[0]}/fd").iterdir()))

    (config := tmp_path / "app.toml").write_text(
        Path(servers.LOADTEST).read_text().replace("2000", "3")
        + "[agents.brief]\nsilence_s = 0.2\nphrases = { still_there = 'Hm?', giving_up = 'Bye.' }\n"
        + "[media]\ntimeout_s = 5"
    )
    with servers.gateway(tmp_path, "--config", config) as gateway:
        before, brief = sockets(), gateway.uri.replace("loadtest", "brief")
        async with dial(gateway.uri), dial(gateway.uri) as vanishing, dial(brief) as silent:
            with pytest.raises(Exception, match="503"):
                async with dial(gateway.uri):
                    pass
            vanishing.route = None
            await servers.eventually_async(lambda: vanishing.ended and silent.ended)
        await servers.eventually_async(lambda: all(map(servers.ended, gateway.calls())))
        reasons = {call["end_reason"] for call in gateway.calls()}
        assert (
            reasons == {"caller_hangup", "media_timeout", "caller_silent"} and sockets() == before
        )
        servers.eventually(lambda: gateway.get("/v1/workers").json()["workers"][0]["load"] == 0)


def test_serve_has_its_worker_load_the_voices_that_only_a_python_agent_names(tmp_path):
    languages = {"en": "", "es": "en_US-ljspeech-medium"}
    source = f"import trunkline\nagent = trunkline.Agent(languages={languages})"
    (tmp_path / "line.py").write_text(source)
    (config := tmp_path / "line.toml").write_text('[agents.a]\npython = "line.py:agent"')
    env = servers.REAL_MODELS | {"TRUNKLINE_RECOGNIZER_ENGINE": "replay"}
    with servers.gateway(tmp_path, "--config", config, env=env) as gateway:
        assert gateway.get("/readyz").status_code == 200
        assert "has no voice" not in gateway.log.read_text()
