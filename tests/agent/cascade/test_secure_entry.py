import asyncio

import pytest

from tests.support.rig import calling, instantly, script
from trunkline import Agent, Call
from trunkline.agent.privacy.redaction import HIDDEN

CARD = "4111111111111234"


def paying(got):
    return script(lambda call: call.collect_digits("Your card?", count=16, secure=True), got)


def kept(rig):
    return repr([rig.turns, rig.conversation.dtmf, rig.brain.histories, rig.orders])


@pytest.mark.parametrize("by_voice", [False, True])
@instantly
async def test_secure_digits_reach_the_tool_and_nothing_else(by_voice, caplog):
    agent, got = Agent(), []

    @agent.tool
    async def pay(call: Call) -> str:
        got.append(card := await call.collect_digits("Your card?", count=16, secure=True))
        await call.say(f"That is {' '.join(card)}, ending in {card[-4:]}.")
        return f"Charged {card[:4]}-{card[4:8]}-{card[8:12]}-{card[12:]}."

    @agent.tool
    async def crash() -> str:
        raise ValueError(got[0])

    async def reply(words, use_tool):
        yield (await use_tool("pay" if "pay" in words else "crash", "{}")).result

    async with calling(reply, agent) as rig:
        await rig.say("Can I pay?", then_s=2)
        assert rig.recording_muted
        await (rig.say(CARD, 5) if by_voice else rig.press(CARD))
        await asyncio.sleep(9)
        assert not rig.recording_muted
        await rig.say("Was it four " + "one " * 12 + "two three four?", 5, then_s=5)
    everything = repr(
        [rig.turns, rig.conversation.dtmf, rig.spoken, rig.brain.histories, caplog.text]
    )
    assert got == [CARD] and "ending in 1234" in everything and "ValueError" in everything
    assert not any(part in everything for part in ("4111", "4 1 1", "one one"))
    assert [turn.text for turn in rig.turns if turn.role == "caller"][1:] == [
        HIDDEN,
        f"Was it {HIDDEN}?",
    ]


@instantly
async def test_keys_stay_hidden_when_the_call_ends_amid_them():
    async with calling(None, script(lambda call: call.collect_digits(secure=True), [])) as rig:
        await rig.press("411")
    await rig.press("1")
    rig.conversation.close()
    assert rig.conversation.dtmf == "" and rig.recording_muted


@pytest.mark.parametrize("first", ["Sure.", "Okay, one second.", "Let me get my card."])
@instantly
async def test_it_stays_secure_while_the_caller_gets_ready(first):
    async with calling(None, paying(got := []), after_s=2) as rig:
        await rig.say(first, 0.5, then_s=9)
        assert rig.recording_muted
        await rig.say(CARD, 6, then_s=2)
    assert got == [CARD]


@instantly
async def test_digits_that_come_before_the_prompt_are_the_answer():
    greeting = "Please key in your card number now, and I will take it from there."
    async with calling(None, paying(got := []), greeting=greeting, after_s=2) as rig:
        assert rig.recording_muted
        await rig.press(f"{CARD}#", then_s=2)
    assert got == [CARD] and "4111" not in kept(rig)


@pytest.mark.parametrize("entries", [1, 2])
@instantly
async def test_digits_keyed_just_before_it_begins_are_not_kept_but_a_menus_key_is(entries):
    begin, got = asyncio.Event(), []

    async def steps(call):
        for _ in range(entries):
            await call.collect_digits("Which account?", count=1)
            await begin.wait()
            begin.clear()
            got.append(await call.collect_digits(count=6, secure=True))

    async with calling(None, script(steps, []), after_s=3) as rig:
        for pin in ("975310", "864209")[:entries]:
            await rig.press("2", then_s=2)
            await rig.press(pin[:3], then_s=0.1)
            begin.set()
            await asyncio.sleep(0.1)
            assert set(rig.conversation.dtmf) == {"2"}
            await rig.press(pin[3:], then_s=4)
            assert got[-1] == pin
    assert rig.conversation.dtmf == "2" * entries


@pytest.mark.parametrize("again", [CARD, CARD[:9]])
@instantly
async def test_a_secret_that_is_keyed_afterwards_is_not_kept_but_a_menus_key_is(again):
    async with calling(None, paying([]), after_s=2) as rig:
        for keys in (f"{CARD}#", f"{again}#", "2#"):
            await rig.press(keys, then_s=6)
    assert again[:6] not in kept(rig) and rig.conversation.dtmf == "2#"
    assert len(rig.silenced) == 1


@instantly
async def test_a_transfer_does_not_pass_the_digits_on():
    async def steps(call):
        card = await call.collect_digits(count=16, secure=True)
        await call.transfer("billing", summary=f"Card {card}", headers={"X-Card": card})

    async with calling(None, script(steps, []), transfers={"billing": "200"}) as rig:
        await rig.press(f"{CARD}#", then_s=2)
    assert rig.orders[0][2:] == (f"Card {HIDDEN}", None, {"X-Card": HIDDEN})
