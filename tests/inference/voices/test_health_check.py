"""When a voice's failures count against the voice, and what its calls make of that."""

import asyncio
import contextlib
import http.server
import io
import re
import threading

import httpx
import numpy as np
import pytest
import soundfile

from tests.fleet.parts import Parts, linked
from tests.support import servers
from tests.support.signals import tone
from trunkline.inference.voices.health_check import CheckedVoice
from trunkline.inference.voices.interfaces import Chunk, Sentence
from trunkline.sim.phones.sip_phone import dial


class Voice:
    """`mood` is "well", "refusing" or "stalled". It always refuses the text "bad"."""

    rate_hz, about, available, streams = 24_000, None, True, None
    speakers, languages, tries_other_speakers, overhead_s = None, None, False, 0
    opening_s, offers_narrowband = 0, False

    def __init__(self, remote=True):
        self.mood, self.texts, self.now_s, self.heard = "well", {}, 10.0, []
        self.checked = CheckedVoice(self, remote, lambda: self.now_s)

    def start(self, key, sentence):
        self.texts[key] = sentence.text
        return True

    def stop(self, key):
        del self.texts[key]

    def advance(self, waiting, emit):
        for key in list(self.texts) if self.mood != "stalled" else ():
            fails = self.texts.pop(key) == "bad" or self.mood == "refusing"
            emit([Chunk(key, np.ones(9 * (not fails)), True, error="no" if fails else None)])

    def after(self, seconds):
        for _ in range(round(seconds * 10)):
            self.now_s += 0.1
            self.checked.advance([], self.heard.extend)
        return self.checked.failing, self.checked.available


def test_one_bad_sentence_is_not_held_against_the_voice():
    voice = Voice()
    voice.checked.start(1, Sentence("bad", 0))
    assert {voice.after(0.1) for _ in range(100)} == {(False, True)}
    assert [chunk.key for chunk in voice.heard] == [1]


@pytest.mark.parametrize("remote", [True, False])
def test_one_that_refuses_is_failing_at_once_and_gone_after_a_while_until_it_speaks(remote):
    voice = Voice(remote)
    voice.mood = "refusing"
    voice.checked.start(1, Sentence("Hello.", 0))
    assert [voice.after(0.2), voice.after(4), voice.after(2)] == [(True, True)] * 2 + [
        (True, False)
    ]
    voice.mood = "well"
    assert voice.after(1.5) == (False, True)


def test_one_that_stays_away_is_tried_ever_less_often():
    class Counting(Voice):
        def start(self, key, sentence):
            tried_s.append(self.now_s)
            return super().start(key, sentence)

    voice, tried_s = Counting(), []
    voice.mood = "refusing"
    voice.checked.start(1, Sentence("Hello.", 0))
    voice.after(60)
    pauses_s = np.diff(tried_s[1:]).round()
    assert list(pauses_s) == sorted(pauses_s) and (pauses_s[0], pauses_s[-1]) == (1, 8)
    voice.mood = "well"
    assert voice.after(8.5) == (False, True)


@pytest.mark.parametrize("remote", [True, False])
def test_a_stalled_server_is_found_out_though_its_caller_never_waits_for_long(remote):
    voice = Voice(remote)
    voice.mood = "stalled"
    voice.checked.start(1, Sentence("Hello.", 0))
    assert voice.after(2.5) == (False, True)
    voice.checked.stop(1)
    assert voice.after(3) == (False, not remote)


def test_one_that_breaks_off_after_its_first_audio_is_failing_until_it_finishes_a_sentence():
    class BreaksOff(Voice):
        def advance(self, waiting, emit):
            emit([Chunk(key, np.ones(9)) for key in self.texts])
            if round(self.now_s * 10) % 3 == 0:
                super().advance(waiting, emit)

    voice = BreaksOff()
    voice.mood = "refusing"
    voice.checked.start(1, Sentence("Hello.", 0))
    voice.after(1)
    assert {voice.after(0.1) for _ in range(100)} == {(True, True)}
    voice.mood = "well"
    assert voice.after(1.5) == (False, True)


@contextlib.contextmanager
def speech_server():
    """Its list of models answers whatever its `mood` is."""
    soundfile.write(wav := io.BytesIO(), tone(500, 1, 24_000), 24_000, "PCM_16", format="WAV")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            with contextlib.suppress(ConnectionError):
                if server.mood == "stalled":
                    self.rfile.read()
                self.send_response(200 if server.mood == "well" else 500)
                self.end_headers()
                if fades := server.fades:  # into silence, once this event is set
                    server.fades = None
                    self.wfile.write(wav.getvalue()[:40] + b"\xff" * 4 + wav.getvalue()[44:])
                    fades.wait(10)
                    self.wfile.write(bytes(5 * 48_000))
                    return
                audio, server.silent_tries = wav.getvalue(), server.silent_tries - 1
                self.wfile.write(audio[:44] + bytes(48_000) if server.silent_tries >= 0 else audio)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.mood, server.silent_tries, server.fades = "well", 0, None
        server.variables = {
            "TRUNKLINE_VOICE_ENGINE": "openai",
            "TRUNKLINE_VOICE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "TRUNKLINE_VOICE_MODEL": "any",
            "TRUNKLINE_VOICE_PHRASE_CACHE_MB": "0",
            "TRUNKLINE_WORKER_MAX_CALLS": "2",
        }
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.realtime
async def test_a_caller_who_keeps_asking_a_stalled_server_is_told_and_let_go(tmp_path):
    with (
        speech_server() as server,
        servers.gateway(tmp_path, "--config", servers.LOADTEST, env=server.variables) as gateway,
    ):
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.5)
            server.mood = "stalled"
            for _ in range(4):
                if not phone.ended:
                    await phone.press("1#")
                    await asyncio.sleep(3)
            assert phone.ended
        assert gateway.finished_call()["turns"][-1]["text"].startswith("Sorry, we have a technical")


@pytest.mark.realtime
async def test_a_call_moves_off_a_server_that_refuses_and_misses_no_word(tmp_path):
    with speech_server() as server, Parts(tmp_path) as parts:
        parts.worker("far", **server.variables)
        linked(gateway := parts.gateway(), 1)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.5)
            await asyncio.to_thread(parts.worker, "near")
            await asyncio.to_thread(linked, gateway, 2)
            server.mood = "refusing"
            await phone.press("1#")
            assert await phone.next_reply(quiet_s=0.5)
        record = gateway.finished_call()

        def problems():
            return [w["problem"] for w in gateway.get("/v1/workers").json()["workers"]]

        found = servers.eventually(lambda: any(found := problems()) and found)
    near, far = sorted(found, key=bool)
    assert far.startswith("The voice fails: ") and "500" in far and near is None
    assert (record["turns"][-1]["text"], record["worker_moves"]) == ("We are open.", 1)


@pytest.mark.realtime
async def test_a_caller_hears_the_second_try_at_a_silent_sentence_and_the_metrics_count_it(
    tmp_path,
):
    with (
        speech_server() as server,
        servers.gateway(tmp_path, "--config", servers.LOADTEST, env=server.variables) as gateway,
    ):
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.5)
            server.silent_tries = 1
            await phone.press("1#")
            assert await phone.next_reply(quiet_s=0.5)
        assert gateway.finished_call()["turns"][-1]["text"].startswith("We are open")
        assert re.search(r'bad_audio_total{fault="silent".*} 1', gateway.get("/metrics").text)


@pytest.mark.slow
def test_a_request_whose_audio_goes_bad_breaks_off_and_logs_one_line(tmp_path):
    with speech_server() as server:
        env = server.variables | {"TRUNKLINE_RECOGNIZER_ENGINE": "none"}
        with servers.worker(tmp_path, env=env) as worker:
            url = worker.url.replace("ws:", "http:").replace("gateway", "audio/speech")
            server.fades = fades = threading.Event()
            with httpx.stream("POST", url, json={"input": "Hello there."}) as response:
                fades.set()
                with pytest.raises(httpx.RemoteProtocolError):
                    response.read()
    assert "after its first audio: the voice did not stop" in (tmp_path / "worker.log").read_text()
