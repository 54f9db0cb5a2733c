"""Outbound calls that Asterisk's prompts answer, heard by the real recogniser."""

import asyncio
import contextlib

import pytest

from tests.support import chat, servers
from tests.support.callee import Callee, hung_up_on, prompts, sounds

pytestmark = pytest.mark.heavy

GREETING = "This is the clinic. Will you come tomorrow?"
VOICEMAIL = (0.3, "vm-nobodyavail", 1.0, "vm-intro", "beep")
CONFIG = f"""
voice.engine = "replay"
recognizer.second_model = ""
worker.max_calls = 8

[agents.clinic]
greeting = "{GREETING}"
voicemail = "Please call us, {{{{name}}}}. Thank you."
variables.name = "dear patient"
record = true
intents.bye = {{ examples = ["Goodbye."], reply = "Bye.", hang_up = true }}

[agents.shy]
greeting = "Hello."
voicemail = false

[agents.llm]
instructions = "Ask for the manager."
greeting = "{GREETING}"
llm = {{ url = "http://127.0.0.1:LLM_PORT/v1", model = "m" }}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("answers"), servers.free_port()
    (config := folder / "answers.toml").write_text(CONFIG.replace("LLM_PORT", str(port)))
    with servers.gateway(folder, "--config", config) as gateway:
        gateway.llm_port = port
        yield gateway


@contextlib.asynccontextmanager
async def rung_by(gateway, agent, **order):
    callee = Callee()
    ring = asyncio.to_thread(gateway.dial, callee.uri, agent=agent, **order)
    async with callee.answering(ring) as (phone, call):
        yield phone, lambda: asyncio.to_thread(gateway.call_when, call, servers.ended)


def said(record):
    return [turn["text"] for turn in record["turns"] if turn["role"] == "agent"]


async def test_a_voicemail_gets_the_message_once_and_whole_after_its_beep(gateway):
    async with rung_by(gateway, "clinic", variables={"name": "Ada"}) as (phone, ended):
        await phone.say(prompts(*VOICEMAIL))
        await hung_up_on(phone)
    record, (message,) = await ended(), [s for s in sounds(phone) if s.end_s > phone.spoke_until_s]
    assert message.start_s > phone.spoke_until_s
    assert (record["outcome"], record["answered_by"]) == ("answered", "machine")
    assert (record["end_reason"], record["end_detail"]) == ("agent_hangup", "a message was left")
    assert said(record)[-1] == "Please call us, Ada. Thank you."
    turn = record["turns"][-1]
    assert message.end_s - message.start_s > turn["end_s"] - turn["start_s"] - 0.5


async def test_with_no_voicemail_a_machine_is_hung_up_on_before_its_beep(gateway):
    async with rung_by(gateway, "shy") as (phone, ended):
        await phone.say(prompts(*VOICEMAIL))
        assert phone.ended
    record = await ended()
    assert (record["answered_by"], record["end_detail"]) == ("machine", "no message was left")


async def test_a_person_hears_the_notice_and_the_whole_opening_and_is_then_answered(gateway):
    async with rung_by(gateway, "clinic") as (phone, ended):
        await phone.say(prompts(0.3, "hello-world"))
        greeted_s = phone.spoke_until_s
        await phone.say(prompts(2.2, "vm-goodbye", 0.2, "vm-goodbye", 0.2, "vm-goodbye"))
        await hung_up_on(phone)
    record = await ended()
    assert sounds(phone)[0].start_s > greeted_s
    assert (record["answered_by"], record["recording_notice_heard"]) == ("person", True)
    assert said(record) == [GREETING, "Bye."]


async def test_a_silent_answer_gets_the_opening_and_stays_unknown(gateway):
    async with rung_by(gateway, "shy") as (phone, ended):
        assert await phone.next_reply(quiet_s=0.5)
    record = await ended()
    assert (record["answered_by"], said(record)) == ("unknown", ["Hello."])


async def test_an_llm_is_told_of_a_menu_and_presses_a_key_and_the_person_is_greeted(gateway):
    press = chat.tool_call("press_keys", '{"keys": "1"}')
    async with (
        chat.chat_server(press, port=gateway.llm_port) as (_, requests),
        rung_by(gateway, "llm") as (phone, ended),
    ):
        await phone.say(prompts(0.3, "conf-usermenu")[: 8000 * 5])
        await servers.eventually_async(lambda: phone.keys)
        await phone.say(prompts(0.5, "hello"))
        assert await phone.next_reply()
    record, (request,) = await ended(), requests
    assert phone.keys == "1"
    assert "automated menu" in request["messages"][0]["content"]
    assert "press" in request["messages"][-1]["content"].lower()
    assert record["answered_by"] == "menu"
    assert said(record)[-1].endswith(GREETING)
