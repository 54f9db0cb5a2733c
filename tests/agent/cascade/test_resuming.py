"""A conversation that goes on at another gateway, from nothing but what was last stored."""

import asyncio
import dataclasses

import pytest
from msgspec.structs import replace

from tests.support.rig import calling, instantly, persona
from trunkline import Agent
from trunkline.agent.api import CallDetails, TransferError
from trunkline.agent.brains.intents import IntentBrain
from trunkline.agent.conversation import SteeringError
from trunkline.agent.factory import new_conversation
from trunkline.agent.interfaces import OUTCOME_UNKNOWN
from trunkline.agent.privacy.redaction import HIDDEN
from trunkline.settings.agents import PhraseSettings
from trunkline.settings.telephony import TransferSettings

PHRASES = PhraseSettings()
BACK, UNSURE, CARD = PHRASES.back, PHRASES.unsure, "4242 4242 4242 4242"


def with_llm(*arguments, **keys):
    return dataclasses.replace(persona(*arguments, **keys), instructions="Help.")


async def books(words, use_tool):
    use = await use_tool("book", "{}")
    await asyncio.sleep(1)
    yield "I do not know." if use.result == OUTCOME_UNKNOWN else use.result


async def thinks_first(words, use_tool):
    await asyncio.sleep(5)
    async for text in books(words, use_tool):
        yield text


def booking(runs, work=lambda call: asyncio.sleep(20)):
    agent = Agent()

    @agent.tool
    async def book(call):
        runs.append("book")
        await work(call)
        return "It is booked."

    return agent


def with_intents(agent):
    plain = persona(agent=agent, intents={"book": {"examples": ["1"], "tool": "book"}})
    return dataclasses.replace(plain, brain=IntentBrain(plain.settings, plain.tools))


def moved(rig, after_s=10, **how):
    resumption = rig.resumption(**how)
    rig.conversation.leave()
    return calling(rig.conversation.persona, after_s=after_s, resumption=resumption)


def said(rig):
    return [text for text, *_ in rig.spoken if text not in PHRASES.fillers]


@instantly
async def test_it_goes_on_as_the_same_agents_with_their_data_and_each_hook_runs_once():
    hooks = []

    def agent_of(name):
        agent = Agent()

        @agent.on_start
        async def start(call):
            hooks.append(f"start {name}")
            call.variables[name] = "set"
            return f"note of {name}"

        @agent.on_end
        async def end(call):
            hooks.append(f"end {name}")

        return agent

    async def passes_on(words, use_tool):
        await use_tool("hand_over", '{"to": "b"}')
        yield ""

    a, b = persona(passes_on, agent_of("a"), hand_overs=["b"]), persona(None, agent_of("b"), "b")
    for each in (a, b):
        each.colleagues.update(a=a, b=b)
    async with calling(a) as old:
        await old.press("7#", then_s=3)
        async with moved(old, after_s=4) as new:
            await new.say("again", then_s=4)
    assert said(new) == [BACK, "You said again"]
    assert new.texts == [*old.texts, BACK, "again", "You said again"]
    assert dict(new.call.variables) == {"a": "set", "b": "set"} and new.conversation.dtmf == "7#"
    assert new.conversation.state().notes == ["note of a", "note of b"]
    assert new.turns[-3].start_s > old.turns[-1].end_s + 2, "the call's clock goes on"
    for rig in (old, new):
        await rig.conversation.run_end_hooks("caller_hangup")
    assert hooks == ["start a", "start b", "end a", "end b"]


@instantly
async def test_it_apologises_in_the_language_that_the_call_had_turned_to():
    async with calling(languages={"en": "john", "es": "dave"}) as old:
        await old.say("<es> quiero saber de mi pedido", then_s=6)
        async with moved(old) as new:
            assert new.spoken[0] == ("Disculpe, se ha cortado un momento.", True, "dave")


@instantly
async def test_a_question_that_had_no_answer_gets_one_even_after_a_second_loss():
    async def slow(words, use_tool):
        await asyncio.sleep(3)
        yield f"You said {words}"

    async with calling(slow) as first:
        await first.say("when do you open?", then_s=1.5)
        async with moved(first, after_s=2.5) as second, moved(second, after_s=8) as third:
            assert said(third) == [BACK, "You said when do you open?"]


@pytest.mark.parametrize("words", [["open?"], ["open on", "Sunday?"]])
@instantly
async def test_a_caller_who_was_in_mid_sentence_hears_the_apology_once_before_the_reply(words):
    async with calling(silence_s=0) as old, moved(old, after_s=0) as new:
        for each in words:
            await new.say(each, then_s=0.5)
        await asyncio.sleep(8)
        await new.say("thanks", then_s=5)
    heard = " ".join(words)
    assert new.texts[1:] == [heard, f"{BACK} You said {heard}", "thanks", "You said thanks"]


@instantly
async def test_a_reply_that_was_cut_is_repeated_from_the_sentence_that_was():
    async def long(words, use_tool):
        yield "We open at nine. We close at five in the afternoon. Is that all?"

    async with calling(long) as old:
        await old.say("when do you open?", then_s=3)
        async with moved(old) as new:
            assert said(new) == [BACK, "We close at five in the afternoon.", "Is that all?"]
    assert len(new.brain.histories) == len(old.brain.histories) == 1 and new.turns[2].interrupted


@instantly
async def test_a_tool_waits_until_its_start_is_stored_and_not_for_a_call_that_is_lost():
    async with calling(books, booking(runs := [])) as rig:
        rig.storing.clear()
        await rig.say("book it", then_s=5)
        assert rig.resumption().state.running_tools == [0] and not runs
        rig.storing.set()
        rig.conversation.leave()
        await asyncio.sleep(1)
    assert not runs


@instantly
async def test_a_brain_is_told_of_a_cut_tool_and_cannot_run_it_until_the_caller_asks():
    async with calling(with_llm(books, booking(runs := []))) as old:
        await old.say("book it", then_s=2)
        async with moved(old, after_s=6) as new:
            assert said(new) == [BACK, "I do not know."] and runs == ["book"]
            assert new.turns[2].tools[0].result == OUTCOME_UNKNOWN
            await new.say("try again", then_s=2)
    assert runs == ["book", "book"]


@instantly
async def test_intents_say_that_they_cannot_tell_and_a_caller_who_has_not_heard_it_runs_nothing():
    async with calling(with_intents(booking(runs := []))) as old:
        await old.press("1#", then_s=1)
        async with moved(old, after_s=0.5) as new:
            await new.press("1#", then_s=8)
            assert new.texts[-1] == f"{BACK} {UNSURE}" and runs == ["book"]
            await new.press("1#", then_s=1)
        assert runs == ["book", "book"]
        async with moved(new) as last:
            assert " ".join(said(last)) == f"{BACK} {UNSURE}"


@instantly
async def test_a_tool_that_had_finished_gives_its_result_to_the_reply_that_is_made_again():
    agent = booking(runs := [], lambda call: asyncio.sleep(0))
    async with calling(books, agent) as old:
        await old.press("1#", then_s=0.2)
        async with moved(old) as new:
            assert said(new) == [BACK, "It is booked."] and runs == ["book"]


@instantly
async def test_no_tool_starts_for_a_turn_that_may_have_been_acted_on_without_a_trace():
    async with calling(with_llm(thinks_first, booking(runs := []))) as old:
        await old.press("1#", then_s=0.2)
        async with moved(old, stale=True) as new:
            assert said(new)[:2] == [BACK, "I do not know."] and not runs
            await new.say("then do it now", then_s=7)
    assert runs == ["book"]


@instantly
async def test_a_tools_question_is_put_again_and_the_brain_gets_the_answer():
    agent = booking(runs := [], lambda call: call.ask("For which day?"))
    async with calling(with_llm(books, agent)) as old:
        await old.say("book it", then_s=4)
        async with moved(old, after_s=4) as new:
            assert said(new) == [BACK, "For which day?"] and runs == ["book"]
            await new.say("Monday", then_s=5)
            assert new.brain.histories[-1][-1] == "Monday"
            assert runs == ["book"], "an answer is no request to run it again"
            await new.say("try again", then_s=2)
    assert runs == ["book", "book"]


@instantly
async def test_no_part_of_a_secure_entry_is_stored_on_either_gateway():
    agent = booking([], lambda call: call.collect_digits("Your PIN?", count=8, secure=True))
    async with calling(with_llm(books, agent)) as old:
        await old.say("book it", then_s=3)
        await old.press("7391")
        async with moved(old, after_s=0.1) as new:
            await new.press("8264")
            assert new.recording_muted
            await asyncio.sleep(15)
    assert "Your PIN?" not in said(new) and UNSURE in " ".join(said(new))
    everything = repr([old.published, old.saved, new.published, new.saved])
    assert "7391" not in everything and "8264" not in everything
    assert not (new.recording_muted or new.conversation.dtmf)


@instantly
async def test_a_card_is_not_stored_and_its_mask_is_not_given_to_a_tool():
    agent, charged = Agent(), []

    @agent.tool
    async def pay(call, card: str):
        charged.append(card)
        call.variables["card"] = card

    async def pays(words, use_tool):
        use = await use_tool("pay", '{"card": "************4242"}')
        yield use.result or "I have it. 4242 4242. 4242 4242. Thank you."

    async with calling(with_llm(pays, agent)) as old:
        await old.say(f"my card is {CARD}", then_s=2)
        state = old.resumption().state
        assert state.variables == {"card": "************4242"} and not state.unsaid
        async with moved(old, after_s=20) as new:
            await new.say("pay once more", then_s=9)
    assert charged == [CARD.replace(" ", "")] and "no longer known" in " ".join(said(new))


@instantly
async def test_an_agent_that_was_only_its_start_hook_says_so_and_hangs_up():
    agent, starts = Agent(), []

    @agent.on_start
    async def start(call):
        starts.append(await call.ask("How was it?", wait_s=60))

    async with calling(None, agent, after_s=3) as old, moved(old) as new:
        assert new.running.done() and new.conversation.end_reason == "gateway_lost"
    assert " ".join(said(new)) == f"{BACK} {PHRASES.unavailable}" and not starts


@instantly
async def test_a_goodbye_is_finished_and_a_transferred_call_stays_silent():
    async def leaves(words, use_tool):
        await use_tool(*(("hang_up", "{}") if "bye" in words else ("transfer", '{"to": "desk"}')))
        yield "Thank you for calling, and goodbye."

    keys = {"may_hang_up": True, "transfers": {"desk": {"to": "200"}}}
    async with calling(leaves, **keys) as old:
        await old.say("bye", then_s=1.5)
        async with moved(old) as new:
            assert said(new) == ["Thank you for calling, and goodbye."] and new.running.done()
    async with calling(leaves, **keys) as old:
        old.outcomes.put_nowait(None)
        await old.say("a person", then_s=4)
        assert old.transferred_by == "agent" and await old.conversation.stand_still()
        async with moved(old, after_s=1) as new:
            assert not new.spoken and not new.orders and new.running.done()


@instantly
async def test_a_call_that_a_supervisor_had_comes_back_to_the_agent():
    async with calling() as old:
        old.conversation.steering.step_aside()
        old.conversation.add_turn(old.turns[0])  # as the gateway publishes the take-over
        async with moved(old) as new:
            assert " ".join(said(new)) == f"{BACK} {PHRASES.after_supervisor}"


@instantly
async def test_a_pause_comes_only_after_the_caller_the_tool_and_the_reply():
    async with calling(books, booking([], lambda call: asyncio.sleep(4))) as rig:
        speaking = asyncio.create_task(rig.say("book it"))
        await asyncio.sleep(0.5)
        assert await rig.conversation.stand_still()
        assert speaking.done() and rig.texts[-1].endswith("It is booked.")
        assert rig.now_s - rig.turns[-1].end_s < 0.05


@instantly
async def test_digits_that_may_start_a_card_are_waited_for_and_so_not_lost():
    async with calling(silence_s=0) as rig:
        await rig.say("my card is 4242 4242", then_s=5)
        assert rig.turns[-1].provisional
        assert await rig.conversation.stand_still() and not rig.turns[-1].provisional


@instantly
async def test_it_stands_still_and_then_hears_what_was_said_meanwhile():
    async with calling(silence_s=5) as rig:
        assert await rig.conversation.stand_still()
        await asyncio.sleep(20)
        await rig.say("hello?", then_s=1)
        with pytest.raises(SteeringError, match="moving"):
            rig.conversation.steering.step_aside()
        with pytest.raises(TransferError, match="moving"):
            await rig.conversation.force_transfer("200", TransferSettings(to="200"), "", None)
        assert rig.texts == ["Hi."] and not rig.conversation.steering.in_a_lull()
        rig.conversation.carry_on()
        await asyncio.sleep(4)
        assert rig.texts == ["Hi.", "hello?", "You said hello?"]


@instantly
async def test_there_is_no_pause_in_a_call_that_the_agent_ends():
    async with calling(after_s=0.1) as rig:
        waiting = asyncio.create_task(rig.conversation.stand_still())
        await asyncio.sleep(0.01)
        await rig.call.hang_up()
        assert await waiting is False


@instantly
async def test_after_a_handover_it_says_nothing_and_goes_on_counting_silences():
    async with calling(silence_s=5, after_s=8) as old:
        assert await old.conversation.stand_still() and old.texts[-1] == PHRASES.still_there
        async with moved(old, after_s=4, planned=True) as new:
            assert not new.spoken
            await new.running
    assert new.conversation.end_reason == "caller_silent" and PHRASES.still_there not in said(new)


@instantly
async def test_the_state_does_not_grow_with_the_call():
    async with calling() as rig:
        await rig.say("one", then_s=4)
        early = rig.conversation.state()
        for _ in range(20):
            await rig.say("more", then_s=4)
        assert rig.conversation.state() == early


@instantly
async def test_a_duplex_agent_cannot_be_resumed():
    async with calling() as rig:
        parts = rig, rig, rig, persona(duplex=True), CallDetails("1", "", ""), lambda: None
        duplex = new_conversation(*parts)
        assert duplex.state() is None and not await duplex.stand_still()
        with pytest.raises(ValueError, match="duplex"):
            new_conversation(*parts, resumption=rig.resumption())


@instantly
async def test_one_that_is_never_run_has_its_transcript_and_end_hook_without_a_worker():
    agent, seen = Agent(), []

    @agent.on_end
    async def end(call):
        seen.extend(call.transcript)

    async with calling(None, agent) as rig:
        rig.language = ""
        parts = rig, rig, rig, rig.conversation.persona, CallDetails("1", "", ""), lambda: None
        resumed = new_conversation(*parts, resumption=rig.resumption())
        await resumed.run_end_hooks("transferred")
    assert seen == [("agent", "Hi.")] and resumed.state() == rig.resumption().state


@instantly
async def test_a_start_hook_that_may_have_run_without_a_trace_is_not_run():
    agent, starts = Agent(), []

    @agent.on_start
    async def start(call):
        starts.append(call.id)

    async with calling(with_llm(None, agent)) as old:
        last = old.resumption(stale=True)
    behind = dataclasses.replace(last, state=replace(last.state, greeted=False), turns=[])
    async with calling(old.conversation.persona, after_s=5, resumption=behind) as new:
        assert said(new) == [BACK, "Hi."] and "cut off" in new.conversation.state().notes[-1]
        await new.say("hello", then_s=3)
    assert starts == ["1"] and new.texts[-1] == "You said hello"


@instantly
async def test_nor_is_the_call_handed_again_to_an_agent_with_a_start_hook():
    agent, starts = Agent(), []

    @agent.on_start
    async def start(call):
        starts.append(call.id)

    async def passes_on(words, use_tool):
        await asyncio.sleep(2)
        await use_tool("hand_over", '{"to": "b"}')
        yield "I do not know."

    a, b = with_llm(passes_on, hand_overs=["b"]), persona(None, agent, "b")
    a.colleagues.update(a=a, b=b)
    async with calling(a) as old:
        await old.press("1#", then_s=0.2)
        behind = old.resumption(stale=True)
        await asyncio.sleep(3)
    async with calling(a, after_s=8, resumption=behind) as new:
        assert starts == ["1"] and said(new) == [BACK, "I do not know."]


@pytest.mark.parametrize(("words", "after_s"), [("2#", 0.5), ("2#", 3), ("that is all right", 3)])
@pytest.mark.parametrize("started", [False, True])
@instantly
async def test_an_answer_to_the_apology_does_not_let_a_doubtful_tool_run(started, words, after_s):
    async with calling(with_llm(thinks_first, booking(runs := []))) as old:
        await old.press("1#", then_s=6 if started else 0.2)
        async with moved(old, after_s=after_s, stale=True) as new:
            await (new.press if "#" in words else new.say)(words, then_s=12)
            assert new.texts[-1].endswith("I do not know.") and len(runs) == started
            await new.press("1#", then_s=7)
    assert len(runs) == started + 1


@instantly
async def test_a_loss_holds_no_tool_back_once_the_open_turn_has_been_answered_without_one():
    async def books_if_asked(words, use_tool):
        await asyncio.sleep(1)
        if "1" in words:
            await use_tool("book", "{}")
        yield "We open at nine in the morning, and close at five in the afternoon."

    async with calling(with_llm(books_if_asked, booking(runs := []))) as old:
        await old.press("2#", then_s=0.2)
        async with moved(old, after_s=3, stale=True) as new:
            await new.press("1#", then_s=3)
    assert runs == ["book"]


@instantly
async def test_each_of_two_uses_of_a_tool_keeps_its_own_outcome():
    agent, runs, told = Agent(), [], []

    @agent.tool
    async def book(day: int):
        runs.append(day)
        await asyncio.sleep(day)
        return "Booked."

    async def books_both(words, use_tool):
        told[:] = [(await use_tool("book", f'{{"day": {day}}}')).result for day in (0, 20)]
        yield "Well."

    async with calling(with_llm(books_both, agent)) as old:
        await old.press("1#", then_s=1)
        async with moved(old, stale=True):
            assert told == ["Booked.", OUTCOME_UNKNOWN] and runs == [0, 20]


@instantly
async def test_a_tool_that_had_asked_something_and_finished_keeps_its_result():
    agent = booking(runs := [], lambda call: call.collect_digits("How many?"))
    async with calling(with_llm(books, agent)) as old:
        await old.say("book it", then_s=4)
        await old.press("2#", then_s=0.2)
        async with moved(old, stale=True) as new:
            assert said(new) == [BACK, "It is booked."] and runs == ["book"]


@pytest.mark.parametrize("pause_s", [0, 6])
@instantly
async def test_a_card_that_is_keyed_on_both_sides_of_a_move_is_masked(pause_s):
    async with calling(silence_s=0) as old:
        await old.press("4000", then_s=pause_s)
        async with moved(old, after_s=0.2, planned=bool(pause_s)) as new:
            await new.press("056655665556#", then_s=30)
    assert new.conversation.dtmf == "************5556#"


@instantly
async def test_a_secret_is_taken_out_of_notes_and_variables_that_were_stored_before_it_was_known():
    async def asks_twice(call):
        for _ in range(2):
            await call.collect_digits("Your PIN?", count=4, secure=True)

    agent = booking([], asks_twice)

    @agent.on_start
    async def start(call):
        call.variables["pin"] = "8264"
        return "Their PIN is 8264."

    async with calling(with_llm(books, agent)) as rig:
        await rig.say("book it", then_s=4)
        await rig.press("7391", then_s=4)
        assert rig.resumption().state.variables == {"pin": "8264"}
        await rig.press("8264", then_s=4)
    state = rig.resumption().state
    assert (state.notes, state.variables) == ([f"Their PIN is {HIDDEN}."], {"pin": HIDDEN})
