"""A sentence whose worker goes is spoken again."""

import asyncio
import contextlib

import pytest

from tests.support.rig import Rig, calling, instantly
from trunkline.agent.seams import MOST_MOVES, SpeechMovedError

GREETING = "Welcome to the shop, and thank you for calling us today."
LENGTH_S = len(GREETING) / 15


class Failing:
    """The first second, and then no more."""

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
    failures += [Failing() for _ in range(MOST_MOVES + 2)]
    async with calling(greeting=GREETING, after_s=9) as rig:
        assert len(failures) == 1 and not rig.conversation.stage.speaker.busy
        assert GREETING.startswith(rig.texts[0]) and len(rig.texts[0]) < len(GREETING) / 2
