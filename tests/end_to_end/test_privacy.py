"""The recording notice, and a card that nobody asked for, through the whole gateway."""

import asyncio
import json
import re

import pytest
import redis
import soundfile

from tests.end_to_end.test_agent_api import heard_keys, key_in
from tests.support import servers, speech
from tests.support.chat import chat_server, tool_call, words
from trunkline.sim.phones.sip_phone import dial

CARD = "4556737586899855"
REPLAY = 'voice.engine = "replay"\nrecognizer.engine = "replay"\n'
NOTICE = "This call is recorded, for training and so on."
TOOL = """
from pathlib import Path
from trunkline import Agent

agent = Agent("You take payments.", greeting="Hi.")

@agent.tool
def pay(number: str) -> str:
    Path("charged").write_text(number)
    return f"Charged {number}."
"""


def paying(request):
    last = request["messages"][-1]
    if last["role"] == "user" and (mask := re.search(r"\*{12}\d{4}", last["content"])):
        return tool_call("pay", json.dumps({"number": mask[0]}))
    return words("Paid." if last["role"] == "tool" else "Yes.")


async def test_a_card_that_is_keyed_unasked_reaches_the_tool_and_nothing_else(tmp_path):
    async with chat_server(paying) as (url, requests):
        (tmp_path / "pay.py").write_text(TOOL)
        (config := tmp_path / "app.toml").write_text(
            f'{REPLAY}llm = {{ url = "{url}", model = "m" }}\n'
            '[agents.a]\npython = "pay.py:agent"\nrecord = true\nphrases.fillers = []'
        )
        with (
            servers.redis_server(tmp_path) as redis_url,
            redis.Redis.from_url(redis_url) as store,
            store.monitor() as monitor,
            servers.gateway(tmp_path, "--config", config, "--redis", redis_url) as gateway,
        ):
            async with dial(gateway.uri) as phone:
                await phone.next_reply(quiet_s=0.5)
                for keys in ("7#", f"{CARD}#", "8#"):
                    await key_in(phone, keys, "tones")
                    assert await phone.next_reply(quiet_s=0.8)
            record = await asyncio.to_thread(gateway.finished_call)
            store.echo("done")
            commands = list(iter(lambda: monitor.next_command()["command"], "ECHO done"))
    assert (tmp_path / "charged").read_text() == CARD
    assert record["dtmf"] == "7#************9855#8#"
    for text in (json.dumps(record), "".join(commands), str(requests)):
        assert "*9855" in text and CARD[:7] not in text
    left = soundfile.read(next(gateway.data.rglob("*.wav")), dtype="int16")[0][:, 0]
    assert heard_keys(left) == "7#8#"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notice")
    agents = {
        "told": f'phrases.recording_notice = "{NOTICE}"',
        "off": 'phrases.recording_notice = ""',
    }
    (config := folder / "app.toml").write_text(
        REPLAY
        + "".join(
            f'[agents.{name}]\nrecord = true\ngreeting = "Hello there, how can I help?"\n{keys}\n'
            'intents.one = { examples = ["1#"], reply = "Sales." }\n'
            for name, keys in agents.items()
        )
    )
    with servers.gateway(folder, "--config", config) as gateway:
        yield gateway


async def test_the_notice_is_heard_in_full_and_what_was_pressed_over_it_counts(recording):
    async with dial("told@{}:{}".format(*recording.sip)) as phone:
        await servers.eventually_async(lambda: phone.heard and phone.heard[-1].audible)
        await phone.say(speech.prompt("hello-world"))
        await phone.press("1#")
        await phone.next_reply()
    record = await asyncio.to_thread(recording.finished_call)
    audible = [frame.audible for frame in phone.heard]
    unbroken = audible[audible.index(True) :].index(False)
    assert unbroken * 0.02 > len(NOTICE) / 15 - 0.2
    assert record["recording_notice_heard"] and record["turns"][-1]["text"] == "Sales."


async def test_a_hello_over_the_notice_does_not_cost_the_greeting(recording):
    async with dial("told@{}:{}".format(*recording.sip)) as phone:
        await servers.eventually_async(lambda: phone.heard and phone.heard[-1].audible)
        await phone.say(speech.prompt("hello"))
        await phone.next_reply()
    record = await asyncio.to_thread(recording.finished_call)
    assert [turn["text"] for turn in record["turns"]] == ["Hello there, how can I help?"]


async def test_a_card_that_is_keyed_over_the_notice_is_erased_too(recording):
    async with dial("told@{}:{}".format(*recording.sip)) as phone:
        await servers.eventually_async(lambda: phone.heard and phone.heard[-1].audible)
        await key_in(phone, f"{CARD}#", "tones")
        await phone.next_reply()
    record = await asyncio.to_thread(recording.finished_call)
    left = soundfile.read(next(recording.data.rglob(f"{record['id']}.wav")), dtype="int16")[0][:, 0]
    assert (record["dtmf"], heard_keys(left)) == ("************9855#", "")


@pytest.mark.parametrize("agent", ["told", "off"])
async def test_a_notice_that_was_not_heard_is_not_noted(recording, agent):
    async with dial("{}@{}:{}".format(agent, *recording.sip)) as phone:
        await servers.eventually_async(lambda: phone.heard and phone.heard[-1].audible)
        await asyncio.sleep(1)
    record = await asyncio.to_thread(recording.finished_call)
    assert record["recorded"] and not record["recording_notice_heard"]
    assert bool(record["turns"]) == (agent == "off")
