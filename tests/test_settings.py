import re

import pytest

from tests.support.servers import ROOT
from trunkline.common.errors import TrunklineError
from trunkline.settings.llm import LlmSettings
from trunkline.settings.loading import load_settings
from trunkline.settings.sections import Settings
from trunkline.settings.services import ServiceSettings
from trunkline.settings.value_types import Section

SERVED = "[voice]\nengine = 'orpheus'\ntalker = 'llama.cpp'\nurl = 'http://x'\n"
ON_TRITON = "[voice]\nengine = 'f5'\nreference = 'a'\nreference_text = 'a'\nurl = 'http://x'\n"


def load(folder, text, flags=None, **environ):
    (path := folder / "app.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_settings(path, flags, environ)


def test_flags_beat_variables_and_variables_beat_the_file(tmp_path):
    text = '[sip]\nlisten = "127.0.0.1:1"\n[http]\nlisten = "127.0.0.1:1"\n[worker]\nmax_calls = 1'
    variables = {"TRUNKLINE_SIP_LISTEN": "127.0.0.1:2", "TRUNKLINE_WORKER_MAX_CALLS": "2"}
    got = load(tmp_path, text, {"sip.listen": "127.0.0.1:3", "http.listen": None}, **variables)
    assert (got.http.listen.port, got.worker.max_calls, got.sip.listen.port) == (1, 2, 3)


def test_a_worker_advertises_a_name_and_port_unless_an_empty_variable_unsets_it(tmp_path):
    text = '[worker]\nadvertise = "gpu-1.internal:8081"'
    assert str(load(tmp_path, text).worker.advertise) == "gpu-1.internal:8081"
    assert load(tmp_path, text, TRUNKLINE_WORKER_ADVERTISE="").worker.advertise is None


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "tuned").mkdir()
    got = load(
        tmp_path, '[voice]\nmodel = "tuned"\n[data]\ndir = "d"\n[agents.a]\npython = "a.py:agent"'
    )
    assert (got.voice.model, got.data.dir) == (str(tmp_path / "tuned"), tmp_path / "d")
    assert got.agents["a"].python == f"{tmp_path}/a.py:agent"
    assert load(tmp_path, 'recognizer.model = "a/b"').recognizer.model == "a/b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[voise]", "voise: unknown key. Did you mean 'voice'?"),
        ("[agents.a]\ngreting = ''", "agents.a.greting: unknown key. Did you mean 'greeting'?"),
        ("[agents.a.intents.b]\nexamples = ['x']\nrply = 'y'", "Did you mean 'reply'?"),
        ("[llm]\nurl = 'http://x'\nmodel = 'm'\nzzz = 1", "The known ones are url, model"),
        ("[llm]\nurl = 'http://x'", "llm.model: this key is required"),
        ("[voice]\nengine = 'opheus'", "'replay' or 'none', not 'opheus'"),
        ("[sip]\nlisten = 5060", "sip.listen: '5060' is not HOST:PORT"),
        ("[worker]\nadvertise = 'gpu-1'", "worker.advertise: 'gpu-1' is not HOST:PORT"),
        ("[voice]\ntalker = 'vllm'", 'needs engine = "orpheus"'),
        ("[voice]\nurl = 'http://x'", 'needs a talker such as "vllm"'),
        ("[voice]\ntemperature = 0.1", "temperature is for Orpheus"),
        ("[voice]\ndtype = 'fp8'", "dtype is for Orpheus, Qwen3-TTS and F5"),
        ("[voice]\nengine = 'orpheus'\ntop_k = 5", "top_k is for Qwen3-TTS"),
        ("[voice]\nengine = 'qwen3-tts'\ndtype = 'fp8'", "does not run in fp8"),
        ("[voice]\nengine = 'qwen3-tts'\ncodec = 'a/b'", "codec is part of a Qwen3-TTS"),
        ("[voice]\nengine = 'qwen3-tts'\nreference_text = 'Hi'", "reference_text needs reference"),
        ("[voice]\napi_key_env = 'K'", "api_key_env is for a model in a server"),
        (f"{SERVED}cache_gb = 2", "cache_gb is set when the talker's server is started"),
        (f"{SERVED}dtype = 'fp8'", "dtype is set when the talker's server is started"),
        (f"{ON_TRITON}steps = 16", "steps is fixed in F5-TTS's Triton server"),
        (f"{ON_TRITON}device = 'cpu'", "device is fixed in F5-TTS's Triton server"),
        ("[voice]\nurl = 'http://x/v1?key=1'", "a URL with no query"),
        ("[duplex]\nengine = 'nemotron'\nurls = ['http://x/v1']", "a WebSocket's URL"),
        ("[duplex]\nengine = 'nemotron-turns'\nurls = ['ws://x/v1']", "such as http://"),
        ("voice = 'piper'", "voice: this must be a table"),
        ("[agents.a]\npython = 'a.py'", "is not FILE:NAME"),
        (
            "[agents.a.intents.b]\nexamples = ['x']",
            "needs a reply, a tool, a transfer, hand_over or hang_up",
        ),
        ("```toml\n[sip]\n```", "line 1: not valid TOML: invalid statement. Remove the ```"),
        ("\n[voice", "line 2: not valid TOML"),
        ("[agents.a]\nrecord = yes", "line 2: not valid TOML: invalid value. Write true or false"),
        ("[agents.a]\nnumbers = 0123", "line 2: not valid TOML: expected newline"),
        ("[agents.a]\nsilence_s = 500ms", "a number with a unit, need quotes"),
        ("[agents.a]\n\nsilence_s = 'soon'", "line 3: agents.a.silence_s: 'soon' is not a length"),
        ("[agents.a]\ngreeting = '''\nhi'''\nnumbers = [\n1]", "line 5: agents.a.numbers.0"),
        ("[sip]\n[llm]\nurl = 'http://x'", "line 2: llm.model: this key is required"),
        (b"\n# caf\xe9", "line 2: not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(TrunklineError, match=f"app.toml.*{re.escape(message)}"):
        load(tmp_path, text)


def test_a_bad_variable_is_named_and_a_mistyped_one_is_warned_of(tmp_path, caplog):
    with pytest.raises(TrunklineError, match=r"^TRUNKLINE_WORKER_MAX_CALLS: "):
        load(tmp_path, "", TRUNKLINE_WORKER_MAX_CALLS="many")
    load(tmp_path, "", TRUNKLINE_VOICE_ENGIN="replay", TRUNKLINE_SERVICE_HOST="x")
    assert caplog.messages == [
        "TRUNKLINE_VOICE_ENGIN is not a setting. Did you mean TRUNKLINE_VOICE_ENGINE?"
    ]


@pytest.mark.parametrize("engine", ["none", "replay"])
def test_variables_turn_off_the_models_of_any_profile(engine):
    variables = {"TRUNKLINE_VOICE_ENGINE": engine, "TRUNKLINE_RECOGNIZER_ENGINE": engine}
    for path in (ROOT / "config").glob("*.toml"):
        got = load_settings(path, environ=variables)
        assert (got.voice.engine, got.voice.is_remote) == (engine, False)


def test_files_saved_on_windows_load(tmp_path):
    got = load(tmp_path, '[agents.a]\r\n\tgreeting = "Olá"\r\n'.encode("utf-8-sig"))
    assert got.agents["a"].greeting == "Olá"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("greeting", ["Hello", "Olá"])
def test_a_file_in_utf_16_is_refused_with_the_mend(tmp_path, encoding, greeting):
    with pytest.raises(TrunklineError, match=r"app\.toml.*Save the file as UTF-8"):
        load(tmp_path, f'[agents.a]\ngreeting = "{greeting}"'.encode(encoding))


def test_the_variables_that_kubernetes_sets_for_a_service_are_ignored(tmp_path):
    assert load(tmp_path, "", TRUNKLINE_REDIS_PORT="tcp://10.0.0.5:6379") == load(tmp_path, "")


@pytest.mark.parametrize("written", ["0.5", '"0.5"', '"500ms"', '"0.5 s"'])
def test_a_length_of_time_may_have_a_unit(tmp_path, written):
    got = load(tmp_path, f"[agents.a]\nsilence_s = {written}", TRUNKLINE_SIP_MAX_CALL_S="2h")
    assert (got.agents["a"].silence_s, got.sip.max_call_s) == (0.5, 7200)


def test_the_profiles_load_and_none_has_random_weights():
    profiles = {
        path.stem: load_settings(path, environ={}) for path in (ROOT / "config").glob("*.toml")
    }
    engines = {name: profile.voice.engine for name, profile in profiles.items()}
    assert engines.items() >= {"cpu": "piper", "gpu": "orpheus", "loadtest": "replay"}.items()
    assert not any(profile.worker.random_weights for profile in profiles.values())


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs" / "reference" / "configuration.md").read_text()
    sections = [*Section.__subclasses__(), *ServiceSettings.__subclasses__(), LlmSettings]
    keys = {
        field.alias or key
        for section in sections
        if section is not Settings
        for key, field in section.model_fields.items()
    }
    assert {key for key in keys if f"`{key}`" not in manual} == set()
