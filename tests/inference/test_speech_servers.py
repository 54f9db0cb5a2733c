"""What a speech server sees of the `openai` engines: connections, probes and fields."""

import contextlib
import email
import json
import re
import time

import httpx
import numpy as np
import openai
import pytest

from tests.inference.speech_server import SpeechServer
from tests.support import servers
from trunkline.common.errors import TrunklineError
from trunkline.inference.recognizers.interfaces import Query
from trunkline.inference.recognizers.openai import OpenAiRecognizer
from trunkline.inference.remote import endpoint, request_loop
from trunkline.inference.remote.event_stream import ServerSentEvent, events
from trunkline.inference.voices.interfaces import Due, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.settings.engines import RecognizerSettings
from trunkline.settings.sections import Settings


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(request_loop, "_PROBE_S", 0.01)
    server = SpeechServer(tmp_path, monkeypatch)
    yield server
    server.stop()


@contextlib.contextmanager
def speaking(server, agents=(), **keys):
    def say(text="Hello."):
        chunks = []
        voice.start(1, Sentence(text, 0))
        while voice.advance([Due(0, 1)], chunks.extend):
            pass
        if chunks[-1].error:
            raise TrunklineError(chunks[-1].error)
        assert sum(len(chunk.samples) for chunk in chunks) == 24_000

    keys = {"engine": "openai", "url": server.url, "model": "m"} | keys
    settings = Settings(voice=keys, worker={"max_calls": 2}, agents=dict(agents))
    with contextlib.closing(voice := load_voice(settings)):
        yield voice, say


@contextlib.contextmanager
def hearing(server, **keys):
    def hear():
        assert recognizer.decode([Query(np.zeros(160, np.float32))])[0].texts == ["Hello."]

    keys = {"engine": "openai", "url": server.url, "model": "m"} | keys
    recognizer = OpenAiRecognizer(RecognizerSettings(**keys))
    with contextlib.closing(recognizer._network):
        yield recognizer, hear


both = pytest.mark.parametrize("engine", [speaking, hearing])


@pytest.mark.parametrize(
    ("model", "sent"), [("tts-1", "Funny!"), ("canopylabs/Orpheus-3b", "Funny! <laugh>")]
)
def test_only_orpheus_is_sent_emotion_tags(server, model, sent):
    with speaking(server, model=model) as (_, say):
        say("Funny! <laugh>")
    bodies = [body for path, _, body in server.requests if path.endswith("speech") and body]
    assert json.loads(bodies[-1])["input"] == sent


@pytest.mark.slow
def test_a_call_with_long_gaps_takes_one_connection_for_each_engine_and_no_probe(server):
    with speaking(server) as (_, say), hearing(server) as (_, hear):
        hear()
        time.sleep(0.5)
        accepted, asked = server.accepted, len(server.requests)
        for gap_s in (0, 0.2, 6, 1):  # httpx by itself gives a connection up after 5 s
            time.sleep(gap_s)
            hear()
            say()
        assert (len(server.connections), server.accepted) == (2, accepted)
        assert len(server.requests) == asked + 8


@both
def test_a_connection_that_the_server_closes_costs_no_request(server, engine):
    with engine(server) as (_, use):
        use()
        server.close_connections()
        use()
        server.drops = 1
        use()
        assert len(server.connections) == 3
        server.drops = 99
        with pytest.raises(TrunklineError, match="does not answer"):
            use()


def test_an_interrupted_sentence_hangs_up_and_leaves_the_other_connection_open(server):
    with speaking(server) as (voice, say):
        voice.start(2, Sentence("This one is endless.", 0))
        servers.eventually(lambda: b"endless" in server.requests[-1][2])
        voice.start(1, Sentence("Hello.", 0))
        chunks = []
        while not any(chunk.last for chunk in chunks):
            voice.advance([], chunks.extend)
        voice.stop(2)
        assert server.hang_ups.get(timeout=30)
        say()
        assert len(server.connections) == 2


async def test_event_streams_and_health_pages_share_one_connection(server):
    class Event(ServerSentEvent):
        last: bool = False

    talker = endpoint.Endpoint("It", server.url, None)
    for _ in range(3):
        async with contextlib.aclosing(events(talker, "completions", {}, Event)) as answer:
            assert [(await anext(answer)).last for _ in range(2)] == [False, True]
        assert await talker.status("health") == 404
    assert len(server.connections) == 1


@both
def test_an_idle_server_is_missed_and_found_again_without_a_request(server, engine):
    with engine(server) as (model, use):
        use()
        asked = len(server.requests)
        server.stop()
        servers.eventually(lambda: not model.available)
        server.start_again()
        servers.eventually(lambda: model.available)
        assert len(server.requests) == asked
        use()


def test_the_port_of_a_server_with_no_connection_is_tried_only_now_and_then(server, monkeypatch):
    monkeypatch.setattr(endpoint, "_UNCONNECTED_S", 3600)
    with hearing(server) as (recognizer, _):
        servers.eventually(lambda: server.accepted == 5)  # four are for the round trip
        time.sleep(0.3)
        assert (server.accepted, server.requests, recognizer.available) == (5, [], True)
    monkeypatch.setattr(endpoint, "_UNCONNECTED_S", 0.1)
    with hearing(server) as (recognizer, _):
        servers.eventually(lambda: server.accepted > 10)
        server.stop()
        servers.eventually(lambda: not recognizer.available)


def test_the_voices_extra_body_goes_into_its_json(server):
    extra = {"speed": 1.1, "instructions": "Be warm.", "normalize": {"units": True}}
    with speaking(server, extra_body=extra) as (_, say):
        say("Hi.")
    sent = json.loads(server.requests[-1][2])
    assert sent.items() >= (extra | {"input": "Hi.", "voice": "alloy"}).items()


def test_the_recognisers_extra_body_is_sent_as_openais_sdk_sends_it(server):
    def fields(headers, body):
        form = email.message_from_bytes(b"Content-Type: %s\r\n\r\n%s" % (kind(headers), body))
        named = [(p.get_param("name", header="content-disposition"), p) for p in form.get_payload()]
        return sorted((name, part.get_payload()) for name, part in named if name != "file")

    def kind(headers):
        return headers["content-type"].encode()

    extra = {"temperature": 0.2, "vad_filter": True, "stream": False, "beams": 0}
    extra |= {"include": ["logprobs", "x"], "chunking": {"type": "vad", "pads": [1, 2]}}
    with hearing(server, extra_body=extra) as (_, hear):
        hear()
    with openai.OpenAI(base_url=server.url, api_key="k", http_client=httpx.Client()) as sdk:
        sdk.audio.transcriptions.create(model="m", language="en", file=b"x", extra_body=extra)
    ours, theirs = (fields(*request[1:]) for request in server.requests)
    assert ours == theirs and ("include[]", "logprobs") in ours and ("vad_filter", "true") in ours


@pytest.mark.parametrize(("engine", "route"), [(speaking, "speech"), (hearing, "transcriptions")])
def test_an_azure_url_keeps_its_query_and_gets_the_key_in_azures_header(
    server, monkeypatch, engine, route
):
    monkeypatch.setenv("KEY", "sesame")
    with engine(server, api_key_env="KEY") as (_, use):
        use()
    assert "api-key" not in server.requests[-1][1]
    url = server.url.replace("/v1", "/openai/deployments/d?api-version=2025-03-01-preview")
    with engine(server, url=url, api_key_env="KEY") as (model, use):
        use()
    path, headers, _ = server.requests[-1]
    assert path == f"/openai/deployments/d/audio/{route}?api-version=2025-03-01-preview"
    assert headers["api-key"] == "sesame" and "api-version" not in str(model.about)


def test_each_named_voice_is_tried_once_at_start_up_and_one_that_is_refused_stops_it(server):
    with speaking(server, {name: {"voice": "nova"} for name in "ab"}) as (voice, _):
        assert voice.speakers == {"alloy", "nova"} and len(server.requests) == 2
    complaint = r"agents\.a\.voice: .*'novak'.*Supported voices are alloy, nova"
    with (
        pytest.raises(TrunklineError, match=complaint),
        speaking(server, {"a": {"voice": "novak"}}),
    ):
        pass


@pytest.mark.parametrize(
    ("model", "named", "length_s", "language", "requests"),
    [
        ("whisper-1", "spanish", 2, "es", ["verbose_json"]),
        ("whisper-1", "en", 2, "", ["verbose_json"]),
        ("whisper-1", "welsh", 1.5, "", ["verbose_json", "en"]),  # too brief to be believed
        ("gpt-4o-transcribe", None, 2, "", [""]),
    ],
)
def test_with_several_languages_the_server_is_left_to_detect_it(
    server, model, named, length_s, language, requests
):
    server.transcript["language"] = named
    query = Query(np.zeros(int(length_s * 16000), "f"), other_languages=("es",), detect="first")
    with hearing(server, model=model) as (recognizer, _):
        (heard,) = recognizer.decode([query])
    fields = rb'name="(?:language|response_format)"\r\n\r\n(\w+)'
    sent = [b" ".join(re.findall(fields, body)).decode() for _, _, body in server.requests if body]
    assert (heard.language, sent) == (language, requests)
