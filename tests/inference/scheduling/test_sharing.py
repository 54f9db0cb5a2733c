"""How callers and HTTP requests share a worker."""

from types import SimpleNamespace

import pytest

from trunkline.contracts import wire
from trunkline.inference.recognizers.replay import ReplayRecognizer
from trunkline.inference.scheduling.live_capacity import LiveCapacity
from trunkline.inference.scheduling.recognizer_loop import RecognizerLoop
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.scheduling.voice_loop import VoiceLoop
from trunkline.inference.server import local_client
from trunkline.inference.server.local_client import LocalClient
from trunkline.inference.server.services import WorkerServices
from trunkline.inference.voices.replay import ReplayVoice


def test_callers_are_recognised_in_batches_before_a_file_and_never_with_it():
    recognizer, batches = ReplayRecognizer(), []
    recognizer.max_batch = 2
    recognizer_loop = RecognizerLoop(recognizer)

    def peer(frame):
        batches.append([message.stream for message in wire.decode_for_gateway(frame)])
        if 0 in batches[-1]:
            recognizer_loop.stop()

    for stream, due_s in enumerate([60, 0, 0, 0, 0]):
        recognizer_loop.submit(peer, wire.Transcribe(stream, 0, b"", due_s))
    recognizer_loop.withdraw(peer, wire.Cancel(2))
    recognizer_loop.run()
    assert batches == [[1, 3], [4], [0]]


@pytest.mark.parametrize(("wait_s", "due_s", "calls"), [(0.1, 0, 100), (1, 0, 95), (70, 60, 100)])
def test_callers_who_wait_for_the_recogniser_shrink_the_room(monkeypatch, wait_s, due_s, calls):
    room, clock = LiveCapacity(100, 100, adapts=True), iter([0, wait_s])
    monkeypatch.setattr(
        f"{RecognizerLoop.__module__}.time", SimpleNamespace(monotonic=clock.__next__)
    )
    loop = RecognizerLoop(ReplayRecognizer(), room)
    loop.submit(lambda frame: loop.stop(), wire.Transcribe(0, 0, b"", due_s))
    loop.run()
    room.review(100)
    assert (room.calls, room.streams) == (calls, 100)


async def test_http_requests_leave_half_of_the_room_while_a_gateway_is_connected():
    voice = ReplayVoice()
    loop = VoiceLoop(voice, Scheduler(voice))
    services = WorkerServices(
        wire.Welcome(wire.VERSION, "w", frozenset(), {}, 8), loop, None, LiveCapacity(8, 8)
    )
    services.gateways = 1
    assert [LocalClient(services).open() for _ in range(3)] == [True, True, False]
    services.gateways = 0
    assert [LocalClient(services).open() for _ in range(3)] == [True, True, False]
    assert services.load == 8


@pytest.mark.parametrize(
    ("due_s", "report", "at_risk"),
    [
        (0, None, False),  # a reply that is still running through its opening
        (0, (160, 0), True),
        (0.5, None, True),  # a sentence that follows another
        (0.5, (0, 0.2), True),
        (0.5, (0, 0), False),  # which has ended, so that this one starts afresh
    ],
)
def test_only_speech_that_a_caller_would_hear_run_dry_counts_as_playing(due_s, report, at_risk):
    scheduler = Scheduler(voice := ReplayVoice())
    scheduler.speak(len, wire.Speak(0, 0, "A long sentence. " * 9, 8000, 10**9, due_s), 0)
    voice.advance(scheduler.plan(0), scheduler.deliver)
    if report:
        scheduler.playout(len, wire.Playout(0, report[0], 10**9, report[1]), 0)
    assert scheduler._streams[len, 0].playing == at_risk


async def test_a_late_http_request_neither_counts_as_playing_nor_catches_up(monkeypatch):
    scheduler, clock = Scheduler(voice := ReplayVoice()), SimpleNamespace(now_s=1)
    loop = VoiceLoop(voice, scheduler)

    def submit(peer, requests):
        loop._apply(peer, requests, clock.now_s)
        voice.advance(scheduler.plan(clock.now_s), loop._emit)

    loop.submit = submit
    monkeypatch.setattr(local_client, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    speech = LocalClient(WorkerServices(None, loop, None, None)).speak(
        "A long sentence. " * 9, None, 8000
    )
    await anext(speech)
    clock.now_s = 10  # its reader has paused
    await anext(speech)
    for _ in range(5):
        await anext(speech)
    (stream,) = scheduler._streams.values()
    assert stream.origin_s > 9.5 and not stream.playing


def test_the_most_urgent_audio_of_a_large_pass_is_sent_before_the_rest_is_prepared():
    scheduler, frames = Scheduler(voice := ReplayVoice()), []

    def peer(frame):
        streams = [message.stream for message in wire.decode_for_gateway(frame)]
        frames.append((streams, sum(bool(each.made) for each in scheduler._streams.values())))

    for stream in range(200):
        scheduler.speak(peer, wire.Speak(stream, 0, "A long sentence.", 8000, 10**6), -stream)
    voice.advance(scheduler.plan(0), VoiceLoop(voice, scheduler)._emit)
    (first, prepared), *rest = frames
    assert first[0] == 199 and prepared == len(first) < 60
    assert sorted(first + [n for streams, _ in rest for n in streams]) == list(range(200))
