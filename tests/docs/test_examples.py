"""Runs each folder of examples/ on a real gateway, in real time."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import sys

import pytest

from tests.support import servers, speech
from tests.support.chat import chat_server, tool_call, words
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.realtime

REPLAY = {"TRUNKLINE_VOICE_ENGINE": "replay", "TRUNKLINE_RECOGNIZER_ENGINE": "replay"}
CARD = "4929173650281946"


def example(name):
    """test_example_files.py looks for a call of this for every folder."""
    return servers.ROOT / "examples" / name


@contextlib.contextmanager
def serving(config, folder, env=REPLAY):
    """Runs a copy of the example, in which a free port stands for 5060."""
    address = f"127.0.0.1:{servers.free_sip_port()}"
    copy = shutil.copytree(config.parent, folder / "example") / config.name
    copy.write_text(config.read_text().replace("127.0.0.1:5060", address))
    env = env | servers.REAL_MODELS
    with servers.gateway(folder, "--config", copy, "--sip", address, env=env) as gateway:
        yield gateway


async def press_after_each_prompt(phone, *answers):
    for keys in answers:
        assert await phone.next_reply(quiet_s=0.4)
        await phone.press(keys)


def said(record):
    return " ".join(turn["text"] for turn in record["turns"] if turn["role"] == "agent")


async def newest_once_it_has_said(gateway, text):
    def look():
        return [call for call in gateway.calls()[:1] if text in said(call)]

    return (await servers.eventually_async(look))[0]


@pytest.mark.heavy
def test_the_scenario_passes_against_the_intents_line_with_real_speech(tmp_path):
    with serving(example("intents") / "library.toml", tmp_path, env={}) as gateway:
        result = servers.run("simulate", example("scenario"), "--target", gateway.uri)
        assert result.returncode == 0, result.stdout + result.stderr
        record = gateway.finished_call()
    assert "next to the train station" in said(record)
    assert record["end_reason"] == "agent_hangup"


async def test_the_llm_is_offered_the_tool_and_its_answer_is_spoken(tmp_path):
    script = tool_call("order_status", '{"order_id": "4521"}'), words("Tomorrow.")
    async with chat_server(*script) as (url, requests):
        env = REPLAY | {"TRUNKLINE_LLM_URL": url}
        with serving(example("llm_tool") / "acme.toml", tmp_path, env) as gateway:
            async with dial(gateway.uri) as phone:
                await press_after_each_prompt(phone, "4521#")
                record = await newest_once_it_has_said(gateway, "Tomorrow.")
    assert said(record) == "Acme, how can I help? Let me check. Tomorrow."
    offered = {tool["function"]["name"] for tool in requests[0]["tools"]}
    assert offered == {"order_status", "hang_up"}
    assert requests[1]["messages"][-1]["content"] == "Order 4521 ships tomorrow."


async def test_an_intent_asks_the_web_service_which_is_told_the_caller(tmp_path):
    port, folder = servers.free_port(), shutil.copytree(example("http_tool"), tmp_path / "own")
    config, log = folder / "orders.toml", tmp_path / "service.log"
    config.write_text(config.read_text().replace("8090", str(port)))
    with (
        servers.process([sys.executable, folder / "service.py", port], log) as service,
        serving(config, tmp_path) as gateway,
    ):
        servers.printed(service, log, "Uvicorn running")
        async with dial(gateway.uri) as phone:
            await press_after_each_prompt(phone, "1#", "4521#")
            record = await newest_once_it_has_said(gateway, "ships tomorrow")
    assert said(record).endswith("order number? Let me check. That order ships tomorrow.")
    assert "caller asks about 4521" in log.read_text()


async def test_a_member_is_greeted_by_name_and_anyone_once_the_lookup_is_down(tmp_path):
    async def asks_for_the_plan(expected):
        async with dial(gateway.uri) as phone:
            await press_after_each_prompt(phone, "1#")
            return await newest_once_it_has_said(gateway, f"the {expected} plan.")

    port, folder = servers.free_port(), shutil.copytree(example("variables"), tmp_path / "own")
    config, log = folder / "members.toml", tmp_path / "crm.log"
    config.write_text(config.read_text().replace("8091", str(port)))
    with serving(config, tmp_path) as gateway:
        with servers.process([sys.executable, folder / "crm.py", port], log) as crm:
            servers.printed(crm, log, "Uvicorn running")
            known = await asks_for_the_plan("family")
        unknown = await asks_for_the_plan("free")
    assert said(known).startswith("Hello Alan.") and said(unknown).startswith("Hello there.")


async def test_an_faqs_answer_is_read_out_and_its_passage_is_in_the_record(tmp_path):
    """The caller keys in a tent's number, which needs no recogniser."""
    folder = shutil.copytree(example("knowledge"), tmp_path / "own")
    (folder / "faq/menu.md").write_text("# 300\nThe tent is green.")
    with serving(folder / "outfitter.toml", tmp_path) as gateway:
        async with dial(gateway.uri) as phone:
            await press_after_each_prompt(phone, "300#")
            record = await newest_once_it_has_said(gateway, "green")
    assert [turn["passages"] for turn in record["turns"]] == [[], [], ["menu.md#300"]]


@pytest.mark.heavy
async def test_a_real_spanish_sentence_changes_the_language_and_one_word_does_not(tmp_path):
    """A second English voice stands in for the Spanish one, to keep the downloads few."""
    folder = shutil.copytree(example("languages"), tmp_path / "own")
    config = folder / "pharmacy.toml"
    config.write_text(config.read_text().replace("es_ES-davefx", "en_US-ljspeech"))
    # The word is well short of the 0.9 s from which a turn's own language is looked for.
    word, sentence = (speech.foreign_prompt("es", n) for n in ("vm-press", "conf-kicked"))
    with serving(config, tmp_path, env={}) as gateway:
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply()
            for pcm in (word, sentence, None, speech.prompt("conf-kicked")):
                await (phone.press("1#") if pcm is None else phone.say(pcm))
                assert await phone.next_reply()
        turns = gateway.finished_call()["turns"]
    assert " ".join(turn["language"] for turn in turns) == "en en en es es es es en en"
    assert "conferencia" in turns[3]["text"] and "conference" in turns[7]["text"]
    assert turns[2]["text"].startswith("Sorry") and turns[4]["text"].startswith("Lo siento")
    assert turns[6]["text"].startswith("Abrimos") and turns[8]["text"].startswith("Sorry")


async def test_a_bill_is_paid_by_dtmf_and_the_card_is_not_in_the_record(tmp_path):
    with serving(example("values") / "payments.toml", tmp_path) as gateway:
        async with dial(gateway.uri) as phone:
            await press_after_each_prompt(phone, "1#", "4521#", "1#", f"{CARD}#")
            record = await newest_once_it_has_said(gateway, "Paid")
    assert "[secure entry]" in json.dumps(record)
    assert CARD[:12] not in json.dumps(record)


async def test_one_key_transfers_cold_and_the_other_warm(tmp_path):
    async def transferred(keys):
        async with dial(gateway.uri) as phone:
            await press_after_each_prompt(phone, keys)
            await servers.eventually_async(lambda: len(answered()) == 2)
            return phone.referred_to

    def answered():
        attempts = (each for call in gateway.calls() for each in call["transfers"])
        return {each["name"]: each["warm"] for each in attempts if each["outcome"] == "answered"}

    with serving(example("transfer") / "front_desk.toml", tmp_path) as gateway:
        cold, warm = await asyncio.gather(transferred("1#"), transferred("2#"))
        assert answered() == {"cold": False, "warm": True}
        assert "billing" in {call["agent"] for call in gateway.calls()}
    assert "sip:billing@" in cold
    assert warm is None


def test_the_reminder_calls_the_customer_and_reports_a_number_that_it_may_not_dial(tmp_path):
    def remind(to):
        command = [sys.executable, example("outbound") / "remind.py", to, "--gateway", gateway.http]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    with serving(example("outbound") / "reminder.toml", tmp_path) as gateway:
        placed = remind(gateway.uri.replace("reminder", "customer"))
        refused = remind("+15555550100")
        (call,) = (call for call in gateway.calls() if call["direction"] == "outbound")
        gateway.call_when(call, lambda call: "Will you come?" in said(call))
    assert placed.stdout == f"answered: {gateway.http}/v1/calls/{call['id']}\n"
    assert refused.returncode == 1
    assert "no trunk has a host to dial through" in refused.stderr
