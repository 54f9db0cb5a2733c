import pytest

from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.transcript import Turn
from trunkline.settings.agents import AgentSettings

MENU = {
    "sales": {"examples": ["1"], "reply": "Sales."},
    "help": {"examples": ["2"], "reply": "Help."},
}


@pytest.mark.parametrize(
    ("said", "reply"),
    [("1", "Sales."), ("2#", "Help."), ("Um. 2", "Help."), ("12", "No."), ("I have 1", "No.")],
)
async def test_a_menu_takes_its_own_keys_also_after_words(said, reply):
    brain = IntentBrain(AgentSettings(fallback="No.", intents=MENU), {})
    assert [part async for part in brain.reply([Turn("caller", said)], None, None)] == [reply]
