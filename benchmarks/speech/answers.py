"""How often answering machine detection is right, and how soon it lets the agent speak.

    python benchmarks/speech/answers.py benchmarks/speech/answers/tuned_*.toml --speech FOLDER

Each answer goes as G.711 packets through a channel, the detectors and the default recogniser, and
every other one over a bad line. The clock is simulated: a stretch's words come --words-s after its
end is reported. The far end does not react to the agent. --speech adds real people's one-word
replies and read-out numbers; recordings.py describes FOLDER, and tuned_1.toml the answers.
"""

import argparse
import functools
import hashlib
import heapq
import itertools
import random
import shelve
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import piper
from languages import SPEAKERS
from recordings import SOUNDS, read_out, silence, words_and_digits

from trunkline.agent.answering import actions
from trunkline.agent.answering.detector import AnswerDetector
from trunkline.common import downloads
from trunkline.common.network import Address
from trunkline.inference.recognizers.interfaces import Recognizer, Utterance
from trunkline.inference.recognizers.loader import load_recognizer
from trunkline.media import events
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import FRAME, LAWS, RATE_HZ
from trunkline.media.audio.pcm import FRAME_S, Pcm, to_float, to_pcm
from trunkline.media.audio.resample import resample
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.detect import vad
from trunkline.media.detectors import Detectors, DetectorState
from trunkline.media.rtp.rtp_packet import Packet
from trunkline.settings.engines import RecognizerSettings
from trunkline.settings.sections import Settings
from trunkline.sim.phones.impairments import PRESETS, LossModel, Room

PEER = Address("127.0.0.1", 4000)
ROUTE = Route(*PEER, "PCMU", 0, {0: "PCMU"}, (), sending=True, receiving=True)
LINES = "clean", "mobile", "clean", "street", "clean", "congested", "clean", "wifi"
VOICES = {
    "john": "en_US-john-medium",
    "ljspeech": "en_US-ljspeech-medium",
    "cori": "en_GB-cori-high",
}
PITCHES = 1, 0.9, 1.1
TAIL_S = 1.5
Timeline = list[tuple[float, actions.AnswerAction]]


class Answer(NamedTuple):
    label: actions.Answerer
    language: str
    script: str
    pcm: Pcm
    line: str = "clean"

    @property
    def end_s(self) -> float:
        level = np.abs(to_float(self.pcm))
        return float(np.flatnonzero(level > level.max() / 20).max(initial=0) / RATE_HZ)


class Cache:
    """Keeps speech and recognitions between runs, which take most of the time."""

    def __init__(self, shelf: shelve.Shelf[Any]) -> None:
        self._shelf = shelf

    def get(self, make: Callable[..., Any], *arguments: Any) -> Any:
        key = hashlib.sha256(repr((make.__name__, arguments)).encode()).hexdigest()
        if key not in self._shelf:
            self._shelf[key] = make(*arguments)
        return self._shelf[key]


@functools.cache
def voice(name: str) -> piper.PiperVoice:
    file = f"en/{VOICES[name].replace('-', '/')}/{VOICES[name]}.onnx"
    folder = downloads.fetch("rhasspy/piper-voices", [f"{file}.json", file], "")
    return piper.PiperVoice.load(folder / file)


def speak(text: str, name: str, pitch: float) -> Pcm:
    style = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.5)
    samples = np.concatenate([p.audio_float_array for p in voice(name).synthesize(text, style)])
    return to_pcm(resample(samples, round(22 * pitch) * 1000, RATE_HZ))


@functools.cache
def recognizer(english: bool) -> Recognizer:
    settings = Settings(recognizer=RecognizerSettings(language="en" if english else "es"))
    loaded = load_recognizer(settings)
    assert loaded
    return loaded


def recognise(pcm: bytes, language: str) -> tuple[str, bool]:
    utterance = Utterance(to_float(np.frombuffer(pcm, np.int16)), language)
    (heard,) = recognizer(language == "en").transcribe([utterance])
    return "".join(heard.texts[:1]), heard.voiced


def sound(part: str, language: str, style: tuple[str, float], folder: Path, cache: Cache) -> Pcm:
    match part.split():
        case [name] if name.startswith("@"):
            return wav.read(SOUNDS.parent / SPEAKERS[language] / f"{name[1:]}.wav", RATE_HZ)
        case [name] if name.startswith("%"):
            return wav.read(folder / f"{name[1:]}.wav", RATE_HZ)
        case ["~", pitch_hz, length_s]:
            phase = 2 * np.pi * float(pitch_hz) * np.arange(float(length_s) * RATE_HZ) / RATE_HZ
            return to_pcm((0.2 * np.sin(phase)).astype(np.float32))
        case [seconds] if seconds[0].isdigit():
            return silence(float(seconds))
    pcm: Pcm = cache.get(speak, part, *style)
    return pcm


def scripted(scripts: dict[str, Any], folder: Path | None, cache: Cache) -> Iterator[Answer]:
    for language in sorted(scripts.keys() & SPEAKERS.keys()):
        for label, listed in scripts[language].items():
            voices = scripts.get("voices", {}).get(label, ["john", "ljspeech"])
            for number, script in enumerate(listed):
                if "%" in script and not folder:
                    continue
                style = voices[number % len(voices)], PITCHES[number % len(PITCHES)]
                parts = [p.strip() for p in script.split("|")]
                sounds = [sound(p, language, style, folder or Path(), cache) for p in parts]
                yield Answer(label, language, script, np.concatenate(sounds))


def recorded(folder: Path, half: int, replies: int, numbers: int) -> Iterator[Answer]:
    draw = random.Random(half)
    words, values = words_and_digits(folder), read_out(folder, 0, 0)
    speakers = sorted({each.label for each in words})[half::2]
    words = [each for each in words if each.label in speakers]
    phones = [each for each in values if len(each.pcm) < 5 * RATE_HZ][half::2]
    for each in draw.sample(words, replies) + draw.sample(phones, numbers):
        yield Answer("person", "en", f"(real) {each.text}", each.pcm)


def on_lines(answers: list[Answer]) -> list[Answer]:
    """Gives each a line, and a moment of silence before it."""
    draw = random.Random(0)
    return [
        each._replace(line=line, pcm=np.concatenate([silence(draw.uniform(0.2, 1)), each.pcm]))
        for each, line in zip(sorted(answers, key=lambda a: a[:3]), itertools.cycle(LINES))
    ]


def load(file: Path, folder: Path | None, cache: Cache) -> list[Answer]:
    scripts = tomllib.loads(file.read_text())
    answers = list(scripted(scripts, folder, cache))
    if folder and "recorded" in scripts:
        answers += recorded(folder, **scripts["recorded"])
    return on_lines(answers)


def packets(answer: Answer, seed: int) -> dict[int, list[bytes]]:
    """By the tick in which each arrives."""
    pcm, line = np.concatenate([answer.pcm, silence(TAIL_S)]), PRESETS[answer.line]
    room, network, arrivals = Room(line, seed), LossModel(line, seed), defaultdict(list)
    for n in range(len(pcm) // FRAME):
        payload = LAWS["PCMU"].encode(room.colour(pcm[n * FRAME :][:FRAME]))
        for delay_s in network.delays_s():
            arrivals[n + round(delay_s / FRAME_S)].append(
                bytes(Packet(0, n, n * FRAME, 1, payload))
            )
    return arrivals


def line_events(answers: list[Answer]) -> list[list[events.LineEvent]]:
    detectors, calls = Detectors(vad.fetch_model()), []
    for seed, answer in enumerate(answers):
        (state := DetectorState(Channel(RATE_HZ, 300))).detect_beeps(True)
        state.channel.connect(ROUTE)
        calls.append((state, arrivals := packets(answer, seed), max(arrivals)))
    for tick in range(max(last for *_, last in calls)):
        live = [(state, arrivals) for state, arrivals, last in calls if tick < last]
        for state, arrivals in live:
            state.channel.outbound(ROUTE)
            for packet in arrivals[tick]:
                state.channel.receive(packet, PEER, tick * FRAME_S)
        detectors.listen([(state, ROUTE) for state, _ in live])
    reports = [state.channel.reports for state, *_ in calls]
    return [[each for each in own if isinstance(each, events.TimedEvent)] for own in reports]


def follow(answer: Answer, heard: list[events.LineEvent], words_s: float, cache: Cache) -> Timeline:
    detector, order, timeline = AnswerDetector(), itertools.count(), Timeline()
    queue: list[tuple[float, int, Any]] = [(event.at_s, next(order), event) for event in heard]
    now_s = 0.0
    while queue or detector.deadline_s is not None:
        if (due_s := detector.deadline_s) is not None and (not queue or due_s < queue[0][0]):
            done = detector.tick(now_s := max(now_s, due_s))
        else:
            now_s, _, item = heapq.heappop(queue)
            if isinstance(item, actions.TranscribeGreeting):
                words = cache.get(recognise, item.pcm, answer.language)
                done = detector.recognised(now_s, item.request, *words)
            else:
                done = detector.hear(now_s, item)
        for action in done:
            if isinstance(action, actions.TranscribeGreeting):
                heapq.heappush(queue, (now_s + words_s, next(order), action))
            else:
                timeline.append((now_s, action))
    return timeline


def report(results: list[tuple[Answer, Timeline]], verbose: bool) -> None:
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    delays_s: dict[str, list[float]] = defaultdict(list)
    for answer, timeline in results:
        verdicts = [a for _, a in timeline if isinstance(a, actions.AnswerVerdict)]
        turns = [(s, a) for s, a in timeline if isinstance(a, actions.GreetingOver)]
        wanted, got = actions.ANSWERED_BY[answer.label], verdicts[-1]
        delay_s = turns[-1][0] - answer.end_s
        late = {"person": delay_s > 1, "unknown": turns[0][0] > 2}.get(wanted, False)
        marks = {
            "answers": True,
            f"as {got.answered_by}": True,
            "wrong kind": got.answered_by == wanted and got.answerer != answer.label,
            "ever a machine": wanted != "machine"
            and "machine" in [v.answered_by for v in verdicts],
            "too early": delay_s < 0 and wanted != "unknown",
            "started again": any(isinstance(a, actions.GreetingResumed) for _, a in timeline),
            "late": late,
        }
        for row in wanted, f"{wanted}, bad lines" if answer.line != "clean" else "":
            rows[row].update(mark for mark, holds in marks.items() if holds)
        beep = answer.script.rpartition("|")[2].strip().startswith(("~", "@beep"))
        group = f"{wanted}, beep" if beep and wanted == "machine" else wanted
        delays_s[group].append(turns[0][0] if wanted == "unknown" else delay_s)
        if verbose and (got.answered_by != wanted or sum(marks.values()) > 2):
            print(f"{answer.label} on {answer.line}, to {answer.end_s:.1f} s: {answer.script}")
            print(*(f"    {at_s:.1f} {action}" for at_s, action in timeline), sep="\n")
    for row in sorted(filter(None, rows)):
        print(f"{row}:", ", ".join(f"{count} {mark}" for mark, count in rows[row].items()))
    for group, each in sorted(delays_s.items()):
        median_s, p95_s, most_s = np.percentile(each, [50, 95, 100])
        print(f"wait, {group} ({len(each)}): {median_s:.2f} s, p95 {p95_s:.2f}, most {most_s:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("answers", type=Path, nargs="+")
    parser.add_argument("--speech", type=Path, metavar="FOLDER")
    parser.add_argument("--words-s", type=float, nargs="+", default=[0.3])
    parser.add_argument("--cache", type=Path, metavar="FILE", help="of speech and recognitions")
    parser.add_argument("--verbose", action="store_true", help="shows each fault")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        shelve.open(str(options.cache or Path(folder, "cache"))) as shelf,
    ):
        cache, heard = Cache(shelf), list[tuple[Answer, list[events.LineEvent]]]()
        for file in options.answers:
            answers = load(file, options.speech, cache)
            heard += zip(answers, line_events(answers), strict=True)
        for words_s in options.words_s:
            print(f"{len(heard)} answers, with words after {words_s} s")
            report([(a, follow(a, own, words_s, cache)) for a, own in heard], options.verbose)


if __name__ == "__main__":
    main()
