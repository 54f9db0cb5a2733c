"""The worker's HTTP routes with the real CPU models, through OpenAI's own client."""

import io
import socket

import httpx
import numpy as np
import openai
import pytest
import soundfile

from tests.inference.server.test_worker import lease_soon, link_to
from tests.support import servers, speech
from tests.support.signals import encoded
from trunkline.media.audio.pcm import to_float, to_pcm
from trunkline.media.audio.resample import resample

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    env = servers.REAL_MODELS | {"TRUNKLINE_WORKER_MAX_CALLS": "2"}
    with servers.worker(tmp_path_factory.mktemp("worker"), env=env) as worker:
        url = worker.url.replace("ws:", "http:").removesuffix("/gateway")
        with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
            yield client


def speak(client, text="Thank you for calling. Your parcel arrives on Friday.", **options):
    return client.audio.speech.with_streaming_response.create(
        model="tts-1", voice="alloy", input=text, **options
    )


def test_speech_comes_as_wav_or_as_pcm_at_24_khz(client):
    with speak(client) as response:
        as_wav, rate_hz = soundfile.read(io.BytesIO(response.read()), dtype="int16")
    with speak(client, response_format="pcm") as response:
        as_pcm = np.frombuffer(response.read(), np.int16)
    assert rate_hz == 24000
    for pcm in (as_wav, as_pcm):
        heard = speech.transcribe(pcm, 24000).lower()
        assert "thank you for calling" in heard and "friday" in heard


def test_a_stream_takes_room_and_gives_it_back_when_its_client_leaves(client):
    def has_room():
        try:
            with speak(client, "Yes.", speed=1.0) as response:
                return response.read()
        except openai.RateLimitError:
            return False

    with speak(client, "This goes on for minutes. " * 150, response_format="pcm") as response:
        assert next(parts := response.iter_bytes(4800))
        assert not has_room() and next(parts)
    servers.eventually(
        has_room, 20
    )  # left open and unread, the stream would hold its room for longer


@pytest.mark.parametrize("kind", ["json", "text"])
def test_a_file_is_transcribed(client, kind):
    file = speech.prompt_file("check-number-dial-again")
    answer = client.audio.transcriptions.create(model="whisper-1", file=file, response_format=kind)
    assert (
        answer.text if kind == "json" else answer.strip()
    ) == "Please check the number and dial again."


async def test_a_gateway_is_told_the_language_that_was_spoken(client):
    pcm = to_pcm(resample(to_float(speech.foreign_prompt("fr", "conf-onlyperson")), 8000, 16000))
    url = str(client.base_url).replace("http:", "ws:") + "gateway"
    async with link_to(url) as link:
        heard = await (await lease_soon(link)).transcribe(pcm.tobytes(), "en")
    assert heard.language == "fr" and heard.language_chances["fr"] > 0.9 and "Vous" in heard.text


@pytest.mark.parametrize(("container", "codec"), [("ipod", "aac"), ("webm", "libopus")])
def test_what_phones_and_browsers_record_is_transcribed(client, container, codec):
    data = encoded(to_float(speech.prompt("check-number-dial-again")), container, codec)
    answer = client.audio.transcriptions.create(model="whisper-1", file=("memo", data))
    assert answer.text == "Please check the number and dial again."


def test_a_wav_that_is_cut_short_is_a_bad_request(client):
    data = speech.prompt_file("check-number-dial-again").read_bytes()[:20_000]
    with pytest.raises(openai.BadRequestError, match="file is cut short"):
        client.audio.transcriptions.create(model="whisper-1", file=("a.wav", data))


def test_a_long_mp3_is_transcribed_to_its_end(client):
    script, mp3 = speech.prompts(12), io.BytesIO()
    pcm = np.concatenate(
        [part for name in script for part in (speech.prompt(name), speech.pause(0.3))]
    )
    soundfile.write(mp3, pcm, 8000, format="MP3")
    answer = client.audio.transcriptions.create(model="whisper-1", file=("a.mp3", mp3.getvalue()))
    assert (
        len(pcm) > 35 * 8000
        and speech.word_error_rate(" ".join(script.values()), answer.text) < 0.15
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response_format": "mp3"}, "'wav' or 'pcm'"),
        ({"speed": 2}, "speed"),
        ({"text": ""}, "input"),
    ],
)
def test_speech_that_is_not_offered_is_a_bad_request(client, options, message):
    with pytest.raises(openai.BadRequestError, match=message), speak(client, **options):
        pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "not a WAV"),
        ({"language": "de"}, "language"),
        ({"response_format": "srt"}, "only json"),
    ],
)
def test_a_transcription_that_cannot_be_made_is_a_bad_request(client, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        client.audio.transcriptions.create(model="whisper-1", file=("a.wav", b"text"), **options)


def test_a_malformed_form_gets_an_error_in_openais_shape(client):
    url, kind = f"{client.base_url}audio/transcriptions", "multipart/form-data"
    answer = httpx.post(url, content=b"x", headers={"Content-Type": kind})
    assert answer.status_code == 400 and "boundary" in answer.json()["error"]["message"]


def test_a_client_that_leaves_during_its_upload_is_no_error(tmp_path):
    with servers.worker(tmp_path, "--config", servers.LOADTEST) as worker:
        url = httpx.URL(worker.url)
        for route in "speech", "transcriptions":
            with socket.create_connection((url.host, url.port), 30) as sock:
                sock.sendall(
                    f"POST /v1/audio/{route} HTTP/1.1\r\nHost: worker\r\nContent-Length: 99\r\n"
                    "Content-Type: multipart/form-data; boundary=b\r\n"
                    "Expect: 100-continue\r\n\r\n".encode()
                )
                assert sock.recv(99).startswith(b"HTTP/1.1 100")  # the route is reading the body
    assert "ERROR" not in (tmp_path / "worker.log").read_text()


def test_a_web_page_is_refused(client):
    with (
        pytest.raises(openai.PermissionDeniedError),
        speak(client, extra_headers={"Origin": "null"}),
    ):
        pass
