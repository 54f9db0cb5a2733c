"""Outbound calls and warm transfers, answered by Asterisk's prompts, with the real recogniser."""

import asyncio
import contextlib

import numpy as np
import pytest

from tests.support import chat, servers
from tests.support.callee import Callee, hung_up_on, prompts, sounds
from tests.support.softphone import AGENT_HZ
from trunkline.sim.phones.sip_phone import dial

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

[agents.desk]
greeting = "Hello."
intents.plain = {{ examples = ["1#"], transfer = "plain" }}
intents.keyed = {{ examples = ["2#"], transfer = "keyed" }}
intents.hasty = {{ examples = ["3#"], transfer = "hasty" }}
transfers.plain = {{ to = "sip:people@127.0.0.1:SIP_PORT", warm = true }}
transfers.keyed = {{ to = "sip:people@127.0.0.1:SIP_PORT", accept_key = "1" }}
transfers.hasty = {{ to = "sip:people@127.0.0.1:SIP_PORT", accept_key = "1", ring_s = 3 }}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("answers"), servers.free_port()
    text = CONFIG.replace("LLM_PORT", str(port))
    text = text.replace("SIP_PORT", str(sip_port := servers.free_sip_port()))
    (config := folder / "answers.toml").write_text(text)
    with servers.gateway(folder, "--config", config) as gateway:
        gateway.llm_port, gateway.people_port = port, sip_port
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


@contextlib.asynccontextmanager
async def transferred(gateway, keys):
    """Yields the caller, the phone that has answered the transfer, and a wait for its outcome."""

    async def ask():
        await caller.next_reply(quiet_s=0.2)  # a key that comes before the ACK is not taken
        await caller.press(keys)

    def attempt():
        (call,) = gateway.calls()[:1]
        (made,) = gateway.get(f"/v1/calls/{call['id']}").json()["transfers"]
        return made["outcome"] and (made["outcome"], made["detail"])

    async with (
        dial("sip:desk@{}:{}".format(*gateway.sip)) as caller,
        Callee(gateway.people_port).answering(ask()) as (phone, _),
    ):
        yield (
            caller,
            phone,
            lambda wait=True: (
                servers.eventually_async(attempt) if wait else asyncio.to_thread(attempt)
            ),
        )


async def test_a_transfer_to_a_voicemail_returns_the_caller_to_the_agent(gateway):
    async with transferred(gateway, "1#") as (caller, phone, outcome):
        await phone.say(prompts(0.3, "vm-intro", "beep"))
        assert await outcome() == ("machine", "a voicemail answered")
        assert not caller.ended
    assert sounds(phone) == []


async def test_the_summary_waits_out_a_queue_and_the_caller_hears_that_we_are_trying(gateway):
    async with transferred(gateway, "1#") as (caller, phone, outcome):
        await phone.say(prompts(0.3, "queue-youarenext", 7, "hello"))
        assert (sounds(phone), await outcome(wait=False)) == ([], None)
        assert await outcome() == ("answered", "")
    assert sounds(phone)
    held = [f.pcm for f in caller.heard if f.audible and f.at_s > phone.answered_s + 10]
    assert sum(abs(loudest_hz(pcm) - AGENT_HZ) < 40 for pcm in held) > 25


async def test_the_summary_is_repeated_until_the_right_key_is_pressed(gateway):
    async with transferred(gateway, "2#") as (_, phone, outcome):
        await phone.say(prompts(0.2, "hello"))
        await phone.press("2")
        await servers.eventually_async(lambda: len(sounds(phone, quiet_s=1.5)) == 2)
        assert await outcome(wait=False) is None
        await phone.press("1")
        assert await outcome() == ("answered", "")


async def test_without_the_key_the_agent_is_told_why(gateway):
    async with transferred(gateway, "3#") as (caller, phone, outcome):
        assert await outcome() == ("no_answer", "nobody pressed 1 to accept the call within 3 s")
        await hung_up_on(phone)
        assert not caller.ended


def loudest_hz(frame):
    return np.abs(np.fft.rfft(frame, 8000)).argmax()
