"""Builds F5-TTS in the worker from the settings: the transformer, the vocoder and the reference."""

import contextlib
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import yaml
from f5_tts.model import DiT
from f5_tts.model.utils import get_tokenizer
from vocos import Vocos
from vocos.feature_extractors import MelSpectrogramFeatures
from vocos.heads import ISTFTHead
from vocos.models import VocosBackbone

from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.inference.voices.f5.flow import HOP, MELS, Flow
from trunkline.inference.voices.f5.local import F5Voice, calibrate
from trunkline.inference.voices.f5.reference import RATE_HZ, dummy_reference, read_reference
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

_HUB, _HUB_FILE = "SWivid/F5-TTS", "F5TTS_v1_Base/model_1250000.safetensors"
_VOCODER = "charactr/vocos-mel-24khz"
_STEPS = 16
_CONFIG = Path(str(files("f5_tts") / "configs" / "F5TTS_v1_Base.yaml"))
_VOCABULARY = Path(str(files("f5_tts") / "infer" / "examples" / "vocab.txt"))
_SPECTROGRAM = {
    "mel_spec_type": "vocos",
    "target_sample_rate": RATE_HZ,
    "n_mel_channels": MELS,
    "hop_length": HOP,
    "win_length": 1024,
    "n_fft": 1024,
}


def load_local(settings: VoiceSettings, worker: WorkerSettings) -> F5Voice:
    flow, random = load_flow(settings, worker.random_weights), worker.random_weights
    calibration, clause = calibrate(flow), flow.begin("", 0)
    per_s = RATE_HZ / HOP / clause.frames * (clause.mel.nbytes + 2 * clause.text.nbytes)
    card = f" ({torch.cuda.get_device_name(flow.device)})" if flow.device.type == "cuda" else ""
    name = ", random weights at the v1 Base shape" if random else f" {settings.model or _HUB}"
    about = {
        "voice": f"f5-tts{name}",
        "voice device": f"{flow.device}{card}",
        "voice cache": f"{flow.prompt_bytes / 1e6:.2f} MB for the reference, and "
        f"{per_s / 1e6:.2f} MB for each second, reference included, of a clause under way",
        "codec": "Vocos, random weights" if random else settings.codec or _VOCODER,
        "reference": f"{flow.reference.seconds:.1f} s",
        "steps": str(flow.steps),
        "passes": f"up to {calibration.frames} frames in {1000 * calibration.pass_s:.0f} ms",
        "dtype": f"{settings.dtype} transformer, float32 codec",
        "f5-tts": version("f5-tts"),
        "torch": str(torch.__version__),
    }
    return F5Voice(flow, calibration, about)


def load_flow(settings: VoiceSettings, random_weights: bool = False) -> Flow:
    device = torch.device(settings.device)
    dtype = torch.float32 if settings.dtype == "float32" else torch.bfloat16
    needs_ampere = device.type == "cuda" and dtype == torch.bfloat16
    if needs_ampere and torch.cuda.get_device_capability() < (8,):
        card = torch.cuda.get_device_name()
        raise TrunklineError(f'The {card} has no bfloat16. Set voice.dtype = "float32".')
    unrecorded = random_weights and not (settings.reference and settings.reference.exists())
    reference = dummy_reference(settings) if unrecorded else read_reference(settings)
    if random_weights:
        (dit, vocabulary), vocoder = _build_dit(_CONFIG, _VOCABULARY), _random_vocoder()
        for weight in dit.parameters():  # many start at zero, which a GPU multiplies faster
            if not weight.any():
                torch.nn.init.normal_(weight, std=0.02)
    else:
        dit, vocabulary = _load_dit(settings.model or _HUB)
        vocoder = _load_vocoder(settings.codec or _VOCODER)
    return Flow(dit, vocoder, vocabulary, reference, settings.steps or _STEPS, device, dtype)


def _load_dit(model: str) -> tuple[Any, dict[str, int]]:
    config, letters = _CONFIG, _VOCABULARY
    if model == _HUB:
        checkpoint = downloads.fetch(model, [_HUB_FILE], "voice.model") / _HUB_FILE
    elif not ((folder := Path(model)).is_absolute() and folder.is_dir()):
        raise TrunklineError(
            f"voice.model: {model} is neither {_HUB} nor a folder. Put any other checkpoint in a "
            "folder, with its vocab.txt and its .yaml file, and name that."
        )
    else:
        checkpoint = _one_of(folder, ["*.safetensors", "*.pt"], None)
        config = _one_of(folder, ["*.yaml"], config)
        letters = _one_of(folder, ["vocab.txt"], letters)
    dit, vocabulary = _build_dit(config, letters)
    with _reading("voice.model", checkpoint, f"a checkpoint for {config} and {letters}"):
        if checkpoint.suffix == ".safetensors":
            tensors = safetensors.torch.load_file(checkpoint)
        else:
            saved = torch.load(checkpoint, "cpu", weights_only=True)
            tensors = saved.get("ema_model_state_dict") or saved["model_state_dict"]
        parts = ((name.partition("transformer.")[2], tensor) for name, tensor in tensors.items())
        dit.load_state_dict({name: tensor for name, tensor in parts if name})
    return dit, vocabulary


def _build_dit(config: Path, letters: Path) -> tuple[Any, dict[str, int]]:
    with _reading("voice.model", letters, "a vocabulary"):
        vocabulary, size = get_tokenizer(str(letters), "custom")
    with _reading("voice.model", config, "a config in f5-tts's format"):
        model = yaml.safe_load(config.read_bytes())["model"]
        if model["backbone"] != "DiT" or model["mel_spec"] != _SPECTROGRAM:
            raise ValueError("only the DiT backbone with Vocos's 24 kHz spectrogram is supported")
        shape = model["arch"] | {"attn_backend": "torch", "attn_mask_enabled": False}
        return DiT(**shape, text_num_embeds=size, mel_dim=MELS), vocabulary


def _load_vocoder(name: str) -> Any:
    folder = downloads.fetch(name, ["config.yaml", "pytorch_model.bin"], "voice.codec")
    with _reading("voice.codec", folder, f"a Vocos model such as {_VOCODER}"):
        vocoder = Vocos.from_hparams(folder / "config.yaml")
        vocoder.load_state_dict(torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True))
        if (vocoder.backbone.input_channels, vocoder.head.istft.hop_length) != (MELS, HOP):
            raise ValueError(f"it must take {MELS} mel bands for every {HOP} samples")
    return vocoder


def _random_vocoder() -> Any:
    head = ISTFTHead(512, 1024, HOP, "center")
    torch.nn.init.ones_(head.out.bias)  # as loud as speech, so that a benchmark hears it
    return Vocos(MelSpectrogramFeatures(), VocosBackbone(MELS, 512, 1536, 8), head)


def _one_of(folder: Path, patterns: list[str], otherwise: Path | None) -> Path:
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    if len(found) == 1:
        return found[0]
    if otherwise and not found:
        return otherwise
    raise TrunklineError(
        f"voice.model: {folder} has {len(found)} files named {' or '.join(patterns)}. It needs one."
    )


@contextlib.contextmanager
def _reading(setting: str, path: Path, wanted: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the readers' errors share no narrower base
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:240]
        raise TrunklineError(f"{setting}: {path} is not {wanted} ({cause}).") from None
