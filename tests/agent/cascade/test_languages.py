"""A call that follows its caller's language. "<es>" marks what the recogniser hears as Spanish."""

import asyncio
import dataclasses

import pytest

from tests.agent.brains.llm import shop
from tests.support.chat import in_process, tool_call, words
from tests.support.rig import calling, instantly, persona, script
from trunkline import Agent, Call
from trunkline.agent.brains.intents import IntentBrain

BOTH = {"en": "john", "es-MX": "dave"}
SPANISH, ENGLISH = "<es> Quiero saber dónde está mi pedido.", "<en> I would rather speak English."
FRENCH = "<fr> Je voudrais parler à quelqu'un."


async def price(said, use_tool):
    yield "Sr. Gil: 3."


def with_intents(**keys):
    plain = persona(**keys)
    return dataclasses.replace(plain, brain=IntentBrain(plain.settings, plain.tools))


def voices(rig):
    return [voice for _, _, voice in rig.spoken]


@instantly
async def test_a_sentence_changes_the_voice_and_how_text_is_read_and_one_word_does_not():
    async with calling(price, languages=BOTH) as rig:
        await rig.say("<es> Gracias.", then_s=5)
        assert (rig.call.language, set(voices(rig))) == ("en", {"john"})
        rig.spoken.clear()
        await rig.say(SPANISH, then_s=5)
        assert rig.call.language == "es-MX"
        assert rig.spoken == [("señor Gil: tres.", False, "dave")]
        await rig.say("<en> Okay.", then_s=5)
        await rig.press("1#", then_s=5)
        assert set(voices(rig)) == {"dave"}
        await rig.say(ENGLISH, then_s=5)
        assert (rig.call.language, voices(rig)[-1]) == ("en", "john")
    assert " ".join(turn.language for turn in rig.turns) == "en es en es es en es es es en en"
    assert rig.languages == ["en", "en", "es", "es"]
    assert {hint.languages for hint in rig.hints} == {("en", "es")}


@instantly
async def test_a_dropped_speculation_changes_no_language():
    async with calling(languages=BOTH) as rig:
        await rig.say("<es> Casa de las Américas", then_s=0.45)
        assert voices(rig) == ["john", "dave"] and rig.call.language == "en"
        await rig.say("<en> is the name of my hotel.", then_s=8)
        assert voices(rig)[-1] == "john" and rig.call.language == "en"
    assert [turn.language for turn in rig.turns] == ["en"] * 3


@instantly
async def test_fillers_and_phrases_are_the_languages_own_or_the_authors_for_it():
    async def slow(said, use_tool):
        await asyncio.sleep(2)
        yield "Ya."

    own = {"es": {"phrases": {"still_there": "¿Hola?"}}}
    english = {"still_there": "Anyone?", "giving_up": "Bye."}
    async with calling(slow, languages=BOTH, phrases=english, translations=own) as rig:
        await rig.say(SPANISH, then_s=40)
    assert rig.texts[2:] == [
        "Un momento, por favor. Ya.",
        "¿Hola?",
        "No le oigo, así que voy a finalizar la llamada. Hasta luego.",
    ]


@pytest.mark.parametrize(
    ("own", "filler"), [({}, "Un momento, por favor."), ({"order_status": "Miro."}, "Miro.")]
)
@instantly
async def test_a_tools_english_filler_is_not_given_to_the_spanish_voice(own, filler):
    async def look(said, use_tool):
        await use_tool("order_status", shop.ORDER)
        yield "Ya."

    keys = {"languages": BOTH, "translations": {"es": {"tool_fillers": own}}}
    async with calling(look, shop.agent, **keys) as rig:
        await rig.say(SPANISH, then_s=5)
        await rig.say(ENGLISH, then_s=5)
    assert rig.texts[2::2] == [f"{filler} Ya.", "Let me see. Ya."]


@instantly
async def test_a_german_agent_asks_reads_back_and_understands_in_german():
    def steps(call):
        return call.collect_digits("Ihre Nummer?", count=2, confirm=True)

    async with calling(None, script(steps, results := []), language="de", after_s=3) as rig:
        await rig.say("vier zwo", then_s=6)
        await rig.say("Genau.", then_s=15)
    assert results == ["42"]
    assert rig.texts[2] == "Ich habe 4, 2 notiert. Ist das richtig?"
    assert rig.texts[-1] == "Sind Sie noch da?"
    assert {hint.languages for hint in rig.hints} == {()}


@pytest.mark.parametrize("secure", [False, True])
@instantly
async def test_a_tools_question_keeps_its_language_and_takes_an_answer_in_another(secure):
    def steps(call):
        return call.collect_digits("Your number?", count=4, secure=secure)

    async with calling(None, script(steps, results := []), languages=BOTH, after_s=3) as rig:
        await rig.say("<es> Mi número es cuatro cinco dos uno.", then_s=5)
    assert (results, rig.call.language, rig.turns[1].language) == (["4521"], "en", "es")


@instantly
async def test_intents_reply_in_the_calls_language_and_own_up_to_one_that_they_lack():
    intents = {"hours": {"examples": ["1"], "reply": "Nine."}}
    own = {"es": {"intents": {"hours": {"reply": "Nueve."}}}}
    async with calling(with_intents(languages=BOTH, intents=intents, translations=own)) as rig:
        await rig.press("1#", then_s=3)
        await rig.say(SPANISH, then_s=6)
        await rig.press("1#", then_s=3)
        await rig.say(FRENCH, then_s=8)
    assert rig.texts[2::2] == [
        "Nine.",
        "Disculpe, no le he entendido.",
        "Nueve.",
        "Lo siento, no hablo ese idioma. ¿Puede decirlo en español?",
    ]


@instantly
async def test_with_one_language_another_is_recorded_as_said_and_is_not_asked_for_for_ever():
    agent = with_intents(intents={"hours": {"examples": ["1"], "reply": "Nine."}}, max_reprompts=1)
    async with calling(agent) as rig:
        await rig.say("<es> 1.", then_s=3)
        await rig.say(SPANISH, then_s=8)
        await rig.say(SPANISH, then_s=8)
    assert rig.texts[2] == "Nine."
    assert [(turn.language, turn.text) for turn in rig.turns[3:5]] == [
        ("es", "Quiero saber dónde está mi pedido."),
        ("en", "Sorry, I do not speak that language. Could you say it in English?"),
    ]
    assert rig.conversation.end_reason == "not_understood"


def user_messages(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"][1:]


@instantly
async def test_an_llm_is_told_of_each_change_and_each_request_starts_as_the_last_did():
    servers, requests = in_process(lambda request: words("Ok."))[:2]
    async with calling(shop.persona(servers, languages=BOTH)) as rig:
        for said in (ENGLISH, SPANISH, "<es> Es el de ayer.", FRENCH):
            await rig.say(said, then_s=4)
    assert user_messages(requests[-1]) == [
        "[From here on, answer in English.] I would rather speak English.",
        "[From here on, answer in Spanish.] Quiero saber dónde está mi pedido.",
        "Es el de ayer.",
        "[The caller is speaking French, which your voice cannot. Answer in Spanish, and say that "
        "you can only speak English or Spanish.] Je voudrais parler à quelqu'un.",
    ]
    for request in requests:
        assert request["messages"] == requests[-1]["messages"][: len(request["messages"])]


@instantly
async def test_an_english_llm_gets_a_note_only_once_another_language_is_spoken():
    servers, requests = in_process(lambda request: words("Ok."))[:2]
    async with calling(shop.persona(servers)) as rig:
        for said in (ENGLISH, SPANISH):
            await rig.say(said, then_s=4)
    first, second = user_messages(requests[-1])
    assert first == "I would rather speak English."
    assert second.startswith(
        "[The caller is speaking Spanish, which your voice cannot. Answer in E"
    )
    assert set(voices(rig)) == {None}


@pytest.mark.parametrize(
    ("front", "back", "language", "greeting"),
    [
        (BOTH, {"languages": {"en": "ann", "es": "eva"}}, "es", ("Sales.", "ann")),
        (
            BOTH,
            {"languages": {"en": "ann", "es": "eva"}, "translations": {"es": {"greeting": "Sí."}}},
            "es",
            ("Sí.", "eva"),
        ),
        ({}, {"languages": {"en": "ann", "es": "eva"}}, "es", ("Sales.", "ann")),
        (BOTH, {"languages": {"fr": "luc", "en": "ann"}}, "fr", ("Sales.", "luc")),
        (BOTH, {}, "en", ("Sales.", None)),
    ],
)
@instantly
async def test_a_hand_over_keeps_the_callers_language_if_it_can(front, back, language, greeting):
    async def pass_on(said, use_tool):
        await use_tool("hand_over", '{"to": "sales"}')
        yield ""

    first = persona(pass_on, languages=front, hand_overs=["sales"])
    first.colleagues["sales"] = persona(name="sales", greeting="Sales.", **back)
    async with calling(first) as rig:
        await rig.say(SPANISH, then_s=4)
    assert (rig.call.language, rig.spoken[-1][::2]) == (language, greeting)


@instantly
async def test_a_tool_sees_the_language_of_the_turn_that_called_it():
    agent = Agent()

    @agent.tool
    async def which(call: Call) -> str:
        """Say which language it is."""
        return call.language

    servers = in_process(tool_call("which", "{}"), words("Ya."))[0]
    async with calling(shop.persona(servers, agent, languages=BOTH)) as rig:
        await rig.say(SPANISH, then_s=4)
    assert rig.turns[-1].tools[0].result == "es-MX"
