import functools
import timeit
from types import SimpleNamespace

import pytest

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.gpu import devices
from trunkline.inference.recognizers.replay import ReplayRecognizer
from trunkline.inference.scheduling import capacity
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.recognizer_loop import RecognizerLoop
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.scheduling.voice_loop import VoiceLoop
from trunkline.inference.server.services import WorkerServices
from trunkline.inference.voices.batched.calibration import PassCalibration
from trunkline.inference.voices.replay import ReplayVoice


def voice_with(pass_s, overhead_s=0.0):
    return SimpleNamespace(
        streams=PassCalibration(pass_s, 2048 / 24000, "").streams, overhead_s=overhead_s
    )


PASS_S = {size: 0.02 + size / 8000 for size in (1, 64, 128, 192, 256, 384, 512)}
QUICK, SLOW = voice_with(PASS_S), voice_with({1: 0.14})


def test_capacity_allows_for_calls_that_speak_together_and_for_recognition():
    alone = capacity.estimate(QUICK, 0, 4096)
    assert alone.streams == 386 and 0.82 < alone.calls * wire.SPEAKING_SHARE / alone.streams < 0.88
    assert capacity.estimate(QUICK, 0.0008, 4096).calls < 0.6 * alone.calls
    assert capacity.estimate(QUICK, 0.0005, 4096, shared=False) == alone
    assert capacity.estimate(QUICK, 0.01, 4096).calls == 50  # the recogniser is the limit
    assert capacity.estimate(QUICK, 0, 10).calls == 10


def test_the_opening_silence_of_each_of_a_replys_sentences_is_counted():
    plain, stored = (capacity.estimate(voice_with(PASS_S, s), 0, 4096).calls for s in (0.7, 0.1))
    assert 0.72 < plain / stored < 0.78  # of a turn's 10 s: 7.0 and 5.2


def test_recognition_is_timed_in_a_batch_that_is_half_full(monkeypatch):
    recognizer, clock = ReplayRecognizer(), SimpleNamespace(now_s=0)

    def transcribe(utterances):
        clock.now_s += 0.24 + 0.01 * len(utterances)

    recognizer.max_batch, recognizer.transcribe = 6, transcribe
    repeat = functools.partial(timeit.repeat, timer=lambda: clock.now_s)
    monkeypatch.setattr(timeit, "repeat", repeat)
    assert capacity.measure(QUICK, recognizer, None, shared=False).calls == 38  # 1.6 of 90 ms


def test_a_card_too_slow_for_real_time_is_refused_with_what_would_help(caplog):
    with pytest.raises(TrunklineError, match=r"in real time.*fp8.*vllm"):
        capacity.measure(SLOW, None, None)
    assert capacity.measure(SLOW, None, max_calls=20).calls == 1 and "real time" in caplog.text


def test_a_cpu_that_is_busy_at_start_up_still_takes_a_call_or_as_many_as_it_is_told(caplog):
    assert capacity.on_a_cpu(SLOW, None, None).calls == 1 and "real time" in caplog.text
    assert capacity.on_a_cpu(SLOW, None, 20).calls == 20


def test_a_card_without_the_precision_is_refused_with_what_would_help():
    devices.require_precision("fp8", "L40S", (8, 9))
    with pytest.raises(TrunklineError, match=r'A100 has no fp8.*"bfloat16"'):
        devices.require_precision("fp8", "A100", (8, 0))
    with pytest.raises(TrunklineError, match=r"T4 has no bfloat16.*vllm"):
        devices.require_precision("bfloat16", "T4", (7, 5))


def test_a_recogniser_that_raises_fails_its_request_and_one_that_hangs_is_noticed():
    recognizer, frames, hung = ReplayRecognizer(), [], []

    def transcribe(utterances):
        hung.append(services.hung())
        recognizer_loop.stop()
        raise MemoryError("full")

    recognizer.transcribe, recognizer_loop = transcribe, RecognizerLoop(recognizer)
    loop = VoiceLoop(voice := ReplayVoice(), Scheduler(voice))
    services = WorkerServices(None, loop, recognizer_loop, None, longest_batch_s=-1)
    recognizer_loop.submit(frames.append, wire.Transcribe(7, 0, b""))
    recognizer_loop.run()
    assert wire.decode_for_gateway(*frames) == [wire.Failed(7, "the recogniser failed: full")]
    assert hung == [True] and not services.hung()


def test_no_call_is_taken_while_the_voice_is_away(monkeypatch):
    voice = ReplayVoice()
    welcome = wire.Welcome(wire.VERSION, "w", frozenset(), {}, 8)
    services = WorkerServices(welcome, VoiceLoop(voice, Scheduler(voice)), None, LiveCapacity(8, 8))
    monkeypatch.setattr(ReplayVoice, "available", False)
    assert not services.grant("gateway", 1) and services.capacity == 0
    monkeypatch.undo()
    assert services.grant("gateway", 1)
