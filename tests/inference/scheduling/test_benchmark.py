"""What a benchmark's request gets, from the wire through the voice's loop."""

from trunkline.contracts import wire
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.scheduling.voice_loop import VoiceLoop
from trunkline.inference.voices.replay import ReplayVoice


def samples_sent(text="Hello there.", **keys):
    loop, events = VoiceLoop(voice := ReplayVoice(), Scheduler(voice, phrase_bytes=10**6)), []

    def peer(frame):
        events.extend(wire.decode_for_gateway(frame))
        if events[-1] == wire.Done(0):
            loop.stop()

    request = wire.BenchmarkSpeak(0, 0, text, 24000, 10**6, prompt_tokens=40, **keys)
    loop.submit(peer, wire.decode_for_worker(wire.encode([request])))
    loop.run()
    return sum(len(event.pcm) // 2 for event in events[:-1])


def test_simulated_opening_silence_is_made_and_not_sent():
    assert 0 <= samples_sent(frames=19, silent_frames=7) - 12 * 2048 < 0.04 * 24000


def test_the_length_does_not_depend_on_the_text():
    assert samples_sent("Hi.", frames=5) == samples_sent("One. Two. " * 99, frames=5) == 5 * 2048
