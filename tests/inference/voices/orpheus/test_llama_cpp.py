"""What a real llama.cpp server does not do on request. `tests/engines` has the real one."""

import json

import pytest

from tests.inference.voices.orpheus.scripted_talker import STOP, ids_of, loading, serving, speak
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices import remote_voice
from trunkline.inference.voices.interfaces import Sentence
from trunkline.inference.voices.orpheus.remote_talkers.llama_cpp import load_llama_cpp

pytestmark = pytest.mark.slow


def event(ids, stop=False):
    return f"data: {json.dumps({'content': '', 'tokens': ids, 'stop': stop})}\n\n"


def tokens(*ids):
    return [json.dumps({"tokens": [{"id": id_, "piece": "x"} for id_ in ids]})]


def props(slots, context=2048):
    return [json.dumps({"total_slots": slots, "default_generation_settings": {"n_ctx": context}})]


@pytest.fixture
def server():
    def answer(path, request):
        return tokens(5) if path == "/tokenize" else [event([42] * request["n_predict"], True)]

    with serving(answer, {"/health": [], "/props": props(2)}) as server:
        yield server


@pytest.fixture
def load(server, small_snac_folder):
    with loading(load_llama_cpp, "llama.cpp", server, small_snac_folder) as load:
        yield load


def test_a_bad_answer_fails_its_own_stream_only(load, server):
    voice, good = load(), [event([*ids_of(1), STOP], True)]
    full = 'data: {"error": {"code": 500, "message": "Context size has been exceeded."}}\n\n'
    for script, reason in [
        (503, "answered 503"),
        ([event(ids_of(1))], "broke off"),
        ([event(ids_of(1)), full], "Context size has been exceeded"),
        (['data: {"content": "Hi"}\n\n'], "without token ids"),
        ([event(list(range(60))), None], "make no frame"),
    ]:
        (_, failed), (audio, fine) = speak(voice, server, script, good)
        assert reason in failed.error
        assert (len(audio), fine.error) == (2048, None)


def test_tokenising_that_goes_wrong_fails_the_stream(load, server, monkeypatch):
    monkeypatch.setattr(remote_voice, "_STALL_S", 1)
    voice = load()
    for script, reason in [([None], "no audio for 1 s"), (["<html>"], "something unexpected")]:
        server.scripts["/tokenize"] = script
        assert reason in speak(voice, server, [])[0][1].error


def test_a_control_id_is_left_out_if_the_server_will_not_spell_it(load, server):
    voice = load()
    server.scripts["/tokenize"] = tokens(5, STOP, 6)
    speak(voice, server, [event([STOP], True)])
    assert server.requests[-1]["prompt"][2:-4] == [5, 6]


def test_no_more_is_started_than_the_server_has_slots(load):
    voice = load()
    assert [voice.start(key, Sentence("Yes.", 7)) for key in range(3)] == [True, True, False]
    assert voice.streams(1) <= 2


def test_four_slots_may_be_sharing_one_cache(load, server):
    server.pages["/props"] = props(4, 8192)
    cache = load().about["voice cache"]
    assert cache.startswith("32768 tokens") and "no --parallel, 8192 tokens" in cache


def test_a_server_that_cannot_speak_is_refused_at_start_up(load, server):
    server.models = [{"id": "chat.gguf", "meta": {"n_vocab": 128_256}}]
    for page, reason in [
        (props(2), "chat.gguf, which has 128256 tokens"),
        (props(0), "no slots"),
        (["{}"], "Check that it is llama.cpp"),
        (503, "answered 503"),
    ]:
        server.pages["/props"] = page
        with pytest.raises(TrunklineError, match=reason):
            load()
