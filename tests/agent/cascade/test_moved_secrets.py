"""What a gateway hides of a secret or a card that was given to the one before it."""

import pytest

from tests.agent.cascade.test_resuming import CARD, booking, moved, with_llm
from tests.support.rig import calling, instantly
from trunkline.agent.privacy.redaction import HIDDEN, Redactor
from trunkline.agent.transcript import Turn

QUESTIONS = {
    "order": "What is your order number?",
    "again": "Please enter your PIN, followed by the pound key.",
    "booking": "What is your confirmation code?",
    "block it": "I can block the card. What is your phone number?",
    "more": "How many would you like?",
    "code": "Your confirmation code is 5502.",
}


async def desk(words, use_tool):
    if words == "book it":
        await use_tool("book", "{}")
    yield QUESTIONS.get(words, "Noted.")


def asking(count):
    agent = booking([], lambda call: call.collect_digits("Your PIN?", count=count, secure=True))
    return with_llm(desk, agent, silence_s=0)


def callers(rig):
    return [turn.text for turn in rig.turns if turn.role == "caller"]


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize(
    ("secret", "before", "words", "kept"),
    [
        ("7391", "well", "7391", HIDDEN),
        ("7391", "well", "it was seven three nine one", f"it was {HIDDEN}"),
        ("7391", "order", "my PIN is 7391", f"my PIN is {HIDDEN}"),
        ("7391", "again", "7391", HIDDEN),
        ("73918264", "well", "my account is 7391 8264", f"my account is {HIDDEN}"),
        ("73918264", "more", "it is 73918264", f"it is {HIDDEN}"),
        ("7391", "order", "5502", "5502"),
        ("739", "more", "250", "250"),
        ("7391", "booking", "the code is 5502", "the code is 5502"),
        ("7391", "well", "I live at 5502 Main Street", "I live at 5502 Main Street"),
        ("7391", "well", "55021", "55021"),
    ],
)
@instantly
async def test_a_secret_that_is_said_again_is_told_by_its_length(
    secret, before, words, kept, planned
):
    async with calling(asking(len(secret))) as old:
        await old.say("book it", then_s=3)
        await old.press(secret, then_s=5)
        async with moved(old, planned=planned) as new:
            for each in ("hello", before):
                await new.say(each, then_s=5)
            async with moved(new, planned=True) as third:
                await third.say(words, then_s=8)
    assert callers(third)[-1] == third.brain.histories[-1][-1] == kept
    assert bool(third.silenced) == (HIDDEN in kept)
    assert secret not in repr([old.saved, new.saved, third.published, third.saved])


@pytest.mark.parametrize("groups", [["4000, 0566, 5566, 5556"], ["4000", "0566", "5566", "5556"]])
@instantly
async def test_a_cards_groups_and_the_agents_own_codes_are_not_taken_for_a_pin(groups):
    async with calling(asking(4)) as old:
        await old.say("book it", then_s=3)
        await old.press("7391", then_s=5)
        async with moved(old, planned=True) as new:
            for words in ("code", "I will pay by card", *groups):
                await new.say(words, then_s=6)
    assert callers(new)[-1] == "************5556" and "0566" not in repr(new.turns)
    assert QUESTIONS["code"] in new.texts


@pytest.mark.parametrize(
    ("language", "question"),
    [("es", "¿Cuál es su número de pedido?"), ("de", "Wie lautet Ihre Bestellnummer?")],
)
def test_a_question_for_another_value_is_known_in_other_languages(language, question):
    (redactor := Redactor()).restore(True, [4])
    assert redactor.redact_answer("5502", [Turn("agent", question, language=language)]) == "5502"
    assert redactor.redact_answer("5502", []) == HIDDEN


@pytest.mark.parametrize("keyed_before", ["7391", "73"])
@instantly
async def test_a_secret_that_is_keyed_again_is_not_kept(keyed_before):
    async with calling(asking(4)) as old:
        await old.say("book it", then_s=3)
        await old.press(keyed_before)
        async with moved(old, after_s=20) as new:
            await new.press("7391#", then_s=8)
    assert "7391" not in repr([new.published, new.brain.histories]) and not new.conversation.dtmf
    assert HIDDEN in callers(new)[-1]


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("4000 0566", ["5566 5556"], ["********"]),
        ("4000 0566", ["5566", "5556"], ["****", "****"]),
        ("4000 0566", ["4242 4242"], ["********"]),
        ("I will pay by card", ["0566 5566 5556"], ["************"]),
        ("4000 0566", [CARD], ["************4242"]),
        ("I lost my card", ["it ends in 5556"], ["it ends in 5556"]),
        ("4000 0566", ["order", "5566 5556"], ["order", "5566 5556"]),
        ("I lost my card", ["block it", "2125550100"], ["block it", "2125550100"]),
        (f"my card is {CARD}", ["my zip is 94110"], ["my zip is 94110"]),
        ("hello", ["5566 5556"], ["5566 5556"]),
    ],
)
@instantly
async def test_the_rest_of_a_card_that_was_cut_in_two_is_starred(before, after, kept):
    async with calling(with_llm(desk, silence_s=0)) as old:
        await old.say(before, then_s=5)
        async with moved(old, after_s=4) as new:
            for words in after:
                await new.say(words, then_s=6)
    assert callers(new)[1:] == kept
    assert bool(new.silenced) == ("*" in kept[-1])


@pytest.mark.parametrize("planned", [False, True])
@instantly
async def test_a_second_move_does_not_forget_the_cut(planned):
    async with calling(with_llm(desk, silence_s=0)) as old:
        await old.say("4000 0566", then_s=5)
        async with moved(old, after_s=4) as new, moved(new, after_s=4, planned=planned) as third:
            await third.say("5566 5556", then_s=6)
    assert callers(third)[-1] == "********"


@instantly
async def test_the_rest_of_a_keyed_card_is_starred():
    async with calling(with_llm(desk, silence_s=0)) as old:
        await old.press("4000056655")
        async with moved(old, after_s=0.2) as new:
            await new.press("665556#", then_s=30)
    assert (new.conversation.dtmf, callers(new)) == ("4000************#", ["******#"])
