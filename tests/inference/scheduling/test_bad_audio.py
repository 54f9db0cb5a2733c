"""A sampled voice sometimes goes wrong. That is never a result."""

import itertools

import numpy as np
import pytest

from tests.support.signals import tone
from trunkline.contracts import wire
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices.health_check import CheckedVoice
from trunkline.inference.voices.interfaces import Chunk, Due, Voice
from trunkline.inference.voices.orpheus.opening_noise import opening_noise

TEXT = "Your order is on its way."
SPEECH = tone(200, 1.5, 24000, level=0.1)
NOISE = opening_noise(7, 0)
NAN, NOTHING = np.full(2048, np.nan, np.float32), np.zeros(0, np.float32)
UNHEARD = {
    "not a number": ([NOISE, NAN, SPEECH], "not_finite"),
    "infinite": ([np.full(2048, np.inf, np.float32), SPEECH], "not_finite"),
    "a stop on the first frame": ([NOTHING], "silent"),
    "a stop after the opening": ([NOISE], "silent"),
    "zeros": ([np.zeros(2048, np.float32)] * 12, "silent"),
    "a constant": ([np.ones(2048, np.float32)] * 12, "silent"),
    "endless faint noise": ([NOISE] * 20, "silent"),
    "one short sound": ([np.concatenate([NOISE, SPEECH[:2048]])], "too_short"),
    "a click": ([np.concatenate([SPEECH[:240] * 5, np.zeros(36000, np.float32)])], "too_short"),
    "a hole": ([np.concatenate([SPEECH, np.zeros(60000, np.float32), SPEECH])], "silent"),
    "a late start": ([np.concatenate([np.zeros(60000, np.float32), SPEECH])], "silent"),
    "no end": ([SPEECH], "cut_off"),
}
HEARD = {
    "not a number": ([SPEECH, NAN, SPEECH], "not_finite"),
    "silence without end": ([SPEECH, *[NOISE] * 20], "silent"),
    "one short sound": ([SPEECH[:2048], NOTHING], "too_short"),
    "no end": ([SPEECH, SPEECH], "cut_off"),
}


class Unsteady(Voice):
    """Its tries give the chunks of `tries`, one a pass, and any after those go well."""

    rate_hz = 24_000

    def __init__(self, *tries):
        self.tries, self.seeds, self.going = list(tries), [], {}
        self.scheduler = Scheduler(self, phrase_bytes=10**6, seed=5)

    def streams(self, share):
        return 9

    def start(self, key, sentence):
        parts, fault = self.tries.pop(0) if self.tries else ([NOISE, SPEECH], None)
        self.going[key] = list(parts), fault == "cut_off"
        self.seeds.append(sentence.seed)
        return True

    def stop(self, key):
        del self.going[key]

    def advance(self, waiting, emit):
        for key in [due.key for due in waiting]:
            parts, endless = self.going[key]
            emit([Chunk(key, parts.pop(0), not parts, endless and not parts)])
            assert key in self.going, "it was stopped in the middle of its pass"
            if not parts:
                self.stop(key)
        return bool(waiting)

    def say(self, text=TEXT, credit=10**7):
        """Returns the audio, and the message that ends it."""
        self.scheduler.speak("a", wire.Speak(0, 0, text, 24000, credit, fixed=True), 0)
        while self.advance(self.scheduler.plan(0), self.scheduler.deliver):
            pass
        *audio, end = self.scheduler.take_outbox()["a"]
        return b"".join(each.pcm for each in audio), end

    @property
    def faults(self):
        return {fault: count for fault, count in self.scheduler.bad_audio.items() if count}


GOOD = Unsteady().say()


@pytest.mark.parametrize("kind", UNHEARD)
def test_what_the_caller_has_not_heard_is_made_again_with_a_new_seed(kind):
    voice = Unsteady(UNHEARD[kind])
    assert voice.say() == GOOD and GOOD[1] == wire.Done(0)
    assert len(set(voice.seeds)) == 2 and voice.faults == {UNHEARD[kind][1]: 1}
    assert voice.say() == GOOD and len(voice.seeds) == 2  # only the good one was kept
    assert not voice.going


@pytest.mark.parametrize("kind", HEARD)
def test_what_the_caller_has_begun_to_hear_fails_and_is_not_kept(kind):
    voice = Unsteady(HEARD[kind])
    pcm, end = voice.say()
    assert isinstance(end, wire.Failed) and voice.faults == {HEARD[kind][1]: 1}
    assert len(pcm) < 2 * 24000 * 5.6 and not voice.going
    assert voice.say() == GOOD and len(set(voice.seeds)) == 2  # though the seed is set


def test_a_voice_that_never_gets_it_right_fails_with_the_cause():
    voice = Unsteady(*[UNHEARD["zeros"]] * 9)
    assert voice.say() == (b"", wire.Failed(0, "the voice was silent"))
    assert len(set(voice.seeds)) == 3 and voice.faults == {"silent": 3}


def test_only_the_sentence_that_went_wrong_is_made_again():
    voice = Unsteady(([NOISE, SPEECH], None), UNHEARD["not a number"])
    assert voice.say(f"{TEXT} {TEXT}") == (2 * GOOD[0], wire.Done(0))


@pytest.mark.parametrize(
    "kind", [*(("unheard", k) for k in UNHEARD), *(("heard", k) for k in HEARD)]
)
def test_chunks_that_come_in_one_pass_fare_as_they_do_one_by_one(kind):
    def messages(together):
        voice = Unsteady(bad := (UNHEARD if kind[0] == "unheard" else HEARD)[kind[1]])
        voice.tries.insert(0, ([NOISE, SPEECH, SPEECH], None))
        for number in range(3):
            voice.scheduler.speak(number, wire.Speak(number, 0, TEXT, 8000, 10**7), 0)
        while waiting := voice.scheduler.plan(0):
            chunks = []
            while voice.advance([due for due in waiting if due.key in voice.going], chunks.extend):
                pass
            for part in [chunks] if together else [[chunk] for chunk in chunks]:
                voice.scheduler.deliver(part)
        assert voice.faults == {bad[1]: 1}
        outbox = voice.scheduler.take_outbox()
        return {n: (sum(len(m.pcm) for m in sent[:-1]), sent[-1]) for n, sent in outbox.items()}

    assert messages(together=True) == messages(together=False)


def test_audio_that_waits_for_credit_is_taken_back():
    voice = Unsteady(([NOISE, SPEECH], None), HEARD["no end"])
    scheduler, first = voice.scheduler, len(GOOD[0]) // 2
    scheduler.speak("a", wire.Speak(0, 0, f"{TEXT} {TEXT}", 24000, 10**7), 0)
    for passes in range(9):
        waiting = scheduler.plan(0)
        if passes == 2:  # as a voice in a server does, it runs on beyond the credit
            scheduler._streams["a", 0].credit = first
        voice.advance(waiting or [Due(0, key) for key in voice.going], scheduler.deliver)
    scheduler.playout("a", wire.Playout(0, 0, 10**7), 0)
    while voice.advance(scheduler.plan(0), scheduler.deliver):
        pass
    *audio, end = scheduler.take_outbox()["a"]
    assert (b"".join(each.pcm for each in audio), end) == (2 * GOOD[0], wire.Done(0))
    assert voice.faults == {"cut_off": 1}


@pytest.mark.parametrize(
    "parts",
    [
        [SPEECH / 6],
        [SPEECH, np.zeros(36000, np.float32), SPEECH],
        [NOISE, NOISE, NOISE, SPEECH],
        [SPEECH[:14000]],
        [SPEECH, *[NOISE] * 5],
    ],
    ids=["quiet", "a long pause", "a long opening", "fast", "a padded end"],
)
def test_odd_speech_is_no_fault(parts):
    voice = Unsteady((parts, None))
    assert voice.say()[1] == wire.Done(0) and not voice.faults


def test_what_is_not_spoken_does_not_count_towards_the_usual_length():
    voice = Unsteady(([SPEECH[:6000]], None))
    assert voice.say("Done " + "\N{EM DASH}" * 25 + " <chuckle>")[1] == wire.Done(0)


@pytest.mark.parametrize(("bad_tries", "fails"), [(5, False), (8, True)])
def test_a_voice_that_makes_only_bad_audio_is_failing_until_it_makes_good(bad_tries, fails):
    voice, seen = Unsteady(*[UNHEARD["not a number"]] * bad_tries), []
    voice.about = {}
    checked = CheckedVoice(voice, False, itertools.count(0, 0.1).__next__)
    scheduler = Scheduler(checked)
    scheduler.speak("a", wire.Speak(0, 0, TEXT, 24000, 10**7), 0)
    for _ in range(99):
        checked.advance(scheduler.plan(0), scheduler.deliver)
        seen.append(checked.failing)
    assert any(seen) == fails and not (checked.failing or voice.tries or voice.going)
