"""A gateway whose agents name voices that only some of its workers have."""

import json

import pytest

from tests.fleet.parts import Parts, linked
from tests.inference.speech_server import SpeechServer
from tests.support import servers
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial

AGENTS = """
[agents.desk]
voice = "nova"
silence_s = 0
greeting = "Hello there."
hand_overs = ["sales"]
intents.buy = { examples = ["1"], hand_over = "sales" }

[agents.sales]
voice = "onyx"
silence_s = 0
greeting = "This is sales."
"""


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """`fleet.speaker(VOICE)` starts a worker whose own config names that voice alone."""

    def speaker(voice):
        (folder := tmp_path / voice).mkdir()
        server = SpeechServer(folder, monkeypatch)
        server.voices.append("onyx")
        parts.callback(server.stop)
        (config := folder / "worker.toml").write_text(
            f'[voice]\nengine = "openai"\nurl = "{server.url}"\nmodel = "m"\nname = "{voice}"\n'
            '[recognizer]\nengine = "replay"\n[worker]\nmax_calls = 4\n'
        )
        options = "--config", config, "--redis", parts.url
        worker = parts.enter_context(servers.worker(folder, *options))
        worker.asked = lambda: [json.loads(body) for _, _, body in server.requests]
        return worker

    with Parts(tmp_path, AGENTS) as parts:
        parts.speaker = speaker
        yield parts


def statuses(gateway):
    return [agent["status"] for agent in gateway.get("/v1/agents").json()["agents"]]


async def test_an_agent_is_refused_until_its_voice_comes_and_a_hand_over_goes_to_it(fleet):
    gateway, plain = fleet.gateway(), fleet.speaker("alloy")
    linked(gateway, 1)
    assert gateway.get("/readyz").status_code == 503 and statuses(gateway) == ["no_voice"] * 2
    with pytest.raises(CallFailedError, match="503"):
        async with dial(gateway.uri):
            pass
    log = gateway.log.read_text()
    assert "agents.desk.voice: worker" in log and "It has alloy." in log
    assert "no worker has the voice 'nova'" in log

    nova = fleet.speaker("nova")
    linked(gateway, 2)
    assert gateway.get("/readyz").status_code == 200 and statuses(gateway) == ["ready", "no_voice"]
    onyx = fleet.speaker("onyx")
    linked(gateway, 3)
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(quiet_s=0.5)
        await phone.press("1#")
        assert await phone.next_reply(quiet_s=0.5)
    record = gateway.finished_call()
    assert (record["turns"][-1]["text"], record["worker_moves"]) == ("This is sales.", 1)
    assert ("onyx", "This is sales.") in [(each["voice"], each["input"]) for each in onyx.asked()]
    assert {each["voice"] for each in nova.asked()} == {"nova"} and len(plain.asked()) == 1


@pytest.mark.parametrize("trouble", ["a hand-over", "a death"])
async def test_a_call_that_cannot_keep_its_voice_ends_with_the_stored_apology(fleet, trouble):
    gateway, plain, nova = fleet.gateway(), fleet.speaker("alloy"), fleet.speaker("nova")
    linked(gateway, 2)
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(quiet_s=0.5)
        if trouble == "a death":
            nova.kill()
        else:
            await phone.press("1#")
        await servers.eventually_async(lambda: phone.ended)
    assert gateway.finished_call()["turns"][-1]["text"].startswith("Sorry, we have a technical")
    missing = "nova" if trouble == "a death" else "onyx"
    assert f"has the voice '{missing}'" in gateway.log.read_text() and len(plain.asked()) == 1
