"""A real Triton server, with f5-tts's own model config and request handler, on the CPU.

Its two TensorRT engines need a GPU, so stand-ins take their places. The sampler's writes down what
it was given, and waits while the file `hold` exists. The vocoder's plays a tone.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import sysconfig
import time
import venv
from collections import defaultdict
from importlib.metadata import distribution
from pathlib import Path
from string import Template

import httpx
import numpy as np
import pytest
import soundfile
import torch
from f5_tts.model.modules import MelSpec

from tests.support import servers
from tests.support.signals import snr_db, tone
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.interfaces import Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.settings.sections import Settings

PACKAGE = Path(distribution("f5-tts").locate_file("f5_tts"))
TRITON = Path(distribution("nvidia-pytriton").locate_file("pytriton/tritonserver"))
VOCABULARY = PACKAGE / "infer/examples/vocab.txt"
RECORDING, SAID = tone(220, 1.5, 24_000), "This is how I sound"

SAMPLER = """
import json, pathlib, time

class F5TTS:
    def __init__(self, config, tllm_model_dir, **_):
        self.folder = pathlib.Path(tllm_model_dir)

    def sample(self, text, mel, known, frames, **_):
        with (self.folder / "batches").open("a") as file:
            print(json.dumps({"ids": text.tolist(), "level": mel[0].sum().item()}), file=file)
        while (self.folder / "hold").exists():
            time.sleep(0.01)
        return mel, 0
"""
VOCODER = """
import numpy as np, triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        frames = triton.get_input_tensor_by_name(request, "mel").shape()[-1]
        wave = 0.5 * np.sin(2 * np.pi * 440 * np.arange(256 * frames) / 24_000)
        return triton.InferenceResponse([triton.Tensor("waveform", wave.astype("f4")[None])])
"""


def rewrite(file, changes):
    text = file.read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)


def write_repository(folder):
    models = shutil.copytree(PACKAGE / "runtime/triton_trtllm/model_repo_f5_tts", folder / "models")
    config = models / "f5_tts/config.pbtxt"
    blanks = {"vocab": VOCABULARY, "model": "", "trtllm": folder, "vocoder": "vocos"}
    config.write_text(Template(config.read_text()).substitute(blanks))
    rewrite(config, {"KIND_GPU": "KIND_CPU"})
    rewrite(models / "f5_tts/1/model.py", {'"cuda"': '"cpu"', "perf = True": "perf = False"})
    rewrite(
        models / "vocoder/config.pbtxt",
        {"KIND_GPU": "KIND_CPU", "tensorrt": "python", "vocoder.plan": "model.py"},
    )
    (folder / "config.json").write_text("{}")
    (models / "f5_tts/1/f5_tts_trtllm.py").write_text(SAMPLER)
    (models / "vocoder/1").mkdir(exist_ok=True)
    (models / "vocoder/1/model.py").write_text(VOCODER)
    return models


def write_backends(folder):
    backends = shutil.copytree(TRITON / "backends", folder / "backends")
    stubs = TRITON / "python_backend_stubs" / sysconfig.get_python_version()
    shutil.copy(stubs / "triton_python_backend_stub", backends / "python")
    return backends


def write_python(folder):
    """This environment, but with NumPy 1: with 2, this Triton garbles the text tensors."""
    venv.create(root := folder / "python", symlinks=True)
    paths = [f"{sys.prefix}/numpy1", *(path for path in sys.path if path.endswith("site-packages"))]
    (next(root.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(paths))
    return root / "bin"


class Server:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def settings(self, **keys):
        voice = {"engine": "f5", "url": self.url, "reference": self.folder / "voice.wav"}
        return Settings(voice=voice | {"reference_text": SAID} | keys, worker={"max_calls": 4})

    def batches(self):
        whole = (self.folder / "batches").read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole]

    def texts(self):
        letters = VOCABULARY.read_text().split("\n")
        rows = (row for batch in self.batches() for row in batch["ids"])
        return ["".join(letters[number] for number in row if number >= 0) for row in rows]

    @contextlib.contextmanager
    def held(self):
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()

    def control(self, action):
        url = f"{self.url}/v2/repository/models/f5_tts/{action}"
        httpx.post(url, timeout=120, trust_env=False).raise_for_status()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("triton"), servers.free_port()
    soundfile.write(folder / "voice.wav", RECORDING, 24_000, "FLOAT")
    command = [
        TRITON / "bin/tritonserver",
        f"--model-repository={write_repository(folder)}",
        f"--backend-directory={write_backends(folder)}",
        *("--model-control-mode=explicit", "--load-model=*", "--exit-timeout-secs=5"),
        *("--http-address=127.0.0.1", f"--http-port={port}"),
        *("--allow-grpc=false", "--allow-metrics=false", "--disable-auto-complete-config"),
    ]
    libraries = [
        sysconfig.get_config_var("LIBDIR"),
        str(TRITON.parents[1] / "nvidia_pytriton.libs"),
    ]
    env = {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        # Triton takes its modules from the first Python here.
        "PATH": os.pathsep.join([str(write_python(folder)), os.environ["PATH"]]),
    }
    with servers.process(command, log := folder / "triton.log", env, signal.SIGINT) as process:
        servers.printed(process, log, "Started HTTPService")
        yield Server(folder, f"http://127.0.0.1:{port}")


@pytest.fixture
def voice(server):
    with contextlib.closing(load_voice(server.settings())) as voice:
        (server.folder / "batches").write_text("")
        yield voice


def drain(voice):
    chunks, deadline_s = [], time.monotonic() + 60
    while voice.advance([], chunks.extend):
        assert time.monotonic() < deadline_s
    return chunks


def hear(voice):
    parts = defaultdict(list)
    for chunk in drain(voice):
        assert chunk.error is None
        parts[chunk.key].append(chunk.samples)
    return {key: np.concatenate(samples) for key, samples in parts.items()}


def test_the_reference_and_the_text_arrive_and_the_audio_comes_back(server, voice):
    voice.start(0, Sentence("It is a café in town.", 0))
    audio = hear(voice)[0]
    assert len(audio) == 146 * 256  # as many bytes as the reference's text, and so as many frames
    assert snr_db(audio, tone(440, len(audio) / 24_000, 24_000)) > 100
    (text,) = server.texts()
    assert text.startswith(f"{SAID}.  It is a caf") and text.endswith("é in town.")
    sent = torch.from_numpy(np.pad(RECORDING, (0, 1200)))
    assert server.batches()[0]["level"] == pytest.approx(MelSpec()(sent[None]).sum().item(), 1e-4)


def test_it_tells_what_the_server_says(voice):
    assert voice.about["voice device"].startswith("cpu")
    assert voice.about["batch"] == "up to 4 clauses"
    assert voice.about["voice round trip"].endswith(" ms")


def test_calls_share_batches_and_first_clauses_go_first(server, voice):
    with server.held():
        for key in range(16):
            voice.start(key, Sentence("Thank you for waiting, I have found your order.", key))
        servers.eventually(server.batches)
        time.sleep(0.5)  # for the others to reach the queue
    assert len(hear(voice)) == 16
    assert max(len(batch["ids"]) for batch in server.batches()) == 4
    firsts = [text.endswith("waiting,") for text in server.texts()]
    assert (len(firsts), sum(firsts)) == (32, 16)
    assert sum(firsts[:16]) >= 12  # requests that are let go together may swap places


def test_what_is_stopped_before_its_turn_never_reaches_the_server(server, voice):
    with server.held():
        for key in range(12):
            voice.start(key, Sentence(f"This is sentence {key}, and it has more to say.", key))
        servers.eventually(server.batches)
        for key in range(1, 12):
            voice.stop(key)
    assert list(hear(voice)) == [0]
    texts = server.texts()
    assert sum(text.endswith("more to say.") for text in texts) == 1
    assert not [text for text in texts if text.endswith(("8,", "9,", "10,", "11,"))]


def test_a_wrong_model_is_explained(server):
    with pytest.raises(TrunklineError, match=r"vocoder of Triton .* is not F5-TTS"):
        load_voice(server.settings(model="vocoder"))
    with pytest.raises(TrunklineError, match=r"answered 40\d.*nothing"):
        load_voice(server.settings(model="nothing"))


def test_bench_voice_measures_it(server, tmp_path):
    keys = server.settings().voice.model_dump(mode="json", exclude_unset=True)
    lines = ["[voice]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (config := tmp_path / "f5.toml").write_text("\n".join(lines))
    report = tmp_path / "report.json"
    done = servers.run("bench", "voice", "--config", config, "--seconds", 3, "--json", report)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(report.read_text())["levels"]
    assert row["audio_s_per_s"] > 0


def test_it_takes_no_calls_while_the_model_is_unloaded(server, voice):
    server.control("unload")
    servers.eventually(lambda: not voice.available)
    voice.start(0, Sentence("Hello there.", 0))
    assert "answered 40" in drain(voice)[-1].error
    server.control("load")
    servers.eventually(lambda: voice.available)
    voice.start(1, Sentence("Hello there.", 0))
    assert len(hear(voice)[1])
