"""One worker speaks and listens through another's OpenAI-compatible routes."""

import asyncio
import http.server
import io
import threading

import numpy as np
import pytest
import soundfile

from tests.support import servers
from trunkline.common.errors import TrunklineError
from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.openai import OpenAiRecognizer
from trunkline.inference.remote import request_loop
from trunkline.inference.voices.openai import WavStream, load_openai_voice
from trunkline.settings.engines import RecognizerSettings, VoiceSettings
from trunkline.settings.sections import WorkerSettings
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial


def config(folder, server, more=""):
    url = server.url.replace("ws:", "http:").removesuffix("/gateway")
    keys = f'engine = "openai"\nurl = "{url}"\nmodel = "any"\n'
    (file := folder / "far.toml").write_text(f"[voice]\n{keys}[recognizer]\n{keys}{more}")
    return file


@pytest.mark.slow
def test_the_doctor_finds_the_words_right_through_a_real_worker(tmp_path):
    env = servers.REAL_MODELS | {"TRUNKLINE_WORKER_MAX_CALLS": "40"}
    with servers.worker(tmp_path, env=env) as server:
        variables = {"TRUNKLINE_VOICE_MODEL": "any other"}  # which is not for the doctor's Piper
        done = servers.run("doctor", "--config", config(tmp_path, server), env=variables)
    assert done.stdout.count("ok    words") == 2, done.stdout + done.stderr
    assert done.stdout.count("from there to the server") == 2


@pytest.mark.realtime
async def test_when_the_server_goes_a_caller_hears_the_apology_and_no_call_is_taken(tmp_path):
    more = '[worker]\nmax_calls = 2\n[agents.a]\ngreeting = "Hello there."\n'
    with (
        servers.worker(tmp_path, "--config", servers.LOADTEST) as server,
        servers.gateway(tmp_path, "--config", config(tmp_path, server, more)) as gateway,
    ):
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply(quiet_s=0.5)
            server.kill()
            await phone.press("1#")
            await servers.eventually_async(lambda: phone.ended)
        assert gateway.finished_call()["turns"][-1]["text"].startswith("Sorry, we have a technical")
        with pytest.raises(CallFailedError, match="503"):
            async with dial(gateway.uri):
                await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("form", "subtype", "channels"),
    [("WAV", "PCM_16", 1), ("WAVEX", "FLOAT", 2), ("WAV", "PCM_32", 1)],
)
@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_a_wav_is_read_however_it_is_split(form, subtype, channels, size):
    samples = np.random.default_rng(0).uniform(-1, 1, (500, channels))
    soundfile.write(file := io.BytesIO(), samples, 22_050, subtype, format=form)
    data, stream = file.getvalue(), WavStream()
    got = np.concatenate([stream.feed(data[at : at + size]) for at in range(0, len(data), size)])
    assert stream.rate_hz == 22_050 and np.allclose(got, samples.mean(1), atol=1e-4)


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [(200, b"<html>", "something unexpected"), (401, b"no", "api_key_env"), (200, b"", "sent ")],
)
def test_a_server_that_refuses_or_talks_nonsense_is_named(status, body, words):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        keys = {
            "engine": "openai",
            "url": f"http://127.0.0.1:{server.server_port}/v1",
            "model": "m",
        }
        with pytest.raises(TrunklineError, match=f"127.0.0.1.*{words}"):
            load_openai_voice(VoiceSettings(**keys), WorkerSettings())
        recognizer = OpenAiRecognizer(RecognizerSettings(**keys))
        with pytest.raises(TrunklineError, match=f"127.0.0.1.*{words}"):
            recognizer.decode([Query(np.zeros(160, np.float32))])
        recognizer._network.close()
        server.shutdown()


def test_a_recogniser_that_lists_its_models_but_fails_its_requests_is_away(monkeypatch):
    monkeypatch.setattr(request_loop, "_PROBE_S", 0.01)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.do_GET()
            self.wfile.write(answers[-1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, answers = f"http://127.0.0.1:{server.server_port}/v1", [b"<html>"]
        recognizer = OpenAiRecognizer(RecognizerSettings(engine="openai", url=url, model="m"))
        with pytest.raises(TrunklineError):
            recognizer.decode([Query(np.zeros(160, np.float32))])
        servers.eventually(lambda: not recognizer.available)
        answers.append(b'{"text": ""}')
        servers.eventually(lambda: recognizer.available)
        recognizer._network.close()
        server.shutdown()
