"""Loads the voice that the settings name. Each is imported only when chosen, as some need torch."""

import importlib.util
import os
from collections.abc import Callable

from trunkline.common.errors import TrunklineError
from trunkline.inference.gpu.devices import require_torch
from trunkline.inference.voices.interfaces import Voice
from trunkline.inference.voices.no_voice import NoVoice
from trunkline.inference.voices.openai import load_openai_voice
from trunkline.inference.voices.replay import ReplayVoice
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import Settings, WorkerSettings

_INSTALL_F5 = (
    'Install Trunkline with its f5 extra (pip install ".[f5]"), or name an F5-TTS Triton server in '
    "voice.url."
)


def load_voice(settings: Settings) -> Voice:
    agents = settings.agents.items()
    speakers = {f"agents.{name}.voice": agent.speaker for name, agent in agents if agent.speaker}
    match settings.voice.engine:
        case "piper":
            from trunkline.inference.voices.piper import PiperVoice

            return PiperVoice(settings.voice, speakers)
        case "orpheus":
            return _load_orpheus(settings)
        case "f5":
            if key := "voice.name" if settings.voice.name else next(iter(speakers), ""):
                raise TrunklineError(
                    f"{key}: F5-TTS has one voice, that of voice.reference. Remove it."
                )
            return _load_f5(settings)
        case "openai":
            return load_openai_voice(settings.voice, settings.worker)
        case "replay":
            return ReplayVoice()
        case "none":
            return NoVoice()


def _load_orpheus(settings: Settings) -> Voice:
    require_torch("voice", settings.voice.device)
    from trunkline.inference.voices.orpheus.loader import load_orpheus
    from trunkline.inference.voices.orpheus.remote_talkers import llama_cpp, tensorrt_llm, vllm

    loaders: dict[str, Callable[[VoiceSettings, WorkerSettings], Voice]] = {
        "builtin": load_orpheus,
        "vllm": vllm.load_vllm,
        "llama.cpp": llama_cpp.load_llama_cpp,
        "tensorrt-llm": tensorrt_llm.load_tensorrt_llm,
    }
    return loaders[settings.voice.talker](settings.voice, settings.worker)


def _load_f5(settings: Settings) -> Voice:
    voice = settings.voice
    if voice.url:
        from trunkline.inference.voices.f5.triton_client import load_served

        return load_served(voice, settings.worker)

    if voice.dtype == "fp8":
        raise TrunklineError('F5-TTS does not run in fp8. Set voice.dtype = "bfloat16".')
    if importlib.util.find_spec("f5_tts") is None:
        raise TrunklineError(f'voice.engine = "f5" needs the f5-tts package. {_INSTALL_F5}')
    require_torch("voice", voice.device)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # f5_tts imports its trainer's logger
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from trunkline.inference.voices.f5.loader import load_local
    except (ImportError, OSError) as error:  # a torchaudio for another torch gives an OSError
        raise TrunklineError(f"f5-tts cannot be imported ({error}). {_INSTALL_F5}") from None
    return load_local(voice, settings.worker)
