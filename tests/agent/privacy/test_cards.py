"""Card numbers that come without being asked for securely."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agent.brains.llm.shop import persona
from tests.support.chat import in_process, tool_call, words
from tests.support.rig import calling, instantly, script
from trunkline import Agent, Call
from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.transcript import ToolUse, Turn

CARD, MASKED = "4556737586899855", "************9855"
GROUPS = re.findall("....", CARD)
IN_WORDS = (
    "four double five six, seven three seven five, eighty-six eighty-nine, nine eight five five"
)


def has_its_middle(text):
    return any(group in re.sub(r"[ ,-]", "", text) for group in GROUPS[1:3])


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (f"It is {CARD}, thanks.", f"It is {MASKED}, thanks."),
        *((gap.join(GROUPS), MASKED) for gap in (" ", "-", ", ", ". ", " and next ", "#")),
        (", ".join(CARD), MASKED),
        (f"Sure, {IN_WORDS}.", f"Sure, {MASKED}."),
        (f"Order 4521, card {CARD}, 12/27.", f"Order 4521, card {MASKED}, 12/27."),
        (f"{' '.join(GROUPS)} 1227", f"{MASKED} 1227"),
        (f"{' '.join(GROUPS)} 12/27", f"{MASKED} 12/27"),
        (f"{', '.join(GROUPS)} 1227", f"{MASKED} 1227"),
        (f"Card {' '.join(GROUPS)} 12 2027 123", f"Card {MASKED} 12 2027 123"),
        (f"{IN_WORDS}, twelve", f"{MASKED} 12"),
        (f"{CARD}1227123#", f"{MASKED}1227123#"),
        (f"4556{CARD}#", f"4556{MASKED}#"),
        ("My card is 4556737586899856.", "My card is ************9856."),
        ("The first 8 are 4556 7375, and the last 8 are 8689 9855.", f"The first 8 are {MASKED}."),
        ("4222222222222#", "*********2222#"),
        ("+4222222222222", None),
        (f"{CARD} 4556 7375", f"{MASKED} ********"),
        ("My phone is 455-673-7586, and the order is 899855.", None),
        (f"1{CARD}#", f"1{MASKED}#"),
        (f"4556 7375, no sorry, {CARD}", f"********, no sorry, {MASKED}"),
        ("3782 822463 10005", "***********0005"),
        ("5555555555554444 or 2223003122003222", "************4444 or ************3222"),
        ("6011111111111117 3056930009020004", "************1117 ************0004"),
        ("6205500000000000004", "***************0004"),
        ("4556737586899856", None),  # its check digit is wrong
        ("1234567812345670", None),  # no network's
        ("490154203237518", None),  # an IMEI
        ("9400 1118 9922 3197 4284 90", None),
        ("4556737586899855123456", None),
        ("Call 415-555-0134 about 4521 on 2027-01-05.", None),
    ],
)
def test_what_a_caller_says(said, shown):
    (turn,) = CardMasker().for_record([Turn("caller", said)], None)
    assert turn.text == (shown or said)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            f'{{"pan": {CARD}, "ids": [7, "{"-".join(GROUPS)}"]}}',
            f'{{"pan": {MASKED}, "ids": [7, "{MASKED}"]}}',
        ),
        (f"7 {CARD} 12 2027 123", f"7 {MASKED} 12 2027 123"),
        (f"[{', '.join(GROUPS)}]", None),
        (f"0.{CARD}", None),
        ('{"ean": "4222222222222", "phone": "+4556737586899855"}', None),
    ],
)
def test_what_a_program_writes(text, shown):
    assert CardMasker().text(text) == (shown or text)


PARTS = [*GROUPS, CARD, *"459", "one", "double four", "sixty", "card", "#", "*", "x", "$", "0.5"]


@given(
    st.lists(st.tuples(st.sampled_from(["caller", "agent"]), st.lists(st.sampled_from(PARTS)))),
    st.sampled_from([" ", ", ", "-", ""]),
    st.booleans(),
)
@settings(deadline=None, derandomize=True)
def test_any_call_can_be_masked_and_a_known_card_is_nowhere(said, gap, in_place):
    turns = [Turn("caller", f"It is {CARD}."), Turn("agent", "And your order number?")]
    turns += [Turn(role, gap.join(parts) or "Um.") for role, parts in said]
    for now_s in (0, None):
        shown = CardMasker(in_place).for_record(turns, now_s)
        assert not any(CARD in re.sub("[ ,-]", "", turn.text) for turn in shown)


def paying(got):
    """An LLM that repeats the digits that it is given, and passes a masked card to a tool."""
    agent = Agent()

    @agent.tool
    async def pay(number: str) -> str:
        got.append(number)
        return f"Charged {number}."

    def model(request):
        role, text = (request["messages"][-1][key] for key in ("role", "content"))
        if role == "user" and (mask := re.search(r"\*{12}\d{4}", text)):
            return tool_call("pay", json.dumps({"number": mask[0]}))
        return words("Paid." if role == "tool" else f"I have {text} Go on.")

    servers, requests = in_process(model)
    return persona(servers, agent), requests


@pytest.mark.parametrize(
    ("keyed", "pieces"),
    [
        (False, [CARD]),
        (False, GROUPS),
        (False, [CARD[:8], CARD[8:]]),
        (True, [f"{CARD}#"]),
        (True, GROUPS),
        (True, [CARD[:8], f"{CARD[8:]}1227#"]),
        (False, ["4556 7375", "Sorry, 1 second", "8689 9855 12 27"]),
    ],
)
@instantly
async def test_only_the_tool_gets_the_card_however_it_comes(keyed, pieces):
    agent, requests = paying(got := [])
    async with calling(agent) as call:
        await call.say("I want to pay by card.", then_s=6)
        began_s = call.now_s
        for piece in pieces:
            ended_s = call.now_s + (0.3 * len(piece) - 0.3 if keyed else 1)
            await (call.press(piece, then_s=9) if keyed else call.say(f"{piece}.", then_s=9))
        await call.say("Thank you.", then_s=3)
    assert got == [CARD]
    assert not has_its_middle(repr([call.published, call.call.transcript, requests[-1]]))
    assert not has_its_middle(repr(requests)) or len(pieces[0]) == 8
    assert MASKED in call.published[-1] and GROUPS[0] not in call.published[-1]
    assert call.conversation.dtmf == keyed * "".join(pieces).replace(CARD, MASKED)
    assert min(call.silenced)[0] < began_s and max(s[1] for s in call.silenced) > ended_s
    assert min(call.silenced)[0] > began_s - 1


@pytest.mark.parametrize("said", ["It is 4155550134.", "Order 45210001.", "Orders 4521, 4522."])
@instantly
async def test_other_numbers_reach_the_model_and_in_the_end_the_record(said):
    agent, requests = paying([])
    async with calling(agent) as call:
        await call.say(said, then_s=4)
        await call.press("45210002", then_s=4)
        assert call.turns[-1].provisional
        await asyncio.sleep(22)
    assert [m["content"] for m in requests[-1]["messages"][3::2]] == [said, "45210002"]
    assert said in call.published[-1] and "*" not in call.published[-1] and not call.silenced


@instantly
async def test_a_card_that_is_keyed_slowly_is_masked_and_erased_key_by_key():
    agent, _ = paying(got := [])
    async with calling(agent) as call:
        pressed_s = []
        for key in "4012888888881881":  # whose first 13 digits would make a card too
            pressed_s.append(call.now_s)
            await call.press(key, then_s=1.9)
        await asyncio.sleep(9)
    assert (call.conversation.dtmf, got[-1]) == ("************1881", "4012888888881881")
    assert all(any(a < at_s < b for a, b, _ in call.silenced) for at_s in pressed_s[:12])


@instantly
async def test_a_long_number_that_starts_like_a_card_is_whole_in_the_end():
    async with calling() as call:
        await call.press(keys := f"{CARD}123456#", then_s=5)
    assert call.conversation.dtmf == call.texts[1] == keys


def test_answers_to_two_questions_are_not_one_card():
    said = ["Your phone number?", CARD[:10], "And your order number?", CARD[10:]]
    turns = [Turn(("agent", "caller")[n % 2], text) for n, text in enumerate(said)]
    assert CardMasker().for_record(turns, None) == turns


@instantly
async def test_a_question_gets_the_digits_and_they_may_be_read_back():
    steps = script(lambda call: call.collect_digits("Your number?", confirm=True), got := [])
    async with calling(None, steps, after_s=2) as call:
        await call.say(f"{CARD}.", 5, then_s=14)
        await call.say("Yes.", then_s=2)
    assert got == [CARD] and "eight, five, five" in call.spoken[2][0]
    assert not has_its_middle(repr(call.published))
    back = call.turns[2]
    both = [stretch for stretch in call.silenced if stretch[2]]
    assert both[0][0] < back.start_s and both[-1][1] > back.end_s


@instantly
async def test_a_card_is_masked_in_a_traceback_and_for_the_person_who_takes_over(caplog):
    async def steps(call: Call):
        card = await call.collect_digits()
        try:
            await call.transfer("billing", summary=f"Card {card}", headers={"X-Card": card})
        finally:
            raise ValueError(card)

    async with calling(None, script(steps, []), transfers={"billing": "200"}) as call:
        call.outcomes.put_nowait(None)
        await call.press(f"{CARD}#", then_s=2)
    assert call.orders[0][2:] == (f"Card {MASKED}", None, {"X-Card": MASKED})
    assert f"ValueError: {MASKED}" in caplog.text


def test_stars_do_not_confirm_a_callers_guess_at_a_card_that_a_program_gave():
    card, guesses = "4556737586899855", "Is it 73758, or 73759?"
    (masker := CardMasker()).text(f"Their card is {card}.")  # as instructions do
    turns = [
        Turn("agent", "Found.", tools=[ToolUse("account", "{}", f"{card}, or 86899 for short")]),
        Turn("caller", guesses),
        Turn("agent", guesses, tools=[ToolUse("check", guesses, guesses)]),
        Turn("agent", "It is 4556 7375 86"),  # cut off
    ]
    for shown in (masker.for_record(turns, None), masker.for_model(turns)):
        assert shown[0].tools[0].result == "************9855, or ***** for short"
        assert shown[1:3] == turns[1:3] and shown[3].text == "It is **********"
