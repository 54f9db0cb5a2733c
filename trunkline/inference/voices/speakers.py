"""Which speakers and languages a config names, and which speakers an Orpheus checkpoint has."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trunkline.common.errors import TrunklineError, listed
from trunkline.common.prose.languages import base_language
from trunkline.settings.sections import Settings

_STOCK_SPEAKERS = frozenset(("tara", "leah", "jess", "leo", "dan", "mia", "zac", "zoe"))
_STOCK_MODEL = re.compile(  # as a hub id, a folder or a GGUF, quantised or not
    r"(.*/)?orpheus-(3b-0\.1-ft|tts-0\.1-finetune-prod)([-.](i?q\d\w*|b?f16|fp8|gguf))*/?", re.I
)


class LanguageUse(NamedTuple):
    """A language and its speaker, each with the setting that names it. None is the worker's own."""

    setting: str
    language: str | None
    speaker_setting: str
    speaker: str | None


def language_uses(settings: Settings) -> Iterator[LanguageUse]:
    """What a config has its voice speak. A duplex agent's model speaks for itself."""
    for code, speakers in settings.worker.languages.items():
        key = f"worker.languages.{code}"
        for place, speaker in enumerate(speakers or [""]):
            yield LanguageUse(key, code, f"{key}.{place}", speaker)
    for name, agent in settings.agents.items():
        key = f"agents.{name}"
        for tag, speaker in reversed(agent.languages.items()):  # a shared speaker keeps the first
            setting = f"{key}.languages.{tag}"
            yield LanguageUse(setting, base_language(tag), setting, speaker)
        if not (agent.duplex or agent.languages):
            yield LanguageUse(f"{key}.language", agent.base_language, f"{key}.voice", agent.speaker)


def named_speakers(settings: Settings) -> dict[str, str]:
    """The speakers that a config asks for, by the setting that names each."""
    named = {"voice.name": settings.voice.name}
    named |= {use.speaker_setting: use.speaker for use in language_uses(settings)}
    return {setting: speaker for setting, speaker in named.items() if speaker}


def named_languages(settings: Settings) -> dict[str, str]:
    """The languages that a config has its voice speak, by the setting that names each."""
    named = {use.setting: use.language for use in language_uses(settings) if use.language}
    return {"recognizer.language": base_language(settings.recognizer.language)} | named


def speaker_languages(settings: Settings, default: str) -> dict[str, str]:
    """The speakers that a config uses, each with a language that it speaks there."""
    usual = settings.recognizer.language
    uses = language_uses(settings)
    return {default: usual} | {use.speaker or default: use.language or usual for use in uses}


def stock_speakers(model: str, named: Mapping[str, str]) -> frozenset[str] | None:
    """The stock Orpheus's speakers, which must include `named`. A fine-tune's cannot be known."""
    if not _STOCK_MODEL.fullmatch(model):
        return None
    for setting, speaker in named.items():
        if speaker not in _STOCK_SPEAKERS:
            raise TrunklineError(
                f"{setting}: {model} has no speaker {speaker!r}. It has "
                f"{listed(_STOCK_SPEAKERS, speaker)}. For a fine-tune, set voice.model."
            )
    return _STOCK_SPEAKERS
