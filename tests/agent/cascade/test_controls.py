"""What tools and hooks do with their call."""

import asyncio

import pytest

from tests.support.rig import Rig, calling, instantly, persona, script
from trunkline import Agent, TransferError
from trunkline.common.tasks import background
from trunkline.settings.telephony import TransferSettings

PLACES = {"transfers": {"billing": "200"}}


@instantly
async def test_say_returns_what_was_heard():
    async def steps(call):
        return await call.say("Welcome."), await call.say("These are all of our terms, in full.")

    async with calling(None, script(steps, results := []), after_s=2.1) as rig:
        await rig.say("Please stop that.", then_s=4)
    assert results == [("Welcome.", "These are all of")]
    assert rig.texts == [
        "Hi. Welcome. These are all of",
        "Please stop that.",
        "You said Please stop that.",
    ]


@instantly
async def test_ask_gets_the_answer_in_place_of_the_brain_or_nothing_after_a_silence():
    async def steps(call):
        return await call.ask("What is your name?"), await call.ask("And your town?", wait_s=40)

    async with calling(None, script(steps, results := []), after_s=1.2) as rig:
        await rig.say("My name is Ada.", then_s=45)
    assert results == [("My name is Ada.", "")] and rig.brain.histories == []
    assert rig.texts[1:] == ["My name is Ada.", "And your town?"] and rig.turns[2].delay_s < 0.6


@instantly
async def test_what_was_said_before_a_question_is_not_its_answer():
    async def steps(call):
        await call.say("This will close your account for good.")
        return await call.ask("Shall I?")

    async with calling(None, script(steps, results := [])) as rig:
        await rig.say("Yes, that is my account.", then_s=3)
        await rig.say("No.", 0.2, then_s=2)
    assert results == ["No."]


@pytest.mark.parametrize(
    ("pieces", "count", "digits"),
    [
        (["Oh seven,", "double five.", "Um,", "for", "nine."], None, "075549"),
        (["It is 12.", "Thirty-four."], 4, "1234"),
        (["I do not know it."], 4, ""),
    ],
)
@instantly
async def test_spoken_digits_are_collected_across_pauses(pieces, count, digits):
    agent = script(lambda call: call.collect_digits("Go on.", count=count), results := [])
    async with calling(None, agent, after_s=2) as rig:
        for piece in pieces:
            await rig.say(piece, 0.5, then_s=2.5 if count else 1.2)
        await asyncio.sleep(2)
    assert results == [digits]


@pytest.mark.parametrize(("keys", "count"), [(["12", "34"], 4), (["1234#"], None), (["1234#"], 4)])
@instantly
async def test_keys_are_collected_and_may_cut_the_prompt_short(keys, count):
    agent = script(
        lambda call: call.collect_digits("Key it in now, please.", count=count), got := []
    )
    async with calling(None, agent) as rig:
        for some in keys:
            await rig.press(some, then_s=4)
    assert got == ["1234"] and rig.turns[0].interrupted and rig.conversation.dtmf == "".join(keys)


@pytest.mark.parametrize(("greeting", "said"), [("Sales.", "Sales."), ("", "You said Who sells?")])
@instantly
async def test_a_hand_over_changes_brain_and_voice_and_both_agents_see_the_end(greeting, said):
    async def reply(words, use_tool):
        await use_tool("hand_over", '{"to": "sales"}')
        yield "This is never said."

    agent, endings = Agent(), []
    agent.on_end(lambda call: endings.append((call.end_reason, call.transcript[-1])))
    front = persona(reply, agent, hand_overs=["sales"])
    front.colleagues["sales"] = persona(None, agent, "sales", greeting, voice="mia", language="de")
    async with calling(front) as rig:
        await rig.say("Who sells?", then_s=4)
        assert (rig.texts[-1], rig.turns[-1].agent, rig.spoken[-1][2]) == (said, "sales", "mia")
        await rig.say("Gut.", then_s=3)
    await rig.conversation.run_end_hooks("caller_hangup")
    assert endings == [("caller_hangup", ("agent", "You said Gut."))] * 2
    assert rig.languages == ["en", "de"] and rig.spoken_in == {"en", "de"}


@instantly
async def test_the_phone_rings_until_a_slow_start_hook_has_something_to_say():
    async def steps(call):
        await asyncio.sleep(5)
        await call.say("Hello, Ada.")

    async with calling(None, script(steps, []), greeting="", after_s=4.9) as rig:
        assert not rig.conversation.ready.is_set()
        await asyncio.sleep(2)
        assert rig.conversation.ready.is_set() and rig.texts == ["Hello, Ada."]


@instantly
async def test_after_the_end_nothing_waits_for_a_caller():
    async with calling() as rig:
        pass
    rig.conversation.close()
    assert await rig.call.say("Hello?") == await rig.call.ask("Hello?") == ""


async def transferring(words, use_tool):
    yield "One moment."
    yield (await use_tool("transfer", '{"to": "billing", "summary": "A refund."}')).result


@instantly
async def test_a_transfer_waits_for_what_was_said_and_ends_the_conversation():
    async with calling(transferring, **PLACES) as rig:
        rig.outcomes.put_nowait(None)
        await rig.press("#")
        await asyncio.wait_for(rig.running, 10)
    assert rig.orders == [("One moment.", "billing", "A refund.", None, {})]
    turn = rig.turns[-1]
    assert (turn.text, turn.interrupted, turn.tools[0].ok) == ("One moment.", False, True)


@instantly
async def test_a_transfer_that_fails_tells_the_agent_why_however_long_it_rang():
    async with calling(transferring, **PLACES) as rig:
        await rig.press("#", then_s=20)
        await rig.say("This is not listened to.", then_s=100)
        rig.outcomes.put_nowait(TransferError("busy", "486 Busy Here"))
        await asyncio.sleep(8)
        await rig.say("Try again?", then_s=3)
    assert rig.texts[2] == "One moment. The transfer failed: busy (486 Busy Here)."
    assert len(rig.orders) == 2


@instantly
async def test_only_the_places_in_the_config_can_be_transferred_to():
    async def reply(words, use_tool):
        yield (await use_tool("transfer", '{"to": "sip:+19005550100@carrier"}')).result

    async with calling(reply, **PLACES) as rig:
        await rig.press("#", then_s=3)
        assert rig.texts[2].startswith("Wrong arguments.")
        with pytest.raises(TransferError, match="not one of the agent's transfers: billing"):
            await rig.call.transfer("+19005550100")
        with pytest.raises(ValueError, match="one line"):
            await rig.call.transfer("billing", headers={"X-Note": "a\r\nVia: b"})
        with pytest.raises(ValueError, match="'X' is not one of the keys"):
            await rig.call.send_dtmf("1x")
    assert rig.orders == []


@pytest.mark.parametrize("backchannel", ["Yeah.", "Mm-hmm."])
@instantly
async def test_a_backchannel_at_the_sentence_before_a_question_is_not_consent(backchannel):
    async def steps(call):
        await call.say("I found your account and your last order.")
        return await call.ask("Shall I close it?", wait_s=2)

    async with calling(None, script(steps, results := []), after_s=2.6) as rig:
        await rig.say(backchannel, 0.3, then_s=6)
    assert results == [""]


@instantly
async def test_the_brain_answers_what_the_caller_told_a_start_hook():
    async with calling(None, script(lambda call: call.ask("Your name?"), []), after_s=2) as rig:
        await rig.say("It is Ada.", then_s=3)
    assert rig.texts[-1] == "You said It is Ada."


@instantly
async def test_a_question_that_timed_out_does_not_count_as_the_first_prompt():
    agent = script(lambda call: call.ask("Which?", wait_s=2), [])
    async with calling(None, agent, after_s=16) as rig:
        assert rig.texts[-1] == "Are you still there?" and not rig.running.done()


@instantly
async def test_a_tool_speaks_in_its_own_voice_until_it_returns():
    async def steps(call):
        await call.hand_over("es")
        await call.say("Passing you over.")

    front = persona(None, script(steps, []))
    front.colleagues["es"] = persona(None, None, "es", "Hola.", voice="es")
    async with calling(front, after_s=5) as rig:
        assert [(text, voice) for text, _, voice in rig.spoken[1:]] == [
            ("Passing you over.", None),
            ("Hola.", "es"),
        ]


@instantly
async def test_agents_that_keep_handing_over_end_in_an_apology():
    def toward(other):
        async def reply(words, use_tool):
            yield (await use_tool("hand_over", f'{{"to": "{other}"}}')).result

        return persona(reply, None, "ab".replace(other, ""), "", hand_overs=[other])

    agents = {"a": toward("b"), "b": toward("a")}
    for each in agents.values():
        each.colleagues.update(agents)
    async with calling(agents["a"]) as rig:
        await rig.say("Who sells?", then_s=8)
    assert rig.texts[-1].startswith("Sorry, something went wrong")


@instantly
async def test_an_llms_hang_up_ends_the_call_with_no_filler_after_the_goodbye():
    async def reply(words, use_tool):
        yield "Goodbye!"
        await use_tool("hang_up", "{}")
        await asyncio.sleep(8)

    async with calling(reply, may_hang_up=True) as rig:
        await rig.say("That is all.", then_s=10)
        assert rig.running.done() and rig.texts[-1] == "Goodbye!"


@instantly
async def test_a_transfer_from_a_start_hook_waits_for_the_answer():
    rig = Rig(
        persona(None, script(lambda call: call.transfer("billing"), []), greeting="", **PLACES)
    )
    async with background(rig.conversation.run()):
        await asyncio.sleep(5)
        assert rig.conversation.ready.is_set() and not rig.orders
        rig.hold(False)
        await asyncio.sleep(1)
    assert len(rig.orders) == 1


@instantly
async def test_when_an_operators_transfer_fails_the_caller_is_told_and_keeps_the_agent():
    async with calling(greeting="These are all of our terms, in full.") as rig:
        rig.outcomes.put_nowait(TransferError("busy"))
        with pytest.raises(TransferError, match="busy"):
            await rig.conversation.force_transfer("200", TransferSettings(to="200"), "", None)
        await asyncio.sleep(3)
        await rig.say("Hello?", then_s=3)
    assert rig.texts == [
        "These are all",
        "Sorry, I could not reach anyone.",
        "Hello?",
        "You said Hello?",
    ]


@instantly
async def test_a_call_cannot_be_handed_to_a_duplex_agent():
    first = persona(agent=script(lambda call: call.hand_over("b"), done := []))
    first.colleagues["b"] = persona(name="b", duplex=True)
    async with calling(first) as rig:
        assert (done, rig.conversation.persona) == ([], first)


@pytest.mark.parametrize("key_s", [-0.05, 0.0, 0.05, 0.5, 0.95, 1.05])
@instantly
async def test_a_digit_that_is_pressed_during_speech_stays_with_its_number(key_s):
    async def press(rig):
        await asyncio.sleep(0.1 + key_s)
        await rig.press("4")
        await asyncio.sleep(max(1 - key_s, 0))
        await rig.press("521#")

    async with calling() as rig:
        pressing = asyncio.create_task(press(rig))
        await asyncio.sleep(0.1)
        await rig.say("my order is")
        await pressing
    assert rig.texts[1] == "my order is 4521#"


@pytest.mark.parametrize(
    ("language", "said", "date"),
    [
        ("en", "3/4/1968", "1968-03-04"),
        ("en-GB", "3/4/1968", "1968-04-03"),
        ("en-GB", "6/18/68", "1968-06-18"),
    ],
)
@instantly
async def test_a_date_of_digits_is_read_in_the_order_of_the_agents_region(language, said, date):
    asking = script(lambda call: call.ask("When?", kind="date"), got := [])
    async with calling(None, asking, language=language, after_s=2) as rig:
        await rig.say(said, then_s=4)
    assert got == [date]
