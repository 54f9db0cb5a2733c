"""Values that tools ask for: their kinds, checks, confirmation and attempts."""

import asyncio
import re

import pytest

from tests.support.rig import calling, instantly, script
from trunkline.agent.privacy.redaction import HIDDEN, Redactor
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.inquiry import Inquiry, Question
from trunkline.agent.variables import Variables
from trunkline.settings.agents import PhraseSettings
from trunkline.testing import FakeCall

CODE = {"kind": "code", "pattern": r"[A-Z]{2}\d{4}"}


async def asked(steps, *answers, **keys):
    """The caller gives each answer once the agent is quiet. None is a silence."""
    async with calling(None, script(steps, results := []), greeting="", **keys) as rig:
        for answer in answers:
            while rig.conversation._parts.speaker.busy:
                await asyncio.sleep(0.1)
            await (rig.say(answer, then_s=3.3) if answer else asyncio.sleep(10.5))
    assert len(results) == 1, rig.texts
    said = [turn.text for turn in rig.turns if turn.role == "agent"]
    return results[0], [text for text in said if not text.startswith("You said")], rig


def among(*known, tried=None):
    async def accept(value):
        if tried is not None:
            tried.append(value)
        return value in known

    return accept


@pytest.mark.parametrize(
    ("kind", "said", "value"),
    [
        ("code", "B as in Bravo, K, double four", "BK44"),
        ("spelling", "It's L, E, E.", "LEE"),
        ("email", "lee at gmail dot com", "lee@gmail.com"),
        ("date", "The 18th of June, 1968.", "1968-06-18"),
        ("date", "June twenty second, 1968.", "1968-06-22"),
        ("yes_no", "Yeah.", "yes"),
        ("date", "I would rather not say.", ""),
    ],
)
@instantly
async def test_a_kind_gives_a_value_and_tells_the_recogniser(kind, said, value):
    got, _, rig = await asked(lambda call: call.ask("Go on?", kind=kind), said)
    assert got == value and rig.hints[0].expected == (None if kind == "yes_no" else kind)


@instantly
async def test_the_pattern_picks_a_hypothesis_and_that_needs_no_confirmation():
    got, agent, _ = await asked(lambda call: call.ask("Code?", **CODE), "8 B 1 2 3 4|A B 1 2 3 4")
    assert (got, agent) == ("AB1234", ["Code?"])


@instantly
async def test_an_attempt_is_spent_on_a_silence_a_misfit_or_a_no():
    def steps(attempts):
        return lambda call: call.ask("Code?", **CODE, confirm=True, attempts=attempts)

    answers = None, "A B 1", "A B 1 2 3 4", "No."
    assert (await asked(steps(3), *answers))[0] == ""
    got, agent, _ = await asked(steps(4), *answers, "A D 1 2 3 4", "That's right.")
    assert got == "AD1234" and agent[-2:] == [
        "Sorry, let us try that again. Code?",
        "I have A, D, 1, 2, 3, 4. Is that right?",
    ]


@instantly
async def test_a_value_that_is_given_with_the_no_is_the_next_attempt():
    def steps(call):
        return call.collect_digits("Number?", confirm=True, attempts=2)

    got, agent, _ = await asked(steps, "4 5 2 9", "No, it's 4 5 2 1.", "Hmm, what?", "Yes.")
    assert got == "4521" and agent[2:] == ["I have 4, 5, 2, 1. Is that right?"] * 2


@pytest.mark.parametrize(("verdict", "value"), [("Yes.", "4521"), ("No.", ""), ("Maybe.", "")])
@instantly
async def test_a_near_miss_that_only_accept_picked_out_is_confirmed(verdict, value):
    def steps(call):
        return call.collect_digits("Number?", accept=among("4521"))

    got, agent, _ = await asked(steps, "4 5 2 9|4 5 2 1", verdict, verdict)
    assert got == value and agent[1] == "I have 4, 5, 2, 1. Is that right?"
    assert (await asked(steps, "4 5 2 1|4 5 2 9"))[:2] == ("4521", ["Number?"])


async def test_accept_may_be_a_plain_function():
    async def listen(texts, wanted):
        return [answers.pop(0)]

    answers = ["1 2", "3 4"]
    question = Question("", Wanted("digits"), {"34"}.__contains__, False, 2, 10)
    assert await Inquiry(question, PhraseSettings(), listen, Redactor(), Variables()).run() == "34"


@instantly
async def test_a_wrong_count_is_asked_for_again_but_returned_in_the_end():
    def steps(call):
        return call.collect_digits("Number?", count=4, attempts=2)

    assert (await asked(steps, "4 5 2", "4 5 2 1"))[0] == "4521"
    assert (await asked(steps, "4 5 2", "4 5"))[0] == "45"


@instantly
async def test_a_secret_is_never_read_back_or_speculated_on_and_no_attempt_is_kept():
    def steps(call):
        accept = among("7391", tried=tried)
        return call.collect_digits("PIN?", secure=True, accept=accept, confirm=True, attempts=2)

    tried = []
    got, agent, rig = await asked(steps, "7 3 9 5|7 3 9 1", "7 3 9 1", "7 3 9 1")
    assert (got, tried) == ("7391", ["7395", "7391"]) and "once more" in agent[-1]
    assert not re.search(r"\d", " ".join(rig.texts))
    assert rig.conversation._parts.history.redactor.redact("7395") == HIDDEN


@pytest.mark.parametrize(
    ("keys", "said", "most_s"),
    [
        (CODE, "A B 1 2 3 4", 0.7),
        ({"kind": "code", "pattern": r"[A-Z]{2}\d+"}, "A B 1 2 3 4", 2),
    ],
)
@instantly
async def test_an_answer_that_can_have_no_more_is_not_waited_on(keys, said, most_s):
    async def steps(call):
        await call.ask("Code?", **keys)
        await call.say("Thanks.")

    _, _, rig = await asked(steps, said)
    assert most_s / 2 < rig.turns[-1].delay_s < most_s


@pytest.mark.parametrize(
    ("keys", "stall"),
    [
        ({}, "Give me a minute, I'll find it."),
        (CODE, "Hang on, it's in my other bag."),
        (CODE, "Give me 30 seconds."),
        (CODE, "I need to check my email real quick."),
        ({"kind": "yes_no"}, "Let me check."),
    ],
)
@instantly
async def test_a_question_waits_for_a_caller_who_asks_for_time(keys, stall):
    agent = script(lambda call: call.ask("Well?", **keys), results := [])
    async with calling(None, agent, after_s=2) as rig:
        await rig.say(stall, then_s=80)
        assert not results
        await rig.say("Yes, A B 1 2 3 4", then_s=3)
    assert results[0] in ("Yes, A B 1 2 3 4", "AB1234", "yes")


@instantly
async def test_a_mumbled_answer_is_asked_for_again_and_then_left_to_the_tool():
    got, agent, rig = await asked(lambda call: call.ask("Code?", **CODE), "~", "A B 1 2 3 4")
    assert got == "AB1234" and agent[1].startswith("Sorry, I missed that.")
    assert [hint.expected for hint in rig.hints] == ["code"] * 2
    got, agent, rig = await asked(lambda call: call.ask("Code?"), "~", "~", max_reprompts=1)
    assert got == "" and len(agent) == 2 and not rig.conversation.ending


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"kind": "number"}, ValueError, "use collect_digits"),
        ({"pattern": "[A-Z"}, ValueError, "not a regular expression"),
        ({"attempts": 0}, ValueError, "attempts"),
        ({"accept": {"4521"}}, TypeError, "function"),
    ],
)
async def test_a_wrong_argument_is_named(keys, error, message):
    call = FakeCall()
    with pytest.raises(error, match=message):
        await call.ask("Well?", **keys)


@pytest.mark.parametrize(
    "agreement", ["Correct.", "That's right.", "Yes, S M I T H.", "Yes, 100%."]
)
@instantly
async def test_any_agreement_confirms_a_spelling(agreement):
    def steps(call):
        return call.ask("Name?", kind="spelling", confirm=True)

    assert (await asked(steps, "S M I T H", agreement))[0] == "SMITH"


@instantly
async def test_a_request_that_sounds_like_an_errand_is_an_answer():
    said = "I need to check my balance."
    assert (await asked(lambda call: call.ask("How can I help?"), said))[0] == said


@pytest.mark.parametrize(
    ("pieces", "gap_s", "keys"),
    [
        (["4 1 1 1 2", "2 2 2 3 3 3 3 4 5 6 7"], 1.3, {}),
        (list("4111222233334567"), 1.8, {"count": 16}),
    ],
)
@instantly
async def test_a_secret_is_not_cut_short_by_a_pause_or_by_being_slow(pieces, gap_s, keys):
    agent = script(lambda call: call.collect_digits("Card?", secure=True, **keys), results := [])
    async with calling(None, agent, after_s=2) as rig:
        for piece in pieces:
            await rig.say(piece, 0.5, then_s=gap_s)
        await asyncio.sleep(2)
    assert results == ["4111222233334567"]


@instantly
async def test_both_entries_of_a_secret_are_hidden():
    def steps(call):
        return call.collect_digits("PIN?", secure=True, confirm=True)

    got, _, rig = await asked(steps, "4 5 2 9", "4 5 2 1")
    assert got == "" and rig.conversation._parts.history.redactor.redact("4 5 2 1") == HIDDEN


@pytest.mark.parametrize(
    ("middle", "level_db", "result"), [("(coughs)", -8, ["45217788"]), ("!fail", -45, [])]
)
@instantly
async def test_part_of_a_number_does_not_pass_for_the_whole(middle, level_db, result):
    agent = script(lambda call: call.collect_digits("Number?"), results := [])
    async with calling(None, agent, after_s=2) as rig:
        await rig.say("4 5 2 1", level_db=-45, then_s=0.5)
        await rig.say(middle, 0.3, level_db=level_db, then_s=0.5)
        await rig.say("7 7 8 8", level_db=-45, then_s=5)
    assert results == result and rig.texts[-1].startswith("Sorry, I missed") != bool(result)
