"""The TensorRT-LLM voice against a scripted server: the real one needs a GPU.

The shapes are those of `serve/openai_protocol.py` and `executor/result.py` in `tensorrt_llm`.
"""

import json
import time

import pytest

from tests.inference.voices.orpheus.scripted_talker import STOP, ids_of, loading, serving, speak
from tests.support import servers
from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.orpheus import token_layout
from trunkline.inference.voices.orpheus.remote_talkers.tensorrt_llm import load_tensorrt_llm

pytestmark = pytest.mark.realtime

DONE = "data: [DONE]\n\n"
FIELDS = {  # a request with any field that it does not know is refused, and these are known
    *("model", "prompt", "stream", "max_tokens", "min_tokens", "seed", "stop", "stop_token_ids"),
    *("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "ignore_eos"),
    *("add_special_tokens", "skip_special_tokens", "spaces_between_special_tokens"),
}


def text_of(ids):
    return "".join(f"<custom_token_{id_ - 128_256}>" for id_ in ids)


def event(text, finish=None):
    choice = {"index": 0, "text": text, "token_ids": None, "logprobs": None}
    choice |= {"finish_reason": finish, "stop_reason": STOP if finish == "stop" else None}
    whole = {"id": "cmpl-1", "object": "text_completion", "created": 1, "model": "talker"}
    return f"data: {json.dumps(whole | {'choices': [choice], 'usage': None})}\n\n"


def answer(path, request):
    if path != "/v1/completions" or request.keys() - FIELDS:
        return 400
    frames = [event(text_of(ids_of(n % 40))) for n in range(request["max_tokens"] // 7)]
    return [*frames, event("", "length"), DONE]


@pytest.fixture
def server():
    with serving(answer, {"/health": [], "/metrics": ["[]"]}, owned_by="tensorrt_llm") as server:
        yield server


@pytest.fixture
def load(server, small_snac_folder, monkeypatch):
    monkeypatch.setattr(token_layout, "load_tokenizer", lambda _: lambda t: list(t.encode()))
    with loading(load_tensorrt_llm, "tensorrt-llm", server, small_snac_folder) as load:
        yield load


def test_a_request_holds_ids_and_the_stop_id_which_the_answer_leaves_out(load, server):
    script = [event(text_of(ids_of(1, 2))), event("", "stop"), DONE]
    ((audio, last),) = speak(load(temperature=0), server, script)
    assert (len(audio), last.cut_off, last.error) == (2 * 2048, False, None)
    wanted = {
        "prompt": [128259, 128000, *b"tara: Yes.", 128009, 128260, 128261, 128257],
        "stop_token_ids": [STOP],
        "skip_special_tokens": False,
        "ignore_eos": False,  # or it would ignore the stop id too
        "top_k": 1,
        "repetition_penalty": 1.1,
    }
    assert {name: server.requests[-1][name] for name in wanted} == wanted


def test_text_that_is_split_anywhere_sounds_the_same(load, server):
    voice, text = load(), text_of(ids_of(0, 1, 2, 3))  # the very first code is 0
    ((wanted, _),) = speak(voice, server, [event(text, "stop")])
    assert len(wanted) == 4 * 2048
    for size in (1, 23):
        parts = [event(text[start : start + size]) for start in range(0, len(text), size)]
        ((got, _),) = speak(voice, server, [*parts, event("", "stop")])
        assert snr_db(got, wanted) > 80


def test_a_bad_answer_fails_its_own_stream_only(load, server):
    voice, frame = load(), event(text_of(ids_of(1)))
    for script, reason in [
        (400, "answered 400 (out of order)"),
        ([frame], "broke off"),
        ([event("", "stop"), DONE], "had no audio"),
        ([event("No.", "stop"), DONE], "had no audio"),
        ([frame, event("", "cancelled"), DONE], "broke off"),
        ([frame, event("", "timeout"), DONE], "broke off"),
        ([frame, 'data: {"error": {"message": "engine dead"}}\n\n'], "engine dead"),
        (['data: {"choices": [{"delta": {}}]}\n\n'], "something unexpected"),
        ([event("I am sorry, but I cannot help with that.", "stop")], "make no frame"),
        ([*[event(" and")] * 60, None], "make no frame"),
    ]:
        (_, failed), (audio, fine) = speak(voice, server, script, [frame, event("", "stop")])
        assert reason in failed.error
        assert (len(audio), fine.error) == (2048, None)


def test_a_stalled_stream_fails_in_five_seconds_and_is_aborted(load, server):
    voice, started_s = load(), time.monotonic()
    ((_, last),) = speak(voice, server, [event("<custom_tok"), None])
    assert "sent no audio for 5 s" in last.error and 5 <= time.monotonic() - started_s < 9
    assert server.hang_ups.get(timeout=30)


def test_a_stream_that_keeps_coming_but_falls_behind_real_time_fails(load, server, monkeypatch):
    voice = load()
    monkeypatch.setattr(voice, "_stall_s", 1)
    script = [part for frame in range(8) for part in (event(text_of(ids_of(frame))), 0.5)]
    ((_, last),) = speak(voice, server, [*script, event("", "stop")])
    assert "behind real time" in last.error


def test_a_server_whose_engine_has_died_takes_no_calls(load, server):
    voice = load()
    server.pages["/health"] = 503
    servers.eventually(lambda: not voice.available)
    server.pages["/health"] = []
    servers.eventually(lambda: voice.available)


def test_a_server_that_is_down_is_explained(load):
    with pytest.raises(TrunklineError, match=r"TensorRT-LLM at \S+ does not answer"):
        load(url=f"http://127.0.0.1:{servers.free_port()}/v1")


def test_a_sentence_that_the_context_cuts_off_is_reported_once(load, server, caplog):
    voice = load()
    speak(voice, server, None)
    assert "--max_seq_len" not in caplog.text
    script = [event(text_of(ids_of(1, 2)), "length"), DONE]
    assert [last.cut_off for _, last in speak(voice, server, script, script)] == [True, True]
    assert caplog.text.count("at about 30 tokens") == caplog.text.count("--max_seq_len") == 1


def test_it_tells_only_what_the_server_does(load, server):
    stats = {"maxNumBlocks": 30, "freeNumBlocks": 27, "tokensPerBlock": 32}
    server.pages["/metrics"] = [json.dumps([{"iter": 1, "kvCacheStats": stats}])]
    about = load().about
    assert about["voice device"].startswith("cuda") and about["voice round trip"].endswith(" ms")
    assert about["voice cache"].startswith("960 tokens (110 MB if")
    assert "context of 960 tokens" in about["voice warning"]

    server.models, server.pages["/metrics"] = [{"id": "talker"}], ["[]"]
    about = load().about
    assert about["voice device"].startswith("unknown: ") and "voice warning" not in about
    assert about["voice cache"].startswith("unknown: ")


def test_the_benchmark_runs_with_the_profile(server, orpheus_folder, small_snac_folder, tmp_path):
    voice = {
        "URL": server.url,
        "MODEL": orpheus_folder,
        "CODEC": small_snac_folder,
        "DEVICE": "cpu",
    }
    env = {f"TRUNKLINE_VOICE_{key}": str(value) for key, value in voice.items()}
    config, results = servers.ROOT / "config" / "tensorrt-llm.toml", tmp_path / "results.json"
    options = ["--config", config, "--seconds", 3, "--json", results]
    done = servers.run("bench", "voice", *options, env=env | {"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    told = json.loads(results.read_text())
    assert told["about"]["talker"] == f"TensorRT-LLM at {server.url}"
    assert told["levels"][0]["requests"] > told["levels"][0]["unanswered"]
