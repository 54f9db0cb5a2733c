"""What F5-TTS needs neither its package nor Triton for. tests/engines/f5 has the rest."""

import asyncio
import contextlib
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from tests.support import servers
from tests.support.signals import level_db, tone
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices import remote_voice
from trunkline.inference.voices.f5.clauses import Crossfader, clauses
from trunkline.inference.voices.f5.reference import Reference, read_reference
from trunkline.inference.voices.f5.request_queue import RequestQueue
from trunkline.inference.voices.interfaces import FixedLength, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.settings.sections import Settings

FIFTEEN_A_SECOND = Reference(np.zeros(10 * 24_000, np.float32), "x" * 150)


@pytest.fixture
def configure(tmp_path):
    soundfile.write(recording := tmp_path / "voice.wav", tone(300, 2, 24_000), 24_000)

    def configure(**keys):
        voice = {"engine": "f5", "reference": recording, "reference_text": "This is how I sound"}
        return Settings(voice=voice | keys, worker={"max_calls": 1})

    return configure


def test_a_recording_is_made_mono_at_24_khz_without_its_silence(configure, tmp_path):
    left = np.pad(tone(300, 2, 44_100), 44_100)
    soundfile.write(file := tmp_path / "stereo.flac", np.stack([left, 0 * left], 1), 44_100)
    reference = read_reference(configure(reference=file).voice)
    assert reference.seconds == pytest.approx(2.05, abs=0.021)
    assert level_db(reference.samples[:48_000]) == pytest.approx(
        level_db(tone(300, 1) / 2), abs=0.1
    )
    assert reference.text == "This is how I sound.  "


@pytest.mark.parametrize(
    ("content", "text", "complaint"),
    [
        (None, "Hello there", "is not a file"),
        (b"RIFF but no more", "Hello there", "cannot be read"),
        (np.zeros(0), "Hello there", "holds no audio"),
        (np.zeros(24_000), "Hello there", "0.0 s of sound"),
        (tone(300, 13), "Hello there", "13.0 s of sound"),
        (tone(300, 10), "Hi", "cannot be what is said"),
        (tone(300, 1), "Far too much. " * 9, "cannot be what is said"),
    ],
    ids=["missing", "damaged", "empty", "silent", "long", "few words", "many words"],
)
def test_an_unusable_reference_is_explained(configure, tmp_path, content, text, complaint):
    file = tmp_path / "odd.wav"
    if isinstance(content, bytes):
        file.write_bytes(content)
    elif content is not None:
        soundfile.write(file, content, 8000)
    with pytest.raises(TrunklineError, match=complaint):
        read_reference(configure(reference=file, reference_text=text).voice)


@pytest.mark.parametrize(
    "parts",
    [
        ["Thank you for waiting,", "I have it here, and it ships today."],
        ["Yes, I have found it,", "and it ships today."],
        ["It will be with you on Friday, Ann."],
        ["The total comes to 1,250 dollars at 10:30 today."],
        ["谢谢你的等待\uff0c", "我找到你的订单了。"],
    ],
)
def test_the_first_clause_goes_alone_unless_a_part_would_be_tiny(parts):
    text = (" " if parts[0].isascii() else "").join(parts)
    assert clauses(Sentence(text, 0), FIFTEEN_A_SECOND) == parts


@pytest.mark.parametrize("text", ["word " * 43 + "end", "x" * 220, "字" * 73])
def test_no_part_outlasts_what_the_reference_leaves_of_22_s(text):
    parts = clauses(Sentence(text, 0), FIFTEEN_A_SECOND)
    assert [len(part.encode()) <= 12 * 15 for part in parts] == [True, True]
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("frames", [20, 100])
def test_a_fixed_length_gets_as_much_text_as_fills_its_frames(frames):
    parts = clauses(
        Sentence("One for you, and one for me.", 0, FixedLength(40, frames)), FIFTEEN_A_SECOND
    )
    assert len("".join(parts)) / 15 == pytest.approx(frames * 2048 / 24_000, abs=0.15)


def test_an_emotion_tag_is_not_read_out():
    assert clauses(Sentence("<sigh> I know. <laugh>", 0), FIFTEEN_A_SECOND) == ["I know."]


def test_parts_fade_into_each_other_over_150_ms():
    fader, ones = Crossfader(), np.ones(10_000, np.float32)
    first, second = fader.add(ones, False), fader.add(-ones, True)
    assert first.tolist() == [1] * 6400
    assert second == pytest.approx([*np.linspace(1, -1, 3600), *[-1] * 6400], abs=1e-6)


async def test_requests_go_by_deadline_and_a_cancelled_one_is_given_up():
    queue, order, answer = RequestQueue(1), [], asyncio.Event()

    async def go(deadline_s):
        async def request():
            order.append(deadline_s)
            await answer.wait()

        await queue.run(deadline_s, request)

    tasks = {deadline_s: asyncio.create_task(go(deadline_s)) for deadline_s in (9, 4, 1, 3, 2)}
    await asyncio.sleep(0.01)
    tasks[3].cancel()
    tasks[9].cancel()  # the server still has it
    await asyncio.sleep(0.01)
    assert order == [9]
    answer.set()
    await asyncio.wait(tasks.values(), timeout=10)
    assert order == [9, 1, 2, 4]


def test_without_the_package_the_error_says_what_to_install(configure, monkeypatch):
    monkeypatch.setitem(sys.modules, "f5_tts", None)
    with pytest.raises(TrunklineError, match=r'pip install "\.\[f5\]"'):
        load_voice(configure())


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"name": "tara"}, r"voice\.name: F5-TTS has one voice"),
        ({"dtype": "fp8"}, "does not run in fp8"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(configure, keys, complaint):
    with pytest.raises(TrunklineError, match=complaint):
        load_voice(configure(**keys))


def waveform(data, **changes):
    output = {"name": "waveform", "datatype": "FP32", "parameters": {"binary_data_size": len(data)}}
    head = json.dumps({"outputs": [output | changes]}).encode()
    return 200, head + data, len(head)


class Scripted(BaseHTTPRequestHandler):
    """Says what a real Triton would not. A reply is a status, a body, and its JSON's size."""

    def do_GET(self):
        self.answer(200, json.dumps(self.server.config).encode(), None)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.reply:
            self.answer(*self.server.reply)
        else:
            self.rfile.read(1)  # until the client hangs up

    def answer(self, status, body, json_bytes):
        self.send_response(status)
        if json_bytes is not None:
            self.send_header("Inference-Header-Content-Length", str(json_bytes))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        names = ["reference_wav", "reference_wav_len", "reference_text", "target_text"]
        server.config = {"input": [{"name": name} for name in names]}
        server.reply = waveform(tone(300, 1, 24_000).tobytes())
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def say(voice):
    chunks, deadline_s = [], time.monotonic() + 30
    voice.start(0, Sentence("Hello there.", 0))
    while voice.advance([], chunks.extend):
        assert time.monotonic() < deadline_s
    return chunks[-1]


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ((200, b"<html>", None), "without binary tensors"),
        ((200, b"<html>", 6), "JSON is malformed"),
        (waveform(b"1234", datatype="INT32"), "not one whole FP32"),
        (waveform(b"1234", parameters={"binary_data_size": 8}), "not one whole FP32"),
        (waveform(b"12345"), "not one whole FP32"),
        (waveform(b""), "empty or not numbers"),
        (waveform(np.float32("nan").tobytes()), "empty or not numbers"),
        (waveform(bytes(9 * 2**20)), "more audio than"),
        ((500, b'{"error": "out of memory"}', None), "500.*out of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_fails_one_sentence_and_says_why(configure, server, reply, complaint):
    with contextlib.closing(load_voice(configure(url=server.url))) as voice:
        good, server.reply = server.reply, reply
        assert re.match(f"Triton at {server.url}.*{complaint}", say(voice).error)
        server.reply = good
        assert say(voice).error is None


def test_a_server_that_never_answers_is_given_up_on(configure, server, monkeypatch):
    monkeypatch.setattr(remote_voice, "_STALL_S", 0.2)
    with contextlib.closing(load_voice(configure(url=server.url))) as voice:
        server.reply = None
        assert "behind real time" in say(voice).error


def test_a_server_that_is_down_or_is_something_else_stops_the_start(configure, server):
    with pytest.raises(TrunklineError, match="does not answer"):
        load_voice(configure(url=f"http://127.0.0.1:{servers.free_port()}"))
    server.config = ["not", "a", "config"]
    with pytest.raises(TrunklineError, match="Check that it is Triton"):
        load_voice(configure(url=server.url))


@pytest.mark.parametrize(
    ("kinds", "device"),
    [(["KIND_GPU"], "cuda"), (["KIND_GPU", "KIND_CPU"], "unknown: "), ([], "unknown: ")],
)
def test_the_device_is_only_what_the_server_tells(configure, server, kinds, device):
    server.config["instance_group"] = [{"kind": kind} for kind in kinds]
    with contextlib.closing(load_voice(configure(url=server.url))) as voice:
        assert voice.about["voice device"].startswith(device)
