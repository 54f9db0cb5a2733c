"""The caller's judgement, on a phone whose far end follows a timetable."""

import asyncio
import time
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.rig import instantly
from trunkline.common.tasks import background
from trunkline.gateway.sip.sessions.session import Ended
from trunkline.sim.phones import SILENCE, Phone
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.scenarios.callers.agent_audio import AgentAudio
from trunkline.sim.scenarios.callers.audio_caller import AudioCaller
from trunkline.sim.scenarios.callers.base import UnmetError
from trunkline.sim.scenarios.files.scenario_files import load

WORDS = ["hello", "one moment", "it ships today", "no idea"]  # each is a level of its own


@pytest.fixture
def take(tmp_path, monkeypatch):
    """The agent's `timetable` has (from, until, words), or (at, function). A say lasts 1 s."""

    async def hear(pcm, language):
        return " ".join(WORDS[n - 1] for n in dict.fromkeys(pcm // 1000) if n)

    async def none_fits(texts, pcm, language):
        return None

    async def say(text, voice):
        return np.full(8000, 900, np.int16)

    async def far_end(phone, timetable):
        start_s, events = time.monotonic(), [row for row in timetable if len(row) == 2]
        while not phone.ended:
            at_s = time.monotonic() - start_s
            said = [WORDS.index(r[2]) + 1 for r in timetable if r[2:] and r[0] <= at_s < r[1]]
            phone.next_frame(time.monotonic())
            phone.hear(time.monotonic(), SILENCE + 1000 * sum(said))
            if events and at_s >= events[0][0]:
                events.pop(0)[1](phone)
            await asyncio.sleep(0.02)

    async def take(text, *timetable, carefully=None, fitting=none_fits):
        loop = asyncio.get_running_loop()
        clock = SimpleNamespace(monotonic=lambda: 100 + loop.time())
        for module in ("phones", "scenarios.callers.audio_caller", "scenarios.callers.agent_audio"):
            monkeypatch.setattr(f"trunkline.sim.{module}.time", clock)
        monkeypatch.setitem(globals(), "time", clock)
        (path := tmp_path / "s.yaml").write_text(text)
        scenario, phone = load(path), Phone(CLEAN, 0)
        speech = SimpleNamespace(hear=hear, hear_carefully=carefully or hear, say=say)
        speech.fitting = fitting
        caller, fault = AudioCaller(phone, speech, "en", lambda: asyncio.sleep(0)), None
        async with background(far_end(phone, [(0, 1, "hello"), *timetable])):
            try:
                for step in scenario.steps:
                    await caller.take(step)
            except UnmetError as unmet:
                fault = f"{unmet.expected} / {unmet.heard}"
        return fault, await caller.turns()

    return take


def hang_up(phone):
    phone.end(Ended("remote_hangup"))


ASK = "- say: Where is it?\n"  # from about 1.95 s to 2.95 s
EXPECT = f"{ASK}- expect: ships today\n  within: 1s"


@instantly
async def test_the_caller_waits_for_its_turn_and_times_the_reply(take):
    fault, (greeting, asked, reply) = await take(EXPECT, (3.7, 5, "it ships today"))
    assert fault is None and (greeting.text, reply.text) == ("hello", "it ships today")
    assert asked.start_s > 1.8 and reply.delay_s == pytest.approx(3.7 - asked.end_s, abs=0.03)


@instantly
async def test_an_answer_may_follow_a_filler(take):
    assert (await take(EXPECT, (3.5, 4, "one moment"), (8, 9, "it ships today")))[0] is None


@instantly
async def test_words_from_before_the_question_do_not_count(take):
    fault, _ = await take(f"{ASK}- expect: hello", (3.5, 4, "no idea"))
    assert fault == "“hello” / “no idea”"


@instantly
async def test_a_slow_answer_and_none_at_all_are_told_apart(take):
    slow, _ = await take(EXPECT, (5, 6, "it ships today"))
    assert slow.startswith("“ships today” within 1000 ms / “it ships today” after 2")
    assert "/ nothing for 1" in (await take(EXPECT))[0]
    assert (await take(EXPECT, (4, hang_up)))[0].endswith("nothing but a hang-up")


@pytest.mark.parametrize(
    ("speaking", "fault"),
    [
        ([(3.5, 4.2)], None),
        ([(3.5, 9)], "silence within 300 ms"),
        ([(3.5, 4.2), (4.7, 9)], "silence within 300 ms"),  # it was only a pause
        ([], "a reply to interrupt"),
    ],
)
@instantly
async def test_an_interrupted_agent_must_fall_silent_and_stay_so(take, speaking, fault):
    text = f"{ASK}- say: Stop.\n  interrupt_after: 500ms\n- expect_silence: 300ms"
    found, _ = await take(text, *((*times, "no idea") for times in speaking))
    assert found.startswith(fault) if fault else found is None


@instantly
async def test_a_reply_that_is_over_cannot_be_interrupted(take):
    text = f"{ASK}- say: Stop.\n  interrupt_after: 1500ms\n- expect_silence: 300ms"
    assert "to interrupt / “no idea”" in (await take(text, (3.5, 4.4, "no idea")))[0]


@instantly
async def test_after_a_pause_the_caller_goes_on_without_waiting_for_a_reply(take):
    _, (_, first, second) = await take(f"{ASK}- pause: 700ms\n- say: Well?")
    assert second.start_s - first.end_s == pytest.approx(0.7, abs=0.07)


@instantly
async def test_a_transfer_and_a_hang_up_must_be_the_right_ones_in_time(take):
    refer = (5, lambda phone: phone.refer("<sip:billing@pbx>"))
    for text, events, fault in [
        ("expect_transfer: billing", [refer], None),
        ("expect_transfer: sales", [refer], "one to <sip:billing@pbx>"),
        ("expect_transfer: billing\n  within: 1s", [refer], "no REFER"),
        ("expect_transfer", [(5, hang_up)], "no REFER"),
        ("expect_hang_up", [(5, hang_up)], None),
        ("expect_hang_up", [], "the call went on"),
        ("expect_hang_up", [(5, lambda phone: phone.end(Ended("session_expired")))], "break"),
        ("say: More?", [(4, hang_up)], "the call to go on"),
    ]:
        found, _ = await take(f"{ASK}- {text}", *events)
        assert fault in found if fault else found is None, text


CUT_IN = f"{ASK}- press: 1\n  interrupt_after: 500ms\n"  # from about 4 s to 4.1 s


@instantly
async def test_a_prompt_answer_to_an_interruption_is_not_talking_over_it(take):
    text = f"{CUT_IN}- expect_silence: 1s\n- expect: ships today"
    assert (await take(text, (3.5, 4.2, "no idea"), (4.8, 7, "it ships today")))[0] is None


@instantly
async def test_the_end_of_an_interrupted_reply_is_not_the_answer(take):
    text = f"{CUT_IN}- expect_silence: 700ms\n- expect: ships today\n  within: 1s"
    slow, _ = await take(text, (3.5, 4.5, "no idea"), (8, 9, "it ships today"))
    assert "/ “it ships today” after 3" in str(slow)
    assert "/ nothing for" in str((await take(text, (3.5, 4.5, "it ships today")))[0])


@instantly
async def test_a_transfer_from_before_the_question_does_not_count(take):
    fault, _ = await take(f"{ASK}- expect_transfer", (0.5, lambda phone: phone.refer("sip:a@b")))
    assert "before the caller spoke" in str(fault)


@instantly
async def test_a_forbidden_phrase_is_caught_even_long_after_a_filler(take):
    text, filler = f"{ASK}- expect_not: ships today", (3.5, 4, "one moment")
    assert (await take(text, filler, (10, 11, "no idea")))[0] is None
    fault, _ = await take(text, filler, (10, 11, "it ships today"))
    assert fault == "no “ships today” / “one moment it ships today”"


@instantly
async def test_after_the_hang_up_a_forbidden_phrase_is_looked_for_in_the_whole_call(take):
    assert (await take(f"{ASK}- expect_not: hello"))[0] is None
    assert (await take(f"{ASK}- hang_up\n- expect_not: hello"))[0] == "no “hello” / “hello”"


@instantly
async def test_a_phrase_fails_only_if_a_careful_hearing_agrees(take):
    async def carefully(pcm, language):
        return "it ships today"

    misheard = 3.5, 4, "no idea"
    for check in ("expect: ships today", "expect_not: no idea"):
        assert (await take(f"{ASK}- {check}", misheard))[0]
        assert not (await take(f"{ASK}- {check}", misheard, carefully=carefully))[0]


@instantly
async def test_a_phrase_that_fits_the_sound_as_well_passes_and_is_noted(take):
    async def fitting(texts, pcm, language):
        return "it slips today" if "it slips today" in texts and 3000 in pcm else None

    said = 3.5, 4, "it ships today"
    fault, turns = await take(f"{ASK}- expect: [today, stops | slips]", said, fitting=fitting)
    assert not fault
    assert [(t.text, t.also_fits) for t in turns[-1:]] == [("it ships today", ["it slips today"])]
    assert not turns[0].also_fits
    for check in ("expect: [slips, tomorrow]", "expect: stops"):
        assert (await take(f"{ASK}- {check}", said, fitting=fitting))[0]
    assert not (await take(f"{ASK}- expect_not: slips", said, fitting=fitting))[0]


@instantly
async def test_speech_that_begins_during_a_listening_is_not_weighed_unfinished(take):
    async def slowly(pcm, language):
        await asyncio.sleep(1)
        return "it ships today" if 3000 in pcm else "one moment"

    async def fitting(texts, pcm, language):
        return next((text for text in texts if text == "it slips today"), None)

    said = (3.5, 4, "one moment"), (5.2, 9, "it ships today")
    fault, turns = await take(f"{ASK}- expect: slips", *said, carefully=slowly, fitting=fitting)
    assert not fault and turns[-1].also_fits and turns[-1].end_s > 8.9


@instantly
async def test_a_forbidden_phrase_that_the_first_ear_would_miss_is_caught(take):
    async def carefully(pcm, language):
        return "it ships today"

    steps, misheard = f"{ASK}- expect_not: ships today", (3.5, 4, "no idea")
    assert (await take(steps, misheard, carefully=carefully))[0]


@instantly
async def test_a_voicemail_has_only_what_follows_its_beep(take):
    text = "answer: voicemail\nsteps:\n- expect: ships today"  # the beep ends at about 2.4 s
    assert (await take(text, (3, 4, "it ships today")))[0] is None
    fault, _ = await take(text, (1.2, 2, "it ships today"), (2, 4, "no idea"))
    assert fault == "“ships today” / “no idea”"


async def test_the_ear_gets_the_same_sound_whatever_the_clock_reads_and_a_little_jitter():
    """One more frame of silence can change what a recogniser hears."""
    sounds, random = set(), np.random.default_rng(0)

    async def hear(pcm, language):
        sounds.add(pcm.tobytes())
        return ""

    for start_s in 2.0 ** np.arange(24):
        for jitter_s in 0, 0.004:
            phone = Phone(CLEAN, 0)
            for n in range(60):
                at_s = start_s + n / 50 + random.uniform(0, jitter_s)
                phone.hear(at_s, SILENCE + 1000 * (20 <= n < 40))
            await AgentAudio(phone, SimpleNamespace(hear=hear), "en").text(0)
    assert len(sounds) == 1
