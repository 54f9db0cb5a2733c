import pytest

from tests.support.rig import calling, instantly
from trunkline.agent.cascade.turns.actions import (
    BargeIn,
    DropSpeculation,
    PausePlayout,
    Recognise,
    Speculate,
    TurnEnded,
)
from trunkline.agent.cascade.turns.turn_taker import Expectation, TurnTaker
from trunkline.agent.text import endpointing
from trunkline.agent.text.language_follower import HeardLanguage
from trunkline.agent.text.questions import asked_for


@pytest.fixture
def taker():
    taker = TurnTaker(Expectation(0))
    taker.floor(0, "listening", "Hello.")
    return taker


def say(taker, start_s, end_s, text, pcm=b"aa"):
    taker.speech_started(start_s)
    return taker.recognised(end_s, taker.speech_ended(end_s, end_s, pcm)[0].request, [text])


def ended(actions):
    return [
        (a.said.text, a.said.start_s, a.said.end_s) for a in actions if isinstance(a, TurnEnded)
    ]


def test_a_turn_is_recognised_and_speculated_on_during_the_wait(taker):
    assert taker.speech_started(1) == [PausePlayout(True)]
    assert taker.speech_ended(2.1, 2, b"aa") == [Recognise(1, b"aa")]
    assert taker.tick(9) == []  # however slow the recogniser is
    assert taker.recognised(2.2, 1, ["Are you open?"]) == [BargeIn()]
    (speculation,) = taker.tick(2.2)
    assert isinstance(speculation, Speculate) and taker.deadline_s == 2 + endpointing.QUESTION_S
    assert (
        taker.tick(2.3) == [TurnEnded(speculation.said), PausePlayout(False)]
        and taker.deadline_s is None
    )


def test_speech_after_a_pause_drops_the_speculation_and_is_heard_with_what_came_before(taker):
    say(taker, 1, 2, "Where is")
    assert taker.tick(2.5) == [] and isinstance(*taker.tick(3), Speculate)
    assert taker.speech_started(3.2) == [DropSpeculation()]
    assert taker.speech_ended(4, 4, b"bb") == [Recognise(2, b"aabb", replaces=1)]
    taker.recognised(4, 2, ["Where is it?"])
    assert ended(taker.tick(5)) == [("Where is it?", 1, 4)]


def test_a_very_long_turn_is_heard_in_parts_and_kept_in_order(taker):
    for end_s in (10, 20):
        taker.speech_started(end_s - 10)
        assert len(taker.speech_ended(end_s, end_s, bytes(320_000))[0].pcm) == 320_000
    taker.recognised(20, 2, ["second"])
    taker.recognised(20, 1, ["first"])
    assert ended(taker.tick(22)) == [("first second", 0, 20)]


def test_words_are_kept_when_the_longer_stretch_gives_none(taker):
    say(taker, 1.5, 2, "Stop.")
    say(taker, 2.2, 3, "")
    assert ended(taker.tick(4)) == [("Stop.", 1.5, 3)]


def test_a_number_that_is_given_bit_by_bit_is_waited_for_longer(taker):
    for end_s, text, wait_s in [(2, "555", 1.6), (4, "555 555", 2.4), (7, "555 555 0199", 1.6)]:
        say(taker, end_s - 1, end_s, text)
        assert not ended(taker.tick(end_s + wait_s - 0.1))
    assert ended(taker.tick(8.6)) == [("555 555 0199", 1, 7)]


def test_the_shortest_word_is_a_turn_while_the_agent_listens(taker):
    say(taker, 1, 1.1, "OK.")
    assert ended(taker.tick(1.6)) == [("OK.", 1, 1.1)]


def test_an_echo_lets_the_agent_go_on_at_once(taker):
    taker.speech_started(1)
    assert taker.speech_ended(1.1, 1.1, b"") == [] and taker.tick(1.1) == [PausePlayout(False)]


def test_an_unclear_word_waits_for_the_question_to_end_unless_it_is_said_again(taker):
    taker.floor(0, "speaking", "There are many things.")
    assert say(taker, 1, 1.4, "Billing") == [] and taker.tick(2) == [PausePlayout(False)]
    assert ended(taker.floor(9, "listening", "Which is it?")) == [("Billing", 1, 1.4)]
    taker.floor(10, "speaking", "There are many things.")
    say(taker, 11, 11.4, "Billing")
    taker.tick(12)
    assert say(taker, 13, 13.4, "Billing") == [BargeIn()]


@pytest.mark.parametrize(
    ("start_s", "text", "goes_on"),
    [
        (2.43, "Okay.", True),  # the turn had not ended yet
        (2.53, "Tomorrow.", True),
        (2.53, "Billing.", True),  # which is no echo, though the reply has it too
        (2.53, "Mm-hmm.", False),  # as while the agent thinks
        (2.65, "Tomorrow.", False),
    ],
)
def test_a_word_that_began_before_the_reply_was_audible_continues_the_turn(
    taker, start_s, text, goes_on
):
    say(taker, 1, 2, "I need it delivered.")
    assert ended(taker.tick(2.45))
    taker.floor(2.45, "thinking", "Hello.")
    taker.floor(2.6, "speaking", "Billing will call you.")
    assert say(taker, start_s, start_s + 0.4, text) == [BargeIn()] * goes_on
    assert bool(ended(taker.tick(5))) == goes_on


@pytest.mark.parametrize("pause_s", [0.4, 0.42, 0.44, 0.46])
@instantly
async def test_a_caller_who_resumes_just_before_the_reply_is_not_talked_over(pause_s):
    async with calling() as rig:
        await rig.say("I need it delivered.", then_s=pause_s)
        await rig.say("Tomorrow.", 0.4, then_s=6)
    assert rig.texts[-1] == "You said I need it delivered. Tomorrow."


def test_words_are_judged_in_the_calls_language_unless_they_are_in_another(taker):
    taker.language = "de-AT"
    taker.floor(0, "speaking", "Wie lautet Ihre Bestellnummer?")
    assert taker.wanted.kind == "digits"
    assert say(taker, 1, 2, "Ja, alles klar.") == [] and taker.tick(3) == [PausePlayout(False)]
    taker.expect(Expectation(0))
    taker.floor(4, "speaking", "Was möchten Sie?")
    taker.speech_started(5)
    (order,), spanish = taker.speech_ended(7, 7, b"aa"), HeardLanguage("es", {"es": 0.9})
    taker.recognised(7, order.request, ["Llamo desde Madrid porque."], True, spanish)
    assert not ended(taker.tick(8)) and taker.tick(9)[0].said.language == spanish


def test_keys_are_a_turn_that_ends_with_a_wait_or_the_hash_key(taker):
    assert taker.dtmf_received(1, "4") == [PausePlayout(True), BargeIn()]
    taker.dtmf_received(2.5, "2")
    assert taker.tick(4.4) == [] and ended(taker.tick(4.5)) == [("42", 1, 2.5)]
    taker.dtmf_received(6, "7")
    taker.dtmf_received(6.2, "#")
    assert ended(taker.tick(6.2)) == [("7#", 6, 6.2)]


@pytest.mark.parametrize(
    ("text", "agent_said", "wait_s"),
    [
        ("When are you open?", "", endpointing.QUESTION_S),
        ("What is it for?", "", endpointing.QUESTION_S),
        ("Has order 1234 shipped?", "", endpointing.QUESTION_S),
        ("Where is order 4-5?", "", endpointing.UNSURE_S),
        ("Wann haben Sie geöffnet?", "", endpointing.QUESTION_S),
        ("I want a refund.", "", endpointing.STATEMENT_S),
        ("Yes", "What is your number?", endpointing.STATEMENT_S),
        ("I want a refund", "", endpointing.UNSURE_S),
        ("Um, my number is.", "", endpointing.UNFINISHED_S),
        ("Sorry.", "", endpointing.UNFINISHED_S),
        ("Oh, hang on!", "", endpointing.UNFINISHED_S),
        ("Sorry?", "", endpointing.UNSURE_S),
        ("I ordered a lamp and", "", endpointing.UNFINISHED_S),
        ("Can you, uh?", "", endpointing.UNFINISHED_S),
        ("555-0.", "", endpointing.UNFINISHED_S),
        ("1 5 2 1 3.", "", endpointing.FLUENT_S),
        ("4 1 5 5 5 5", "", endpointing.UNFINISHED_S),
        ("1 5 2 1 3.", "What is your zip code?", endpointing.STATEMENT_S),
        ("1 5 2 1 3, no, sorry", "What is your zip code?", endpointing.UNFINISHED_S),
        ("1 5 2 1.", "What is your zip code?", endpointing.MORE_DIGITS_S),
        ("412 555 0199", "And your phone number?", endpointing.STATEMENT_S),
        ("555 0199", "And your phone number?", endpointing.FLUENT_S),
        ("June 18th, 1968.", "What is your date of birth?", endpointing.UNSURE_S),
        ("June 18th.", "What is your date of birth?", endpointing.DICTATION_S),
        ("Five, double", "", endpointing.DICTATION_S),
        ("It is ada dot L.", "", endpointing.UNFINISHED_S),
        ("Kevin.", "What is your order number?", endpointing.DICTATION_S),
        ("Kevin.", "Your order number is 12.", endpointing.UNSURE_S),
    ],
)
def test_the_wait_follows_the_words(text, agent_said, wait_s):
    assert endpointing.wait_s(text, asked_for(agent_said)) == wait_s
