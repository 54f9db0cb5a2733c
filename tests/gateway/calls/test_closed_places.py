"""What a caller hears of a closed place, through a real conversation and the real transfers."""

import asyncio
import dataclasses
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.support import rig as rigs
from tests.support.chat import in_process, tool_call, words
from tests.support.rig import instantly, persona, script
from trunkline import TransferError
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.brains.llm.brain import LlmBrain
from trunkline.agent.interfaces import BrainError
from trunkline.agent.text import opening
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.sip.sessions.refer import Outcome

PEOPLE = {"to": "sip:queue@pbx.example", "hours": {"mon-fri": "09:00-18:00"}}
KEYS = {"timezone": "America/Chicago", "transfers": {"people": PEOPLE}}
CLOSED = "Sorry, nobody is in right now. We open again on Monday at 9 AM."
MONDAY = datetime.fromisoformat("2027-01-11 09:00-06:00")


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """It is Friday evening. A REFER is noted, and answered."""

    def refer(to, headers, ring_s, finish):
        net.referred.append(to)
        finish(Outcome("answered"))
        return True

    def changed(attempts):
        net.outcomes = [each.outcome for each in attempts]

    net = SimpleNamespace(referred=[], outcomes=[], refer=refer)
    net.now = datetime.fromisoformat("2027-01-09 01:00Z")
    net.transfers = Transfers(net, None, None, None, changed)
    monkeypatch.setattr(opening, "now", lambda: net.now)
    monkeypatch.setattr(rigs.Rig, "transfer", staticmethod(net.transfers.transfer))
    return net


async def reply_to(agent, said):
    async with rigs.calling(agent) as rig:
        await asyncio.sleep(2)
        await rig.say(said, then_s=12)
        return " ".join(rig.texts[2:])


def with_intent(**keys):
    intent = {"examples": ["1"], "reply": "One moment.", "transfer": "people"}
    agent = persona(intents={"person": intent}, **KEYS, **keys)
    return dataclasses.replace(agent, brain=IntentBrain(agent.settings, agent.tools))


@instantly
async def test_an_intent_says_when_it_opens_and_is_put_through_once_it_has(network):
    assert await reply_to(with_intent(), "1") == CLOSED
    assert (network.outcomes, network.referred) == (["closed"], [])
    network.now = MONDAY
    assert await reply_to(with_intent(), "1") == "One moment."
    assert (network.outcomes, network.referred) == (["closed", "answered"], [PEOPLE["to"]])


@instantly
async def test_a_variable_may_be_named_opens():
    closed = {"closed": "{{opens}} opens again {opens}."}
    agent = dataclasses.replace(with_intent(phrases=closed), variables={"opens": "Acme"})
    assert await reply_to(agent, "1") == "Acme opens again on Monday at 9 AM."


@instantly
async def test_it_says_when_it_opens_in_the_agents_language():
    assert (await reply_to(with_intent(language="es"), "1")).endswith("abrir el lunes a las 9:00.")


@instantly
async def test_an_llm_is_told_when_it_opens(network):
    servers, requests = in_process(tool_call("transfer", '{"to": "people"}'), words("On Monday."))
    agent = persona(**KEYS)
    brain = LlmBrain(servers, "Help.", agent.tools)
    await reply_to(dataclasses.replace(agent, brain=brain), "A person, please.")
    told = requests[1]["messages"][-1]["content"]
    assert "closed (it opens on Monday, January 11, 2027 at 09:00 CST)" in told
    assert not network.referred


@pytest.mark.parametrize("warm", [False, True])
@instantly
async def test_a_tool_gets_the_outcome_and_the_time(warm):
    async def steps(call):
        with pytest.raises(TransferError) as error:
            await call.transfer("people", warm=warm)
        return error.value.outcome, error.value.opens_at

    await reply_to(persona(agent=script(steps, results := []), **KEYS), "Hello.")
    assert results == [("closed", MONDAY)]


@instantly
async def test_a_failing_agent_promises_no_person(network):
    async def broken(words, use_tool):
        raise BrainError("it is down")
        yield

    agent = persona(broken, human="people", **KEYS)
    assert await reply_to(agent, "Hello.") == f"{CLOSED} {agent.settings.phrases.apology}"
    assert (network.outcomes, network.referred) == (["closed"], [])


async def test_nor_does_one_that_has_lost_its_worker(network):
    async def play_last(words, audio):
        played.append(audio)

    played = []
    conversation = SimpleNamespace(
        persona=persona(human="people", **KEYS), play_last=play_last, language="en"
    )
    await StoredSpeech().apologise("worker_lost", conversation, network.transfers, 8000)
    assert (len(played), network.outcomes, network.referred) == (1, ["closed"], [])


@pytest.mark.parametrize(
    ("opens", "language", "said"),
    [
        ("04 13:30", "en", "today at 1:30 PM"),
        ("05 00:00", "en-GB", "tomorrow at 12 AM"),
        ("10 12:00", "en", "on Sunday at 12 PM"),
        ("11 09:00", "en", "on January 11 at 9 AM"),
        ("06 09:00", "de", "am Mittwoch um 9:00 Uhr"),
        ("11 09:00", "es-MX", "el 11 de enero a las 9:00"),
        ("05 01:00", "es", "mañana a la 1:00"),
        ("05 01:30", "it", "domani all'1:30"),
        ("05 01:00", "pt", "amanhã à 1:00"),
        ("05 09:00", "nl", "2027-01-05 09:00"),
    ],
)
def test_the_opening_is_put_as_a_person_would(opens, language, said):
    now, opens_at = (datetime.fromisoformat(f"2027-01-{each}Z") for each in ("04 12:45", opens))
    assert opening.Closure(now, opens_at).in_words(language) == said
