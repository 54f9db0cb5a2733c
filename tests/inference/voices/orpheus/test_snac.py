import json
import shutil

import numpy as np
import pytest
import torch
from snac import SNAC

from tests.support.checkpoints import write_snac
from tests.support.signals import snr_db
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.orpheus.snac import kernels, torch_ops, weights
from trunkline.inference.voices.orpheus.snac.codec import SnacCodec
from trunkline.inference.voices.orpheus.snac.decoder import SnacDecoder, SnacRows

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")


def frames_of(count, seed=0):
    codes = np.random.default_rng(seed).integers(4096, size=(count, 7), dtype=np.int32)
    codes[0, :2] = 0, 4095
    return codes


def one_shot(folder, frames):
    codes = torch.from_numpy(frames).long()
    levels = [codes[:, slots].reshape(1, -1) for slots in ([0], [1, 4], [2, 3, 5, 6])]
    with torch.no_grad():
        return SNAC.from_pretrained(str(folder)).decode(levels)[0, 0].numpy()


def stream(codec, frames, slot=1):
    codec.start(slot, seed=5)
    out, last = [np.zeros(0)], False
    for step in range(len(frames) + 3):
        assert not last
        if step == len(frames):
            codec.end(slot)
        assert codec.launch([slot][: len(frames[step:])], frames[step : step + 1])
        for _, samples, ends in codec.collect():
            out.append(samples.copy())
            last = ends
    assert last and not codec.launch([], frames[:0])
    return np.concatenate(out)


def test_streams_equal_the_one_shot_decode_from_first_sample_to_last(tmp_path):
    folder = write_snac(tmp_path, noise=False)
    codec = SnacCodec(SnacDecoder(weights.load(str(folder)), 2, CPU, torch.float32), torch_ops, 1)
    for count in (12, 1, 2, 5):  # one after the other in the same slot, which nobody clears
        frames = frames_of(count, seed=count)
        got, wanted = stream(codec, frames), one_shot(folder, frames)
        for part in (slice(None), slice(256), slice(-256, None)):
            assert snr_db(got[part], wanted[part]) > 80
    assert len(stream(codec, frames[:0])) == 0


def test_noise_goes_in_where_snac_puts_it(snac_folder, monkeypatch):
    count, steps = 6, 9
    noise = torch.randn(steps, 3360, generator=torch.Generator().manual_seed(0))
    decoder = SnacDecoder(weights.load(str(snac_folder)), 1, CPU, torch.float32)
    frames = frames_of(count)
    out = []
    for step in range(steps):
        rows = SnacRows(*torch.tensor([[0], [step], [min(step + 1, count)]]))
        codes = torch.from_numpy(frames[step % count][None])
        out.append(decoder.step(torch_ops, codes, noise[step : step + 1], rows)[0])
    got = torch.cat(out)[4757:][: count * 2048]

    # Each block's draws are as late as that block's output.
    late = zip(noise.split([32, 256, 1024, 2048], 1), (28, 540, 2318, 4715), strict=True)
    injected = [part.flatten()[delay:] for part, delay in late]
    monkeypatch.setattr(torch, "randn", lambda shape, **_: injected.pop(0)[: shape[2]].view(shape))
    assert snr_db(got, one_shot(snac_folder, frames)) > 80
    monkeypatch.undo()
    assert snr_db(got, one_shot(snac_folder, frames)) < 40


def test_the_kernels_equal_the_plain_path(small_snac_folder):
    """On the GPU if there is one, else in Triton's interpreter."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    snac = weights.load(str(small_snac_folder))
    got, wanted = (
        stream(SnacCodec(SnacDecoder(snac, 3, device, torch.float32), ops, 2), frames_of(2), slot=2)
        for ops in (kernels, torch_ops)
    )
    assert snr_db(got, wanted) > 80


def test_the_older_names_of_weight_norm_load_too(small_snac_folder, tmp_path):
    state = torch.load(small_snac_folder / "pytorch_model.bin")
    for new, old in (("original0", "weight_g"), ("original1", "weight_v")):
        state = {k.replace(f"parametrizations.weight.{new}", old): v for k, v in state.items()}
    shutil.copy(small_snac_folder / "config.json", tmp_path)
    torch.save(state, tmp_path / "pytorch_model.bin")
    name, shape = "decoder.model.2.block.1.weight", (256, 128, 16)
    new, old = (weights.load(str(f)).tensor(name, *shape) for f in (small_snac_folder, tmp_path))
    assert torch.equal(new, old)


def test_another_snac_is_refused(small_snac_folder, tmp_path):
    config = json.loads((small_snac_folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"vq_strides": [8, 4, 2, 1]}))
    with pytest.raises(TrunklineError, match="not the 24 kHz SNAC"):
        weights.load(str(tmp_path))


def test_random_weights_have_the_real_shape(snac_folder):
    real, made_up = weights.load(str(snac_folder)), weights.random()
    assert vars(real) | {"tensor": None} == vars(made_up) | {"tensor": None}
    audio = stream(
        SnacCodec(SnacDecoder(made_up, 2, CPU, torch.float32), torch_ops, 1), frames_of(3)
    )
    assert 0.02 < audio.std() < 0.5
