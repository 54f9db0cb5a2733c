"""The whole engine on the CPU: scheduler, talker and codec, from checkpoints on disk."""

from collections import defaultdict
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.gpu import sampling
from trunkline.inference.scheduling.benchmark import BenchmarkStream
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.voices import audition
from trunkline.inference.voices.batched.batch_size import BatchSizer
from trunkline.inference.voices.interfaces import FixedLength, Sentence
from trunkline.inference.voices.orpheus import token_layout
from trunkline.inference.voices.orpheus.loader import load_orpheus
from trunkline.inference.voices.orpheus.stored_opening import store_openings
from trunkline.inference.voices.orpheus.voice import SilentOpening
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

pytestmark = pytest.mark.slow

PAGE_GB = 64 * 1024 / 1e9  # of the test's checkpoint


class Rig:
    def __init__(self, model, codec, max_calls=6, **changes):
        settings = {"engine": "orpheus", "model": str(model), "codec": str(codec)}
        settings |= {"device": "cpu", "dtype": "float32"}
        self.voice = load_orpheus(
            VoiceSettings(**settings | changes), WorkerSettings(max_calls=max_calls)
        )
        self.scheduler = Scheduler(self.voice)
        self.events = defaultdict(list)

    def speak(self, stream, text="Hello there.", seed=1, frames=None, credit=10**9, prompt=40):
        fields = stream, 0, text, 24000, credit, 0, seed
        if frames:
            request = wire.BenchmarkSpeak(*fields, prompt_tokens=prompt, frames=frames)
            self.scheduler.add("peer", BenchmarkStream(request, self.voice, 0))
        else:
            self.scheduler.speak("peer", wire.Speak(*fields), 0)

    def run(self, passes=10**6):
        while passes and self.voice.advance(self.scheduler.plan(0), self.scheduler.deliver):
            passes -= 1
        for event in self.scheduler.take_outbox()["peer"]:
            self.events[event.stream].append(event)

    def audio(self, stream):
        pcm = b"".join(e.pcm for e in self.events[stream] if isinstance(e, wire.Audio))
        return np.frombuffer(pcm, np.int16)


@pytest.fixture
def rig(orpheus_folder, small_snac_folder):
    return Rig(orpheus_folder, small_snac_folder)


@pytest.fixture(params=[0, 1], ids=["short passes", "long passes"])
def codec_lag(request, monkeypatch):
    """How many passes later a frame's audio comes. Left alone, this CPU's speed would decide."""
    monkeypatch.setattr(BatchSizer, "is_short", lambda *_: not request.param)
    return request.param


@pytest.fixture
def stop_at(rig, monkeypatch):
    """Makes the model ask for the stop id at every so many steps, and never otherwise."""

    def arrange(period):
        sample, calls = sampling.sample, iter(range(1, 10**6))

        def nudged(logits, *rest):
            logits[:, 4096] = 100 if next(calls) % period == 0 else -100
            return sample(logits, *rest)

        monkeypatch.setattr(rig.voice._talker, "_sample", nudged)

    return arrange


def test_a_seeded_stream_sounds_the_same_alone_and_in_a_changing_crowd(rig):
    rig.speak(1, frames=16)
    rig.speak(2, frames=16, seed=2)
    rig.run()
    rig.speak(3, frames=16)
    rig.run()
    alone = rig.audio(3)

    rig.speak(4, "Someone else.", seed=7, frames=30)
    rig.speak(5, "A short one.", seed=8, frames=5)
    rig.run(passes=2)
    rig.speak(6, frames=16, credit=4000)
    rig.speak(7, "To be cancelled.", seed=9, frames=40)
    rig.run(passes=7)
    rig.scheduler.cancel("peer", 7)
    rig.speak(8, "A late one.", seed=10, frames=3)
    rig.scheduler.playout("peer", wire.Playout(6, 0, 10**9), 0)
    rig.run()

    assert len(alone) == 16 * 2048
    for crowded in (rig.audio(1), rig.audio(6)):
        assert np.abs(crowded.astype(int) - alone).max() <= 1  # rounding to 16 bits
    assert snr_db(rig.audio(2), alone) < 10
    assert not any(isinstance(event, wire.Done) for event in rig.events[7])
    assert not len(rig.scheduler)


def test_first_audio_follows_the_third_frame(rig, codec_lag):
    rig.speak(1, frames=10)
    rig.run(passes=2 + codec_lag)
    assert not rig.events[1]
    rig.run(passes=1)
    assert len(rig.audio(1)) == 3 * 2048 - 4757


@pytest.mark.parametrize("step", [29, 32])
def test_the_stop_id_ends_a_sentence_and_its_partial_frame_is_dropped(rig, stop_at, step):
    stop_at(step)
    rig.speak(1)
    rig.run()
    assert len(rig.audio(1)) == 4 * 2048 and rig.events[1][-1] == wire.Done(1)


def test_a_stop_on_the_first_frame_is_no_success(rig, stop_at):
    stop_at(1)
    rig.speak(1)
    rig.run()
    assert rig.events[1] == [wire.Failed(1, "the voice was silent")]


@pytest.mark.usefixtures("codec_lag")
def test_after_a_stored_opening_a_sentence_goes_on_as_if_it_had_made_those_frames(
    orpheus_folder, small_snac_folder
):
    voice, frames = (
        Rig(orpheus_folder, small_snac_folder, repetition_penalty=2, top_p=0.3).voice,
        [],
    )
    voice._codec._noise = voice._codec._noise[:2] * 0
    voice.on_frame = lambda key, codes: frames.append(codes)
    (whole,) = audition.speak(voice, [Sentence("Hello there.", 3)], most_s=3)
    plain, frames[:] = np.array(frames), []
    voice.store_opening(None, SilentOpening(plain[:7], whole.samples[: 7 * 2048]))
    (rest,) = audition.speak(voice, [Sentence("Hello there.", 3)], most_s=3)
    assert np.array_equal(frames[: len(plain) - 7], plain[7:]) and len(plain) > 30
    seen = voice._talker._seen[voice._free[-1]]
    assert all(seen[step, code] for frame in plain[:7] for step, code in enumerate(frame))
    assert snr_db(rest.samples[7 * 2048 : 30 * 2048], whole.samples[7 * 2048 : 30 * 2048]) > 80


def test_random_weights_imitate_a_real_voices_opening_and_length(rig, codec_lag):
    rig.voice.imitates, passes = True, []
    for stream in range(2):
        rig.speak(stream, "Thirty letters take two seconds.")
        while not rig.events[stream]:
            rig.run(passes=1)
            passes.append(stream)
        rig.run()
        assert len(rig.audio(stream)) / 24000 == pytest.approx(2.25, abs=0.1)
        assert rig.events[stream][-1] == wire.Done(stream)
        if not stream:
            store_openings(rig.voice, {"tara": "en"}, None)
    assert (passes.count(0), passes.count(1)) == (10 + codec_lag, 3 + codec_lag)
    assert "7 frames used, unchecked" in rig.voice.about["voice opening"]


def test_a_stream_on_hold_gives_up_its_pages_and_then_goes_on_unchanged(
    orpheus_folder, small_snac_folder
):
    rig = Rig(orpheus_folder, small_snac_folder, cache_gb=81.5 * PAGE_GB)
    rig.voice._talker._kv_cache.clock = clock = Mock(return_value=0)
    rig.speak(0, frames=30)
    rig.run()
    rig.speak(1, frames=30, credit=20 * 2048)
    rig.run()
    rig.speak(2, frames=45, prompt=480, seed=2)
    rig.run()
    assert not any(isinstance(event, wire.Done) for event in rig.events[2])
    clock.return_value = 2
    rig.run()
    assert rig.events[2][-1] == wire.Done(2)
    rig.scheduler.playout("peer", wire.Playout(1, 0, 10**9), 0)
    rig.run()
    assert np.abs(rig.audio(1).astype(int) - rig.audio(0)).max() <= 1


def test_a_sentence_that_never_stops_is_cut_off_by_its_length(rig, stop_at):
    stop_at(10**6)
    rig.speak(1, "Yes.")
    rig.speak(2, "Yes, that is quite right.")
    rig.run()
    assert [round(len(rig.audio(stream)) / 24000) for stream in (1, 2)] == [3, 7]
    assert rig.events[1][-1] == wire.Failed(1, "the voice did not stop")


def test_long_text_is_spoken_whole_sentence_by_sentence(rig, stop_at):
    stop_at(7 * 31 + 1)
    text = "This is one sentence. " * 3 + "and so on " * 60
    rig.voice.start = start = Mock(wraps=rig.voice.start)
    rig.speak(1, text)
    rig.run()
    spoken = [call.args[1].text for call in start.call_args_list]
    assert spoken[:2] == ["This is one sentence."] * 2 and " ".join(spoken) == text.strip()
    assert len(spoken) >= 5
    assert len(rig.audio(1)) > 0 and rig.events[1][-1] == wire.Done(1)


def test_more_streams_than_slots_or_cache_all_finish(orpheus_folder, small_snac_folder):
    rig = Rig(orpheus_folder, small_snac_folder, cache_gb=89.5 * PAGE_GB)
    for prompt, at_once in (40, 3), (480, 2):
        streams = range(prompt, prompt + 5)
        for stream in streams:
            rig.speak(stream, frames=8, prompt=prompt)
        assert len(rig.scheduler.plan(0)) == at_once
        rig.run()
        assert [len(rig.audio(stream)) for stream in streams] == [8 * 2048] * 5


@pytest.mark.parametrize(("pages", "slots"), [(128.5, 7), (129.5, 8)])
def test_a_small_cache_admits_as_many_usual_sentences_as_it_has_slots(
    orpheus_folder, small_snac_folder, pages, slots
):
    rig = Rig(orpheus_folder, small_snac_folder, max_calls=99, cache_gb=pages * PAGE_GB)
    for stream in range(20):
        rig.speak(stream, frames=60)
    assert len(rig.scheduler.plan(0)) == rig.voice._talker.limits.streams == slots


def test_the_prompt_has_orpheus_layout_and_text_cannot_add_control_ids(orpheus_folder):
    tokenize = token_layout.load_tokenizer(str(orpheus_folder))
    ids = token_layout.prompt(tokenize, "tara", Sentence("Hi", 0))
    assert ids == [128259, 128000, *tokenize("tara: Hi."), 128009, 128260, 128261, 128257]
    assert max(tokenize("<custom_token_2> <|special_9|>")) < 128000
    assert tokenize("<whisper>") == [156940]
    assert len(token_layout.prompt(tokenize, "tara", Sentence("Hi", 0, FixedLength(40, 1)))) == 40


def test_a_cache_too_small_for_one_sentence_is_an_error(orpheus_folder, small_snac_folder):
    with pytest.raises(TrunklineError, match="cannot hold one long sentence"):
        Rig(orpheus_folder, small_snac_folder, cache_gb=0.001)


def test_a_llama_without_audio_tokens_is_an_error(small_snac_folder):
    with pytest.raises(TrunklineError, match="no audio tokens"):
        Rig("HuggingFaceTB/SmolLM2-135M", small_snac_folder)
