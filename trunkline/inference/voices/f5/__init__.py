"""F5-TTS, which clones the voice of a recording. It runs in the worker, or on its Triton server."""

import importlib.util
import os

from trunkline.common.errors import TrunklineError
from trunkline.inference.gpu.devices import require_torch
from trunkline.inference.voices import Voice
from trunkline.settings import Settings

_INSTALL = (
    'Install Trunkline with its f5 extra (pip install ".[f5]"), or name an F5-TTS Triton server in '
    "voice.url."
)


def load_f5(settings: Settings) -> Voice:
    voice = settings.voice
    speakers = {f"agents.{name}.voice": agent.speaker for name, agent in settings.agents.items()}
    for key, speaker in {"voice.name": voice.name, **speakers}.items():
        if speaker:
            raise TrunklineError(
                f"{key}: F5-TTS has one voice, that of voice.reference. Remove it."
            )
    if voice.url:
        from trunkline.inference.voices.f5.triton_client import load_served

        return load_served(voice, settings.worker)

    if voice.dtype == "fp8":
        raise TrunklineError('F5-TTS does not run in fp8. Set voice.dtype = "bfloat16".')
    if importlib.util.find_spec("f5_tts") is None:
        raise TrunklineError(f'voice.engine = "f5" needs the f5-tts package. {_INSTALL}')
    require_torch("voice", voice.device)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # f5_tts imports its trainer's logger
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from trunkline.inference.voices.f5.loader import load_local
    except (ImportError, OSError) as error:  # a torchaudio for another torch gives an OSError
        raise TrunklineError(f"f5-tts cannot be imported ({error}). {_INSTALL}") from None
    return load_local(voice, settings.worker)
