"""Piper models with several speakers, on a small random one that Piper's own code makes."""

import json
import warnings

import httpx
import numpy as np
import pytest
import torch

from tests.support import servers
from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.gateway.workers.lease import WorkerLease
from trunkline.gateway.workers.worker_link import link_to
from trunkline.inference.voices.interfaces import Due, Sentence
from trunkline.inference.voices.loader import load_voice
from trunkline.inference.voices.piper_model import PiperModel
from trunkline.settings.sections import Settings
from trunkline.sim.speech import CallerSpeech

pytestmark = pytest.mark.slow

NAMES = {"p239": 0, "p240": 1, "3": 2} | {f"reader{n}": n for n in range(3, 20)}
TEXT = "You can return anything within thirty days."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP
    from piper.train.vits.models import SynthesizerTrn

    class Exported(SynthesizerTrn):
        def forward(self, ids, lengths, scales, sid):
            return self.infer(ids, lengths, sid, scales[0], scales[1], scales[2])[0].unsqueeze(1)

    torch.manual_seed(0)
    folder, vocoder = (
        tmp_path_factory.mktemp("piper"),
        ("2", (3,), ((1, 2),), (16, 16), 16, (32, 32)),
    )
    inputs = torch.ones(1, 9).long(), torch.tensor([9]), torch.ones(3), torch.tensor([0])
    with warnings.catch_warnings(action="ignore"):
        model = Exported(256, 8, 8, 8, 8, 8, 2, 1, 3, 0, *vocoder, len(NAMES), 8, use_sdp=False)
        model.eval().dec.remove_weight_norm()
        torch.onnx.export(
            model,
            inputs,
            folder / "choir.onnx",
            opset_version=15,
            dynamo=False,
            input_names=["input", "input_lengths", "scales", "sid"],
            output_names=["output"],
            dynamic_axes={"input": {1: "phonemes"}, "output": {3: "time"}},
        )
    config = {"num_symbols": 256, "num_speakers": len(NAMES), "speaker_id_map": NAMES}
    config |= {"audio": {"sample_rate": 22_050}, "espeak": {"voice": "en-us"}}
    config |= {"phoneme_id_map": DEFAULT_PHONEME_ID_MAP, "inference": {"length_scale": 2}}
    (folder / "choir.onnx.json").write_text(json.dumps(config))
    return folder


def load(folder, name, **agents):
    agents = {agent: {"voice": voice} for agent, voice in agents.items()}
    return load_voice(Settings(voice={"model": str(folder), "name": name}, agents=agents))


def spoken(voice, speaker, repeatable=True):
    chunks = []
    voice.start(1, Sentence(TEXT, 0, speaker=speaker, repeatable=repeatable))
    voice.advance([Due(0, 1)], chunks.extend)
    assert not chunks[-1].error
    return [chunk.samples for chunk in chunks]


def test_a_speaker_is_chosen_by_name_or_number_and_all_share_one_model(folder, monkeypatch):
    opened, open_onnx = [], downloads.open_onnx
    monkeypatch.setattr(downloads, "open_onnx", lambda *a: opened.append(a) or open_onnx(*a))
    voice = load(folder, "choir:p240", a="choir:0", b="choir:reader7")
    assert len(opened) == 2  # its two halves
    groups = [
        [None, "choir:p240", "choir:1"],
        ["choir", "choir:p239", "choir:0"],
        ["choir:3", "choir:2"],  # a name comes before a number
        ["choir:reader3"],
    ]
    heard = [{spoken(voice, name)[0].tobytes() for name in group} for group in groups]
    assert [len(each) for each in heard] == [1] * 4 and len(set.union(*heard)) == 4


def test_the_two_halves_give_what_piper_gives_with_the_whole_model(folder):
    import piper

    whole = piper.PiperVoice.load(folder / "choir.onnx")
    style = piper.SynthesisConfig(5, noise_scale=0, noise_w_scale=0, normalize_audio=False)
    (wanted,) = (part.audio_float_array for part in whole.synthesize(TEXT, style))
    model = PiperModel(str(folder), "choir", "voice.name", 1)
    count = (frames := model.frames(TEXT, 5, repeatable=True)).shape[1]
    pieces = [model.samples(frames, 5, *span) for span in ((0, 60), (60, count))]
    assert model.in_pieces and count > 120
    np.testing.assert_allclose(np.concatenate(pieces) / model.gain(5), wanted, atol=1e-5)


def test_a_speakers_awaited_sentence_comes_in_two_chunks(folder):
    voice = load(folder, "choir")
    voice._costs = dict.fromkeys(voice._costs, 0.05)
    assert len(spoken(voice, "choir:p240", repeatable=False)) == 2


@pytest.mark.parametrize("speaker", ["p293", "20", ""])
def test_an_unknown_speaker_is_refused_with_the_nearest(folder, speaker):
    nearest = "p239" if speaker == "p293" else ""
    with pytest.raises(TrunklineError, match=f"agents.a.voice: .*0 to 19, or a name: {nearest}"):
        load(folder, "choir", a=f"choir:{speaker}")


def test_a_voice_with_one_speaker_takes_no_number():
    with pytest.raises(TrunklineError, match=r"voice\.name: .* only one speaker\. Remove ':2'"):
        load_voice(Settings(voice={"name": "en_US-john-medium:2"}))


def test_serve_does_not_start_with_a_speaker_that_is_not_there(folder, tmp_path):
    (config := tmp_path / "app.toml").write_text(
        f'[voice]\nmodel = "{folder}"\nname = "choir"\n[recognizer]\nengine = "replay"\n'
        '[agents.desk]\nvoice = "choir:p293"\n'
    )
    ports = "--sip", "127.0.0.1:0", "--http", "127.0.0.1:0"
    done = servers.run("serve", "--config", config, "--data", tmp_path, *ports)
    assert done.returncode and "agents.desk.voice: choir has no speaker 'p293'" in done.stderr
    assert "p239" in done.stderr and "Traceback" not in done.stderr


async def test_a_worker_offers_every_speaker_and_only_its_http_api_may_fall_back(folder, tmp_path):
    def post(voice, **headers):
        body = {"input": "Hello.", "voice": voice}
        return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=60)

    env = {"TRUNKLINE_VOICE_MODEL": str(folder), "TRUNKLINE_VOICE_NAME": "choir:p240"}
    env |= {"TRUNKLINE_RECOGNIZER_ENGINE": "none"} | servers.REAL_MODELS
    with servers.worker(tmp_path, env=env) as worker:
        async with link_to(worker.url) as link:
            say = CallerSpeech(await WorkerLease.on(link)).say
            assert len(await say("Hello.", "choir:reader9"))
            with pytest.raises(TrunklineError, match="has no voice 'tara'"):
                await say("Hello.", "tara")
        url = worker.url.replace("ws:", "http:").replace("gateway", "audio/speech")
        default = post("choir:1").raise_for_status().content
        assert post("alloy").content == post("tara").content == default
        assert post("choir:p239").raise_for_status().content != default
        for refused in post("choir:p293"), post("tara", Prefer="handling=strict"):
            assert refused.status_code == 400 and "It has choir" in refused.text
