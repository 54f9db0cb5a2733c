"""The config file's keys for agents."""

import contextlib
import itertools
import re
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from trunkline.common.call_variables import as_defaults
from trunkline.common.prose.language_tables import by_base_language, voices_by_language
from trunkline.common.prose.languages import base_language, language_tag
from trunkline.common.prose.phrases import PHRASE_LANGUAGES, default_phrases
from trunkline.common.prose.sentences import speakable
from trunkline.common.text import printable
from trunkline.contracts.wire import MAX_VOCABULARY_BYTES
from trunkline.settings.analysis import AnalysisFields
from trunkline.settings.formats.files import nearest
from trunkline.settings.llm import LlmOverrides
from trunkline.settings.services import HttpToolSettings, LookupSettings, McpSettings
from trunkline.settings.telephony import TransferSettings
from trunkline.settings.value_types import (
    FilePath,
    PythonTarget,
    Seconds,
    Section,
)


class NumberQuestion(Section):
    """An intent's `ask_number`: the question, and how many digits the answer has."""

    prompt: str = Field(min_length=1)
    count: int | None = Field(None, ge=1, le=64)


class IntentSettings(Section):
    """`[agents.NAME.intents.INTENT]`: what callers may say, and what the agent then does."""

    examples: list[str] = Field(min_length=1)
    reply: str = ""
    ask_number: NumberQuestion | None = None
    tool: str | None = None
    transfer: str | None = None
    hand_over: str | None = None
    hang_up: bool = False

    @pydantic.field_validator("ask_number", mode="before")
    @classmethod
    def _the_prompt_alone(cls, given: object) -> object:
        return ({"prompt": given} if given else None) if isinstance(given, str) else given

    @pydantic.model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.reply or self.tool or self.transfer or self.hand_over or self.hang_up):
            raise ValueError("an intent needs a reply, a tool, a transfer, hand_over or hang_up")
        return self


class PhraseSettings(Section):
    """`[agents.NAME.phrases]`: the fixed sentences that an agent says by itself."""

    recording_notice: str = "This call is recorded."
    fillers: list[str] = ["One moment.", "I am still working on it."]
    still_there: str = "Are you still there?"
    giving_up: str = "I cannot hear you, so I will end the call. Goodbye."
    take_your_time: str = "Of course, take your time."
    missed: str = "Sorry, I missed that. Could you say it again?"
    not_understood: str = "Sorry, I cannot understand you, so I will end the call. Goodbye."
    not_understood_human: str = "Sorry, I cannot understand you. I will put you through to someone."
    try_again: str = "Sorry, let us try that again."
    confirm: str = "I have {value}. Is that right?"
    confirm_secure: str = "Please give it once more, so that I can check it."
    apology: str = "Sorry, something went wrong on my side. Could you say that again?"
    apology_human: str = (
        "Sorry, something went wrong on my side. I will put you through to a person."
    )
    transfer_failed: str = "Sorry, I could not reach anyone."
    after_supervisor: str = "This is the assistant again. How can I help?"
    back: str = "Sorry, I lost you for a moment."
    unsure: str = "I cannot tell whether that went through. What would you like to do?"
    still_trying: str = "I am still trying to reach someone. Please stay on the line."
    no_summary: str = Field("A caller is being put through to you.", min_length=1)
    press_to_accept: str = "Press {key} to take the call."
    closed: str = "Sorry, nobody is in right now. We open again {opens}."
    unavailable: str = "Sorry, we have a technical problem. Please call again in a few minutes."
    out_of_time: str = "Sorry, our time is up. Please call again if you need more help."
    other_language: str = "Sorry, I do not speak that language. Could you say it in English?"

    @pydantic.field_validator("confirm")
    @classmethod
    def _says_the_value(cls, text: str) -> str:
        if "{value}" not in text:
            raise ValueError("this needs {value} where the caller's answer is read back")
        return text


def _with_words(entries: dict[str, str]) -> dict[str, str]:
    for written, said in entries.items():
        if not (speakable(written) and speakable(said)):
            raise ValueError(
                f'{written!r} = {said!r} needs a word on each side, as in Acme = "ack me"'
            )
    return {written: printable(said) for written, said in entries.items()}


Pronunciations = Annotated[dict[str, str], AfterValidator(_with_words)]


class IntentTranslation(Section):
    """What an intent says in another language."""

    reply: str = ""
    ask_number: str = ""

    def applied_to(self, intent: IntentSettings) -> IntentSettings:
        asking = intent.ask_number and intent.ask_number.model_copy(
            update={"prompt": self.ask_number}
        )
        return intent.model_copy(update={"reply": self.reply, "ask_number": asking})


class Translation(Section):
    """`[agents.NAME.translations.LANGUAGE]`: an agent's own texts in a further language."""

    greeting: str | None = None
    voicemail: str | None = None
    fallback: str | None = None
    phrases: PhraseSettings = PhraseSettings()
    pronounce: Pronunciations = {}
    intents: dict[str, IntentTranslation] = {}
    tool_fillers: dict[str, str] = {}


def _message_or_switch(given: object) -> object:
    """An environment variable gives "false" as text, which nobody wants said."""
    if isinstance(given, str):
        return {"true": True, "false": False}.get(given.strip().lower(), given)
    if not isinstance(given, bool | None):
        raise ValueError("this must be the message in quotes, or false to leave none")
    return given


class AgentSettings(Section):
    """`[agents.NAME]`: one agent."""

    python: PythonTarget | None = None
    instructions: str | None = None
    llm: LlmOverrides | None = None
    greeting: str | None = None
    voicemail: Annotated[str | bool | None, BeforeValidator(_message_or_switch)] = None
    variables: Annotated[dict[str, Any], AfterValidator(as_defaults)] = {}
    lookup: LookupSettings | None = None
    fallback: str = "Sorry, I did not understand that."
    numbers: list[str] = []
    language: Annotated[str, AfterValidator(language_tag)] | None = None
    languages: Annotated[dict[str, str], BeforeValidator(voices_by_language)] = {}
    translations: Annotated[dict[str, Translation], BeforeValidator(by_base_language)] = {}
    timezone: ZoneInfo | None = None
    pronounce: Pronunciations = {}
    voice: str | None = Field(None, min_length=1, max_length=64)
    duplex: bool = False
    record: bool = False
    silence_s: Seconds = Field(10, ge=0, le=3600)
    max_reprompts: int = Field(3, ge=0, le=1000)
    vocabulary: list[Annotated[str, Field(min_length=1, max_length=64)]] = []
    phrases: PhraseSettings = PhraseSettings()
    headers: list[str] = []
    transfers: dict[str, TransferSettings] = {}
    human: str | None = None
    overflow: str | None = None
    hold_music: FilePath | None = None
    hand_overs: list[str] = []
    may_hang_up: bool = False
    knowledge: FilePath | None = None
    tools: dict[str, HttpToolSettings] = {}
    mcp: dict[str, McpSettings] = {}
    intents: dict[str, IntentSettings] = {}
    analysis: AnalysisFields | None = None

    @property
    def speaker(self) -> str | None:
        """The name to ask the worker's voice for. A duplex agent's `voice` is its model's."""
        return None if self.duplex else self.languages.get(self.first_language or "") or self.voice

    @property
    def first_language(self) -> str | None:
        """The language that it speaks, or starts in. None leaves that to the worker."""
        return self.language or next(iter(self.languages), None)

    @property
    def base_language(self) -> str | None:
        """That language without its region, as a recogniser or a duplex model takes it."""
        return self.first_language and base_language(self.first_language)

    def language_tags(self, usual: str) -> list[str]:
        """All that it speaks. `usual` is the worker's language."""
        return list(self.languages) or [self.language or usual]

    def starting_language(self, usual: str) -> str:
        """`first_language`, or else `usual`, which is the worker's."""
        return self.first_language or usual

    def in_language(self, tag: str) -> "AgentSettings":
        """A copy for one of its `language_tags`, with that language's voice and texts."""
        code, texts = base_language(tag), dict(default_phrases(tag))
        given = self.phrases.model_dump(exclude_unset=True)
        given |= self.model_dump(include={"fallback"}, exclude_unset=True)
        update: dict[str, object] = {"language": tag}
        if self.languages and tag != self.first_language:
            own = self.translations.get(code, Translation())
            given = {key: text for key, text in given.items() if not text}  # these are turned off
            given |= own.phrases.model_dump(exclude_unset=True)
            given |= own.model_dump(include={"fallback"}, exclude_none=True)
            intents = {key: each.applied_to(self.intents[key]) for key, each in own.intents.items()}
            update["intents"] = self.intents | intents
            update["pronounce"] = self.pronounce | own.pronounce
        if code not in PHRASE_LANGUAGES:  # it must not ask for English
            texts["other_language"] = given.get("fallback", texts["fallback"])
        texts |= given
        update["fallback"] = texts.pop("fallback")
        return self.model_copy(update=update | {"phrases": self.phrases.model_copy(update=texts)})

    @pydantic.field_validator("timezone", mode="before")
    @classmethod
    def _is_a_zone(cls, given: object) -> object:
        if given is None or isinstance(given, ZoneInfo):
            return given
        text = str(given).strip()
        with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(text)
        hint = 'Give an IANA name, such as "America/Chicago"'
        names = sorted(available_timezones())
        known = {key.lower(): name for name in names for key in (name, name.split("/")[-1])}
        if re.search(r"\d", text):  # the nearest to GMT+1 is Etc/GMT+1, which is an hour behind
            hint += ", which follows daylight saving time as an offset cannot"
        elif near := nearest(text.lower().replace(" ", "_"), known, 0.8):
            hint = f"Try {known[near]!r}"
        raise ValueError(f"{given!r} is not a time zone. {hint}")

    @pydantic.field_validator("knowledge", mode="before")
    @classmethod
    def _blank_is_none(cls, given: object) -> object:
        return None if given == "" else given  # rather than every file beside the config

    @pydantic.field_validator("vocabulary")
    @classmethod
    def _fits_a_prompt(cls, terms: list[str]) -> list[str]:
        if (size := len(", ".join(terms).encode())) > MAX_VOCABULARY_BYTES:
            raise ValueError(
                f"the recogniser has room for {MAX_VOCABULARY_BYTES} bytes of these, and they take "
                f"{size}. Keep the names that it mishears"
            )
        return terms

    @pydantic.model_validator(mode="after")
    def _places_are_named(self) -> Self:
        if self.duplex and (self.intents or self.hand_overs):
            raise ValueError("a duplex agent can have no intents and no hand_overs")
        if self.duplex and self.knowledge:
            raise ValueError("a duplex agent can have no knowledge. Give it a tool that searches")
        for key, place in (("human", self.human), ("overflow", self.overflow)):
            if place is not None and place not in self.transfers:
                raise ValueError(f"{key} needs {place!r} in transfers")
        for name, intent in self.intents.items():
            if intent.transfer is not None and intent.transfer not in self.transfers:
                raise ValueError(f"the intent {name} needs {intent.transfer!r} in transfers")
            if intent.hand_over is not None and intent.hand_over not in self.hand_overs:
                raise ValueError(f"the intent {name} needs {intent.hand_over!r} in hand_overs")
        return self

    @pydantic.model_validator(mode="after")
    def _languages_fit(self) -> Self:
        if self.languages or not self.python:  # whose `Agent` may yet give some
            self.with_languages(self.languages)
        return self

    def with_languages(self, languages: dict[str, str]) -> Self:
        """A copy with these, which may be its `Agent`'s. Raises ValueError if they do not fit."""
        joined = self.model_copy(update={"languages": languages})
        joined._require_no_rival_keys()
        joined._require_translations()
        return joined

    def _require_no_rival_keys(self) -> None:
        if self.languages and self.duplex:
            raise ValueError("a duplex model chooses its own language. Remove languages")
        if self.languages and self.language:
            raise ValueError("a call starts in the first of languages. Remove language")
        if self.languages and self.voice:
            raise ValueError("languages gives each language its voice. Remove voice")

    def _require_translations(self) -> None:
        further = [base_language(tag) for tag in self.languages][1:]
        if stray := self.translations.keys() - further:
            raise ValueError(
                f"translations.{min(stray)} needs {min(stray)!r} in languages, after the first. "
                "The agent's own texts are in the first"
            )
        for code in further:
            own = self.translations.get(code, Translation()).intents
            if stray := own.keys() - self.intents.keys():
                raise ValueError(f"translations.{code}.intents: there is no intent {min(stray)!r}")
            for name, key in itertools.product(self.intents, IntentTranslation.model_fields):
                if getattr(self.intents[name], key) and not getattr(own.get(name), key, ""):
                    raise ValueError(
                        f"the intent {name} needs its {key} in each of the languages. Set "
                        f"translations.{code}.intents.{name}.{key}"
                    )
