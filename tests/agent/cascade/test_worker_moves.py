"""What becomes of a sentence whose worker goes, or whose voice fails."""

import asyncio
import contextlib

import pytest

from tests.support.rig import Rig, calling, instantly
from trunkline.agent.interfaces import MOST_MOVES, Fixed, SpeechError, SpeechMovedError

GREETING = "Welcome to the shop, and thank you for calling us today."
LENGTH_S = len(GREETING) / 15


class Failing:
    """The first second, and then no more."""

    cushion_s = 0.1

    def __init__(self):
        self.reports = []

    async def __aiter__(self):
        yield b"\x10\x10" * 8000
        await asyncio.sleep(0.5)
        raise SpeechMovedError

    def report(self, *progress):
        self.reports.append(progress)


@pytest.fixture
def failures(monkeypatch):
    streams, sound = [], Rig.speak

    def speak(rig, *order, **more):
        return contextlib.nullcontext(streams.pop(0)) if streams else sound(rig, *order, **more)

    monkeypatch.setattr(Rig, "speak", speak)
    return streams


@instantly
async def test_it_is_played_from_its_start_and_stands_once_in_the_transcript(failures):
    failures += [Failing(), second := Failing()]
    async with calling(greeting=GREETING, after_s=9) as rig:
        assert rig.texts == [GREETING]
        assert len(rig.audible_s) * 0.02 == pytest.approx(2 + LENGTH_S, abs=0.06)
    position, credit, due_s, _ = second.reports[0]
    assert (position, credit) == (0, 8000) and 0.3 < due_s < 0.7


@instantly
async def test_a_sentence_that_kills_every_worker_is_given_up(failures):
    failures += [Failing() for _ in range(MOST_MOVES + 1)]
    async with calling(greeting=GREETING, after_s=9) as rig:
        assert not (failures or rig.conversation._parts.speaker.busy)
        assert rig.texts[0].startswith("Welcome to the Sorry, something went wrong")


class Refused:
    async def __aiter__(self):
        raise SpeechError("no audio")
        yield


async def bad_news(words, use_tool):
    yield "Your payment was declined. "
    await asyncio.sleep(0.4)
    yield "Your order is number five. "
    await asyncio.sleep(2)
    yield "Anything else?"


@instantly
async def test_a_sentence_that_fails_is_tried_again(failures):
    async with calling(bad_news) as rig:
        failures += [Refused()]
        await rig.say("Did it work?", then_s=9)
        assert rig.texts[-1].startswith("Your payment was declined. Your order is number five. Any")


@instantly
async def test_if_it_fails_twice_an_apology_takes_the_place_of_the_whole_reply(failures):
    async with calling(bad_news) as rig:
        failures += [Refused()] * 2
        await rig.say("Did it work?", then_s=9)
        assert rig.texts[-1] == rig.conversation.persona.settings.phrases.apology
        assert not rig.conversation.failure.done()


@pytest.mark.parametrize(("between_s", "ends"), [(5, True), (40, False)])
@instantly
async def test_a_second_such_sentence_ends_the_call_unless_it_is_much_later(
    failures, between_s, ends
):
    async def reply(words, use_tool):
        yield Fixed("Yes.")  # which proves nothing, since the worker may have kept it

    async with calling(reply, silence_s=0) as rig:
        for _ in range(2):
            failures += [Refused()] * 2
            await rig.say("Did it work?", then_s=between_s)
        assert rig.conversation.failure.done() == ends


@instantly
async def test_a_sentence_that_failed_as_a_speculation_too_counts_once(failures):
    async def reply(words, use_tool):
        yield "Yes."

    async with calling(reply, silence_s=0) as rig:
        failures += [Refused()] * 4
        await rig.say("I would like to pay and", then_s=9)
        assert not (failures or rig.conversation.failure.done())
        assert rig.texts[-1] == rig.conversation.persona.settings.phrases.apology
