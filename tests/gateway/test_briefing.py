import pytest

from tests.support.rig import Rig, instantly, persona
from trunkline.common.tasks import background
from trunkline.gateway.calls.answers.briefing import Briefing
from trunkline.settings.telephony import TransferSettings


async def brief(agent, summary, **place):
    """Returns the outcome, and the sentences that were spoken."""
    rig, place = Rig(agent), TransferSettings(to="201", detect_machines=False, **place)
    rig.send = lambda command: None

    async def hear():
        while True:
            rig.on_event(await rig.events.get())

    briefing = Briefing(rig, rig, agent.settings, place, summary)
    async with briefing.listening(), background(rig.tick(), hear()):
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
