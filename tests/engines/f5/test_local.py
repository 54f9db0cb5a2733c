"""F5-TTS in the worker, against the package's own inference with a tiny random model."""

import json
import shutil
import threading
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
import yaml
from f5_tts.infer import utils_infer
from f5_tts.model import CFM, DiT
from vocos import Vocos

from tests.support import servers
from tests.support.signals import level_db, snr_db, tone
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.f5.loader import load_flow
from trunkline.inference.voices.f5.local import F5Calibration, F5Voice
from trunkline.inference.voices.interfaces import Due, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import Settings

SAID = "This is how I sound"
FIRST, REST = "Thank you for waiting,", "I have found your order."
TEXTS = [f"{FIRST} {REST}", "Yes.", "It will be with you on Friday.", "我找到你的订单了。"]
TINY = {"dim": 64, "depth": 2, "heads": 2, "text_dim": 32, "conv_layers": 1}
EXACT_DB = 80


def write_model(folder, base="F5TTS_v1_Base", **changes):
    """As the package's trainer saves one. Many weights would start at zero, and hide faults."""
    config = yaml.safe_load(files("f5_tts").joinpath(f"configs/{base}.yaml").read_text())
    config["model"]["arch"] |= TINY | changes
    folder.mkdir()
    (folder / "tiny.yaml").write_text(yaml.safe_dump(config))
    torch.manual_seed(0)
    model = CFM(DiT(**config["model"]["arch"], text_num_embeds=2545))
    for weight in model.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.2)
    tensors = {f"ema_model.{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {"initted": torch.tensor(True), "step": torch.tensor(1)}
    if base == "F5TTS_v1_Base":
        safetensors.torch.save_file(tensors, folder / "model_1.safetensors")
    else:
        torch.save({"ema_model_state_dict": tensors}, folder / "model_1.pt")
    return folder


def write_vocoder(folder):
    backbone = {"input_channels": 100, "dim": 32, "intermediate_dim": 64, "num_layers": 1}
    parts = {
        "feature_extractor": ("feature_extractors.MelSpectrogramFeatures", {}),
        "backbone": ("models.VocosBackbone", backbone),
        "head": ("heads.ISTFTHead", {"dim": 32, "n_fft": 1024, "hop_length": 256}),
    }
    config = {k: {"class_path": f"vocos.{name}", "init_args": a} for k, (name, a) in parts.items()}
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    torch.save(
        Vocos.from_hparams(folder / "config.yaml").state_dict(), folder / "pytorch_model.bin"
    )
    return folder


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("f5")
    quiet = tone(220, 1.5, 24_000, 0.1) + np.random.default_rng(0).normal(0, 0.02, 36_000)
    soundfile.write(folder / "voice.wav", np.pad(quiet, 4800), 24_000)
    return VoiceSettings(
        engine="f5",
        model=str(write_model(folder / "model")),
        codec=str(write_vocoder(folder / "vocoder")),
        reference=folder / "voice.wav",
        reference_text=SAID,
        steps=5,
        device="cpu",
        dtype="float32",
    )


def packages_own(settings, parts, seed):
    """From the same files, with none of our code."""
    (checkpoint,) = Path(settings.model).glob("model_*")
    shape = yaml.safe_load(Path(settings.model, "tiny.yaml").read_text())["model"]["arch"]
    model = utils_infer.load_model(DiT, shape, str(checkpoint), device="cpu")
    vocoder = utils_infer.load_vocoder("vocos", True, settings.codec, "cpu")
    prepared, text = utils_infer.preprocess_ref_audio_text(str(settings.reference), SAID)
    samples, rate_hz = soundfile.read(prepared, dtype="float32")
    Path(prepared).unlink()
    utils_infer._ref_audio_cache.clear()
    sample, lock = model.sample, threading.Lock()

    def seeded(**arguments):
        with lock:  # the parts run in threads, which share torch's generator
            return sample(**arguments, seed=seed)

    model.sample, recording = seeded, (torch.from_numpy(samples)[None], rate_hz)
    made = utils_infer.infer_batch_process(
        recording, text, parts, model, vocoder, progress=None, nfe_step=settings.steps
    )
    return next(made)[0]


class Collector:
    def __init__(self, settings, frames=10_000, **changes):
        self.flow = load_flow(settings.model_copy(update=changes))
        self.voice = F5Voice(self.flow, F5Calibration(frames, 0, 0), {})
        self.chunks, self.passes, self.finished = defaultdict(list), [], []
        step = self.flow.step
        self.flow.step = lambda batch: self.passes.append([c.step for c in batch]) or step(batch)

    def start(self, *keys):
        for key in keys:
            assert self.voice.start(key, Sentence(TEXTS[key], key))
        return self

    def advance(self, *urgent):
        return self.voice.advance([Due(0, k) for k in urgent if k not in self.finished], self._hear)

    def run(self, *urgent):
        while self.advance(*urgent):
            assert len(self.passes) < 200
        return self

    def audio(self, key):
        assert key in self.finished and self.chunks[key][-1].error is None
        return np.concatenate([chunk.samples for chunk in self.chunks[key]])

    def _hear(self, chunks):
        for chunk in chunks:
            self.chunks[chunk.key].append(chunk)
            self.finished += [chunk.key] * chunk.last


@pytest.mark.parametrize(("key", "steps"), [(0, 16), (1, 5), (2, 9), (3, 5)])
def test_a_sentence_equals_the_packages_own_inference(settings, key, steps):
    settings = settings.model_copy(update={"steps": steps})
    wanted = packages_own(settings, [TEXTS[key]] if key else [FIRST, REST], seed=key)
    assert snr_db(Collector(settings).start(key).run().audio(key), wanted) > EXACT_DB


def test_so_does_one_from_an_older_kind_of_checkpoint(settings, tmp_path):
    model = write_model(tmp_path / "older", "F5TTS_Base", qk_norm="rms_norm")
    settings = settings.model_copy(update={"model": str(model)})
    wanted = packages_own(settings, [TEXTS[2]], seed=2)
    assert snr_db(Collector(settings).start(2).run().audio(2), wanted) > EXACT_DB


def test_a_sentence_is_the_same_alone_and_among_others_at_other_steps(settings):
    together = Collector(settings)
    for key in range(4):
        together.start(key).advance()
    together.run()
    assert [3, 2, 1, 0] in together.passes
    for key in range(4):
        alone = Collector(settings).start(key).run()
        assert snr_db(together.audio(key), alone.audio(key)) > EXACT_DB


def test_bfloat16_stays_near_float32(settings):
    narrow = Collector(settings, dtype="bfloat16").start(0, 2).run()
    assert 25 < snr_db(narrow.audio(0), Collector(settings).start(0).run().audio(0)) < EXACT_DB


def test_the_first_clause_is_out_before_the_rest_is_begun(settings):
    collector = Collector(settings).start(0)
    for _ in range(settings.steps):
        collector.advance(0)
    (chunk,) = collector.chunks[0]
    assert not chunk.last
    assert len(chunk.samples) / 24_000 == pytest.approx(1.55 - 0.15, abs=0.05)  # 22 bytes each


def test_an_urgent_sentence_overtakes_one_that_is_under_way(settings):
    collector = Collector(settings, frames=1).start(2)
    collector.advance(2)
    collector.start(3).run(3, 2)
    assert collector.finished == [3, 2]
    assert collector.passes == [[step] for step in (0, 0, 1, 2, 3, 4, 1, 2, 3, 4)]


def test_a_stopped_sentence_gets_no_more_work(settings):
    collector = Collector(settings).start(0, 2)
    collector.advance(0, 2)
    collector.voice.stop(0)
    collector.run(2)
    assert collector.passes == [[0, 0], [1], [2], [3], [4]]
    assert list(collector.chunks) == [2]


def test_a_failed_pass_ends_only_its_own_sentences(settings, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("out of memory")

    collector = Collector(settings, frames=1).start(1, 2)
    with monkeypatch.context() as patch:
        patch.setattr(DiT, "forward", full)
        collector.advance(1, 2)
    assert collector.chunks[1][0].error == "F5-TTS failed: out of memory"
    assert snr_db(collector.run().audio(2), Collector(settings).start(2).run().audio(2)) > EXACT_DB


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("model_1.safetensors", "damaged", "is not a checkpoint"),
        ("model_2.pt", "", "has 2 files"),
        ("vocab.txt", " \na\nb\n", "is not a checkpoint.*size mismatch"),
        ("tiny.yaml", "model: {backbone: UNetT}", "only the DiT backbone"),
    ],
)
def test_an_unusable_folder_is_explained(settings, tmp_path, name, content, complaint):
    folder = shutil.copytree(settings.model, tmp_path / "model")
    (folder / name).write_text(content)
    with pytest.raises(TrunklineError, match=f"voice.model: .*{complaint}"):
        load_flow(settings.model_copy(update={"model": str(folder)}))


def test_it_tells_where_it_runs_and_what_it_keeps(settings):
    voice = load_voice(Settings(voice=settings))
    assert (voice.about["voice device"], voice.about["steps"]) == ("cpu", "5")
    assert voice.about["voice cache"].startswith("0.06 MB for the reference")  # 146 frames
    assert voice.streams(1) > 0


def test_random_weights_have_the_real_shape_and_need_no_files(tmp_path):
    keys = {"reference": tmp_path / "none.wav", "reference_text": "Hello", "steps": 1}
    flow = load_flow(VoiceSettings(engine="f5", device="cpu", dtype="float32", **keys), True)
    millions = [sum(w.numel() for w in m.parameters()) // 10**6 for m in (flow._dit, flow._vocoder)]
    assert millions == [337, 13]
    flow.step([clause := flow.begin("Hi", 0)])
    assert -30 < level_db(flow.audio(clause)) < -10


def test_bench_voice_measures_it(settings, tmp_path):
    keys = settings.model_dump(mode="json", exclude_unset=True)
    lines = ["[voice]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (config := tmp_path / "f5.toml").write_text("\n".join(lines))
    report = tmp_path / "report.json"
    done = servers.run("bench", "voice", "--config", config, "--seconds", 4, "--json", report)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(report.read_text())["levels"]
    assert row["audio_s_per_s"] > 0
