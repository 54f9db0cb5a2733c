import json

import numpy as np
import pytest

from trunkline.agent.brains.embedder import shared_embedder
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.interfaces import BrainContext
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.settings.agents import AgentSettings
from trunkline.settings.sections import Settings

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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("said", "hang_up", "first"),
    [
        *[(said, True, "No.") for said in ("Go.", "Um, go.")],
        *[(said, True, "Bye") for said in ("Bye!", "Bye now.", "Um, bye.")],
        ("Go.", False, "Bye"),
    ],
)
async def test_one_stray_word_does_not_end_the_call(said, hang_up, first):
    bye = {"examples": ["Goodbye.", "Bye."], "reply": "Bye", "hang_up": hang_up}
    brain = IntentBrain(AgentSettings(fallback="No.", intents={"bye": bye}), {})
    assert await anext(brain.reply([Turn("caller", said)], BrainContext(), None)) == first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("said", "reply"), [("Sure.", "yes"), ("Correct.", "yes"), ("Yup.", "yes"), ("Nah.", "no")]
)
async def test_but_a_yes_or_a_no_in_other_words_does(said, reply):
    examples = {"yes": ["Yes.", "Yes, I will come."], "no": ["No.", "I cannot make it."]}
    intents = {k: {"examples": v, "reply": k, "hang_up": True} for k, v in examples.items()}
    brain = IntentBrain(AgentSettings(intents=intents), {})
    assert await anext(brain.reply([Turn("caller", said)], BrainContext(), None)) == reply


SHOP = {
    "hours": ["When are you open?", "¿A qué hora abren?", "¿Cuál es su horario?"],
    "order": ["Where is my order?", "¿Dónde está mi pedido?", "Wo ist meine Bestellung?"],
    "person": ["Quiero hablar con una persona", "Je veux parler à quelqu'un"],
    "bye": ["Goodbye", "Adiós", "Au revoir", "Auf Wiederhören"],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "usual"),
    [({"language": "es-MX"}, "en"), ({"languages": {"en": "", "es": ""}}, "en"), ({}, "es")],
)
async def test_other_languages_are_matched_by_meaning_and_a_courtesy_is_no_intent(keys, usual):
    intents = {name: {"examples": texts, "reply": name} for name, texts in SHOP.items()}
    if "languages" in keys:
        keys = keys | {"translations": {"es": {"intents": {n: {"reply": "-"} for n in SHOP}}}}
    agents = {"a": {"fallback": "No.", "intents": intents, **keys}}
    brain = AgentDirectory(Settings(agents=agents, recognizer={"language": usual})).find("a").brain
    expected = {
        "¿Cuándo cierran?": "hours",
        "What time do you close?": "hours",
        "Quiero saber el estado de mi pedido.": "order",
        "Wo bleibt mein Paket?": "order",
        "Quiero hablar con un agente.": "person",
        "Adiós.": "bye",
    }
    unrelated = "Gracias.|Muchas gracias.|Bonjour.|Sí.|¿Cuánto cuesta?|¿Cuál es su nombre?"
    expected |= dict.fromkeys(unrelated.split("|"), "No.")
    for said, reply in expected.items():
        parts = brain.reply([Turn("caller", said)], BrainContext(), None)
        assert (said, [part async for part in parts]) == (said, [reply])


@pytest.mark.slow
def test_the_multilingual_model_gives_the_vector_that_transformers_does():
    vector = shared_embedder("es")(["¿a qué hora abren?"])[0]
    np.testing.assert_allclose(vector[:4], [0.04584, -0.05809, 0.00886, 0.00592], atol=3e-4)


@pytest.mark.parametrize(("language", "summary"), [("en-GB", "The caller said: 0"), ("de", "0")])
async def test_a_briefing_has_english_words_only_for_an_english_voice(language, summary):
    async def use_tool(name, arguments):
        orders.append(json.loads(arguments))
        return ToolUse(name, arguments, ok=True)

    orders, intents = [], {"person": {"examples": ["0"], "transfer": "desk"}}
    settings = AgentSettings(intents=intents, transfers={"desk": {"to": "sip:desk@127.0.0.1"}})
    context = BrainContext(language=language, languages=[language])
    async for _ in IntentBrain(settings, {}).reply([Turn("caller", "0")], context, use_tool):
        pass
    assert orders == [{"to": "desk", "summary": summary}]
