"""Loads the voice that the settings name. Each is imported only when chosen, as some need torch."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Mapping

from trunkline.common.errors import TrunklineError
from trunkline.inference.gpu.devices import require_torch
from trunkline.inference.voices.audition import Listen, require_speech
from trunkline.inference.voices.interfaces import Voice
from trunkline.inference.voices.no_voice import NoVoice
from trunkline.inference.voices.openai import load_openai_voice
from trunkline.inference.voices.replay import ReplayVoice
from trunkline.inference.voices.speakers import (
    named_languages,
    named_speakers,
    speaker_languages,
    stock_speakers,
)
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import Settings, WorkerSettings

_INSTALL_F5 = (
    'Install Trunkline with its f5 extra (pip install ".[f5]"), or name an F5-TTS Triton server in '
    "voice.url."
)


def load_voice(settings: Settings, listen: Listen | None = None) -> Voice:
    """Loads it. With `listen`, a voice that needs to can check its own speech."""
    speakers = named_speakers(settings)
    match settings.voice.engine:
        case "piper":
            from trunkline.inference.voices.piper import PiperVoice

            return PiperVoice(settings.voice, speakers)
        case "orpheus":
            return _load_orpheus(settings, speakers, listen)
        case "qwen3-tts":
            return _load_qwen3(settings, listen)
        case "f5":
            if key := next(iter(speakers), ""):
                raise TrunklineError(
                    f"{key}: F5-TTS has one voice, that of voice.reference. Remove it, or in "
                    'languages give "".'
                )
            return _load_f5(settings)
        case "openai":
            return load_openai_voice(settings.voice, settings.worker, speakers)
        case "replay":
            return ReplayVoice()
        case "none":
            return NoVoice()


def _load_orpheus(settings: Settings, named: Mapping[str, str], listen: Listen | None) -> Voice:
    require_torch("voice", settings.voice.device)
    from trunkline.inference.voices.orpheus import token_layout as layout
    from trunkline.inference.voices.orpheus.loader import load_orpheus
    from trunkline.inference.voices.orpheus.remote_talkers import llama_cpp, tensorrt_llm, vllm
    from trunkline.inference.voices.orpheus.remote_talkers.voice import RemoteTalkerVoice
    from trunkline.inference.voices.orpheus.stored_opening import store_openings
    from trunkline.inference.voices.orpheus.voice import OrpheusVoice

    loaders: dict[str, Callable[[VoiceSettings, WorkerSettings], Voice]] = {
        "builtin": load_orpheus,
        "vllm": vllm.load_vllm,
        "llama.cpp": llama_cpp.load_llama_cpp,
        "tensorrt-llm": tensorrt_llm.load_tensorrt_llm,
    }
    served = settings.voice.url or settings.voice.server_command  # so only it knows its model
    stock = None if served else stock_speakers(settings.voice.model or layout.DEFAULT_MODEL, named)
    with contextlib.ExitStack() as stack:
        voice = loaders[settings.voice.talker](settings.voice, settings.worker)
        stack.callback(voice.close)
        if served and isinstance(voice, RemoteTalkerVoice):
            stock = stock_speakers(voice.info.model, named)
        stack.pop_all()
    default = layout.speaker_for(settings.voice.name)
    if isinstance(voice, OrpheusVoice) and settings.voice.stored_opening:
        store_openings(voice, speaker_languages(settings, default), listen)
    elif isinstance(voice, OrpheusVoice):
        voice.about["voice opening"] = "not used, since voice.stored_opening is false"
    configured = frozenset((default, *named.values())) - {""}
    voice.speakers, voice.tries_other_speakers = stock or configured, not stock
    return voice


def _load_qwen3(settings: Settings, listen: Listen | None) -> Voice:
    require_torch("voice", settings.voice.device)
    from trunkline.inference.voices.qwen3.loader import load_qwen3

    voice = load_qwen3(settings)
    if not settings.worker.random_weights:
        judge = None if settings.recognizer.engine == "replay" else listen
        languages = named_languages(settings).values()
        voice.about["voice check"] = require_speech(voice, languages, judge)
    return voice


def _load_f5(settings: Settings) -> Voice:
    voice = settings.voice
    if voice.url:
        from trunkline.inference.voices.f5.triton_client import load_served

        return load_served(voice, settings.worker)

    if voice.dtype == "fp8":
        raise TrunklineError('F5-TTS does not run in fp8. Set voice.dtype = "bfloat16".')
    if importlib.util.find_spec("f5_tts") is None:
        raise TrunklineError(f'voice.engine = "f5" needs the f5-tts package. {_INSTALL_F5}')
    require_torch("voice", voice.device, triton=False)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # f5_tts imports its trainer's logger
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from trunkline.inference.voices.f5.loader import load_local
    except (ImportError, OSError) as error:  # a torchaudio for another torch gives an OSError
        raise TrunklineError(f"f5-tts cannot be imported ({error}). {_INSTALL_F5}") from None
    return load_local(voice, settings.worker)
