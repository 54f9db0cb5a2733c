from tests.support.rig import Rig, instantly, persona
from trunkline.common.tasks import background
from trunkline.gateway.calls.transfer import Transfers


@instantly
async def test_a_briefing_is_read_with_the_agents_region_and_pronunciations():
    agent = persona(language="en-GB", pronounce={"Acme": "ack me"})
    rig = Rig(agent)
    transfers = Transfers(caller=None, speech=rig, sip=None, media=None, changed=None)
    async with background(rig.tick()):
        await transfers._brief(agent, rig, "Acme's parcel was due on 1/5.")
    assert [text for text, *_ in rig.spoken] == ["ack me's parcel was due on the first of May."]
