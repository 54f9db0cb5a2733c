"""The vLLM voice against a scripted server. `tests/engines` has the real one."""

import json
import time

import pytest
import torch

from tests.inference.voices.orpheus.scripted_talker import (
    STOP,
    finish,
    ids_of,
    loading,
    serving,
    speak,
)
from tests.support import servers
from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices import remote_voice
from trunkline.inference.voices.interfaces import FixedLength, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.inference.voices.orpheus import token_layout
from trunkline.inference.voices.orpheus.remote_talkers import vllm
from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import Settings, WorkerSettings

pytestmark = pytest.mark.slow


def event(ids, finish=None):
    choice = {"text": "\u2028", "token_ids": ids, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]}, ensure_ascii=False)}\n\n"


@pytest.fixture
def server():
    def answer(_, request):
        return [event([42] * request["max_tokens"], "length"), "data: [DONE]\n\n"]

    with serving(answer) as server:
        yield server


@pytest.fixture
def load(server, small_snac_folder, monkeypatch):
    monkeypatch.setattr(token_layout, "load_tokenizer", lambda _: lambda t: list(t.encode()))
    with loading(vllm.load_vllm, "vllm", server, small_snac_folder) as load:
        yield load


def test_a_request_holds_ids_the_stop_id_and_the_key(load, server, monkeypatch):
    monkeypatch.setenv("TALKER_KEY", "secret")
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{servers.free_port()}")
    voice = load(api_key_env="TALKER_KEY", name="leo", temperature=0.3)
    ((audio, last),) = speak(voice, server, [": ping\n\n", event([*ids_of(1, 2), STOP], "stop")])
    assert (len(audio), last.cut_off, last.error) == (2 * 2048, False, None)
    wanted = {
        "model": "talker",
        "prompt": [128259, 128000, *b"leo: Yes.", 128009, 128260, 128261, 128257],
        "stop_token_ids": [STOP],
        "ignore_eos": True,
        "temperature": 0.3,
        "key": "Bearer secret",
    }
    assert {name: server.requests[-1][name] for name in wanted} == wanted
    assert not voice.advance([], lambda _: None)


def test_a_code_in_the_wrong_slot_costs_one_frame(load, server):
    voice, spoilt = load(), ids_of(1, 2, 3, 4, 5, 6)
    spoilt[17] += 4096
    ((got, _),) = speak(voice, server, [event([id_]) for id_ in [*spoilt, STOP]])
    ((wanted, _),) = speak(voice, server, [event([*ids_of(1, 2, 4, 5, 6), STOP])])
    assert len(got) == 5 * 2048 and snr_db(got, wanted) > 80


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (503, "answered 503 (out of order)"),
        ([], "broke off"),
        ([event(ids_of(1, 2, 3, 4)), "data: [DONE]\n\n"], "broke off"),
        ([event(ids_of(1), "abort")], "broke off"),
        ([event(ids_of(1)), 'data: {"error": {"message": "engine dead"}}\n\n'], "engine dead"),
        (["data: <html>\n\n"], "something unexpected"),
        ([event(["seven"])], "something unexpected"),
        (['data: {"choices": [{"text": "Hi"}]}\n\n'], "without token ids"),
        ([event(list(range(60))), None], "make no frame"),
        ([event([*range(20), STOP], "stop")], "make no frame"),
    ],
)
def test_a_bad_answer_fails_its_own_stream_only(load, server, script, reason):
    voice, good = load(), [event([*ids_of(1, 2, 3), STOP], "stop")]
    (_, failed), (audio, fine) = speak(voice, server, script, good)
    assert reason in failed.error
    assert (len(audio), fine.error) == (3 * 2048, None)
    assert [len(audio) for audio, _ in speak(voice, server, good, good, good)] == [3 * 2048] * 3


def test_a_server_that_falls_silent_or_goes_away_fails_the_stream(load, server, monkeypatch):
    monkeypatch.setattr(remote_voice, "_STALL_S", 1)
    voice = load()
    ((_, last),) = speak(voice, server, [event(ids_of(1)), None])
    assert "sent no audio for 1 s" in last.error
    assert server.hang_ups.get(timeout=30)
    server.shutdown()
    server.server_close()
    ((_, last),) = speak(voice, server, [])
    assert "does not answer" in last.error


def test_stopping_hangs_up_and_frees_the_slot(load, server):
    voice = load()
    server.requests.clear()
    server.scripts[7] = [event(ids_of(1)), None]
    assert [voice.start(key, Sentence("Yes.", 7)) for key in range(4)] == [True] * 3 + [False]
    servers.eventually(lambda: len(server.requests) == 3)
    voice.stop(1)
    assert server.hang_ups.get(timeout=30) and server.hang_ups.empty()
    assert voice.start(3, Sentence("Yes.", 7))


def test_no_request_is_left_running_wherever_a_stop_catches_it(load, server):
    voice = load()
    server.requests.clear()
    server.scripts[7] = [None]
    for key in range(400):
        voice.start(key, Sentence("Yes.", 7))
        time.sleep(key / 100_000)  # from before the connection to after the answer
        voice.stop(key)
    servers.eventually(lambda: server.hang_ups.qsize() == len(server.requests) > 0)


def test_a_stream_without_credit_keeps_its_frames(load, server):
    voice = load()
    server.scripts[7] = [event([*ids_of(1, 2, 3, 4, 5), STOP]), None]
    voice.start(0, Sentence("Yes.", 7))
    assert server.hang_ups.get(timeout=30)
    heard = []
    assert all(voice.advance([], heard.extend) for _ in range(10)) and not heard
    assert len(finish(voice, [0])[0][0]) == 5 * 2048


def test_speech_that_never_stops_is_cut_off(load, server):
    ((audio, last),) = speak(load(), server, [event(ids_of(1) * 99), None])
    assert last.cut_off and round(len(audio) / 24_000) == 3
    assert server.requests[-1]["max_tokens"] == 7 * len(audio) // 2048


def test_a_request_fits_the_servers_context_and_a_small_one_is_reported(load, server, caplog):
    server.models = [{"id": "talker", "max_model_len": 200}]
    speak(load(), server, [event([STOP])])
    assert server.requests[-1]["max_tokens"] + len(server.requests[-1]["prompt"]) == 200
    assert "context of 200 tokens" in caplog.text and "--max-model-len" in caplog.text


def test_the_cache_is_read_from_the_metrics_if_there_are_any(load, server):
    assert load().about["voice cache"].startswith("unknown: ")
    labels = 'block_size="16",kv_cache_memory_bytes="None",num_gpu_blocks="1000"'
    server.pages["/metrics"] = [f'other{{block_size="1"}} 1\nvllm:cache_config_info{{{labels}}} 1']
    assert load().about["voice cache"].startswith("16000 tokens (1835 MB if")


def test_a_fixed_length_is_a_fixed_amount_of_work(load, server):
    ((audio, last),) = speak(
        load(), server, [event([STOP] * 35, "length")], length=FixedLength(30, 5)
    )
    assert (len(audio), last.cut_off) == (5 * 2048, False)
    request = server.requests[-1]
    assert (len(request["prompt"]), request["stop_token_ids"]) == (30, [])


@pytest.mark.parametrize(
    ("frames", "whole", "half"),
    [({1: 0.25, 3: 0.75}, 3, 2), ({1: 0.5, 3: 1.5}, 2, 1), ({1: 2}, 0.5, 0.25)],
)
def test_capacity_is_where_a_frame_takes_as_long_as_it_lasts(
    load, monkeypatch, frames, whole, half
):
    monkeypatch.setattr(
        RemoteTalkerVoice, "_time_frames", lambda _, count, __: frames[count] * token_layout.FRAME_S
    )
    voice = load()
    assert (voice.streams(1), voice.streams(0.5)) == pytest.approx((whole, half))


def test_the_model_is_found_among_several_by_its_name_or_checkpoint(load, server):
    server.models = [{"id": "base", "root": "acme/base"}, {"id": "acme/tuned"}]
    for model, wanted in [("acme/base", "base"), ("acme/tuned", "acme/tuned")]:
        load(model=model)
        assert server.requests[-1]["model"] == wanted
    with pytest.raises(TrunklineError, match="serves base, acme/tuned, but not acme/other"):
        load(model="acme/other")


@pytest.mark.usefixtures("load")
def test_speakers_are_checked_against_the_model_that_the_server_has(server, small_snac_folder):
    def speakers_with(speaker):
        keys = {"engine": "orpheus", "talker": "vllm", "url": server.url, "device": "cpu"}
        keys["codec"], agents = str(small_snac_folder), {"a": {"voice": speaker}}
        voice = load_voice(Settings(voice=keys, agents=agents, worker={"max_calls": 1}))
        voice.close()
        return voice.speakers

    assert speakers_with("priya") == {"tara", "priya"}
    server.models = [{"id": "canopylabs/orpheus-3b-0.1-ft"}]
    assert len(speakers_with("leo")) == 8
    with pytest.raises(TrunklineError, match=r"agents\.a\.voice: .* no speaker 'priya'"):
        speakers_with("priya")


def test_mistakes_in_the_settings_are_explained(load, monkeypatch):
    monkeypatch.setattr(vllm.importlib.util, "find_spec", lambda _: None)
    for changes, reason in [
        ({"url": f"http://me:pw@127.0.0.1:{servers.free_port()}/v1"}, r"//127\S+ does not answer"),
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"url": None}, "vllm extra"),
        ({"url": None, "server_command": ["no-such-vllm"]}, "no-such-vllm is not a program"),
        ({"url": None, "server_command": ["false"]}, "status 1 while it was starting"),
    ]:
        with pytest.raises(TrunklineError, match=reason):
            load(**changes)


def test_the_default_command_leaves_room_on_the_gpu(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"max_position_embeddings": 131072}')
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (20 * 10**9, 25 * 10**9))

    def command(**worker):
        arguments = (
            VoiceSettings(engine="orpheus", dtype="fp8"),
            WorkerSettings(**worker),
            str(tmp_path),
        )
        return " ".join(vllm.default_command(*arguments))

    assert "--max-model-len 4096 --max-num-seqs 40" in command(max_calls=40)
    assert "--quantization fp8 --gpu-memory-utilization 0.68" in command()
    assert "--gpu-memory-utilization 0.36" in command(memory_gb=12)
    with pytest.raises(TrunklineError, match=r"only 1\.0 GB free"):
        command(memory_gb=2)
