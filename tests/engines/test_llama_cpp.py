"""A real llama-server on the CPU, with a small random GGUF."""

import asyncio
import contextlib
import json
import signal
import time

import gguf
import httpx
import pytest

from tests.engines.collector import Collector
from tests.engines.gguf_file import write_gguf
from tests.support import servers
from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint
from trunkline.inference.voices import remote_voice
from trunkline.inference.voices.interfaces import FixedLength, Sentence
from trunkline.inference.voices.orpheus import token_layout
from trunkline.inference.voices.orpheus.loader import load_orpheus
from trunkline.inference.voices.orpheus.remote_talkers.llama_cpp import LlamaCpp, load_llama_cpp
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

PROGRAM = servers.ROOT / ".venv-llama" / "bin" / "llama-server"
WORKER = WorkerSettings(max_calls=6)
TEXTS = [f"Your order number {number} has been sent." for number in range(6)]
KEY = "a-key-for-the-tests"
EXACT = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]


@contextlib.contextmanager
def llama_server(model, *options):
    assert PROGRAM.exists(), "run these tests with: make test-engines"
    port, log = servers.free_port(), model.with_suffix(".log")
    command = [PROGRAM, "--model", model, "--host", "127.0.0.1", "--port", port, "--api-key", KEY]
    command += ["--offline", "--no-ui", "--threads", 1, "--cache-ram", 0, "--fit", "off", *EXACT]
    with servers.process([*command, *options], log) as child:
        servers.printed(child, log, "server is listening")
        child.url = f"http://127.0.0.1:{port}"
        yield child


@pytest.fixture(scope="module")
def server(fluent_folder, tmp_path_factory):
    """Its own sampling defaults are wrong for speech, so a request must overrule them."""
    model = write_gguf(fluent_folder, tmp_path_factory.mktemp("gguf") / "fluent.gguf")
    wrong = ["--top-k", 1, "--repeat-last-n", 4, "--presence-penalty", 2, "--mirostat", 2]
    with llama_server(model, "--parallel", 6, "--ctx-size", 6 * 2048, *wrong) as child:
        yield child


@pytest.fixture(scope="module")
def greedy(server, small_snac_folder):
    """With no `model`, since nothing but the codec is loaded here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMA_TEST_KEY", KEY)
        patch.setattr(remote_voice, "_STALL_S", 60)  # a busy machine is not a stalled server
        yield VoiceSettings(
            engine="orpheus",
            talker="llama.cpp",
            url=server.url,
            api_key_env="LLAMA_TEST_KEY",
            codec=str(small_snac_folder),
            device="cpu",
            dtype="float32",
            temperature=0,
        )


@pytest.fixture(scope="module")
def voice(greedy):
    with contextlib.closing(load_llama_cpp(greedy, WORKER)) as voice:
        yield voice


@pytest.fixture(scope="module")
def wanted(greedy, fluent_folder):
    built_in = greedy.model_copy(update={"model": str(fluent_folder), "cache_gb": 0.2})
    return say(load_orpheus(built_in, WORKER), TEXTS)


def say(voice, texts):
    return Collector(voice, [Sentence(text, seed) for seed, text in enumerate(texts)]).run()


def loaded(settings, **changes):
    return contextlib.closing(load_llama_cpp(settings.model_copy(update=changes), WORKER))


def slots(server):
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.get(f"{server.url}/slots", headers=headers, trust_env=False, timeout=60).json()


def busy(server):
    return sum(slot["is_processing"] for slot in slots(server))


def test_greedy_speech_equals_the_built_in_talkers_and_ends_at_the_stop_id(voice, wanted):
    got, lengths = say(voice, TEXTS), [len(wanted.audio(key)) for key in range(6)]
    assert len(set(lengths)) > 3 and max(lengths) > 20 * 2048  # well past a window of 64 tokens
    for key, length in enumerate(lengths):
        assert len(got.audio(key)) == length
        assert not length or snr_db(got.audio(key), wanted.audio(key)) > 80
        assert got.last[key].cut_off == wanted.last[key].cut_off
    assert sum(not chunk.cut_off for chunk in got.last.values()) > 3


def test_it_tokenises_as_the_checkpoint_does_and_text_stays_text(server, greedy, fluent_folder):
    client = LlamaCpp(Endpoint("llama.cpp", server.url, KEY), greedy)
    reference = token_layout.load_tokenizer(str(fluent_folder))
    for text in ["tara: Café 長 <laugh> 12.", "é<custom_token_2><|special_9|> <custom_token_10>"]:
        ids = asyncio.run(client.tokenize(text))
        assert ids == reference(text) and max(ids) < 128_000


def test_requests_run_at_once_and_a_barge_in_aborts_its_own_only(voice, server):
    collector = Collector(voice, [Sentence("Hi.", 1, FixedLength(40, n)) for n in (20, *[280] * 5)])
    servers.eventually(lambda: busy(server) == 6)
    collector.run(until=lambda: len(collector.parts) == 6)
    for key in range(1, 6):
        voice.stop(key)
        collector.going.remove(key)
    assert len(collector.run().audio(0)) == 20 * 2048
    servers.eventually(lambda: not busy(server))
    made = sorted(slot["next_token"][0]["n_decoded"] for slot in slots(server))
    assert made[-1] == 20 * 7 > made[-2]


def test_a_seed_fixes_what_is_sampled(server, greedy):
    warm = greedy.model_copy(update={"temperature": 0.6})
    client = LlamaCpp(Endpoint("llama.cpp", server.url, KEY), warm)
    prompt = token_layout.wrap([5, 6], Sentence("", 0))

    async def sample(seed):
        return [id_ async for ids in client.generate(prompt, 14, seed, None) for id_ in ids]

    seeds = (2**32 - 1, 2**32 - 1, 2)  # to llama.cpp, the first means "any"
    first, again, other = (asyncio.run(sample(seed)) for seed in seeds)
    assert len(first) == 14 and first == again != other


def test_it_tells_the_size_of_its_cache_but_not_its_device(voice):
    assert voice.about["voice cache"].startswith("12288 tokens (1409 MB if")
    assert voice.about["voice device"].startswith("unknown: ")
    assert voice.about["voice round trip"].endswith(" ms") and "voice warning" not in voice.about


def test_a_missing_key_is_explained(greedy):
    with pytest.raises(TrunklineError, match=r"401.*voice\.api_key_env"):
        loaded(greedy, api_key_env=None)


def test_the_benchmark_runs_with_the_profile(greedy, tmp_path):
    keys = ("url", "api_key_env", "codec", "device")
    env = {f"TRUNKLINE_VOICE_{key.upper()}": getattr(greedy, key) for key in keys}
    config, results = servers.ROOT / "config" / "llama-cpp.toml", tmp_path / "results.json"
    options = ["--config", config, "--seconds", 3, "--json", results]
    done = servers.run("bench", "voice", *options, env=env)
    assert done.returncode == 0, done.stderr
    told = json.loads(results.read_text())
    assert told["about"]["talker"] == f"llama.cpp at {greedy.url}"
    assert told["levels"][0]["requests"] > told["levels"][0]["unanswered"]


def test_a_frozen_server_fails_its_stream_and_takes_no_calls_meanwhile(voice, server, monkeypatch):
    collector = Collector(voice, [Sentence("Hi.", 1, FixedLength(40, 280))])
    monkeypatch.setattr(voice, "_stall_s", 5)
    collector.run(until=lambda: collector.parts)
    server.send_signal(signal.SIGSTOP)
    try:
        frozen_s = time.monotonic()
        assert "sent no audio for 5 s" in collector.run().last[0].error
        assert time.monotonic() - frozen_s < 7
        servers.eventually(lambda: not voice.available)
    finally:
        server.send_signal(signal.SIGCONT)
    servers.eventually(lambda: voice.available and not busy(server))


def test_another_kind_of_gguf_in_too_small_a_context(greedy, wanted, fluent_folder, tmp_path):
    """Its audio tokens are special, so they have no text, and its eos is the stop id."""
    model = write_gguf(fluent_folder, tmp_path / "special.gguf", gguf.TokenType.CONTROL)
    options = ["--parallel", 2, "--ctx-size", 512]
    options += ["--override-kv", "tokenizer.ggml.eos_token_id=int:128258"]
    _, key = min((len(wanted.audio(key)), key) for key in range(6) if len(wanted.audio(key)))
    with llama_server(model, *options) as server, loaded(greedy, url=f"{server.url}/v1") as voice:
        heard = Collector(voice, [Sentence(TEXTS[key], key)]).run()
        assert snr_db(heard.audio(0), wanted.audio(key)) > 80 and not heard.last[0].cut_off

        assert "context of 256 tokens" in voice.about["voice warning"]
        assert "--parallel 2 --ctx-size 4096" in voice.about["voice warning"]
        assert "exceeds the available context" in say(voice, ["word " * 60]).last[0].error

        collector = Collector(voice, [Sentence("Hi.", 1, FixedLength(40, 25))])
        collector.run(until=lambda: collector.parts)
        server.kill()
        assert "does not answer" in collector.run().last[0].error
