"""Checks the tables that users key by language, and names a language for an LLM."""

from collections.abc import Mapping
from typing import TypeVar

from babel import Locale

from trunkline.common.prose.languages import base_language, language_tag

_LONGEST_VOICE = 64
_EXAMPLE = '{ en = "en_US-john-medium", es = "es_ES-davefx-medium" }'

_Value = TypeVar("_Value")


def language_name(tag: str) -> str:
    """Its name in English, or else its code."""
    code = base_language(tag)
    return str(Locale("en").languages.get(code, code))


def voices_by_language(given: object) -> dict[str, str]:
    """An agent's `languages`, by their tags in order. Raises ValueError."""
    if not isinstance(given, Mapping):
        raise ValueError(f"this must be a table of each language's voice, such as {_EXAMPLE}")
    by_base_language(given)
    for tag, voice in given.items():
        if not isinstance(voice, str) or len(voice) > _LONGEST_VOICE:
            raise ValueError(f'{tag} needs the name of a voice, or "" for the worker\'s own')
    return {language_tag(tag): voice.strip() for tag, voice in given.items()}


def by_base_language(given: object) -> object:
    """The same table without regions. Raises ValueError for an unknown or a repeated language."""
    if not isinstance(given, Mapping):
        return given
    table = {}
    for key, value in given.items():
        code = base_language(language_tag(str(key)))
        if code not in Locale("en").languages:
            raise ValueError(f"no language has the code {code!r}. Spanish, for one, is es")
        if code in table:
            raise ValueError(f"{code} is there twice. A recogniser cannot tell regions apart")
        table[code] = value
    return table


def for_language(table: Mapping[str, _Value], tag: str) -> _Value:
    """The entry for a language, in any region, or else the first."""
    return table.get(base_language(tag), next(iter(table.values())))
