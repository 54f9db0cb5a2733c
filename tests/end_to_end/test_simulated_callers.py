"""Callers that improvise, answer and listen again, with the real models and the demo."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest

import trunkline
from tests.support import shop_desk
from tests.support.chat import chat_server, words
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import LAWS
from trunkline.sim.phones import Phone
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.audio_caller import AudioCaller
from trunkline.sim.scenarios.callers.base import UnmetError
from trunkline.sim.speech import VOICES, CallerSpeech
from trunkline.testing.shared_speech import SHARED

pytestmark = pytest.mark.heavy

SLURRED = Path(__file__).with_name("order-number.wav")
"""A take of "What is your order number?" by the demo's voice, in which Whisper hears "water"."""


async def simulate(demo, path, text, **options):
    path.write_text(text)
    options |= {"target": demo.uri, "api": demo.http}
    return await asyncio.to_thread(trunkline.simulate, path, **options)


async def test_a_person_and_a_voicemail_answer_the_gateways_calls(demo, tmp_path):
    expect = "steps:\n- expect: how can I help\n"
    texts = {
        "person": f"answer: person\nfrom: +15555550123\nvariables: {{subject: tea}}\n{expect}",
        "machine": f"answer: voicemail\n{expect}- expect_hang_up",
    }
    results = await asyncio.gather(*(simulate(demo, tmp_path / n, t) for n, t in texts.items()))
    person, machine = (demo.get(f"/v1/calls/{each['call_id']}").json() for each in results)
    assert (person["direction"], person["answered_by"]) == ("outbound", "person")
    assert "+15555550123" in person["to"] and person["variables"]["subject"] == "tea"
    assert (machine["answered_by"], machine["end_detail"]) == ("machine", "a message was left")


async def test_a_persona_calls_over_sip_from_a_room_with_other_people(demo, tmp_path):
    def llm(request):
        first, *rest = (message["content"] for message in request["messages"])
        if "You check a claim" in first:
            return shop_desk.verdict("Monday to Saturday" in rest[-1])
        action = "hang_up" if "Saturday" in rest[-1] else "say"
        return words(json.dumps({"action": action, "text": "What are your opening hours?"}))

    text = "persona: A shopper\ngoal: Learn the hours.\nline: {talk: -60dB}"
    async with chat_server(llm) as (url, _):
        (config := tmp_path / "llm.toml").write_text(f'[llm]\nurl = "{url}"\nmodel = "m"')
        result = await simulate(demo, tmp_path / "s.yaml", text, llm_config=config)
    assert result["judgements"][0]["holds"] and result["improvisation"]["moves"]
    assert "opening hours" in json.dumps(result["record_turns"])


async def finds(said, phrase, first_hearing):
    """Whether `expect` passes on the agent's last words, which the first ear has got wrong."""

    class Misheard(CallerSpeech):
        async def hear(self, pcm, language=None):
            return first_hearing

    async with SHARED.open([VOICES["john"]]) as real:
        phone, law = Phone(CLEAN, 0), LAWS["PCMU"]
        caller = AudioCaller(phone, Misheard(real._lease, real._careful), "en", None)
        pcm = wav.read(said, 8000) if said == SLURRED else await real.say(said, VOICES["john"])
        pcm = law.decode(law.encode(pcm))
        for n, frame in enumerate(np.pad(pcm, (1600, -len(pcm) % 160)).reshape(-1, 160)):
            phone.hear(caller.start_s + n / 50, frame)
        phone.ended = True
        try:
            await caller.take(steps.Expect(line=1, phrases=(phrase,)))
        except UnmetError:
            return False
        return True


@pytest.mark.parametrize(
    ("said", "phrase", "first_hearing", "found"),
    [
        ("Goodbye!", "goodbye", "But die.", True),
        ("Good night!", "goodbye", "But die.", False),
        ("Your order number is four five two one.", "4521", "It is for five to won.", True),
        ("Your order number is four nine two one.", "4521", "It is for fine to one.", False),
        (SLURRED, "order number", "What is your water number?", True),
        (SLURRED, "phone number", "What is your water number?", False),
        ("What is your other number?", "order number", "", False),
        ("We are open on Monday.", "on Sunday", "", False),
    ],
)
def test_listening_again_finds_what_was_said_and_no_more(said, phrase, first_hearing, found):
    assert SHARED.run(finds(said, phrase, first_hearing)) == found
