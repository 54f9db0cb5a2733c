"""The whole gateway, called with the project's own phone."""

import asyncio
import json
import re

import numpy as np
import pytest

from tests.support import servers, speech
from tests.support.chat import chat_server, tool_call, words
from tests.support.speech import spoken
from trunkline.media.audio import wav
from trunkline.sim.phones.sip_phone import dial

WHICH_ORDER = "What is your order number?"
SUPPORT = """
import asyncio
from pathlib import Path
from trunkline import Agent, Call

agent = Agent("You answer order questions.", greeting="Hi.")

@agent.tool(filler="Let me check.")
async def order_status(call: Call, order_id: str) -> str:
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    return f"{order_id} for {call.caller} has shipped"

@agent.tool
async def goodbye(call: Call) -> None:
    await call.hang_up()
"""


def test_trunkline_call_speaks_records_and_reports_the_delay(demo, tmp_path):
    texts = [
        "--say",
        "I would like to check on my order.",
        "--say",
        "Goodbye, thank you very much.",
    ]
    done = servers.run("call", demo.uri, *texts, "--record", tmp_path / "heard.wav")
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    printed = re.search(r"agent: (.*)\[after \d+ ms\]", done.stdout)[1]
    assert speech.letter_error_rate(WHICH_ORDER, printed) < 0.2
    assert re.search(r"End of speech to audible reply: median \d+ ms", done.stdout)
    heard = map(speech.transcribe, speech.stretches(wav.read(tmp_path / "heard.wav", 8000)))
    assert min(speech.letter_error_rate(WHICH_ORDER, text) for text in heard) < 0.2

    record = demo.finished_call()
    assert json.loads(next(demo.data.rglob(f"{record['id']}.json")).read_text()) == record
    assert demo.get(f"/v1/calls/{record['id']}").json() == record
    _, asked, answered, *_ = record["turns"]
    assert record["format"] == 1 and asked["start_s"] < asked["end_s"] < answered["start_s"]
    assert answered["delay_s"] == pytest.approx(answered["start_s"] - asked["end_s"], abs=0.002)


def test_trunkline_call_plays_a_file(loadtest):
    done = servers.run("call", loadtest.uri, "--play", speech.prompt_file("conf-full"))
    assert done.returncode == 0, done.stderr
    assert [turn["role"] for turn in loadtest.finished_call()["turns"]] == [
        "agent",
        "caller",
        "agent",
    ]


async def test_the_caller_interrupts_and_gives_an_order_number_by_voice_and_by_key(demo):
    lines = ["How do I return something?", "I want to check on my order.", "One, two, three, four."]
    returns, order, number = map(spoken, lines)
    async with dial(demo.uri) as phone:
        await phone.next_reply()
        await phone.say(returns)
        assert await phone.next_reply(most_s=1.2)
        began = len(phone.heard)
        await phone.say(order)
        over_the_caller = [heard.audible for heard in phone.heard[began:]]
        replies = [await phone.next_reply()]
        await phone.say(number)
        replies.append(await phone.next_reply())
        await phone.press("7788#")
        replies.append(await phone.next_reply())

    assert not any(over_the_caller[len(over_the_caller) // 2 :])
    asked, first, second = (speech.transcribe(reply.pcm).lower() for reply in replies)
    assert speech.letter_error_rate(WHICH_ORDER, asked) < 0.2
    assert "friday" in first and "monday" in second
    record = demo.finished_call()
    cut = record["turns"][2]
    assert cut["interrupted"] and cut["text"].startswith("You can") and "receipt" not in cut["text"]
    assert record["dtmf"] == "7788#"
    assert set(np.diff([heard.packet.timestamp for heard in phone.heard])) == {160}


async def test_an_llm_agent_keeps_a_tools_result_through_an_interruption_and_hangs_up(tmp_path):
    script = [
        tool_call("order_status", '{"order_id": "12"}'),
        500,
        tool_call("goodbye", "{}"),
        words("It has shipped. Bye."),
    ]
    async with chat_server(*script) as (url, requests):
        (tmp_path / "support.py").write_text(SUPPORT)
        (config := tmp_path / "app.toml").write_text(
            f'[llm]\nurl = "{url}"\nmodel = "m"\nretries = 0\n'
            '[agents.support]\npython = "support.py:agent"\nphrases.fillers = []\n'
            '[voice]\nengine = "replay"\n[recognizer]\nengine = "replay"'
        )
        with servers.gateway(tmp_path, "--config", config) as gateway:
            async with dial(gateway.uri) as phone:
                await phone.next_reply(quiet_s=0.3)
                await phone.press("1#")
                assert await phone.next_reply(quiet_s=0.3)  # the filler
                await phone.press("2#")
                (tmp_path / "go").touch()
                assert await phone.next_reply(quiet_s=0.3)  # the apology
                await phone.press("3#")
                assert await phone.next_reply(most_s=0.1)
                await phone.press("4#")  # too late: the goodbye is heard in full
                await servers.eventually_async(lambda: phone.ended)
            record = await asyncio.to_thread(gateway.finished_call)

    assert {
        "role": "tool",
        "tool_call_id": "call00000",
        "content": "12 for caller has shipped",
    } in requests[1]["messages"]
    said = [turn["text"] for turn in record["turns"] if turn["role"] == "agent"]
    assert said[:2] == ["Hi.", "Let me check."] and said[2].startswith("Sorry")
    assert (said[3:], record["end_reason"]) == (["It has shipped. Bye."], "agent_hangup")
