"""A user's tools, run on a fake call. The scripted rig shows that a real conversation agrees."""

import pytest

from tests.support.rig import calling, instantly, script
from trunkline import Call, TransferError
from trunkline.testing import FakeCall, Transfer


async def account(call: Call):
    return await call.collect_digits("Your account?", count=4, confirm=True, attempts=2)


async def code(call: Call):
    return await call.ask("Your code?", kind="code", pattern=r"[A-Z]\d\d", accept="B15".__eq__)


async def pin(call: Call):
    digits = await call.collect_digits("Your PIN?", count=4, secure=True)
    await call.say(f"It is {digits}.")
    return digits


@pytest.mark.parametrize(
    ("tool", "answers", "result"),
    [
        (account, ["Four five two one.", "Yes."], "4521"),
        (account, ["Four five two one.", "No.", "4 5 2 2.", "Yes."], "4522"),
        (account, ["One second, please.", "4521.", "Yes."], "4521"),
        (account, [], ""),
        (code, ["B as in Bravo, fifteen."], "B15"),
        (code, ["B 50.|B 15.", "Yes."], "B15"),
        (code, ["B 50.|B 15.", "Did you say B 15?", "B 15 was my old one."], ""),
        (code, ["B 50.|B 15.", "B 15.", "Yes."], "B15"),
        (code, ["B 50."], ""),
        (pin, ["7 3 9 5."], "7395"),
    ],
)
@instantly
async def test_a_tool_gets_and_says_what_it_would_on_a_call(tool, answers, result):
    fake, results = FakeCall([answer.split("|") for answer in answers]), []
    async with calling(agent=script(tool, results), greeting="", after_s=3) as rig:
        for answer in answers:
            await rig.say(answer, then_s=8)
        await rig.say("", level_db=-200, then_s=0 if results else 25)
    assert [await tool(fake)] == results == [result]
    real = " ".join(text for _, text in rig.call.transcript).split()
    assert (said := " ".join(text for _, text in fake.transcript).split()) == real[: len(said)]
    assert "7395" not in "".join(fake.said)


async def test_what_a_tool_did_with_the_call_can_be_asserted():
    call = FakeCall("4521#", caller="100", headers={"X-Tier": "gold"})
    assert (call.caller, call.headers["x-tier"], await call.collect_digits()) == (
        "100",
        "gold",
        "4521",
    )
    await call.send_dtmf("1a")
    await call.hand_over("billing")
    assert (call.dtmf_sent, call.handed_over_to, call.hung_up) == ("1A", "billing", False)
    await call.transfer("person", summary="A refund.")
    assert call.transfers == [Transfer("person", "A refund.")] and call.hung_up
    assert await call.say("Hello?") == "" and call.said == []


async def test_a_transfer_can_be_made_to_fail_and_nothing_is_asked_after_a_hang_up():
    call = FakeCall(["Yes."], transfer_failure="busy")
    with pytest.raises(TransferError) as failure:
        await call.transfer("person")
    assert failure.value.outcome == "busy" and not call.hung_up
    await call.hang_up()
    assert await call.ask("Anything else?") == "" and call.hung_up


async def test_a_call_in_another_language_has_its_phrases_words_and_order_of_dates():
    call = FakeCall(["cuatro dos", "Así es.", "3/4/1990"], language="es_es")
    assert await call.collect_digits("¿Su número?", confirm=True) == "42"
    assert await call.ask("¿Su fecha de nacimiento?", kind="date") == "1990-04-03"
    assert (call.language, call.said[1]) == ("es-ES", "He anotado 4, 2. ¿Es correcto?")


def test_a_private_call_has_only_the_asserted_number():
    call = FakeCall(asserted_caller="+15555550123", private=True)
    assert (call.caller, call.asserted_caller, call.private) == ("anonymous", "+15555550123", True)
