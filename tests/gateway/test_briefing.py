import asyncio
import contextlib

import pytest

from tests.support.rig import Rig, instantly, persona
from trunkline.common.tasks import background
from trunkline.gateway.calls.answers.briefing import Briefing
from trunkline.settings.telephony import TransferSettings


@contextlib.asynccontextmanager
async def on_the_line(rig, briefing):
    rig.send = lambda command: None

    async def hear():
        while True:
            rig.on_event(await rig.events.get())

    async with briefing.listening(), background(rig.tick(), hear()):
        yield


async def brief(agent, summary, **place):
    """Returns the outcome, and the sentences that were spoken."""
    rig, place = Rig(agent), TransferSettings(to="201", detect_machines=False, **place)
    briefing = Briefing(rig, rig, agent.settings, place, summary)
    async with on_the_line(rig, briefing):
        outcome = await briefing.outcome()
    return outcome.name, [text for text, *_ in rig.spoken]


@instantly
async def test_a_briefing_is_read_with_the_agents_region_and_pronunciations():
    agent = persona(language="en-GB", pronounce={"Acme": "ack me"})
    briefed = await brief(agent, "Acme's parcel was due on 1/5.")
    assert briefed == ("answered", ["ack me's parcel was due on the first of May."])


@instantly
async def test_the_key_is_asked_for_by_its_name_in_the_agents_language():
    outcome, spoken = await brief(persona(language="fr"), "Un colis.", accept_key="#")
    assert outcome == "no_answer"
    assert spoken[:4] == ["Un colis.", "Appuyez sur dièse pour prendre l'appel."] * 2


@instantly
async def test_with_a_key_a_queue_hears_the_summary_since_someone_may_pick_up_without_a_word():
    agent, place = persona(), TransferSettings(to="201", accept_key="1")
    rig = Rig(agent)
    briefing = Briefing(rig, rig, agent.settings, place, "A parcel.")
    async with on_the_line(rig, briefing):
        outcome = asyncio.ensure_future(briefing.outcome())
        await asyncio.sleep(0.3)
        await rig.say("Your call is important to us.", 2, then_s=10)
        assert [text for text, *_ in rig.spoken].count("A parcel.") == 2 and not outcome.done()
        await rig.press("1")
        assert (await outcome).name == "answered"


def test_a_key_may_be_a_number_and_makes_the_transfer_warm():
    place = TransferSettings(to="201", accept_key=0)
    assert (place.accept_key, place.warm) == ("0", True)


@pytest.mark.parametrize(
    "keys",
    [*({"accept_key": key} for key in ("12", "", "x", True)), {"accept_key": "1", "warm": False}],
)
def test_a_key_that_nobody_could_press_is_refused(keys):
    with pytest.raises(ValueError, match="accept_key"):
        TransferSettings(to="201", **keys)
