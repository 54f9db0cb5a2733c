"""Callers who mumble, never stop, need time, or are in a room where others talk."""

import asyncio
import dataclasses
import math

import pytest

from tests.support.rig import calling, instantly, persona
from trunkline import TransferError
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.cascade.turns.monologue import LONGEST_TALK_S
from trunkline.contracts.wire import Hint

HUMAN = {"human": "desk", "transfers": {"desk": "200"}}
MISSED = "Sorry, I missed that. Could you say it again?"
GOODBYE = "Sorry, I cannot understand you, so I will end the call. Goodbye."


def menu(**keys):
    """An intents agent that needs no model."""
    intents = {
        "one": {"examples": ["1"], "reply": "Yes."},
        "two": {"examples": ["2"], "reply": "Yes.", "ask_number": keys.pop("ask_number", "")},
    }
    plain = persona(intents=intents, fallback="Pardon?", **keys)
    return dataclasses.replace(plain, brain=IntentBrain(plain.settings, {}))


def saying(*replies):
    async def reply(words, use_tool):
        yield next(left)

    left = iter(replies)
    return reply


@instantly
async def test_clear_speech_without_words_is_asked_for_again_but_a_cough_is_not():
    async with calling() as rig:
        await rig.say("(coughs)", then_s=2)
        assert rig.texts == ["Hi."]
        await rig.say("~", then_s=5)
    assert rig.texts == ["Hi.", MISSED]


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        (persona, ["~"] * 4),
        (persona, ["!fail"] * 4),
        (menu, ["Blah blah.", "~", "Blah blah.", "Blah blah."]),
        (lambda: persona(saying(*["Sorry, I didn't catch that."] * 4)), ["Blah blah."] * 4),
    ],
)
@instantly
async def test_the_fourth_misunderstanding_in_a_row_ends_in_a_goodbye(agent, said):
    async with calling(agent()) as rig:
        for text in said:
            assert not rig.conversation.ending
            await rig.say(text, then_s=7)
        assert rig.running.done()
    assert rig.texts[-1] == GOODBYE and rig.conversation.end_reason == "not_understood"


@instantly
async def test_a_turn_that_is_understood_starts_the_count_afresh():
    async with calling(menu()) as rig:
        for text in ["Blah blah."] * 3 + ["1"] + ["Blah blah."] * 3:
            await rig.say(text, then_s=5)
    assert not rig.conversation.ending and rig.texts[-1] == "Pardon?"


@pytest.mark.parametrize("outcome", [None, TransferError("busy")])
@instantly
async def test_a_caller_who_is_not_understood_goes_to_the_human(outcome):
    async with calling(max_reprompts=0, **HUMAN) as rig:
        rig.outcomes.put_nowait(outcome)
        await rig.say("~", then_s=20)
        assert rig.running.done()
    assert rig.orders[0][:2] == (
        "Sorry, I cannot understand you. I will put you through to someone.",
        "desk",
    )
    assert rig.texts[-1].endswith(f"could not reach anyone. {GOODBYE}") == bool(outcome)


@pytest.mark.parametrize(("text", "gap_s"), [("and on", 0.15), ("And so on.", 0.7), ("~", 0.15)])
@instantly
async def test_a_line_that_never_stops_talking_hears_a_whole_reply(text, gap_s):
    async with calling(saying(*["This is the whole of my reply."] * 99)) as rig:
        while rig.now_s < LONGEST_TALK_S + 12:
            await rig.say(text, 3, then_s=gap_s)
    whole = [turn for turn in rig.turns[1:] if turn.role == "agent" and not turn.interrupted]
    assert [turn.text for turn in whole] == [
        MISSED if text == "~" else "This is the whole of my reply."
    ]
    assert LONGEST_TALK_S < whole[0].start_s < LONGEST_TALK_S + 6


@instantly
async def test_a_brisk_conversation_is_no_endless_talk_and_can_still_interrupt():
    async with calling(saying(*["Yes."] * 20, "This goes on for a long, long while.")) as rig:
        for _ in range(21):
            await rig.say("Is it so?", then_s=1.3)
        await rig.say("No, stop.", then_s=1)
    assert rig.now_s > LONGEST_TALK_S and any(turn.interrupted for turn in rig.turns[-3:])


@instantly
async def test_a_caller_who_asks_for_time_gets_it():
    async with calling(menu()) as rig:
        await rig.say("Give me a minute, I'll find it.", then_s=30)
        await rig.say("~", then_s=55)
        assert rig.texts[2:] == ["Of course, take your time."]
        await asyncio.sleep(8)
        assert rig.texts[3:] == ["Are you still there?"]


@instantly
async def test_talk_far_below_the_caller_is_ignored_until_they_seem_to_have_gone():
    async with calling(after_s=0.2) as rig:
        assert -45 < rig.faintest_db < -30  # the greeting is not stopped by a murmur
        await asyncio.sleep(1)
        assert rig.faintest_db == -math.inf
        await rig.say("Are you open?", then_s=0.8)
        await rig.say("Pass the salt, please.", level_db=-45, then_s=2)
        await rig.say("And later?", level_db=-34, then_s=3)
        assert rig.texts[2:] == ["You said Are you open?", "And later?", "You said And later?"]
        await asyncio.sleep(11)
        await rig.say("I am here.", level_db=-50, then_s=3)
    assert rig.texts[-3:] == ["Are you still there?", "I am here.", "You said I am here."]


@instantly
async def test_a_quiet_caller_is_heard_and_a_cough_or_a_shout_does_not_shut_them_out():
    async with calling() as rig:
        await rig.say("(coughs)", level_db=-5, then_s=1)
        await rig.say("Hello there?", level_db=-52, then_s=1)
        await rig.say("No, stop.", level_db=-52, then_s=3)
        await rig.say("I said stop!", level_db=-3, then_s=3)
        await rig.say("Thank you.", level_db=-26, then_s=3)
    assert len([turn for turn in rig.turns if turn.role == "caller"]) == 4


@instantly
async def test_the_room_before_a_callers_first_words_is_not_part_of_them():
    async with calling() as rig:
        await rig.say("pass the salt and", level_db=-48, then_s=0.2)
        await rig.say("Are you open?", then_s=3)
    assert rig.texts[1] == "Are you open?"


@instantly
async def test_a_brains_own_question_steers_recognition_and_ends_the_wait():
    replies = (
        "What is your zip code? It is on the label.",
        "Sorry, say that again?",
        "Thanks.",
        "Ok.",
    )
    async with calling(saying(*replies), vocabulary=["Acme"]) as rig:
        for text in ("Hello there.", "1 9 0 8 3", "1 9 0 8|1 9 0 0 8", "Bye now."):
            await rig.say(text, then_s=5)
    expected = [None, "digits", "digits", None]
    assert rig.hints == [Hint(kind, ("Acme",)) for kind in expected]
    assert rig.turns[4].delay_s < 0.6 and rig.texts[5] == "1 9 0 0 8"


@pytest.mark.parametrize(
    ("ask_number", "most_s"), [({"prompt": "Numéro?", "count": 4}, 0.6), ("Numéro?", 1.8)]
)
@instantly
async def test_an_intent_can_state_its_numbers_length(ask_number, most_s):
    async with calling(menu(ask_number=ask_number)) as rig:
        rig.conversation._parts.speaker.say("Numéro?")
        await asyncio.sleep(1.5)
        await rig.say("4 5 2 1", then_s=4)
    assert rig.hints[-1].expected == "digits" and most_s - 0.3 < rig.turns[-1].delay_s < most_s


@instantly
async def test_a_cough_in_a_quiet_callers_turn_is_not_their_level():
    async with calling() as rig:
        await rig.say("(coughs)", 0.3, level_db=-12, then_s=0.15)
        await rig.say("Where is my order?", level_db=-33, then_s=4)
    assert rig.faintest_db == -51


@instantly
async def test_speech_that_is_missed_over_the_agent_or_after_a_wait_is_asked_for_again():
    async with calling(menu(greeting="Welcome to the shop, where all is well.")) as rig:
        await rig.say("~", 3, then_s=8)
        assert rig.texts[1:] == [MISSED]
        await rig.say("Give me a minute.", then_s=10)
        await rig.say("Hmm, where is it?", then_s=40)
        await rig.say("~", 3, then_s=5)
    assert rig.texts[-2:] == ["Pardon?", MISSED]
