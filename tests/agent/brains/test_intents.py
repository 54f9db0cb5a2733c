import numpy as np
import pytest

from trunkline.agent.brains.embedder import shared_embedder
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.interfaces import BrainContext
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
    assert [part async for part in brain.reply([Turn("caller", said)], BrainContext(), None)] == [
        reply
    ]


async def test_the_key_that_chooses_an_intent_is_not_the_number_that_it_asks_for():
    intents = {"order": {"examples": ["1"], "ask_number": "Which?", "reply": "Found."}}
    brain = IntentBrain(AgentSettings(intents=intents), {})
    assert [part async for part in brain.reply([Turn("caller", "1#")], BrainContext(), None)] == [
        "Which?"
    ]


@pytest.mark.slow
def test_examples_are_embedded_in_small_batches_and_each_as_if_alone(monkeypatch):
    embedder, shapes = shared_embedder(), []
    texts = [f"Where is {'my ' * (n % 3)}order {n}?" for n in range(100)]
    texts.insert(50, "very " * 500)
    alone = np.concatenate([embedder([text]) for text in texts[48:53]])
    embed = embedder._embed
    monkeypatch.setattr(embedder, "_embed", lambda ids: shapes.append(ids.shape) or embed(ids))
    np.testing.assert_allclose(embedder(texts)[48:53], alone, atol=1e-5)
    tokens = [rows * length for rows, length in shapes]
    assert max(tokens) <= 256 and sum(tokens) < 1200 and len(shapes) < 10
