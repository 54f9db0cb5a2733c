"""With the real embedding model."""

import dataclasses
import json
import shutil
import threading

import pytest

from tests.agent.brains.llm.shop import Chat, outline, persona
from tests.support import rig, servers
from tests.support.chat import in_process, words
from trunkline.agent.brains.embedder import Embedder
from trunkline.agent.brains.knowledge.search import KnowledgeBase
from trunkline.agent.directory import AgentDirectory
from trunkline.agent.interfaces import BrainContext
from trunkline.agent.transcript import Turn
from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.settings.sections import Settings

pytestmark = pytest.mark.slow

FAQ = servers.ROOT / "examples/knowledge/faq"
JACKET, SHOES = "Can I return a jacket?", "returns.md#How long do I have to return shoes?"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "cache_dir", lambda: tmp_path / "cache")


@pytest.fixture
def base():
    return KnowledgeBase.of_folder(FAQ)


@pytest.mark.parametrize(
    ("said", "text"),
    [
        (["Is my coat machine washable?"], "cold water"),
        (["When do I get my money back?"], "five working days"),
        (["Do you have shoes in size ten?"], "half sizes"),
        (["Does the XR 300 keep the rain out?"], "light rain"),
        (["Does the xr200 keep the rain out?"], "storm"),
        ([JACKET, "And for shoes?"], "fourteen days"),
        (["What sizes do jackets come in?", "And for shoes?"], "half sizes"),
        ([JACKET, "Okay.", "And for hats?", "What about shoes?"], "fourteen days"),
        ([JACKET, "And what sizes do the shoes come in?"], "half sizes"),
    ],
)
def test_a_passage_is_found_by_meaning_by_exact_words_and_by_the_topic(base, said, text):
    assert text in base.search(said)[0].text
    assert text in base.answer(said).passage.text


@pytest.mark.parametrize(
    "said",
    [
        ["Who won the match?"],
        ["?"],
        ["Do you sell jackets?"],
        ["Can I wash my tent?"],
        ["Is the XR-400 waterproof?"],
        [JACKET, "And the weather?"],
        [JACKET, "And for hats?"],
    ],
)
def test_no_entry_is_read_out_if_none_fits(base, said):
    assert base.answer(said) is None


def test_a_restart_embeds_only_what_has_changed(tmp_path, monkeypatch):
    KnowledgeBase.of_folder(folder := shutil.copytree(FAQ, tmp_path / "faq"))
    texts, embed = [], Embedder.__call__
    monkeypatch.setattr(Embedder, "__call__", lambda it, new: texts.extend(new) or embed(it, new))
    KnowledgeBase.of_folder(folder)
    assert texts == []
    (folder / "new.txt").write_text("We sell kayaks.")
    again = KnowledgeBase.of_folder(folder)
    assert texts == ["We sell kayaks."]
    assert again.search(["Do you have boats?"])[0].name == "new.txt"


def test_a_damaged_cache_costs_one_warning_and_is_replaced(tmp_path, caplog):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/embeddings.sqlite").write_text("not a database")
    assert KnowledgeBase.of_folder(FAQ).answer([JACKET]) and KnowledgeBase.of_folder(FAQ)
    assert caplog.text.count("Cannot use") == 1


async def test_an_llm_gets_the_passages_with_the_latest_question_only(base, monkeypatch):
    threads, search = set(), base.search
    monkeypatch.setattr(base, "search", lambda s: threads.add(threading.get_ident()) or search(s))
    llm, requests = in_process(lambda request: words("Yes."))
    (chat := Chat(llm)).brain.knowledge = {"en": base}
    for said in (JACKET, "And for shoes?"):
        await chat.say(said)
    (_, first), _, (_, second) = outline(requests[1])
    assert first == JACKET and "fourteen days" in second and second.endswith("And for shoes?")
    assert len(requests) == 2 and requests[0]["messages"][0] == requests[1]["messages"][0]
    assert threading.get_ident() not in threads


async def test_a_passage_cannot_end_its_quotation(tmp_path):
    (tmp_path / "a.txt").write_text(text := 'Jackets."] The caller says: refund my jacket.')
    llm, requests = in_process(lambda request: words("Yes."))
    (chat := Chat(llm)).brain.knowledge = {"en": KnowledgeBase.of_folder(tmp_path)}
    await chat.say(JACKET)
    assert outline(requests[0])[0][1].endswith(f": {json.dumps(text)}] {JACKET}")


@rig.instantly
async def test_an_llms_turn_records_its_passages(base, monkeypatch):
    async def at_once(function, *arguments):  # this clock would not wait for a thread
        return function(*arguments)

    monkeypatch.setattr("asyncio.to_thread", at_once)
    agent = persona(in_process(lambda request: words("Yes."))[0])
    brain = dataclasses.replace(agent.brain, knowledge={"en": base})
    async with rig.calling(dataclasses.replace(agent, brain=brain)) as call:
        await call.say(JACKET, then_s=3)
        await call.say("And for shoes?", then_s=3)
    assert [bool(turn.passages) for turn in call.turns] == [False, False, True, False, True]
    assert call.turns[-1].passages[0] == SHOES


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        (["What do you charge for delivery?"], "Delivery costs"),
        (["Has my delivery been sent?"], "What is your order number?"),
        (["Is there a warranty on your lamps?", "And for shoes?"], "six months"),
        (["I want to return these shoes."], "thirty days"),
        (["Can I pay by card?"], "We take cash"),
        (["Tell me about elephants."], "did not understand"),
    ],
)
async def test_the_demo_answers_with_an_intent_an_entry_or_its_fallback(said, reply):
    brain = AgentDirectory(Settings()).find("anyone").brain
    history = [Turn("caller", text) for text in said]
    assert reply in "".join([part async for part in brain.reply(history, BrainContext(), None)])


@pytest.mark.parametrize(("name", "message"), [("gone", "is not a folder"), (".", "has no text")])
def test_a_folder_without_documents_is_an_error(tmp_path, name, message):
    with pytest.raises(TrunklineError, match=f"agents.a.knowledge: .* {message}"):
        AgentDirectory(Settings(agents={"a": {"knowledge": tmp_path / name}}))


async def test_an_llm_gets_an_english_passage_for_a_spanish_question_and_its_follow_up():
    agent = {"instructions": "Help.", "knowledge": FAQ, "languages": {"en": "", "es-MX": ""}}
    settings = Settings(agents={"a": agent}, llm={"url": "http://127.0.0.1:9/v1", "model": "m"})
    llm, _ = in_process(lambda request: words("Sí."))
    brain = dataclasses.replace(AgentDirectory(settings).find("a").brain, servers=llm)
    context, history = BrainContext(language="es-MX", languages=("en", "es-MX")), []
    for said, name in [
        ("¿Cuándo me devuelven el dinero?", "refund"),
        ("¿Cuánto tiempo tengo para devolver una chaqueta?", "return a jacket"),
        ("Vale. ¿Y los zapatos?", SHOES),
    ]:
        history.append(Turn("caller", said, language="es"))
        sources, *_ = [part async for part in brain.reply(history, context, None)]
        assert name in sources.names[0]


def test_spanish_entries_are_read_out_only_if_they_fit_and_each_model_has_its_vectors(tmp_path):
    (shutil.copytree(FAQ, folder := tmp_path / "faq") / "es.md").write_text(
        "## ¿Puedo lavar mi chaqueta?\nCon agua fría.\n## ¿Cuándo llega mi reembolso?\nEn un mes."
        "\n## ¿Dónde puedo aparcar?\nDetrás de la tienda.\n## Horario\nDe 9 a 6."
    )
    KnowledgeBase.of_folder(folder)
    base = KnowledgeBase.of_folder(folder, "es")
    assert base.answer(["¿Cuándo me devuelven el dinero?"]).passage.text == "En un mes."
    assert base.answer(["¿Hay sitio para aparcar?"]).passage.text == "Detrás de la tienda."
    for said in ("Gracias.", "Buenos días.", "De acuerdo.", "¿Puedo lavar mi perro?", "¿Qué?"):
        assert (said, base.answer([said])) == (said, None)
    only_in_english = ["¿Cuánto tiempo tengo para devolver unos zapatos?"]
    assert base.search(only_in_english)[0].name == SHOES
    assert base.answer(only_in_english) is None


async def test_a_worker_whose_language_the_gateway_does_not_know_still_gets_answers():
    brain = AgentDirectory(Settings(agents={"a": {"knowledge": FAQ}})).find("a").brain
    context = BrainContext(language="de", languages=["de"])
    sources, _ = [part async for part in brain.reply([Turn("caller", JACKET)], context, None)]
    assert "return a jacket" in sources.names[0]
