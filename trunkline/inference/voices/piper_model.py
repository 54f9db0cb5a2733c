"""One Piper voice's model, cut in two so that a sentence's start can be heard before its end.

The first half gives the whole sentence as latent frames. The second, the vocoder, is two thirds of
the work, and looks only a few frames to each side. So it gives the same samples piece by piece.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trunkline.common import downloads
from trunkline.common.errors import TrunklineError
from trunkline.media.audio.pcm import Samples

HUB = "rhasspy/piper-voices"
_CONTEXT_FRAMES = 16
_SPEAKER_INPUT = "sid"
_PEAK = 0.6
_MOST_DOTS = 12
_MOST_NOISE = 0.333  # at the usual 0.667, twice as many words are misheard on a telephone
_REFERENCE = "Thank you for waiting, I have found your order."


class PiperModel:
    """One Piper model, which all of its speakers share. One that cannot be cut stays whole."""

    def __init__(self, model: str, name: str, setting: str, threads: int) -> None:
        path = _fetch(model, name, setting)
        first, *second = (downloads.open_onnx(path, threads, half) for half in _halves(path))
        self._vocoder, self.in_pieces = second[0] if second else None, bool(second)
        import piper  # after open_onnx, which turns ONNX Runtime's telemetry off

        config = piper.PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
        self._piper: Any = piper.PiperVoice(first, config)
        self.rate_hz, self.speaker_count = int(config.sample_rate), max(config.num_speakers, 1)
        self.speaker_ids: dict[str, int] = dict(config.speaker_id_map)  # by name
        self.default_speaker: int = getattr(config, "default_speaker_id", 0)  # newer Pipers'
        self._style = piper.SynthesisConfig(
            noise_scale=min(config.noise_scale, _MOST_NOISE),
            noise_w_scale=min(config.noise_w_scale, _MOST_NOISE),
        )
        self._steady_style = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
        self._gains: dict[int, float] = {}

    def reference(self, speaker: int) -> Samples:
        """A typical sentence, the same every time, and as loud as the model makes it."""
        frames = self.frames(_REFERENCE, speaker, repeatable=True)
        return self._vocode(frames, speaker, 0, frames.shape[1])

    def gain(self, speaker: int) -> float:
        """What makes a speaker as loud as any other. Finding it takes a sentence, once."""
        if speaker not in self._gains:
            self._gains[speaker] = _PEAK / float(np.abs(self.reference(speaker)).max())
        return self._gains[speaker]

    def frames(self, text: str, speaker: int, repeatable: bool) -> Samples:
        """The text's latent frames: [channels, time]. Those of a whole model are samples."""
        style = replace(self._steady_style if repeatable else self._style, speaker_id=speaker)
        voice = self._piper
        parts = [
            np.atleast_2d(voice.phoneme_ids_to_audio(voice.phonemes_to_ids(phonemes), style))
            for phonemes in voice.phonemize(_tame(text))
            if phonemes
        ]
        return np.hstack(parts or [np.zeros((1, 0), np.float32)])

    def samples(self, frames: Samples, speaker: int, start: int, end: int) -> Samples:
        return (self._vocode(frames, speaker, start, end) * self.gain(speaker)).clip(-1, 1)

    def _vocode(self, frames: Samples, speaker: int, start: int, end: int) -> Samples:
        if not self._vocoder or start == end:
            return frames[0, start:end]
        first = max(start - _CONTEXT_FRAMES, 0)
        piece = frames[None, :, first : end + _CONTEXT_FRAMES]
        names = (each.name for each in self._vocoder.get_inputs())
        inputs = {name: np.array([speaker]) if name == _SPEAKER_INPUT else piece for name in names}
        (audio,) = self._vocoder.run(None, inputs)
        wanted: Samples = audio.reshape(piece.shape[2], -1)[start - first : end - first].ravel()
        return wanted


def _fetch(model: str, name: str, setting: str) -> Path:
    file = f"{name}.onnx"
    if model == HUB:
        if not (parts := re.fullmatch(r"([a-z]+)(_[A-Z]+)-(\w+)-(\w+)", name)):
            raise TrunklineError(
                f"{setting}: {name!r} is not a Piper voice, such as en_US-john-medium."
            )
        file = "{0}/{0}{1}/{2}/{3}/".format(*parts.groups()) + file
    return downloads.fetch(model, [f"{file}.json", file], setting) / file


def _halves(path: Path) -> list[bytes]:
    try:
        whole: Any = onnx.load(path)
    except Exception as error:  # protobuf's
        raise TrunklineError(f"{path} is not a usable ONNX model: {error}") from None
    inputs, output = [each.name for each in whole.graph.input], whole.graph.output[0].name
    latents = [node.input[0] for node in whole.graph.node if "dec.conv_pre.weight" in node.input]
    if not latents:
        return [whole.SerializeToString()]
    latent = onnx.helper.make_tensor_value_info(latents[0], onnx.TensorProto.FLOAT, [1, None, None])
    whole.graph.value_info.append(latent)
    cut = onnx.utils.Extractor(whole).extract_model
    speaker = [name for name in inputs if name == _SPEAKER_INPUT]  # which both halves take
    halves = cut(inputs, latents), cut(latents + speaker, [output])
    return [half.SerializeToString() for half in halves]


def _tame(text: str) -> str:
    """Breaks up long runs such as "a.b.c.", which overflow a buffer in eSpeak and crash it."""
    if text.count(".") > _MOST_DOTS:
        text = text.replace(".", " ")
    return re.sub(r"\S{30}(?=\S)", r"\g<0> ", text)
