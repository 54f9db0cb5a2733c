"""Works out how many calls a worker can take, from how fast its models ran at start-up."""

import logging
import math
import timeit
from dataclasses import dataclass

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.contracts import wire
from trunkline.inference.recognizers.interfaces import Recognizer, Utterance
from trunkline.inference.voices.interfaces import Voice
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)

_MOST_CALLS = 4096
_REQUESTS_AT_ONCE = 16
_MOST_LISTENING = 0.5  # a recogniser that is busier than this keeps callers waiting
# The same for one that batches: when busy, its batches are fuller than those that were timed. At
# 0.6, utterances queued on an H100 that was full of Qwen3-TTS's calls.
_MOST_BATCHED = 0.55
# What a turn costs beside one utterance and the speech that is heard. A pause in the caller's
# words starts a recognition and a speculative reply, and a barge-in drops speech that was ready.
_RECOGNITIONS, _SENTENCES, _DROPPED_S = 1.6, 3.0, 0.4
_TOO_SLOW = (
    "This machine cannot serve even one call in real time. What would help on a GPU: more memory "
    'bandwidth. For Orpheus, which in bf16 reads 460 GB of weights a second: voice.dtype = "fp8", '
    'or a 4-bit checkpoint with voice.talker = "vllm". For Qwen3-TTS: the 0.6B model. For F5: '
    "fewer voice.steps. "
    "On a CPU: the Piper voice, a smaller recogniser, or cores that other programs leave free."
)


@dataclass(frozen=True)
class Capacity:
    """How much a worker takes on."""

    calls: int
    streams: int  # with this many sentences under way, a new reply waits


def recognizer_threads(settings: Settings) -> int:
    """How many threads run the recogniser."""
    return _REQUESTS_AT_ONCE if settings.recognizer.engine == "openai" else 1


def of_worker(
    settings: Settings, voice: Voice, recognizer: Recognizer | None, on_gpu: int
) -> Capacity:
    """A worker's capacity. `on_gpu` is how many of its two models use this machine's GPU."""
    max_calls, far = settings.worker.max_calls, settings.recognizer.engine == "openai"
    if settings.voice.engine in ("piper", "none") and not (on_gpu or far):
        return on_a_cpu(voice, recognizer, max_calls)
    apart = on_gpu == 1 or far or (settings.voice.url and not settings.voice.runs_here)
    measured = measure(voice, recognizer, max_calls, not apart, recognizer_threads(settings))
    return Capacity(max_calls, max_calls) if far and max_calls and not on_gpu else measured


def measure(
    voice: Voice,
    recognizer: Recognizer | None,
    max_calls: int | None,
    shared: bool = True,
    threads: int = 1,
) -> Capacity:
    """Finds the capacity by timing. `shared` is whether the two models run on one device."""
    utterance_s = _utterance_s(recognizer) / threads if recognizer else 0.0
    listening = _RECOGNITIONS * utterance_s / wire.TURN_S
    busiest = _MOST_BATCHED if recognizer and recognizer.max_batch > 1 else _MOST_LISTENING
    capacity = estimate(voice, listening, max_calls or _MOST_CALLS, shared, busiest)
    if capacity.calls:
        return capacity
    if max_calls is None:
        raise TrunklineError(f"{_TOO_SLOW} To run it anyway, set worker.max_calls = 1.")
    log.warning(_TOO_SLOW)
    return Capacity(1, 1)


def on_a_cpu(voice: Voice, recognizer: Recognizer | None, max_calls: int | None) -> Capacity:
    """The capacity of a CPU. Others share it, so no timing stops the worker or beats a setting."""
    return Capacity(max_calls, max_calls) if max_calls else measure(voice, recognizer, _MOST_CALLS)


def estimate(
    voice: Voice, listening: float, most: int, shared: bool = True, busiest: float = _MOST_LISTENING
) -> Capacity:
    """The most calls that fit, if recognition takes `listening` of its device for each."""
    unheard_s = _DROPPED_S + _SENTENCES * voice.overhead_s
    found, p = Capacity(0, 0), min(wire.SPEAKING_SHARE + unheard_s / wire.TURN_S, 1)
    for calls in range(1, most + 1):
        share = 1 - shared * min(calls * listening, busiest)
        at_once = min(calls * p + 2 * math.sqrt(calls * p * (1 - p)), calls)  # 98% of the time
        streams = voice.streams(share)
        if streams < at_once or (calls > 1 and calls * listening > busiest):
            break
        found = Capacity(calls, math.ceil(streams))
    return found


def _utterance_s(recognizer: Recognizer) -> float:
    """The seconds that recognising one typical utterance takes."""
    samples = int(wire.UTTERANCE_S * wire.RECOGNIZER_RATE_HZ)
    noise = np.random.default_rng(0).normal(0, 0.05, samples).astype(np.float32)
    size = math.ceil(recognizer.max_batch / 2)  # nobody waits for a batch to fill, so few do
    batch = [Utterance(noise, output_tokens=wire.UTTERANCE_TOKENS)] * size
    return min(timeit.repeat(lambda: recognizer.transcribe(batch), number=1, repeat=2)) / size
